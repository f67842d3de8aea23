"""Repeats an algorithm's allocations and launches for arrays of the same layouts, without its Python.

Working out a scan takes the host longer than a GPU takes for 32 million elements.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jitsycl.abi.signature import ArrayArg, Value, constant_key
from jitsycl.kernels import repeats
from jitsycl.kernels.arguments import Arguments, Flattened, Kind
from jitsycl.kernels.definition import Definition
from jitsycl.kernels.kernel import Kernel, definition_of
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.view import View, allocate, view_over

Views = tuple[View, ...]
#: In the place of a script, after the first call.
_SEEN = object()
_layout_of = operator.attrgetter("kind", "layout.values")


class _Allocation(NamedTuple):
    nbytes: int
    usm: str


class _Launch(NamedTuple):
    definition: Definition
    size: Shape
    local: Shape
    kinds: list[Kind]
    values: list[Value]
    #: For each array: the position of its address, the number of the whole that it lies in, and its offset.
    arrays: list[tuple[int, int, int]]


class Steps:
    """An algorithm allocates and launches only through this, and does not look at what its arrays hold."""

    def __init__(self, queue: Queue, given: Views, takes_notes: bool) -> None:
        self.queue, self.device, self._takes_notes = queue, queue.device, takes_notes
        #: The given arrays, and then those that were allocated.
        self.wholes = list(given)
        self.notes: list[_Allocation | _Launch] = []

    def allocate(self, shape: Shape, dtype: np.dtype, usm: str = "device") -> View:
        self.wholes.append(view := allocate(shape, dtype, usm, self.queue))
        self.notes.append(_Allocation(view.nbytes, usm))
        return view

    def number_of(self, view: View) -> int:
        return [whole.memory for whole in self.wholes].index(view.memory)

    def launch(self, kernel: Kernel, space: NdRange, *args: object) -> None:
        kernel[space].on(self.queue)(*args)
        if self._takes_notes:
            flat = Arguments(definition_of(kernel), args)
            numbers = map(self.number_of, flat.views)
            arrays = [
                (leaf.position, number, view.address - self.wholes[number].address)
                for leaf, view, number in zip(flat.leaves(ArrayArg), flat.views, numbers, strict=True)
            ]
            shapes = tuple(space.global_range), tuple(space.local_range)
            self.notes.append(_Launch(flat.definition, *shapes, flat.kinds, flat.values, arrays))


class _Script(NamedTuple):
    notes: list[_Allocation | _Launch]
    #: The number, shape and dtype of each whole that the algorithm returns.
    results: list[tuple[int, Shape, np.dtype]]

    def run(self, queue: Queue, given: Views) -> Views | None:
        """None if a launch has to take the long way. The algorithm can then start again."""
        commands = commands_of(queue)
        memories, addresses = [], []
        for view in given:
            memories.append(view.memory)
            addresses.append(view.address)
        for note in self.notes:
            if isinstance(note, _Allocation):
                memories.append(memory := commands.allocate(*note))
                addresses.append(memory.address)
                continue
            definition, size, local, kinds, values, arrays = note
            flat = Flattened(definition, kinds, values[:], [])
            for position, number, offset in arrays:
                flat.values[position] = addresses[number] + offset
                flat.memories.append(memories[number])
            if repeats.submit(flat, size, local, queue) is None:
                return None
        return tuple([view_over(memories[n], queue, shape, dtype) for n, shape, dtype in self.results])


def replayed(algorithm: Callable[..., Sequence[View]]) -> Callable[..., Sequence[View]]:
    """`algorithm(steps, arrays, *constants)` becomes a function of a queue in the place of `steps`.

    It returns arrays that it has allocated, and it does not write what it reads of the given ones.
    """

    @functools.wraps(algorithm)
    def call(queue: Queue, given: Views, *constants: object) -> Sequence[View]:
        commands = commands_of(queue)
        key = call, *map(_layout_of, given), *map(constant_key, constants)
        script = commands.launches.get(key)
        if isinstance(script, _Script) and (replayed := script.run(queue, given)) is not None:
            return replayed
        # Notes are taken at the second call, and only where each array tells which whole it lies in.
        takes_notes = script is _SEEN and len({view.memory for view in given}) == len(given)
        results = algorithm(steps := Steps(queue, given, takes_notes), given, *constants)
        if takes_notes:
            script = _Script(
                steps.notes, [(steps.number_of(view), view.shape, view.dtype) for view in results]
            )
        commands.remember(key, script or _SEEN)
        return results

    return call
