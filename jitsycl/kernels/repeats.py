"""Finds the prepared launch of an earlier call again.

All that `binding` checks follows from the kernel, the range, the queue and the kinds of the arguments. So a
call with the same values finds them packed, and one with other arrays and numbers of the same kinds only
has to put those in. Each step here costs about a hundredth of a launch.
"""

import functools
import weakref
from collections.abc import Hashable, Sequence

from jitsycl.kernels.arguments import Arguments, Flattened
from jitsycl.kernels.binding import Binding
from jitsycl.kernels.variants import Variant
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.devices.device import entered_queues
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.interop import importing
from jitsycl.runtime.launch.prepared import PreparedLaunch
from jitsycl.runtime.scheduling.task import Task

Known = tuple[weakref.ref[Variant], PreparedLaunch]


def _forget(queue: weakref.ref[CommandQueue], _: object) -> None:
    if (alive := queue()) is not None:
        alive.launches.clear()


def applies(arguments: Arguments, after: Sequence[Task]) -> bool:
    """Whether a key can stand for this launch. It has no place for `after`, or for a missing work-item."""
    return not after and arguments.takes_item == arguments.definition.takes_item


def remember(binding: Binding) -> None:
    """But not one that uses pipes or globals, which must be free to be collected, nor one that warns."""
    queue, variant, prepared, arguments = binding
    if prepared is not None and prepared.source is None and not variant.floats.lost(arguments.values):
        key = id(arguments.definition), prepared.size, prepared.local_size, *arguments.kinds
        # When the variant goes, so do the queue's launches. That makes the ids in their keys safe.
        reference = weakref.ref(variant, functools.partial(_forget, weakref.ref(queue)))
        queue.remember((*key, *arguments.values), (reference, prepared))
        queue.launches[key] = reference, prepared
        for view in arguments.imported:
            importing.remember(view)


def find(arguments: Flattened, size: Shape, local: Shape | None, queue: CommandQueue) -> Known | None:
    """The launch with these very values."""
    key = id(arguments.definition), size, local, *arguments.kinds, *arguments.values
    return queue.launches.get(key)  # type: ignore[return-value]


def submit(arguments: Flattened, size: Shape, local: Shape | None, chosen: Queue | None) -> Task | None:
    """Launch, or give None if this call has to be bound."""
    if chosen is None:  # `default_queue`, without its calls
        if entered := entered_queues.get():
            chosen = entered[-1]
        elif views := arguments.views:
            chosen = views[0].own_queue or views[0].device._default_queue  # noqa: SLF001
        if chosen is None:
            return None
    queue = chosen._commands  # noqa: SLF001
    key = id(arguments.definition), size, local, *arguments.kinds, *arguments.values
    launches: dict[Hashable, Known] = queue.launches  # type: ignore[assignment]
    exact = launches.get(key)
    known = exact or launches.get(kinds := key[: 3 + len(arguments.kinds)])
    if known is None or (variant := known[0]()) is None or not variant.is_current():
        return None
    prepared = known[1]
    if exact is None:
        if variant.floats.lost(arguments.values) or (variant.apart and variant.overlaps(arguments.views)):
            return None
        if not (variant.is_general or variant.fits(arguments.values)):
            return None
        prepared = prepared.with_values(arguments.values)
        queue.remember(key, (known[0], prepared))
        launches[kinds] = known
    elif prepared.packed is None:  # packing is slow, so it waits until the values come a second time
        prepared.pack(queue)
    if (task := prepared.try_submit(queue, arguments.memories, arguments.recalled)) is not None:
        queue.context.programs.built.hits += 1
    return task
