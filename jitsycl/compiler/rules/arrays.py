"""Arrays and their views: elements, rows, slices and the fields of records."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.extents import Extent
from jitsycl.compiler.core.types import BOOL, I32, I64, INT, Array, Scalar, Size, memory_type
from jitsycl.compiler.core.values import (
    Value,
    apply,
    attribute,
    builder,
    compilation,
    frame,
    llvm_type,
    rule,
    wrap,
)
from jitsycl.compiler.library import copying
from jitsycl.compiler.rules import conversion, messages, surprises
from jitsycl.compiler.rules.conversion import as_int, choose, convert, require_numbers
from jitsycl.compiler.targets import suspension
from jitsycl.lang.memory import AddressSpace

#: Only indices from here up count from the end. Lower ones are out of bounds either way, and
#: saying so lets LLVM drop the test from `i + k` even where the sum might overflow. It is a number
#: that nobody would write, as `llvm.narrowing` knows the test by it.
LOWEST_INDEX = -0x1_F3A9_1C5D_7E4B


class Origin(NamedTuple):
    """The argument or resource that an array is a view of."""

    kind: str  # "argument", "resource", "local" or "private"
    index: Any
    name: str
    read_only: str = ""  # why, if it is


#: Stands for what other items may have written, which a barrier lets this one see.
SHARED = Origin("shared", None, "")
#: The names of captured arrays.
TABLE, CAPTURED = "a captured NumPy array", "a captured js.Array"


def _member(array: Value, name: str) -> ir.Value:
    position = compilation().context.data_model_manager[array.type].get_field_position(name)
    return builder().extract_value(array.ir, position)


def _integers(array: Value, name: str) -> list[Value]:
    packed = _member(array, name)
    return [Value(INT, builder().extract_value(packed, n)) for n in range(array.type.ndim)]


def shape_of(array: Value) -> list[Value]:
    counts = map(compilation().known, array.type.extents)
    return [
        size if n is None else as_int(n) for size, n in zip(_integers(array, "shape"), counts, strict=True)
    ]


def sized(count: Value, extent: Extent) -> Value:
    """`count`, with a type that says which extent it is."""
    return Value(Size(extent), as_int(count).ir) if extents.is_exact(extent) else count


def sizes_of(array: Value) -> tuple[Value, ...]:
    return tuple(map(sized, shape_of(array), array.type.extents))


def strides_of(array: Value) -> list[Value]:
    """In elements."""
    return _integers(array, "strides")


def product(a: Value, b: Value) -> Value:
    """Of sizes and offsets, which cannot overflow."""
    return Value(INT, builder().mul(as_int(a).ir, as_int(b).ir, flags=["nsw"]))


def make_array(
    type_: Array,
    data: ir.Value,
    shape: Sequence[Any],
    strides: Sequence[Any] | None = None,
    copy: Value | None = None,
) -> Value:
    """A view. Without `strides` it is contiguous. `copy` is what `copy_number` is to give."""
    emit, sizes = builder(), [as_int(size) for size in shape]
    if strides is None:
        strides = [functools.reduce(product, sizes[n + 1 :], as_int(1)) for n in range(len(sizes))]
    model = compilation().context.data_model_manager[type_]
    pointer = memory_type(type_.element).as_pointer(type_.addrspace)
    whole = emit.insert_value(
        llvm_type(type_)(None), emit.bitcast(data, pointer), model.get_field_position("data")
    )
    for name, values in (("shape", sizes), ("strides", strides)):
        for n, value in enumerate(values):
            whole = emit.insert_value(whole, as_int(value).ir, [model.get_field_position(name), n])
    if copy is not None and type_.addrspace == AddressSpace.PRIVATE:
        whole = emit.insert_value(whole, copy.ir, model.get_field_position("nitems"))
    return Value(type_, whole)


def copy_number(array: Value) -> Value:
    """Which copy of its storage a private array lies in. It is kept in a member that nothing else uses."""
    return Value(INT, _member(array, "nitems"))


def name_of(array: Value) -> str:
    return " or ".join(sorted(origin.name for origin in array.type.origins)) or "an array"


def address(element: Value) -> ir.Value:
    return _member(element, "data")


def _component(element: Value, n: int) -> ir.Value:
    return builder().gep(address(element), [I32(0), I32(n)], inbounds=True)


@rule(np.ndarray.item)
def load(element: Value) -> Value:
    """The value of a 0-D view. A record stays a view, as in NumPy."""
    emit, dtype, align = builder(), element.type.element, element.type.align
    if dtype.names:
        return element
    if dtype.kind == "c":
        part = Scalar(f"f{dtype.itemsize // 2}")
        return conversion.make_complex(
            *(Value(part, emit.load(_component(element, n), align=align)) for n in (0, 1))
        )
    loaded = emit.load(address(element), align=align)
    return Value(
        Scalar(dtype), emit.icmp_unsigned("!=", loaded, loaded.type(0)) if dtype.kind == "b" else loaded
    )


def mark_written(array: Value) -> None:
    for origin in array.type.origins:
        if origin.read_only:
            raise Refusal(f"cannot write to {origin.name}", origin.read_only)
    compilation().effects |= array.type.origins
    compilation().ever_written |= array.type.origins
    if not frame().scratch:
        compilation().written |= array.type.origins
    if array.type.addrspace != AddressSpace.PRIVATE:
        suspension.note_effect()


def store(element: Value, value: Value) -> None:
    mark_written(element)
    compilation().stores += not frame().scratch and element.type.addrspace == AddressSpace.GLOBAL
    initialize(element, value)


def initialize(element: Value, value: Value) -> None:
    """A store that does not count as a change, as nothing has yet seen the array."""
    emit, dtype, align = builder(), element.type.element, element.type.align
    if dtype.names:
        return _store_record(element, value)
    require_numbers(f"an element of {name_of(element)}", [value])
    if value.is_constant and type(value.type.value) is int and dtype.kind in "iu":
        if not np.iinfo(dtype).min <= value.type.value <= np.iinfo(dtype).max:
            raise Refusal(
                f"{value.type.value} does not fit {dtype}", f"Wrap it with np.{dtype}(...) if you mean that."
            )
    value = convert(value, Scalar(dtype))
    if dtype.kind == "c":
        for n, part in enumerate(conversion.complex_parts(value)):
            emit.store(part.ir, _component(element, n), align=align)
    else:
        stored = emit.zext(value.ir, memory_type(dtype)) if dtype.kind == "b" else value.ir
        emit.store(stored, address(element), align=align)
    return None


def _store_record(record: Value, value: Value) -> None:
    names = record.type.element.names
    if value.kind == "array" and value.type.element.names and not value.type.ndim:
        given = [field(value, name) for name in value.type.element.names]
    else:
        given = value.parts if value.kind == "tuple" else [value] * len(names)
    if len(given) != len(names):
        raise Refusal(f"a record of {len(names)} fields cannot take {len(given)} values")
    for name, part in zip(names, given, strict=True):
        fill(field_view(record, name), part)


def _dimensions(value: Value, view: Value) -> int:
    """How many of the view's axes the value covers."""
    if value.kind != "tuple":
        return value.type.ndim if value.kind == "array" else 0
    if not value.type.parts:
        return 1
    inner = value.part(0)
    if view.type.element.names:  # a tuple is a record, unless it holds records
        return int(inner.kind == "array" and bool(inner.type.element.names) and not inner.type.ndim)
    return 1 + _dimensions(inner, view)


