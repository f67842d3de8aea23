"""Hands a launch's event to dpctl, and knows it again when it comes back."""

import collections
import contextlib

from jitsycl.errors import UnsupportedError
from jitsycl.runtime.scheduling.event import Event

#: dpctl's events and ours, oldest first, by the id of dpctl's. It accepts no subclass that could hold ours.
_pending = collections.OrderedDict[int, tuple[object, Event]]()


def _forget_finished() -> None:
    # Another thread may be at it too, and what is left now goes at the next launch.
    with contextlib.suppress(KeyError, RuntimeError):
        while (oldest := next(iter(_pending), None)) is not None and _pending[oldest][1].done:
            del _pending[oldest]


def for_dpctl(event: Event) -> object:
    """`event` itself on a device that dpctl does not know."""
    try:
        theirs = event.to_dpctl()
    except UnsupportedError:
        return event
    _forget_finished()
    _pending[id(theirs)] = theirs, event
    return theirs


def unwrapped(event: object) -> object:
    """A launch follows one of our own events on the device, where one of dpctl's needs a host task."""
    return _pending.get(id(event), (None, event))[1]
