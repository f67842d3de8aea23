"""Knows a call with the very objects of an earlier one by their ids, which spares the walk over them.

Loops over time steps make such calls. An entry keeps its numbers, and goes when one of its `Array`s does, so
their ids never come to mean anything else. Another library's array is identified again at each call, as it
may also be changed in place, to another shape or other memory.
"""

import weakref
from collections.abc import Sequence

from jitsycl.kernels import repeats
from jitsycl.kernels.arguments import NUMBERS, Arguments
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime import process
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.device import entered_queues
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.interop.importing import identifiers
from jitsycl.runtime.scheduling import hazards
from jitsycl.runtime.scheduling.task import Task
from jitsycl.runtime.view import HasView, View, default_queue

#: Making an entry takes as long as a launch, and is wasted on temporaries. So only one call in so many does.
PERIOD = 17
_MAX_ENTRIES = 16


class Recurrence:
    __slots__ = "_described", "_kept", "_memories", "_programs", "_view", "token"

    def __init__(
        self, arguments: Arguments, args: Sequence[object], queue: CommandQueue, kept: object
    ) -> None:
        self._view, self._memories, self._kept = arguments.views[0], arguments.memories, kept
        self._programs = queue.context.programs.built
        #: The key of its launch among the queue's, which may forget it.
        self.token = object()
        self._described = [
            (position, type(arg), identify, identify(arg))
            for position, arg in enumerate(args)
            if (identify := identifiers.get(type(arg)))
        ]

    def submit(self, args: Sequence[object], chosen: Queue | None) -> Task | None:
        """Launch, or give None if this call has to take the usual way."""
        if chosen is None:  # `default_queue`, without its calls
            view, entered = self._view, entered_queues.get()
            chosen = entered[-1] if entered else view.own_queue or view.device._default_queue  # noqa: SLF001
            if chosen is None:
                return None
        queue = chosen._commands  # noqa: SLF001
        known: repeats.Known | None = queue.launches.get(self.token)  # type: ignore[assignment]
        if known is None or (variant := known[0]()) is None or not variant.is_current():
            return None
        for position, cls, identify, description in self._described:
            if type(array := args[position]) is not cls or identify(array) != description:
                return None
        prepared = known[1]
        if prepared.packed is None or queue.closed or process.no_short_cuts or current_recording.get():
            task = prepared.try_submit(queue, self._memories, self._described and args)
        else:  # The same, for a launch that is packed. Its queue is known to be in order.
            keep = (prepared.program, args) if self._described else prepared.program
            task = hazards.try_submit(
                queue.streams[0], prepared.packed, self._memories, prepared.written, keep, None
            )
        if task is not None:
            self._programs.hits += 1
        return task


Table = dict[tuple[int, ...], Recurrence]


def note(
    table: Table,
    arguments: Arguments,
    args: Sequence[object],
    size: Shape,
    local: Shape | None,
    chosen: Queue | None,
) -> None:
    """After `repeats.submit` has made this launch."""
    numbers = [arg for arg in args if type(arg) in NUMBERS or arg is None]
    arrays = [arg for arg in args if isinstance(arg, HasView) and type(arg) is not View]
    theirs = [arg for arg in args if type(arg) in identifiers]
    if not arguments.views or len(numbers) + len(arrays) + len(theirs) < len(args):
        return
    queue, key = commands_of(default_queue(arguments.views, chosen)), tuple(map(id, args))
    known = repeats.find(arguments, size, local, queue)
    if known is not None and (known[1].packed or known[1].reporter):  # else its values have come only once
        watchers = [weakref.ref(array, lambda _: table.pop(key, None)) for array in arrays]
        if len(table) >= _MAX_ENTRIES:
            table.clear()
        table[key] = entry = Recurrence(arguments, args, queue, (numbers, watchers))
        queue.remember(entry.token, known)
