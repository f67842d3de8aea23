"""`@kernel` and `@func`, with numba-dpex's arguments."""

from typing import Any

from jitsycl.abi.source import python_function
from jitsycl.compat.kernels import Kernel
from jitsycl.kernels import kernel as native

#: The older releases' options for the host side. `js.kernel` itself ignores those of 0.23.
_IGNORED_OPTIONS = "access_types", "enable_cache"


def _ours(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _IGNORED_OPTIONS}


def kernel(func_or_sig: object = None, **options: object) -> Any:  # noqa: ANN401 - a kernel or a decorator
    """Make a kernel of a function, whose first parameter may be the work-item.

    Args:
        func_or_sig: The function. Or a signature, or a list of them: a launch must then match one. A
            signature is a tuple of types, or `void(...)` of them.
        options: Those of `js.kernel`. numba-dpex's own, such as `debug`, have no effect.

    Returns:
        A kernel for `call_kernel` or `kernel[global_size, local_size]`. With no function, a decorator.

    Raises:
        InvalidTypeError: An option is unknown.
        InvalidValueError: `func_or_sig` is none of those, or a signature does not fit the function.

    Example:
        >>> @dpex.kernel
        ... def number_groups(out):
        ...     out[dpex.get_global_id(0)] = dpex.get_group_id(0)
        >>> number_groups[6, 2](out := np.zeros(6, int))
        >>> out
        array([0, 0, 1, 1, 2, 2])
    """
    make, listed = native.kernel(**_ours(options)), None
    is_function = python_function(func_or_sig) is not None
    if func_or_sig is not None and not is_function:
        from jitsycl.compat import signatures  # which imports Numba

        listed = signatures.of_kernel(func_or_sig)

    def decorate(function: object) -> Kernel:
        made = make(function)
        fixed = signatures.Signatures(native.definition_of(made), listed) if listed else None
        return Kernel(made.py_func, made.options._replace(numba_integers=True), fixed)

    return decorate(func_or_sig) if is_function else decorate


def device_func(func_or_sig: object = None, **options: object) -> Any:  # noqa: ANN401 - the same
    """Mark a function as a helper for kernels. `func` is its older name.

    Args:
        func_or_sig: The function. Or a signature, or a list of them: the closest one then converts the
            numbers among the arguments, and the result.
        options: numba-dpex's options, such as `debug`, which have no effect.

    Returns:
        The helper, or with no function a decorator. On the host, the helper is the Python function.

    Raises:
        InvalidTypeError: `func_or_sig` is none of those, or an option is unknown.
    """
    make: Any = native.device_func(None, **_ours(options))
    if func_or_sig is None or python_function(func_or_sig):
        return make if func_or_sig is None else make(func_or_sig)
    from jitsycl.compat import signatures  # which imports Numba

    declared = signatures.of_helper(func_or_sig)
    return lambda function: native.DeviceFunction(make(function).py_func, declared)


func = device_func
