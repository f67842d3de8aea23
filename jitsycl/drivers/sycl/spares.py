"""SYCL contexts and queues that are kept for the next user, because destroying them frees nothing.

On OpenCL, an in-order SYCL queue that has run a command is never released. It pins its context,
and about 0.5 MB once a kernel has run.
"""

import collections
from collections.abc import Hashable
from typing import TypeVar

import dpctl

Spare = TypeVar("Spare")


class Spares:
    """A dpctl context and those of its queues that nobody uses."""

    def __init__(self, context: dpctl.SyclContext) -> None:
        self.context = context
        #: Once other code has its handle, it cannot pass for a new context.
        self.exported = False
        self.queues: dict[Hashable, list[dpctl.SyclQueue]] = collections.defaultdict(list)


def take(idle: list[Spare]) -> Spare | None:
    """One of `idle`, or None. It needs no lock, which a finalizer could not take."""
    try:
        return idle.pop()
    except IndexError:
        return None
