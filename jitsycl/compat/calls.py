"""`call_kernel` and `call_kernel_async`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jitsycl.abi.source import python_function
from jitsycl.compat import events
from jitsycl.compat.decorators import kernel
from jitsycl.compat.kernels import Kernel
from jitsycl.errors import InvalidTypeError
from jitsycl.kernels import call as native
from jitsycl.kernels.kernel import Kernel as NativeKernel
from jitsycl.kernels.kernel import KernelMethod
from jitsycl.lang.ranges import Space
from jitsycl.runtime.scheduling.event import Event

Function = Callable[..., object]


def _as_kernel(function: Function) -> Kernel:
    if isinstance(function, Kernel):
        return function
    if python_function(function) is None:
        raise InvalidTypeError(f"expected a kernel or a Python function, got {type(function).__name__}")
    made = vars(function).get("_jitsycl_compat_kernel")
    if made is None or made.py_func is not python_function(function):  # `functools.wraps` copies attributes
        made = vars(function)["_jitsycl_compat_kernel"] = kernel(function)
    return made


def _launch(function: Function, space: Space, after: Sequence[Any], args: Sequence[object]) -> Event:
    if isinstance(function, NativeKernel | KernelMethod):
        return native.call_kernel_async(function, space, after, *args)[1]
    launcher, given = _as_kernel(function).launcher(space, args, may_imply_item=True)
    return (launcher.on(after=after) if after else launcher)(*given)


def call_kernel(kernel_fn: Function, index_space: Space, *kernel_args: object) -> None:
    """Launch a kernel and wait for it.

    Args:
        kernel_fn: A kernel, or a function with no decorator. It may leave out the work-item.
        index_space: A `Range` or an `NdRange`.
        kernel_args: The kernel's arguments.

    Raises:
        CompileError: The kernel has something that a device cannot do.
        LaunchError: The arguments or the range do not fit.
        KernelError: A work-item failed.
    """
    _launch(kernel_fn, index_space, (), kernel_args).wait()


def call_kernel_async(
    kernel_fn: Function, index_space: Space, dependent_events: object, *kernel_args: object
) -> tuple[Any, Any]:
    """Start a `call_kernel`, and do not wait for it.

    Args:
        kernel_fn: A kernel, or a function with no decorator.
        index_space: A `Range` or an `NdRange`.
        dependent_events: Those that it must follow. This call waits for any that dpctl itself made.
        kernel_args: The kernel's arguments.

    Returns:
        Its event, twice: a `dpctl.SyclEvent` on a SYCL device, and elsewhere a `js.Event`. numba-dpex gives
        one for the release of the arguments and one for the kernel. dpctl's cannot raise a `KernelError`,
        which then comes at jitsycl's next wait.

    Raises:
        CompileError: The kernel has something that a device cannot do.
        LaunchError: The arguments or the range do not fit.
    """
    listed = dependent_events if isinstance(dependent_events, Iterable) else [dependent_events]
    after = [events.unwrapped(event) for event in listed if event is not None]
    event = events.for_dpctl(_launch(kernel_fn, index_space, after, kernel_args))
    return event, event
