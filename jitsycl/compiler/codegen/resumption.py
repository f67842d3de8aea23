"""The entry of a kernel that suspends: it restores a slot, runs it as far as it will go, and saves it.

The user's code is the coroutine `jitsycl.step`, which takes the place to go on from and gives the place
where it stopped. All that it keeps between the two is in its frame.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from jitsycl.abi.suspension import ITEM_HEADER, Control, Progress, Stop
from jitsycl.compiler.core.control import Variable, repeat_until, when
from jitsycl.compiler.core.types import BOOL, I32, I64, INT
from jitsycl.compiler.core.values import Value, builder, compilation, wrap
from jitsycl.compiler.rules import counters
from jitsycl.compiler.rules.conversion import as_int, choose
from jitsycl.compiler.targets.base import Target, call_external
from jitsycl.compiler.targets.suspending import Suspending
from jitsycl.compiler.targets.suspension import Own
from jitsycl.lang.memory import AddressSpace, MemoryScope

#: Places. An item that has stopped is at a positive one.
START, DONE, FAILED, FREE = 0, -1, -2, -3
WORDS, LOCAL_WORDS = I64.as_pointer(), I64.as_pointer(int(AddressSpace.LOCAL))
#: What the coroutine takes ahead of the launch's values.
LEADING = {"place": I64, "frame": WORDS, "local": LOCAL_WORDS, "control": WORDS}


def define_accessors(module: ir.Module) -> None:
    """`suspension.get` and `put`. Inlined early, they would leave pointers for a frame to keep."""
    for name, result, extra in (("get", I64, []), ("put", ir.VoidType(), [I64])):
        function = ir.Function(module, ir.FunctionType(result, [WORDS, I32, *extra]), f"jitsycl.{name}.late")
        emit = ir.IRBuilder(function.append_basic_block())
        word = emit.gep(function.args[0], [function.args[1]])
        if extra:
            emit.store(function.args[2], word)
            emit.ret_void()
        else:
            emit.ret(emit.load(word))


def _suspending() -> Suspending:
    target: Any = compilation().target
    return target


def _device() -> Target:
    return _suspending().device


def _at(words: ir.Value, offset: Any) -> ir.Value:
    return builder().gep(words, [as_int(offset).ir])


def _load(words: ir.Value, offset: Any = 0) -> Value:
    return Value(INT, builder().load(_at(words, offset)))


def _store(words: ir.Value, offset: Any, value: Any) -> None:
    builder().store(as_int(value).ir, _at(words, offset))


@contextlib.contextmanager
def _each(stop: Value, start: Any = 0, step: Any = 1) -> Iterator[Value]:
    with cgutils.for_range_slice(builder(), as_int(start).ir, stop.ir, as_int(step).ir, I64) as (position, _):
        yield Value(INT, position)


def _any(predicate: Value, among: MemoryScope = MemoryScope.WORK_GROUP) -> Value:
    return Value(BOOL, _device().any(among, predicate.ir))


def _barrier() -> None:
    _device().barrier(MemoryScope.WORK_GROUP, MemoryScope.WORK_GROUP)


def _is_at(place: Value, *stops: Stop) -> Value:
    return (place >= START) & functools.reduce(operator.or_, ((place & 3).equals(int(why)) for why in stops))


class Resumption:
    def __init__(
        self,
        controls: dict[int, ir.Value],
        progress: ir.Value,
        slots: ir.Value,
        local: tuple[ir.Value, Value],
    ) -> None:
        """`controls` are the `Control` words. `local` is all of the local memory, and its size in words."""
        emit, signature = builder(), compilation().signature
        self._grouped, self._progress, (self._local, self._local_words) = signature.grouped, progress, local
        self._operands = (Own.OPERAND, Own.SOURCE) if _suspending().scopes else ()
        self._frame = call_external("jitsycl.frame", WORDS, [], ["nounwind"])
        self._frame_words = Value(INT, call_external("jitsycl.frame_words", I64, [], ["nounwind"]))
        own = len(Own)
        control = emit.alloca(ir.ArrayType(I64, own + max(controls) + 1))
        self._control = _at(emit.bitcast(control, WORDS), own)
        for word, value in {**controls, **dict.fromkeys(Own, I64(0))}.items():
            _store(self._control, int(word), Value(INT, value))

        def index(query: str, axis: int = 0) -> Value:
            return Value(INT, _device().index(query, axis))

        number, self._member, self._members = index("group_id"), as_int(0), as_int(1)
        if not self._grouped:
            number = number * index("local_size") + index("local_id")
        for axis in reversed(range(signature.ndim if self._grouped else 0)):
            self._member = self._member * index("local_size", axis) + index("local_id", axis)
            self._members *= index("local_size", axis)
        each = self._frame_words + ITEM_HEADER  # as in `abi.suspension.slot_words`
        self._slot = _at(slots, number * (1 + self._local_words + self._members * each))
        self._saved = _at(self._slot, 1 + self._local_words + self._member * each)

    def _control_word(self, word: int) -> Value:
        return _load(self._control, int(word))

    def _atomic(self, name: str, word: Progress, operand: Any) -> Value:
        return as_int(counters.update(name, builder().gep(self._progress, [I32(int(word))]), operand))

    def _draw_ticket(self, is_free: Value, units: Value) -> Value:
        with when(is_free & self._member.equals(0)):
            _store(self._slot, 0, units)
            with when(self._atomic("or", Progress.STARTED, 0) < units):  # so it cannot wrap round
                _store(self._slot, 0, self._atomic("add", Progress.STARTED, 1))
        if self._grouped:
            _barrier()
        return _load(self._slot)

    def _copy_local_memory(self, wanted: Value, saving: bool) -> None:
        if self._grouped and not isinstance(self._local, ir.Constant):
            ends = [self._local, _at(self._slot, 1)]
            _barrier()
            with _each(choose(wanted, self._local_words, 0), self._member, self._members) as word:
                _store(ends[saving], word, _load(ends[not saving], word))
            _barrier()

    def _step(self, place: Value, parameters: Sequence[ir.Value]) -> Value:
        args = [place.ir, self._frame, self._local, self._control, *parameters]
        return Value(INT, call_external("jitsycl.step", I64, args, ["nounwind", "convergent"]))

    def _run_group(self, place: Variable, parameters: Sequence[ir.Value]) -> None:
        """Do the operations of groups, for which items stop. They go on if none of their group is held up.

        All items of the work-group pass through here together, so none of it is in a branch.
        """
        goes = Variable(_is_at(place.get(), Stop.PAUSED, Stop.BLOCKED))
        repeat_until(lambda: ~self._turn(place, goes, parameters))

    def _turn(self, place: Variable, goes: Variable, parameters: Sequence[ir.Value]) -> Value:
        """Whether any item of the group can go on afterwards."""
        with when(goes.get()):
            place.set(self._step(place.get(), parameters))
        now = place.get()
        is_held = _is_at(now, Stop.PAUSED, Stop.BLOCKED)
        now = choose(_any(now.equals(FAILED)) & (now > START) & ~is_held, DONE, now)
        place.set(now)
        together = ~_any(is_held) & (now > START)
        scopes, operand = _suspending().scopes, self._control_word(Own.OPERAND)
        votes = (now > START) & operand.differs(0)
        voted = _any(votes) if MemoryScope.WORK_GROUP in scopes else wrap(False)
        if MemoryScope.SUB_GROUP in scopes:
            at_sub_group = _is_at(now, Stop.AT_SUB_GROUP)
            apart = ~_any(is_held, MemoryScope.SUB_GROUP) & at_sub_group
            together = choose(_any(apart), apart, together)
            voted = choose(at_sub_group, _any(votes, MemoryScope.SUB_GROUP), voted)
            offered = choose(now > START, operand, 0)  # which tells `takes_part` that an item has ended
            shuffled = _device().shuffle(offered.ir, builder().trunc(self._control_word(Own.SOURCE).ir, I32))
            _store(self._control, int(Own.SHUFFLED), Value(INT, shuffled))
        _store(self._control, int(Own.VOTED), voted)
        if scopes:
            _barrier()
        goes.set(together)
        return _any(together)

    def _save(self, before: Value, place: Value) -> None:
        is_over = ~(_any(place > START) if self._grouped else place > START)
        changed = Variable(place.differs(before) | self._control_word(Own.HAD_EFFECT).differs(0))
        with _each(choose(place > START, self._frame_words, 0)) as word:
            value = _load(self._frame, word)
            changed.set(changed.get() | value.differs(_load(self._saved, word + ITEM_HEADER)))
            _store(self._saved, word + ITEM_HEADER, value)
        _store(self._saved, 0, choose(is_over, FREE, place))
        for offset, own in enumerate(self._operands, 1):
            _store(self._saved, offset, self._control_word(own))
        with when(changed.get() & _is_at(place, Stop.PAUSED)):
            self._atomic("exchange", Progress.RUNNABLE, self._control_word(Control.ROUND))
        with when(is_over & self._member.equals(0)):
            self._atomic("add", Progress.ENDED, 1)
        self._copy_local_memory(~is_over, saving=True)

    def emit(self, parameters: Sequence[ir.Value]) -> None:
        emit = builder()
        before = choose(self._control_word(Control.ROUND).equals(1), FREE, _load(self._saved))
        is_free = before.equals(FREE)
        units = functools.reduce(operator.mul, (self._control_word(Control.UNITS + n) for n in range(3)))
        ticket = self._draw_ticket(is_free, units)
        with emit.if_else((ticket < units).ir) as (taken, spare):
            with spare:
                _store(self._saved, 0, FREE)
            with taken:
                _store(self._control, int(Own.TICKET), ticket)
                with _each(self._frame_words) as word:
                    _store(self._frame, word, choose(is_free, 0, _load(self._saved, word + ITEM_HEADER)))
                for offset, own in enumerate(self._operands, 1):
                    _store(self._control, int(own), choose(is_free, 0, _load(self._saved, offset)))
                self._copy_local_memory(~is_free, saving=False)
                place = Variable(choose(is_free, START, before))
                if self._grouped:
                    self._run_group(place, parameters)
                else:
                    place.set(self._step(place.get(), parameters))
                self._save(before, place.get())
