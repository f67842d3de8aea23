"""A variable that is a view on one path and a small array on another. See `conversion._either`."""

from collections.abc import Callable

from jitsycl.compiler.core.control import Variable, when
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import BOOL, has_data
from jitsycl.compiler.core.values import Value, builder, compilation, wrap
from jitsycl.compiler.rules.conversion import convert, unify
from jitsycl.compiler.rules.ndarrays import broadcasting, elements


def snapshot(value: Value) -> Value:
    """Its present contents, for an operation that only reads them."""
    is_view, view, own = value.parts
    copy = elements.fresh(own.type.extents, own.dtype)
    with when(~is_view):
        elements.filled(copy, elements.read(own).at)
    with when(is_view):
        (axes, at), wanted = elements.read(view), elements.axes_of(own)
        message = ["this array has the shape ", axes, " on one path and ", wanted, " on another"]
        for pair in zip(axes, wanted, strict=True):
            broadcasting.matched(*pair, message)
        elements.filled(copy, at)
    return copy


def distribute(value: Value, operation: Callable[[Value], Value]) -> Value:
    """Apply an operation that writes it, or gives a view of it, to whichever it is."""
    is_view, *halves = value.parts
    with compilation().scratch_here():
        results = [wrap(operation(Value(half.type))) for half in halves]
    if (type_ := unify(*(result.type for result in results))) is None:
        raise Refusal(
            "this array is a view on one path and a new array on another, and kernels cannot do this to it",
            "Make it a new array on both, with .copy().",
        )
    result = Variable(Value(type_)) if has_data(type_) else None
    with builder().if_else(convert(is_view, BOOL).ir) as branches:
        for branch, half in zip(branches, halves, strict=True):
            with branch:
                given = convert(wrap(operation(half)), type_)
                if result is not None:
                    result.set(given)
    return Value(type_) if result is None else result.get()
