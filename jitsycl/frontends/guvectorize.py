"""`@js.guvectorize`, which makes a generalized ufunc of a function of small arrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np

from jitsycl.abi import ufuncs
from jitsycl.abi.resources import table_dtype
from jitsycl.abi.ufuncs import Form
from jitsycl.errors import InvalidTypeError, InvalidValueError, LaunchValueError, UnsupportedError
from jitsycl.frontends import host_calls, kinds, operands, signatures, ufunc
from jitsycl.frontends.core_loops import CoreLoops
from jitsycl.frontends.operands import Given
from jitsycl.frontends.ufunc import Fastmath, Identity, Ufunc
from jitsycl.kernels.kernel import DeviceFunction
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate, queue_for, viewed


def _shape_of(given: Given) -> Shape:
    return getattr(given, "shape", ())


def _parameters(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


class _NumbaBody(DeviceFunction):
    """A plain helper with Numba's integers. The host has checked all that a call of the ufunc would."""

    is_numba = True


class GeneralizedUfunc(Ufunc):
    """A function of small arrays that also takes stacks of them. Make one with `@js.guvectorize`.

    Attributes:
        py_func: The Python function.
        nin: The number of its inputs.
        nout: The number of its outputs.
        signature: Its layout, such as "(n),()->(n)".
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.signature = self.form.layout

    @functools.cached_property
    def _loops(self) -> CoreLoops:
        body = _NumbaBody(self.py_func, []) if self.is_numba else self.py_func
        return CoreLoops(body, self.__name__, _parameters(self.py_func), self.form, self.fastmath)

    def __call__(self, *args: object, out: object = None) -> Any:
        """Run the function on the device, for each index of the dimensions ahead of the core ones.

        Args:
            args: The inputs, which are broadcast together, and then any of the outputs.
            out: The output, or a tuple with an array or None for each.

        Returns:
            The output, or a tuple of them. A new one is of the same library as the first input on a device,
            and with none it is NumPy's.

        Raises:
            InvalidTypeError: The number of arguments is wrong, or their dtypes fit no signature.
            InvalidValueError: Their shapes do not fit the layout, or an output is read-only.
            CompileError: The function has something that a device cannot do.
        """
        form, listed = self.form, self._listed(args, out)
        given = {n: self._found(n, x) for n, x in enumerate(listed) if n < form.nin or x is not None}
        queue = queue_for([x for x in given.values() if isinstance(x, View)], None)
        model = kinds.model_of(listed[: form.nin])
        by_value = {n for n, x in given.items() if operands.is_number(x) and not form.is_written(n)}
        if current_recording.get() is not None:
            reads_host = any(not isinstance(x, View) and n not in by_value for n, x in given.items())
            if reads_host or (len(given) < len(listed) and not kinds.is_ours(model)):
                raise host_calls.unrecordable(self.__name__)
        loop, cores = self._shapes(given)
        types = self._dtypes(given, listed, queue)

        passed: dict[int, Any] = {}
        for n, dtype in enumerate(types):
            if n not in given:
                passed[n] = allocate((*loop, *cores[n]), dtype, "device", queue)
            elif n not in by_value:
                passed[n] = operands.on_device(given[n], dtype, queue)
            else:  # with no signatures, a Python number stays one
                is_weak = not self.declared and not isinstance(given[n], np.ndarray)
                passed[n] = given[n] if is_weak else operands.as_number(given[n], dtype)
        if math.prod(loop):
            self._launch(queue, loop, cores, passed)
            for n in filter(form.is_written, given):
                operands.write_back(cast(View | np.ndarray, given[n]), passed[n])
        results = [
            listed[n] if n in given else kinds.like(model, passed[n]) for n in range(form.nin, len(listed))
        ]
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _listed(self, args: Sequence[object], out: object) -> list[object]:
        """One for each parameter, with None for an output that is to be made."""
        nin, total = self.nin, self.nin + self.nout
        outs = () if out is None else out if isinstance(out, tuple) else (out,)
        if not nin <= len(args) <= total or (out is not None and (len(args), len(outs)) != (nin, self.nout)):
            raise ufuncs.wrong_count(self.__name__, nin, self.nout, len(args) + len(outs))
        return [*args, *outs, *[None] * total][:total]

    def _found(self, number: int, thing: object) -> Given:
        try:
            given = copies.writable(thing) if self.form.is_written(number) else None
            # This also refuses a NumPy array of what a device cannot hold.
            return given if isinstance(given, View) else operands.found(thing)
        except (InvalidTypeError, InvalidValueError) as error:
            raise type(error)(f"{self.__name__}(), {self.form.role(number)}: {error}") from None

    def _shapes(self, given: dict[int, Given]) -> tuple[Shape, list[Shape]]:
        """The loop dimensions, and each argument's core dimensions."""
        name, form = self.__name__, self.form
        shapes = {n: _shape_of(x) for n, x in given.items()}
        lengths = ufuncs.core_lengths(name, form, shapes)
        for n in range(len(form.cores)):
            if n not in given:
                ufuncs.require_known(name, form, n)
        outer = {n: shape[: len(shape) - len(form.cores[n])] for n, shape in shapes.items()}
        try:
            loop = np.broadcast_shapes(*outer.values())
        except ValueError:
            raise InvalidValueError(
                f"{name}() has the layout {form.layout}, and cannot broadcast the loop dimensions "
                + " and ".join(map(str, outer.values()))
            ) from None
        cores = [tuple(lengths[dimension] for dimension in core) for core in form.cores]
        for n in filter(form.is_written, given):
            if outer[n] != loop:  # or several items would write one element
                raise InvalidValueError(
                    f"{name}() writes its {form.role(n)}, which needs the shape {(*loop, *cores[n])}, "
                    f"got {shapes[n]}"
                )
        return loop, cores

    def _dtypes(self, given: dict[int, Given], listed: list[object], queue: Queue) -> list[np.dtype]:
        """Those in which the function gets its arguments."""
        name, form, fp64 = self.__name__, self.form, queue.device.has("fp64")
        real, own = table_dtype(np.dtype(float), fp64), {n: operands.type_of(x) for n, x in given.items()}
        for n, type_ in own.items() if not fp64 else ():
            if isinstance(type_, np.dtype) and type_.char in "dD":
                # Only an array that says so itself is meant to be that wide.
                if form.is_written(n) or (hasattr(listed[n], "dtype") and not operands.is_number(given[n])):
                    raise UnsupportedError(
                        f"{name}() got {type_} as its {form.role(n)}, and {queue.device.name} has no fp64"
                    )
                own[n] = table_dtype(type_, fp64)
        inputs = [own[n] for n in range(form.nin)]
        if not self.declared:
            return [
                ufuncs.default_dtype(own[n], real) if n in own else table_dtype(self._common(inputs), fp64)
                for n in range(len(listed))
            ]
        types = cast(tuple[np.dtype, ...], ufuncs.first_safe(name, self.declared, inputs, real)[1])
        for n in filter(form.is_written, own):
            ufuncs.require_castable(name, form, n, types[n], np.dtype(own[n]))
        return [table_dtype(dtype, fp64) for dtype in types]

    def _common(self, inputs: list[ufuncs.Operand]) -> np.dtype:
        try:
            return np.result_type(*(x() if isinstance(x, type) else x for x in inputs))
        except TypeError:
            raise InvalidTypeError(
                f"{self.__name__}() must be given its outputs, as its inputs have no common dtype"
            ) from None

    def _launch(self, queue: Queue, loop: Shape, cores: list[Shape], passed: dict[int, Any]) -> None:
        form, args, space = self.form, [], loop or (1,)
        written = [passed[n] for n in passed if form.is_written(n)]
        for n, arg in passed.items():
            if isinstance(arg, View) and form.is_written(n):
                arg = arg if loop else viewed(arg, operator.itemgetter(None))
            elif isinstance(arg, View):
                if any(map(arg.may_overlap, written)):  # NumPy acts as if it had been read first
                    arg = copies.packed_copy(arg, "device", queue)
                arg = arg.with_layout_of(np.broadcast_to(arg.as_numpy(), space + cores[n]), frozen=True)
            args.append(arg)
        try:
            self._loops.launch(queue, space, args)
        except LaunchValueError as error:
            where, found, _ = str(error).partition(": expected a writable array")
            if not found:
                raise
            raise InvalidValueError(
                f"{where}: the function writes to this input, so it must be named in writable_args"
            ) from None

    def __repr__(self) -> str:
        return f"<guvectorized {self.__name__} {self.signature}>"


