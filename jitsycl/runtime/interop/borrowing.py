"""Shares memory with another library for a while, with one ordering at each end.

Each launch on another library's array is otherwise ordered with that library's queue, both ways, which
costs many times the launch.
"""

import weakref
from collections.abc import Hashable, Sequence

from jitsycl.abi import driver
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.context import state_of
from jitsycl.runtime.devices.device import native_of
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.memory.allocator import Allocation, Loan
from jitsycl.runtime.scheduling.task import Task
from jitsycl.runtime.view import View

#: Each of these keeps an array of theirs alive.
_MAX_BORROWED = 32


class _Twin(Allocation):
    """The same addresses, with a record of its own of who uses them."""

    __slots__ = "loan", "original"
    original: Allocation
    loan: Loan


def original_of(view: View) -> View:
    """A new one, for the caller."""
    return view.over(view.memory.original if isinstance(view.memory, _Twin) else view.memory)


class Borrowed:
    def __init__(self) -> None:
        self.twins: list[_Twin] = []
        #: For each of their queues, the point in ours that follows its work.
        self._entries: dict[Hashable, Task] = {}

    def take(self, view: View, queue: Queue) -> View:
        commands, memory = commands_of(queue), view.memory
        # Two of their arrays may overlap, and only the order of one stream keeps those uses apart.
        if not commands.in_order or current_recording.get() is not None or not view.is_reached_by(queue):
            return view
        if len(self.twins) >= _MAX_BORROWED:
            self.give_back(queue)
        if (entry := self._entries.get(key := tuple(memory.foreign))) is None:
            entry = self._entries[key] = commands.marker((), [memory])
        self.twins.append(twin := _Twin(memory.block, None, commands.streams[0], entry))
        twin.original = memory
        return view.over(twin)

    def give_back(self, queue: Queue) -> None:
        """Order the two both ways. Those that are still in use stay borrowed."""
        if self.twins:
            originals = [twin.original for twin in self.twins]
            shared = {tuple(memory.foreign): memory for memory in originals}.values()
            commands_of(queue).submit(
                lambda native, natives: native.marker(natives), (), (), [*shared, *self.twins], originals
            )
            references = [weakref.ref(twin) for twin in self.twins]
            self.twins.clear()
            self.twins = [twin for reference in references if (twin := reference()) is not None]
        self._entries.clear()


def lent(view: View) -> View:
    """For one call of theirs. Handing out `view` itself would slow its launches for good."""
    twin = _Twin(view.memory.block, None, None)
    twin.original, twin.loan = view.memory, Loan(view.memory)
    if (order := state_of(view.context).native.order(native_of(view.device), driver.OWN_LIBRARY)) is not None:
        twin.share(order)
    return view.over(twin)


def is_lent(view: View) -> bool:
    """Then it already has its order with the library, which may not be that for an unknown one."""
    return hasattr(view.memory, "loan")


def meet(views: Sequence[View], queue: Queue) -> None:
    """Make all later work on what was `lent`, theirs and ours, follow all earlier work."""
    if views:
        commands_of(queue).marker((), [m for view in views for m in (view.memory, original_of(view).memory)])
