"""Calls of the functions that `vectorize` and `guvectorize` make, ours and Numba's."""

import operator

import numpy as np

from jitsycl.abi import ufuncs
from jitsycl.abi.resources import table_dtype
from jitsycl.abi.source import Helper
from jitsycl.abi.ufuncs import Declared, Form
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, apply, bundle, compilation, rule, wrap
from jitsycl.compiler.rules import arrays
from jitsycl.compiler.rules.conversion import common_type, convert, require_numbers, scalar_type
from jitsycl.compiler.rules.ndarrays import assignment, broadcasting, elements, expressions
from jitsycl.compiler.rules.ndarrays.elements import Axis
from jitsycl.compiler.rules.ndarrays.expressions import dtype_of, ndim_of, operand, settle
from jitsycl.lang.dtypes import fits, numba_dtype


def _operand_type(value: Value) -> ufuncs.Operand:
    dtype, type_ = dtype_of(value), scalar_type(value.type)
    return ufuncs.WEAK.get(dtype.kind, dtype) if type_ is not None and type_.python else dtype


def _signature(helper: Helper, inputs: list[Value]) -> Declared | None:
    if not helper.signatures:
        return None
    given = list(map(_operand_type, inputs))
    return ufuncs.first_safe(helper.function.__name__, helper.signatures, given, compilation().real)


def _in_kernel(helper: Helper, declared: np.dtype, given: np.dtype) -> np.dtype:
    """What a signature's type means here."""
    dtype = numba_dtype(declared, given, compilation().real) if helper.is_numba else declared
    return table_dtype(dtype, compilation().fp64)


def _converted(helper: Helper, value: Value, declared: np.dtype | None) -> Value:
    """An input: a number, or a view, which is copied if it has another type."""
    if declared is None:
        return value
    dtype = _in_kernel(helper, declared, dtype_of(value))
    if value.is_array:
        return value if dtype == dtype_of(value) else expressions.copied(value, dtype)
    if value.is_constant and type(value.type.value) is int and dtype.kind in "iu":
        if not fits(value.type.value, dtype):
            raise Refusal(
                f"{value.type.value} does not fit {dtype}, which {helper.function.__name__}() takes"
            )
    return convert(value, Scalar(dtype))


def _run(helper: Helper, args: list[Value]) -> Value:
    return compilation().call(helper.function, args, helper if helper.is_numba else None)


def _on_numbers(callee: Value, *args: Value) -> Value:
    helper = compilation().objects.helper(callee.type.value)
    assert helper is not None
    name = helper.function.__name__
    require_numbers(f"{name}()", args)
    declared, types = _signature(helper, list(args)) or (None, [None] * len(args))
    result = _run(helper, [_converted(helper, *pair) for pair in zip(args, types, strict=True)])
    if scalar_type(result.type) is None:
        raise Refusal(
            f"{name}() is vectorized, so it must return a number, got {result.describe()}",
            "For several results, use guvectorize.",
        )
    dtype = dtype_of(result)
    return convert(result, Scalar(dtype if declared is None else _in_kernel(helper, declared, dtype)))


def _box(value: Value) -> Value:
    return elements.filled(elements.fresh((1,), dtype_of(value)), lambda index: value)


def _view(name: str, form: Form, number: int, value: Value) -> Value:
    """An argument that the function writes."""
    if value.kind != "array":
        is_either = value.kind == "either"
        raise Refusal(
            f"{name}() writes its {form.role(number)}, which must be an array, got "
            + (
                "one that is a view on one path and a new array on another" if is_either else value.describe()
            ),
            "Make it a new array on both, with .copy()." if is_either else "For one element, pass a[i, ...].",
        )
    return value if value.is_array or number not in form.boxed else apply(operator.getitem, value, None)


def _core_axes(name: str, form: Form, given: dict[int, Value]) -> dict[str | int, Axis]:
    counts = [1, *(d for core in form.cores for d in core if isinstance(d, int))]
    axes: dict[str | int, Axis] = dict(zip(counts, elements.fixed(*counts), strict=True))
    for number, value in given.items():
        is_box = form.is_written(number) and number in form.boxed
        core = (1,) if is_box else form.cores[number]
        where = f"{name}() has the layout {form.layout}, so its {form.role(number)}"
        if ndim_of(value) != len(core):
            raise Refusal(
                f"{where} must be {len(form.cores[number])}-D in a kernel, got a {ndim_of(value)}-D one",
                "A kernel gives it the core dimensions alone. Loop over any others.",
            )
        own = elements.axes_of(value, speculates=False) if core else []
        for dimension, axis in zip(core, own, strict=True):
            wanted = axes.setdefault(dimension, axis)
            message = [f"{where} needs a length of ", wanted.size, ", got the shape ", own]
            axes[dimension] = broadcasting.matched(wanted, axis, message)
    return axes


def _generalized(helper: Helper, form: Form, args: list[Value]) -> Value:
    name = helper.function.__name__
    given = {
        n: _view(name, form, n, settle(arg)) if form.is_written(n) else settle(operand(settle(arg)))
        for n, arg in enumerate(args)
        if n < form.nin or not arg.is_none
    }
    axes, inputs = _core_axes(name, form, given), [given[n] for n in range(form.nin)]
    _, types = _signature(helper, inputs) or (None, [None] * len(args))
    passed, results = [], []
    for number, declared in enumerate(types):
        if not form.is_written(number):
            value = _converted(helper, given[number], declared)
            passed.append(_box(value) if number in form.boxed else value)
        elif number in given:
            if declared is not None:
                ufuncs.require_castable(name, form, number, declared, given[number].dtype)
            passed.append(given[number])
        else:
            ufuncs.require_known(name, form, number)
            dtype = common_type([Scalar(dtype_of(x)) if x.is_array else x.type for x in inputs]).dtype
            shape = expressions.shape_of([axes[dimension] for dimension in form.cores[number]]) or [1]
            passed.append(
                elements.fresh(shape, dtype if declared is None else _in_kernel(helper, declared, dtype))
            )
    _run(helper, passed)
    for number in range(form.nin, len(args)):
        made = passed[number]
        is_number = number not in given and not form.cores[number]
        results.append(arrays.item(made, wrap(0)) if is_number else made)
    return bundle("tuple", results) if len(results) > 1 else results[0] if results else wrap(None)


@rule(Form)
def _call(callee: Value, helper: Helper, args: list[Value], keywords: dict[str, Value]) -> Value:
    name, form = helper.function.__name__, helper.form
    assert form is not None
    if keywords.keys() - {"out"}:
        raise Refusal(f"{name}() takes no keyword but `out` in a kernel")
    total = len(form.cores) or form.nin + 1
    out = keywords.get("out", wrap(None))
    outs = [] if out.is_none else out.parts if out.kind == "tuple" else [out]
    if not form.nin <= len(args) <= total or (
        outs and (len(args), len(outs)) != (form.nin, total - form.nin)
    ):
        raise ufuncs.wrong_count(name, form.nin, total - form.nin, len(args) + len(outs))
    args = [*args, *outs, *[wrap(None)] * total][:total]
    if form.cores:
        return _generalized(helper, form, args)
    inputs = [operand(settle(x) if x.kind == "generator" else x) for x in args[:-1]]
    if any(x.is_array for x in inputs):
        result = expressions.elementwise(_on_numbers, callee, *inputs)
    else:
        result = _on_numbers(callee, *inputs)
    return result if args[-1].is_none else assignment.into(settle(args[-1]), result)
