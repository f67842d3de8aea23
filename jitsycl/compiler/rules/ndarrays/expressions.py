"""Array expressions that are not yet worked out.

An operation on arrays gives a bundle of its operands and a `Recipe`. Whatever stores or reduces that reads it
an element at a time, so it may have any length. Any other use settles it into a small array, whose shape must
be known while compiling. `inference/deferral.py` decides how long one may wait.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import INT, REGISTERS, Array, Compound, Scalar
from jitsycl.compiler.core.values import (
    RULES,
    SETTLE,
    Rule,
    Value,
    apply,
    bundle,
    compilation,
    frame,
    method,
    rule,
)
from jitsycl.compiler.rules import arrays, comprehensions, sequences, surprises
from jitsycl.compiler.rules.conversion import convert, number, scalar_type, shared_type
from jitsycl.compiler.rules.ndarrays import broadcasting, either, elements
from jitsycl.compiler.rules.ndarrays.elements import Axis, Index, Reader
from jitsycl.lang.memory import AddressSpace

#: The functions and the methods' rules that take an expression as it is.
TAKE_EXPRESSIONS: set[Any] = set()


class Recipe(NamedTuple):
    #: Is given the options and the operands.
    opener: Callable[..., Reader]
    options: tuple[Hashable, ...]
    extents: tuple[extents.Extent, ...]
    dtype: np.dtype


def array_rule(*functions: Any, methods: str = "") -> Callable[[Rule], Rule]:
    """Make the decorated function the meaning of `functions`, and of those methods of arrays."""

    def register(implementation: Rule) -> Rule:
        TAKE_EXPRESSIONS.update([implementation, *functions])
        return method("array", *methods.split())(rule(*functions)(implementation))

    return register


def dtype_of(value: Value) -> np.dtype:
    if value.kind == "expression":
        return value.type.detail.dtype
    return value.dtype if value.kind == "array" else number(value, "an array").dtype


def extents_of(value: Value) -> tuple[extents.Extent, ...]:
    return (value.type.detail if value.kind == "expression" else value.type).extents if value.is_array else ()


def ndim_of(value: Value) -> int:
    return len(extents_of(value))


def settled_if_small(value: Value) -> Value:
    """For an expression whose elements are each used several times."""
    return settle(value) if extents.count(extents_of(value)) <= REGISTERS else value


def reader(value: Value) -> Reader:
    """Of what `operand` gives."""
    if not value.is_array:
        return Reader([], lambda index: value)
    if value.kind == "array":
        return elements.read(value)
    recipe = value.type.detail
    if frame().scratch:  # its operands were checked as it was made
        element = Value(
            Array(recipe.dtype, 0, AddressSpace.PRIVATE) if recipe.dtype.names else Scalar(recipe.dtype)
        )
        return Reader([elements.axis(Value(INT), extent) for extent in recipe.extents], lambda index: element)
    axes, at = recipe.opener(*recipe.options, *value.parts)
    return Reader(axes, at if recipe.dtype.names else lambda index: convert(at(index), Scalar(recipe.dtype)))


def deferred(opener: Callable[..., Reader], options: tuple[Hashable, ...], *operands: Value) -> Value:
    """With no axes, it is a number, and is worked out at once."""
    with compilation().scratch_here():
        axes, at = opener(*options, *(Value(each.type) for each in operands))
        dtype = dtype_of(at([Value(INT)] * len(axes)))
    if not axes:
        return convert(opener(*options, *operands).at([]), Scalar(dtype))
    return bundle("expression", operands, Recipe(opener, options, tuple(a.extent for a in axes), dtype))


def computed(opener: Callable[..., Reader], options: tuple[Hashable, ...], *operands: Value) -> Value:
    """For one whose elements are costly, and which broadcasting should not work out again."""
    return settled_if_small(deferred(opener, options, *operands))


def shape_of(axes: Sequence[Axis]) -> list[int]:
    """For a small array. It compiles in the arguments' extents that it follows from."""
    if any(each.extent is None for each in axes):
        raise Refusal(
            "this array's shape is not known while compiling, so the kernel cannot keep it",
            "Give it a fixed shape, as a[i : i + 3] has. Sums, extremes and stores take any length, if they "
            "are in the same statement as the expression.",
        )
    shape = [compilation().resolve(each.extent) for each in axes]
    for each, count in zip(axes, shape, strict=True):
        if not extents.is_exact(each.extent):
            message = ["this array was compiled for the shape ", tuple(shape), ", and has ", list(axes)]
            broadcasting.fail_if(each.size.differs(count), message)
    return shape