def generalized(thing: object) -> GeneralizedUfunc | None:
    """`thing` if it is ours, ours for one that `numba.guvectorize` made, and otherwise None."""
    return GeneralizedUfunc.of(thing, has_cores=True)


def _form(
    function: FunctionType, layout: str, declared: list[signatures.Signature], writable: Iterable[int | str]
) -> Form:
    name, parameters, bare = function.__name__, _parameters(function), ufuncs.generalized_form(layout)
    if len(parameters) != len(bare.cores):
        raise InvalidValueError(
            f"the layout {layout} needs a parameter for each of its {len(bare.cores)} inputs and outputs, "
            f"and {name}() has {len(parameters)}"
        )
    inputs: dict[object, int] = {key: n for n in range(bare.nin) for key in (n, parameters[n])}
    for key in writable:
        if key not in inputs:
            raise InvalidValueError(f"writable_args must name inputs of {name}(), got {key!r}")
    as_arrays = [n for signature in declared[:1] for n, each in enumerate(signature.parameters) if each.ndim]
    form = ufuncs.generalized_form(layout, as_arrays, [inputs[key] for key in writable])
    wanted = [len(core) or int(n in form.boxed) for n, core in enumerate(form.cores)]
    for result, given in declared:
        if result is not None:
            raise InvalidValueError(f"a signature of {name}() must return void, as outputs are parameters")
        if (ndims := [each.ndim for each in given]) != wanted:
            raise InvalidValueError(
                f"with the layout {layout}, each signature of {name}() needs arguments with {wanted} "
                f"dimensions, got {ndims}. A scalar that it writes is an array of one element, such as f4[:]."
            )
    return form


