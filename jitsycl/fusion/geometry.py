"""How the domain of a kernel is laid over work-items."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from jitsycl.lang.dtypes import Shape
from jitsycl.primitives import cutting
from jitsycl.runtime.devices.device import Device

#: In a longer run, an item's sum of float32 would lose accuracy.
_LONGEST_RUN = 4096
#: Of a GPU's work-groups for short rows.
_NARROW_WIDTH = 32
#: A CPU item that walks down a column visits a page at each step, and few of those stay in reach.
_CPU_COLUMN_RUN = 32
_MAX_PARTIALS = 2**22


class Machine(NamedTuple):
    """What a plan depends on."""

    is_cpu: bool
    #: Of a work-group, and how many groups keep the device busy.
    width: int
    groups: int
    #: Elements for each item of a group, below which another group does not pay.
    least_each: int

    @classmethod
    def of(cls, device: Device) -> Machine:
        if cutting.takes_long_runs(device):
            return cls(True, cutting.VECTOR_WIDTH, cutting.busy_groups(device), 1024)
        return cls(False, cutting.group_size(device), cutting.busy_groups(device), 16)


class Axis(NamedTuple):
    size: int
    is_reduced: bool
    #: One for each operand.
    steps: Shape


class Geometry(NamedTuple):
    """Neighbouring items take neighbouring indices of the last axis."""

    axes: Sequence[Axis]
    #: If that axis is reduced, the items in each work-group. Otherwise each item has a result of its own.
    width: int | None = None
    #: The reduced elements of one result are cut into parts: this many of the last axis, if that is
    #: reduced, by this many of the other reduced axes taken as one.
    columns: int = 1
    rows: int = 1

    def size(self, is_reduced: bool, but_last: bool = False) -> int:
        return math.prod(a.size for a in self.axes[: -1 if but_last else None] if a.is_reduced == is_reduced)

    @property
    def column_parts(self) -> int:
        return -(-self.axes[-1].size // self.columns) if self.width else 1

    @property
    def parts(self) -> int:
        return self.column_parts * -(-self.size(True, but_last=True) // self.rows)


def _merged(axes: list[Axis]) -> list[Axis]:
    """Neighbours become one wherever every operand steps over them evenly."""
    merged = axes[-1:]
    for outer in axes[-2::-1]:
        size, is_reduced, steps = merged[0]
        if outer.is_reduced == is_reduced and outer.steps == tuple(size * step for step in steps):
            merged[0] = Axis(outer.size * size, is_reduced, steps)
        else:
            merged.insert(0, outer)
    return merged


def simplified(shape: Shape, reduced: Sequence[int], operands: Sequence[Shape], lone: Shape) -> list[Axis]:
    """The fewest axes, in the first operand's order. `lone` has the steps for a domain of one element."""
    axes = [
        Axis(size, n in reduced, tuple(steps[n] for steps in operands))
        for n, size in enumerate(shape)
        if size > 1
    ]
    if all(axis.steps[0] for axis in axes):
        axes.sort(key=lambda axis: -abs(axis.steps[0]))
    return _merged(axes) or [Axis(1, bool(reduced), lone)]


def for_reduction(axes: list[Axis], machine: Machine, is_final: bool) -> Geometry:
    """`is_final` asks for as few parts as accuracy allows."""
    narrow = min(machine.width, _NARROW_WIDTH)
    long = [axis for axis in axes if axis.size >= narrow] or [a for a in axes if not a.is_reduced] or axes
    last = min(reversed(long), key=lambda axis: sum(abs(step) > 1 for step in axis.steps))
    whole = Geometry([*(axis for axis in axes if axis is not last), last])
    results, count = whole.size(False), whole.size(True)
    if not last.is_reduced:
        if machine.is_cpu:
            parts = min(count // _CPU_COLUMN_RUN, _MAX_PARTIALS // results)
        else:
            parts = min(count // machine.least_each, machine.groups * machine.width // results)
        return whole._replace(rows=min(_LONGEST_RUN, -(-count // max(1, parts))))
    has_short_rows = len(axes) > 1 and last.size < 4 * machine.width
    width = narrow if has_short_rows else machine.width
    share = count if is_final else -(-count // -(-machine.groups // results))
    each = min(_LONGEST_RUN, max(machine.least_each, -(-share // width)))
    return whole._replace(width=width, columns=each * width, rows=max(1, each * width // last.size))
