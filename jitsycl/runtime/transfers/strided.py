"""Copies between strided views on a device, with one kernel in place of a copy for each row."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from jitsycl.abi.driver import Axis
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import INDEX_LIMIT, ArrayArg, Options, ScalarArg, Signature, Traits, TupleArg
from jitsycl.abi.source import Source
from jitsycl.lang.items import Item
from jitsycl.runtime.cache import images
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.launch.prepared import PreparedLaunch, prepare
from jitsycl.runtime.scheduling.task import Task
from jitsycl.runtime.view import View


def _copy_box(
    item: Item, destination: np.ndarray, source: np.ndarray, first: Axis, middle: tuple[Axis, ...], last: Axis
) -> None:
    row, column = item.get_id(0), item.get_id(1)
    to, origin = column * last[1], column * last[2]
    for size, to_stride, from_stride in middle if len(middle) else ((1, 0, 0),):
        row, index = divmod(row, size)
        to += index * to_stride
        origin += index * from_stride
    destination[to + row * first[1]] = source[origin + row * first[2]]


@functools.cache
def _image(unit: int, axes: int, traits: Traits) -> tuple[KernelImage, Source]:
    axis = TupleArg((ScalarArg(np.dtype("i8"), True),) * 3, None)
    units = ArrayArg(np.dtype(f"u{unit}"), 1, "C", False)
    signature = Signature(
        2, False, None, True, (units, units, axis, TupleArg((axis,) * (axes - 2), None), axis)
    )
    source = Source(_copy_box, (_copy_box.__code__,), ())  # type: ignore[arg-type]
    fingerprint = f"{_copy_box.__code__.co_code!r} {_copy_box.__code__.co_consts} {unit} {axes}"
    options = Options(wraparound=False, real="float32")
    return images.load_or_compile(fingerprint, source, signature, options, traits), source


def simplified(
    shape: Sequence[int], to_strides: Sequence[int], from_strides: Sequence[int], itemsize: int
) -> list[Axis]:
    """The fewest axes that visit the same bytes, down to one over single bytes."""
    axes = [axis for axis in zip(shape, to_strides, from_strides, strict=True) if axis[0] > 1]
    axes.sort(key=lambda axis: -abs(axis[1]))
    merged = [(itemsize, 1, 1)]
    for size, to_stride, from_stride in reversed(axes):
        inner, inner_to, inner_from = merged[0]
        if (to_stride, from_stride) == (inner * inner_to, inner * inner_from):
            merged[0] = (size * inner, inner_to, inner_from)
        else:
            merged.insert(0, (size, to_stride, from_stride))
    return merged


def _parts(to: int, origin: int, axes: list[Axis], unit: int) -> Iterator[tuple[int, int, list[Axis]]]:
    """The box, halved until each part fits a launch. Its strides count `unit`s."""
    sizes = [size for size, _, _ in axes]
    if math.prod(sizes) < INDEX_LIMIT:
        yield to, origin, axes
        return
    longest = sizes.index(max(sizes))
    size, to_stride, from_stride = axes[longest]
    for first, count in (0, size // 2), (size // 2, size - size // 2):
        half = [*axes[:longest], (count, to_stride, from_stride), *axes[longest + 1 :]]
        yield from _parts(to + first * to_stride * unit, origin + first * from_stride * unit, half, unit)


def _key(to: View, source: View) -> Hashable:
    return _key, to.address, source.address, to.shape, to.strides, source.strides, to.dtype.itemsize


def try_copy(queue: CommandQueue, destination: View, source: View) -> Task | None:
    """Start the copy if the two are known to be apart, and usable on `queue`. Otherwise give None.

    A boundary condition makes the same small copies at each step, and checking one costs what making it does.
    """
    writes, reads = [destination.memory], [source.memory]
    if destination.layout.is_contiguous and source.layout.is_contiguous:
        to, origin, nbytes, stream = destination.address, source.address, source.nbytes, queue.streams[0]
        is_plain = abs(to - origin) >= nbytes and writes[0].is_only_on(stream) and reads[0].is_only_on(stream)
        return queue.copy(to, origin, nbytes, (), reads, writes) if is_plain else None
    known: PreparedLaunch | None = queue.launches.get(_key(destination, source))  # type: ignore[assignment]
    if known is None:
        return None
    if known.packed is None:
        known.pack(queue)
    return known.try_submit(queue, writes + reads)


def copy(queue: CommandQueue, destination: View, source: View, after: Sequence[Task]) -> Task:
    """The two have one shape and item size, are not empty, and do not overlap."""
    if not after and (task := try_copy(queue, destination, source)) is not None:
        return task
    to, origin, reads, writes = destination.address, source.address, [source.memory], [destination.memory]
    *outer, (run, _, _) = simplified(source.shape, destination.strides, source.strides, source.dtype.itemsize)
    if not outer:
        return queue.copy(to, origin, run, after, reads, writes)
    if queue.device.copies_boxes:
        box = [*outer, (run, 1, 1)]
        return queue.submit(
            lambda native, natives: native.copy_box(to, origin, box, natives), after, reads, writes
        )
    unit = math.gcd(8, run, to, origin, *(stride for axis in outer for stride in axis[1:]))
    axes = [(size, to_stride // unit, from_stride // unit) for size, to_stride, from_stride in outer]
    axes += [(run // unit, 1, 1)] * (run > unit)
    axes = [(1, 0, 0)] * (2 - len(axes)) + axes
    narrow = queue.device.prefers_narrow_indices and destination.layout.is_narrow and source.layout.is_narrow
    image, code = _image(unit, len(axes), Traits(queue.device.target, False, narrow))
    for start, from_start, part in _parts(to, origin, axes, unit):
        ordered = [part[0], *part[-2:0:-1], part[-1]]
        values = [start, 0, 1, from_start, 0, 1, *(value for axis in ordered for value in axis)]
        extent = math.prod(size for size, _, _ in part[:-1]), part[-1][0]
        prepared = prepare(queue, image, code, extent, None, values, [0])
        if part is axes:
            queue.remember(_key(destination, source), prepared)
        last = prepared.submit(queue, writes + reads, after)
    return last