def guvectorize(
    ftylist: object,
    signature: str | None = None,
    *,
    target: str = "cpu",
    nopython: bool = True,
    cache: bool = False,
    identity: Identity = None,
    fastmath: Fastmath = False,
    writable_args: Iterable[int | str] | None = None,
    **ignored: object,
) -> Any:
    """Make a generalized ufunc of a function that fills its last arguments, as `numba.guvectorize` does.

    Args:
        ftylist: A Numba signature, as an object or a string such as "void(f4[:], f4, f4[:])", or a list of
            them: the first that the inputs cast to safely is used. For none, give the layout here.
        signature: The layout, such as "(n),()->(n)", which names each argument's core dimensions.
        target: "cpu", "parallel", "cuda" or "dpex". It has no effect, as the arrays choose the device.
        nopython: No effect. The function is always compiled.
        cache: No effect. Compiled code is always cached.
        identity: A number, None or "reorderable", which is kept as the attribute `identity`.
        fastmath: As for `@js.kernel`. Inside a kernel, that kernel's own setting holds.
        writable_args: The inputs that the function changes, by their names or positions.
        ignored: There are no other options, so any is refused.

    Returns:
        A decorator. What it makes can be called on the host and in kernels.

    Raises:
        InvalidTypeError: There is no layout, or an option is unknown.
        InvalidValueError: The layout, the signatures and the function do not fit one another.

    Example:
        >>> @js.guvectorize("(n)->()")
        ... def span(x, out):
        ...     out[0] = x.max() - x.min()
        >>> span(js.asarray([[1, 5, 2], [7, 7, 8]])).tolist()
        [4, 1]
    """
    settings = ufunc.settings("guvectorize", target, identity, fastmath, ignored)
    layout, given = (ftylist, None) if signature is None else (signature, ftylist)
    if not isinstance(layout, str):
        raise InvalidTypeError(
            f'@js.guvectorize needs a layout such as "(n),()->(n)", got {type(layout).__name__}'
        )
    ufuncs.generalized_form(layout)  # so that a wrong one is refused on its own line
    declared = signatures.parsed(given, "guvectorize")
    writable = (writable_args,) if isinstance(writable_args, int | str) else tuple(writable_args or ())

    def decorate(thing: object) -> GeneralizedUfunc:
        function = ufunc.checked_function(thing, "guvectorize")
        loops = [(None, tuple(each.dtype for each in parameters)) for _, parameters in declared]
        return GeneralizedUfunc(function, loops, _form(function, layout, declared, writable), settings)

    return decorate
