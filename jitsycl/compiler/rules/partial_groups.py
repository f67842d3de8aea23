"""Reductions and scans for a group of which some items have returned.

The trees of `library.collectives` need every item to pass values on. Here each remaining item goes through
all the values by itself. It is emitted as IR, since nearly every kernel drops it and must not pay for it.
"""

import contextlib
from collections.abc import Callable, Iterator

from numba.core import cgutils

from jitsycl.compiler.core.control import FALSE, Variable, when
from jitsycl.compiler.core.types import BIT, INT
from jitsycl.compiler.core.values import Value, builder
from jitsycl.compiler.targets.base import CONVERGENT, call_external
from jitsycl.lang.memory import MemoryScope

Combine = Callable[[Value, Value], Value]


@contextlib.contextmanager
def if_possible(among: MemoryScope) -> Iterator[None]:
    """Code that `llvm.early_exits` keeps only if items may return ahead of the rest of such a group."""
    mark = call_external(f"jitsycl.partial.{among.name.lower()}", BIT, [], CONVERGENT)
    with builder().if_then(mark):
        yield


class Total:
    """Values combined in order. There may be none, as an operation need not have an identity."""

    def __init__(self, like: Value, combine: Combine) -> None:
        self.value, self.exists, self._combine = Variable(like), Variable(FALSE), combine

    def add(self, value: Value, wanted: Value) -> None:
        emit = builder()
        with when(wanted):
            with emit.if_else(self.exists.get().ir) as (later, first):
                with later:
                    self.value.set(self._combine(self.value.get(), value))
                with first:
                    self.value.set(value)
            self.exists.set(wanted)


def fold(
    like: Value, combine: Combine, count: Value, offer: Callable[[Value], tuple[Value, Value]], *stops: Value
) -> list[Total]:
    """For each stop, the total of the members before it. `offer` gives one's value, and if it is there."""
    totals = [Total(like, combine) for _ in stops]
    with cgutils.for_range(builder(), count.ir) as loop:
        member = Value(INT, loop.index)
        value, is_there = offer(member)
        for total, stop in zip(totals, stops, strict=True):
            total.add(value, is_there & (member < stop))
    return totals
