"""Repeats an algorithm's allocations and launches for arrays of the same layouts, without its Python.

Working out a scan takes the host longer than a GPU takes for 32 million elements.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi.signature import ArrayArg, Value, constant_key
from jitsycl.kernels import repeats
from jitsycl.kernels.arguments import Arguments, Flattened, Kind
from jitsycl.kernels.definition import Definition
from jitsycl.kernels.kernel import Kernel, definition_of
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime import process
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.memory.allocator import Allocation
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate, view_over

Views = tuple[View, ...]
#: In the place of a script after the first call. Notes are taken at the second.
_SEEN = object()
#: A temporary of up to this many bytes is kept for the next call, as allocating takes as long as a launch.
_MOST_KEPT = 1 << 17
_FUNCTIONS = FunctionType, BuiltinFunctionType, np.ufunc, type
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


class _Workspace:
    """The memory that one replay at a time uses."""

    def __init__(self, script: _Script, queue: Queue) -> None:
        commands = commands_of(queue)
        allocator = commands.context.allocator(commands.device, is_scratch=True)
        self.kept: dict[int, tuple[Allocation, int]] = {}
        for number, (nbytes, usm) in script.kept.items():
            memory = allocator.allocate(nbytes, usm, commands.streams[0])
            self.kept[number] = memory, memory.address
        #: The result, where the host can read it, if it is a number.
        self.cell: np.ndarray | None = None
        if script.result in self.kept:
            self.cell = view_over(self.kept[script.result][0], queue, script.shape, script.dtype).as_numpy()


class _Script:
    def __init__(self, steps: Steps, result: View | None, is_number: bool) -> None:
        self.result = None if result is None else steps.number_of(result)
        self.shape: Shape = () if result is None else result.shape
        self.dtype: np.dtype = np.dtype(None) if result is None else result.dtype
        #: The bytes and kind of the small wholes that the caller never gets, by their numbers.
        self.kept = {
            number: (nbytes, usm)
            for note in steps.notes
            for number, nbytes, usm in note.new
            if nbytes <= _MOST_KEPT and (number != self.result or (is_number and usm == "host"))
        }
        self._notes = [
            note._replace(new=[n for n in note.new if n[0] not in self.kept]) for note in steps.notes
        ]
        self._idle: list[_Workspace] = []

    def run(self, queue: Queue, given: Views) -> View | np.generic | bool:
        """The result, or True. False if a launch has to take the long way: the algorithm can start again."""
        commands = commands_of(queue)
        if commands.closed or not commands.in_order or process.no_short_cuts:
            return False
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self, queue)
        wholes, task = workspace.kept.copy(), None
        for number, view in enumerate(given):
            wholes[number] = view.memory, view.address
        for definition, size, local, kinds, template, arrays, new in self._notes:
            for number, nbytes, usm in new:
                wholes[number] = (memory := commands.allocate(nbytes, usm)), memory.address
            values, memories = template[:], []
            for position, number, offset in arrays:
                memory, address = wholes[number]
                values[position] = address + offset
                memories.append(memory)
            task = repeats.submit(Flattened(definition, kinds, values, memories), size, local, queue)
            if task is None:
                break
        result: View | np.generic | bool = task is not None
        if task is not None and workspace.cell is not None:
            commands.scheduler.wait((task,))
            result = workspace.cell.copy()[0]
        elif task is not None and self.result is not None:
            result = view_over(wholes[self.result][0], queue, self.shape, self.dtype)
        self._idle.append(workspace)
        return result


def _can_be_noted(given: Views, constants: tuple[object, ...]) -> bool:
    """Each array must tell which whole it lies in. A callable object may bring values of its own."""
    is_plain = all(isinstance(each, _FUNCTIONS) for each in constants if callable(each))
    return is_plain and len({view.memory for view in given}) == len(given)


def _replayed(algorithm: Callable[..., View | None], is_number: bool) -> Callable[..., Any]:
    @functools.wraps(algorithm)
    def call(queue: Queue, given: Views, *constants: object) -> object:
        commands = commands_of(queue)
        key = call, *map(_layout_of, given), *map(constant_key, constants)
        script = commands.launches.get(key)
        result: object = script.run(queue, given) if isinstance(script, _Script) else False
        if type(result) is bool and not result:
            takes_notes = script is _SEEN and _can_be_noted(given, constants)
            result = found = algorithm(steps := Steps(queue, given, takes_notes), given, *constants)
            commands.remember(key, _Script(steps, found, is_number) if takes_notes else script or _SEEN)
        return copies.first_element(result) if is_number and isinstance(result, View) else result

    return call


def replayed(algorithm: Callable[..., View | None]) -> Callable[..., View]:
    """`algorithm(steps, arrays, *constants)` becomes a function of a queue in the place of `steps`.

    It may return an array that it has allocated. It must not write what it reads of the given ones.
    """
    return _replayed(algorithm, is_number=False)


def replayed_to_host(algorithm: Callable[..., View]) -> Callable[..., np.generic]:
    """The same, but it waits, and gives the one element of that array."""
    return _replayed(algorithm, is_number=True)