@rule(copying.store)
def fill(view: Value, value: Value) -> None:
    if not view.type.ndim:
        if frame().code in (copying.assign.__code__, copying.copy.__code__):
            surprises.check_store(value, view.type.element)
        return store(view, value)
    mark_written(view)
    compilation().call(
        copying.fill if _dimensions(value, view) < view.type.ndim else copying.assign, [view, value]
    )
    return None


def field_view(array: Value, name: str) -> Value:
    whole = array.type.element
    if name not in (whole.names or ()):
        raise Refusal(f"{array.describe()} has no field '{name}'", f"Its fields are {whole.names or ()}.")
    described, offset = whole.fields[name][:2]
    dtype = described.base
    if array.type.ndim and whole.itemsize % dtype.itemsize:
        raise Refusal(f"field '{name}' is not evenly spaced in this array", f"Index first: a[i]['{name}'].")
    emit = builder()
    start = emit.gep(
        emit.bitcast(address(array), ir.IntType(8).as_pointer(array.type.addrspace)),
        [I64(offset)],
        inbounds=True,
    )
    outer = [stride * (whole.itemsize // dtype.itemsize) for stride in strides_of(array)]
    inner = [math.prod(described.shape[n + 1 :]) for n in range(described.ndim)]
    align = math.gcd(array.type.align, offset, Array(dtype, 0, array.type.addrspace).align)
    type_ = array.type.view([*array.type.extents, *described.shape], dtype, align, packed=not array.type.ndim)
    return make_array(
        type_, start, [*shape_of(array), *described.shape], [*outer, *inner], copy_number(array)
    )


def field(array: Value, name: str) -> Value:
    return _loaded(field_view(array, name))


def _loaded(view: Value) -> Value:
    return view if view.type.ndim else load(view)


def position(array: Value, index: Value, axis: int, size: Value) -> Value:
    """An index as counted from the start, and with `check=True` tested."""
    if index.is_array:
        raise Refusal(
            "in a kernel, an array can be an index only by itself and for reading, as in x = a[indices]",
            "Write a loop. In place of a mask, use a[...] = np.where(mask, b, a).",
        )
    size = as_int(size)
    require_numbers(f"an index of {name_of(array)}", [index], "biu")
    kind = conversion.common_type([index.type]).kind
    if kind == "b":
        raise Refusal("a bool as an index is a mask in NumPy, and kernels have no masks", "Write int(flag).")
    options, position = compilation().options, as_int(index)
    if getattr(position.ir, "opname", "") == "fptosi" and compilation().traits.narrow and not options.check:
        # In bounds, it fits 32 bits. A GPU takes many instructions to convert a float to 64.
        position = as_int(Value(Scalar("i4"), builder().fptosi(position.ir.operands[0], I32)))
    if kind == "i" and (options.wraparound or index.is_constant):
        from_end = Value(BOOL, builder().icmp_unsigned(">=", position.ir, I64(LOWEST_INDEX)))
        position = choose(from_end, position + size, position)
    if options.check:
        outside = Value(BOOL, builder().icmp_unsigned(">=", position.ir, size.ir))
        where = f" is out of bounds for axis {axis} of {name_of(array)} with shape "
        messages.fail_if(outside, IndexError, "index ", index, where, tuple(shape_of(array)))
    return position


def _sliced(bounds: Value, size: Value) -> tuple[Value, Value, Value]:
    """Start, count and step, as `slice.indices` would give them."""
    given = [None if part.is_none else part for part in bounds.parts]
    require_numbers("a slice", [part for part in given if part is not None], "biu")
    step = wrap(1) if given[2] is None else given[2] if given[2].is_constant else as_int(given[2])
    forwards = step > 0
    lowest, highest = choose(forwards, 0, -1), choose(forwards, size, size - 1)
    ends = [choose(forwards, lowest, highest), choose(forwards, highest, lowest)]
    for n, bound in enumerate(given[:2]):
        if bound is not None:
            bound = as_int(
                apply(max, apply(min, bound, 2**62), -(2**62)) if conversion.exceeds_int(bound) else bound
            )
            ends[n] = choose(bound < 0, apply(max, bound + size, lowest), apply(min, bound, highest))
    return ends[0], apply(len, apply(range, *ends, step)), step


def view_at(
    array: Value, offset: Value, axes: Sequence[tuple[Value, Value, Extent]] = (), packed: bool = False
) -> Value:
    """`axes` has each one's size, stride and extent."""
    start = builder().gep(address(array), [as_int(offset).ir], inbounds=True)
    shape, strides, lengths = zip(*axes, strict=True) if axes else ((), (), ())
    return make_array(array.type.view(lengths, packed=packed), start, shape, strides, copy_number(array))


def axes_of(array: Value) -> list[tuple[Value, Value, Extent]]:
    return list(zip(shape_of(array), strides_of(array), array.type.extents, strict=True))


def item(array: Value, position: Value) -> Value:
    """`array[position]`, for a position that is known to be in range."""
    (_, stride, _), *rest = axes_of(array)
    return _loaded(view_at(array, product(position, stride), rest, array.type.packed))


def _sliced_extent(bounds: Value, extent: Extent) -> Extent:
    """A slice of an argument's first axis does not go by that axis, which would then be compiled in."""
    span, known = bounds.type.detail, [part.type.value for part in bounds.parts if part.is_constant]
    if len(known) == 3 and known[2] != 0:
        start, stop, step = known = [None if bound is None else int(bound) for bound in known]
        if start is stop is None and step in (None, 1, -1):
            return extent
        is_bounded = stop is not None and (step or 1) > 0 and ((start or 0) < 0) == (stop < 0)
        is_inner = extents.positions(extent) <= compilation().inner_axes
        if extents.is_exact(extent) and (is_inner or not is_bounded):
            return extents.derived(extents.sliced, extent, tuple(known))
        span = len(range(start or 0, stop or 0, step or 1)) if is_bounded else None
    return None if span is None else extents.at_most(span)


def select(array: Value, index: Value) -> Value:
    """The view that `array[index]` names, which is 0-D for a single element."""
    if index.is_constant and isinstance(index.type.value, str):
        return field_view(array, index.type.value)
    if index.is_constant and index.kind == "number" and not array.type.ndim and array.type.element.names:
        return field_view(array, array.type.element.names[index.type.value])
    if index.kind == "tuple" and index.type.detail is list:
        raise Refusal(
            "a list as an index picks several rows in NumPy, and kernels cannot",
            "Loop over the list, or write tuple(index) for one element.",
        )
    indices = index.parts if index.kind == "tuple" else [index]
    kinds = [part.describe() for part in indices]
    spare = array.type.ndim - sum(kind not in ("None", "ellipsis") for kind in kinds)
    if spare < 0:
        raise Refusal(
            f"{name_of(array)} is {array.type.ndim}-D, got {array.type.ndim - spare} indices",
            "Read a 0-D array with a[()]." if not array.type.ndim else "",
        )
    axes, offset, packed = list(enumerate(axes_of(array))), as_int(0), array.type.packed
    kept: list[tuple[Value, Value, Extent]] = []
    for part, kind in zip(indices, kinds, strict=True):
        if kind == "None":
            kept.append((wrap(1), wrap(0), 1))
        elif kind == "ellipsis":
            kept += [axes.pop(0)[1] for _ in range(spare)]
            spare = 0
        else:
            axis, (size, stride, extent) = axes.pop(0)
            if part.kind == "slice":
                start, count, step = _sliced(part, size)
                packed &= part.part(2).is_none and (not kept or all(bound.is_none for bound in part.parts))
                kept.append((count, product(stride, step), _sliced_extent(part, extent)))
            else:
                start, packed = position(array, part, axis, size), packed and not kept
                if part.is_constant and not axes and array.type.packed and compilation().has_loop:
                    compilation().compile_in_if_short(extent, is_trip_count=True)  # as in `points[j, 0]`
            offset = Value(INT, builder().add(offset.ir, product(start, stride).ir, flags=["nsw"]))
    return view_at(array, offset, [*kept, *(axis for _, axis in axes)], packed)


def getitem(array: Value, index: Value) -> Value:
    """With `...`, NumPy gives a view even of one element."""
    indices = index.parts if index.kind == "tuple" else [index]
    view = select(array, index)
    return view if any(part.describe() == "ellipsis" for part in indices) else _loaded(view)


attribute("array", "shape")(sizes_of)
attribute("array", "ndim")(lambda array: array.type.ndim)
attribute("array", "dtype")(lambda array: array.type.element)
attribute("array", "itemsize")(lambda array: array.type.element.itemsize)


@attribute("array", "size")
def _size(array: Value) -> Value:
    count = functools.reduce(product, shape_of(array), wrap(1))
    return sized(count, extents.derived(extents.product, *array.type.extents)) if array.type.ndim else count


@attribute("array", "strides")
def byte_strides(array: Value) -> tuple[Value, ...]:
    return tuple(stride * array.type.element.itemsize for stride in strides_of(array))


def _complex_part(number: int, array: Value) -> Value:
    dtype = array.type.element
    if dtype.kind != "c":
        if number or dtype.names:
            raise Refusal(f"{array.describe()} has no {('real', 'imaginary')[number]} part to view")
        return array
    part = np.finfo(dtype).dtype
    type_ = array.type.view(array.type.extents, part, min(array.type.align, part.itemsize))
    strides = [stride * 2 for stride in strides_of(array)]
    return make_array(type_, _component(array, number), shape_of(array), strides, copy_number(array))


attribute("array", "real")(functools.partial(_complex_part, 0))
attribute("array", "imag")(functools.partial(_complex_part, 1))


@attribute("array", "T")
def transposed(array: Value) -> Value:
    return view_at(array, as_int(0), axes_of(array)[::-1], array.type.packed and array.type.ndim < 2)
