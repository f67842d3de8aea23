"""Reductions with `axis`, `keepdims` or `out`. Their results stay on the device, and nothing waits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from jitsycl.algorithms import common, scans
from jitsycl.algorithms.operations import Operation
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidValueError
from jitsycl.fusion import elementwise, reductions
from jitsycl.fusion.reductions import Axes
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.runtime.view import queue_for


class Reduction:
    """One call's arguments, checked."""

    def __init__(self, values: ArrayLike, axis: Axes, keepdims: bool, out: ArrayLike | None) -> None:
        self.out = common.as_out(out)
        x = self.x = common.on_device(values, self.out)
        listed = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
        self.axes = tuple(sorted(common.along(x, number)[1] for number in listed))
        if len(set(self.axes)) < len(self.axes):
            raise InvalidValueError(f"expected each axis once, got {axis}")
        self.keepdims = bool(keepdims)
        sizes = [(1 if n in self.axes else size, n in self.axes) for n, size in enumerate(x.shape)]
        self.shape = tuple(size for size, is_reduced in sizes if keepdims or not is_reduced)

    def run(self, function: Callable[[Trace, Value], Value]) -> Array:
        trace = Trace(queue_for([common.view(self.x)], None))
        result = function(trace, trace.stored(common.view(self.x)))
        if self.out is None:
            return Array(trace.result(result))
        common.check_out(self.out, result.shape, result.dtype, self.x)
        elementwise.store(trace, trace.stored(common.view(self.out)), result)
        del result  # or it would get memory of its own
        trace.flush()
        return self.out

    def combine(self, operation: Operation) -> Array:
        count = math.prod(self.x.shape[n] for n in self.axes)
        if not count:
            if (alone := operation.identity if operation.init is None else operation.init) is None:
                raise InvalidValueError("an empty axis has nothing to reduce: pass init=")
            return self.run(lambda trace, _: elementwise.converted(trace, alone, operation.dtype, self.shape))
        if not (operation.is_ufunc and operation.combine in reductions.COMMUTATIVE):
            return self._in_order(operation, count)
        details = self.axes, operation.dtype, self.keepdims, operation.init
        return self.run(lambda trace, x: reductions.reduce(trace, operation.combine, x, *details))  # type: ignore[arg-type]

    def _in_order(self, operation: Operation, count: int) -> Array:
        """The last of each line's running results. A fused kernel would combine them in any order."""
        x = self.x
        common.check_out(self.out, self.shape, operation.dtype, x)
        order = *(n for n in range(x.ndim) if n not in self.axes), *self.axes
        lines = common.reshaped(x.transpose(order), (x.size // count, count))
        running = scans.scan(lines, operation.combine, init=operation.init, dtype=operation.dtype, axis=1)
        return common.deliver(running[:, -1].copy().reshape(self.shape), self.out)


def is_plain(axis: Axes, keepdims: bool, out: ArrayLike | None) -> bool:
    """Whether the result is a number on the host."""
    return axis is None and not keepdims and out is None
