"""The launches that a trace comes to. A plan holds no array, so it serves every trace of the same form."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jitsycl.fusion import instructions as op
from jitsycl.fusion.batching import Batch, batches_of
from jitsycl.fusion.geometry import Machine
from jitsycl.fusion.graph import Access, Graph, Node
from jitsycl.fusion.instructions import Instruction
from jitsycl.fusion.writing import Written, write
from jitsycl.kernels import repeats
from jitsycl.kernels.arguments import Arguments, Flattened, Kind, values_of
from jitsycl.kernels.checks import checked_range
from jitsycl.kernels.kernel import definition_of
from jitsycl.kernels.launch import launch
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.view import View, allocate


class Step:
    def __init__(self, written: Written, slots: set[int]) -> None:
        self.written = written
        #: The instructions that it carries out.
        self.slots = slots
        self._definition = definition_of(written.kernel)  # type: ignore[arg-type]
        self._size, self._local = checked_range(self._definition.name, written.space)
        #: What the first launch found out: the kinds, and each array's values after its address.
        self._kinds: list[Kind] | None = None
        self._arrays: list[tuple[int, Shape]] = []

    def run(self, queue: Queue, views: Sequence[View], scalars: Sequence[np.generic]) -> None:
        written = self.written
        if self._kinds is not None:
            values, memories = [*written.integers], []
            for number, layout in self._arrays:
                view = views[number]
                values.append(view.address)
                values += layout
                memories.append(view.memory)
            for number in written.scalars:
                values += values_of(scalars[number])  # type: ignore[arg-type]
            flat = Flattened(self._definition, self._kinds, values, memories)  # type: ignore[arg-type]
            if repeats.submit(flat, self._size, self._local, queue) is not None:
                return
        arrays = [_view(views[access.array], access) for access in written.arrays]
        arguments = Arguments(
            self._definition, [*written.integers, *arrays, *(scalars[n] for n in written.scalars)]
        )
        if repeats.submit(arguments, self._size, self._local, queue) is None:
            launch(arguments, self._size, self._local, queue, ())
        self._arrays = [(a.array, view.layout.values) for a, view in zip(written.arrays, arrays, strict=True)]
        self._kinds = arguments.kinds


def _view(whole: View, access: Access) -> View:
    strides = tuple(step * access.dtype.itemsize for step in access.steps)
    return whole.at(whole.address, access.dtype, access.shape, strides)


def _final(graph: Graph, batch: Batch) -> tuple[dict[Access, Access], Batch]:
    """Temporaries for the results of the parts, and the batch that combines them."""
    parts, axis = batch.geometry.parts, len(batch.shape) if batch.geometry.width else 0

    def with_parts(shape: Shape, count: int) -> Shape:
        return *shape[:axis], count, *shape[axis:]

    totals, statements = dict[Access, Access](), []
    for each in batch.reductions:
        shape = with_parts(each.targets[0].shape, parts)
        totals |= {target: graph.temporary(shape, target.dtype) for target in each.targets}
        loads = [Node(op.LOAD, graph.after(each.position), shape, t.dtype, totals[t]) for t in each.targets]
        targets = [
            t._replace(shape=with_parts(t.shape, 1), steps=with_parts(t.steps, 0)) for t in each.targets
        ]
        after = graph.after(each.position)
        statements.append(
            dataclasses.replace(each, position=after, shape=shape, targets=targets, args=loads, axes=(axis,))
        )
    return totals, Batch(batch.machine, [statements], is_final=True)


def _steps(graph: Graph, batch: Batch) -> Iterator[Step]:
    slots = {each.position[0] for each in (*batch.nodes, *batch.statements)}  # type: ignore[attr-defined]
    # A single result always takes two kernels, so that a larger array compiles nothing more.
    if batch.reductions and (batch.geometry.parts > 1 or (batch.has_one_result and not batch.is_final)):
        totals, final = _final(graph, batch)
        yield Step(write(graph, batch, totals), slots)
        yield from _steps(graph, final)
    else:
        yield Step(write(graph, batch, {t: t for each in batch.reductions for t in each.targets}), slots)


class Plan:
    def __init__(self, code: Sequence[Instruction], views: Sequence[View], queue: Queue) -> None:
        graph = Graph(code, views)
        batches = batches_of(graph, Machine.of(queue.device))
        self.steps = [step for batch in batches for step in _steps(graph, batch)]
        self._temporaries = graph.temporaries

    def run(self, queue: Queue, views: list[View], scalars: Sequence[np.generic]) -> None:
        for shape, dtype in self._temporaries:
            views.append(allocate(shape, dtype, "device", queue))
        for step in self.steps:
            step.run(queue, views, scalars)