def copied(value: Value, dtype: np.dtype | None = None, read_only: str = "") -> Value:
    axes, at = reader(value)
    return elements.filled(elements.fresh(shape_of(axes), dtype or dtype_of(value), read_only), at)


@rule(SETTLE)
def settle(value: Value, may_be_generator: bool = False) -> Value:
    if not isinstance(value.type, Compound) or value.type.kinds.isdisjoint(("expression", "generator")):
        return value
    if value.kind == "expression":
        return copied(value)
    if value.kind != "generator":
        return bundle(value.kind, list(map(settle, value.parts)), value.type.detail)
    if not may_be_generator and value.type.parts[0].detail.__name__ == "<genexpr>":
        raise Refusal(
            "a kernel can give a generator only to sum, min, max, any, all, tuple or np.array",
            "Write it inside the call, or write a list comprehension.",
        )
    return comprehensions.run(list, value)


def _nested(value: Value) -> tuple[tuple[int, ...], list[Value]]:
    """The shape of nested sequences, and their numbers."""
    if value.kind in ("tuple", "range"):
        rows = list(map(_nested, sequences.fixed_items(value)))
        if len(shapes := {shape for shape, _ in rows}) > 1:
            raise Refusal(
                f"an array's rows must have one shape, got {' and '.join(map(str, sorted(shapes)))}"
            )
        return (len(rows), *next(iter(shapes), ())), [x for _, row in rows for x in row]
    if not value.is_array:
        return (), [value if value.is_constant and value.kind == "number" else number(value, "an array")]
    axes, at = reader(operand(value))
    shape = shape_of(axes)
    return tuple(shape), list(map(at, elements.indices(shape)))


def from_sequence(value: Value, dtype: np.dtype | None = None) -> Value:
    shape, numbers = _nested(value)
    if dtype is None:
        # Literals adapt to the other items, as to other operands.
        is_literal = all(x.is_constant for x in numbers)
        types = [scalar_type(x.type) if is_literal else x.type for x in numbers]
        dtype = shared_type(types).dtype if numbers else compilation().real
    array = elements.fresh(shape, dtype)
    place = elements.places(array)
    for index, x in zip(elements.indices(shape), numbers, strict=True):
        arrays.initialize(place(index), x)
    return array


def operand(value: Value) -> Value:
    """What NumPy takes for an array, as an array, an expression or a number that is no longer a view."""
    if value.kind == "either":
        return either.snapshot(value)
    if value.kind in ("tuple", "range"):
        return from_sequence(value)
    return arrays.load(value) if value.kind == "array" and not value.is_array else value


def _elementwise(function: Any, names: tuple[str, ...], result: int | None, *operands: Value) -> Reader:
    readers = list(map(reader, operands))
    axes = broadcasting.broadcast(*(each.axes for each in readers))
    readers = [broadcasting.stretched(each, axes) for each in readers]

    def at(index: Index) -> Value:
        args = [each.at(index) for each in readers]
        keywords = {name: args.pop() for name in reversed(names)}
        value = apply(function, *args, **keywords) if function in RULES else function(*args, **keywords)
        surprises.check(function, args, value)
        return value if result is None else value.part(result)

    return Reader(axes, at)


def elementwise(function: Any, *operands: Value, **keywords: Value) -> Value:
    """`function` is the meaning of one element. An operand that is a tuple is given to it whole."""
    given, names = [*operands, *keywords.values()], tuple(keywords)
    if function is divmod or getattr(function, "nout", 1) == 2:
        return bundle("tuple", [settle(deferred(_elementwise, (function, names, n), *given)) for n in (0, 1)])
    return deferred(_elementwise, (function, names, None), *given)


def sources(value: Value, in_step: bool = True) -> Iterator[tuple[Value, bool]]:
    """The arrays that it reads, and for each whether an element of the result reads only its counterpart."""
    if value.kind == "array":
        yield value, in_step
    elif isinstance(value.type, Compound):
        in_step &= value.kind == "expression" and value.type.detail.opener is _elementwise
        for part in value.parts:
            yield from sources(part, in_step)
