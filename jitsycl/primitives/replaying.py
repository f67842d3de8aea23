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


class _Launch(NamedTuple):
    definition: Definition
    size: Shape
    local: Shape
    kinds: list[Kind]
    values: list[Value]
    #: For each array: the position of its address, the number of the whole that it lies in, and its offset.
    arrays: list[tuple[int, int, int]]
    #: The number, bytes and kind of each whole that it is the first to use. A launch waits for no others.
    new: list[tuple[int, int, str]]


class Steps:
    """An algorithm allocates and launches only through this, and does not look at what its arrays hold."""

    def __init__(self, queue: Queue, given: Views, takes_notes: bool) -> None:
        self.queue, self.device, self._takes_notes = queue, queue.device, takes_notes
        #: The given arrays, and then those that were allocated.
        self.wholes = list(given)
        self.notes: list[_Launch] = []
        self._unused: set[int] = set()

    def allocate(self, shape: Shape, dtype: np.dtype, usm: str = "device") -> View:
        self._unused.add(len(self.wholes))
        self.wholes.append(view := allocate(shape, dtype, usm, self.queue))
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
            used = self._unused & {number for _, number, _ in arrays}
            self._unused -= used
            new = [(number, self.wholes[number].nbytes, self.wholes[number].memory.kind) for number in used]
            shapes = tuple(space.global_range), tuple(space.local_range)
            self.notes.append(_Launch(flat.definition, *shapes, flat.kinds, flat.values, arrays, new))


class _Script(NamedTuple):
    notes: list[_Launch]
    #: The number, shape and dtype of each whole that the algorithm returns.
    results: list[tuple[int, Shape, np.dtype]]

    def run(self, queue: Queue, given: Views) -> Views | None:
        """None if a launch has to take the long way. The algorithm can then start again."""
        commands = commands_of(queue)
        wholes = {number: (view.memory, view.address) for number, view in enumerate(given)}
        for definition, size, local, kinds, values, arrays, new in self.notes:
            for number, nbytes, usm in new:
                wholes[number] = (memory := commands.allocate(nbytes, usm)), memory.address
            flat = Flattened(definition, kinds, values[:], [])
            for position, number, offset in arrays:
                memory, address = wholes[number]
                flat.values[position] = address + offset
                flat.memories.append(memory)
            if repeats.submit(flat, size, local, queue) is None:
                return None
        return tuple([view_over(wholes[n][0], queue, shape, dtype) for n, shape, dtype in self.results])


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
