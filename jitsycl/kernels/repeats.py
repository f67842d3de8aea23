"""The short way for a launch like an earlier one.

Everything that the first launch checked depends on the kernel, the range, the queue and the kinds
of the arguments. So one with the same values finds its words packed, and one with other arrays and
numbers of the same kinds only has to gather them. Each step here costs about a hundredth of a launch.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from math import copysign
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi import driver
from jitsycl.kernels.float_range import OVERFLOW, UNDERFLOW, is_lost, losses, narrowed
from jitsycl.kernels.variants import Variant
from jitsycl.lang.memory import LocalAccessor
from jitsycl.runtime.array import Array
from jitsycl.runtime.event import Event
from jitsycl.runtime.execution import reporter_for, run_quickly
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.registry import entered_queues
from jitsycl.runtime.reports import Reporter
from jitsycl.runtime.transfer import may_overlap

_MAX_REMEMBERED = 256
_NUMBERS = frozenset([bool, int, float, np.float32, np.float64, np.int32, np.int64, np.uint32, np.uint64])
#: Known by their ids, which are safe for as long as the variant that has them compiled in.
_CONSTANTS = frozenset([type(None), FunctionType, BuiltinFunctionType, np.ufunc])
#: An entry of `Queue._launches` is a plan, a packed command and the words, as far as they are known.
_UNKNOWN = None, None, None


class _Plan(NamedTuple):
    variant: weakref.ref[Variant]
    #: The program, if the context still has it. That counts as a use.
    program: Callable[[], driver.Program | None]
    #: Which of the arrays the kernel writes.
    written: list[int]
    #: If it can fail or print.
    reporter: Reporter | None
    #: The words that are Python floats on their way to float32.
    floats: tuple[int, ...]
    #: The pairs of arrays that this variant takes not to overlap.
    apart: list[tuple[int, int]]


def _gather(args: tuple[Any, ...], key: list[Any], arrays: list[Array]) -> bool:
    """Add the values of `args` to `key`. False if one needs a closer look."""
    for arg in args:
        kind = type(arg)
        if kind is Array:
            key.append(arg._identity)
            arrays.append(arg)
        elif kind in _NUMBERS:
            key += kind, arg or (copysign(1, arg),)  # 0.0 and -0.0 are equal, and differ to a kernel
        elif kind is tuple:
            key += kind, len(arg)
            if not _gather(arg, key, arrays):
                return False
        elif kind in _CONSTANTS:
            key += kind, id(arg)
        elif kind is LocalAccessor:
            key += kind, arg.shape, arg.dtype
        else:
            return False
    return True


def _kinds(kernel: Any, size: Any, local: Any, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """A key without the values, if the arguments are all arrays and numbers that are passed as they are."""
    kinds = ["kinds", id(kernel), size, local]
    for arg in args:
        kind = type(arg)
        if kind is not Array and (kind not in _NUMBERS or (kind is int and not -(2**63) <= arg < 2**63)):
            return None
        kinds += (arg._layout.kind, arg._memory.kind) if kind is Array else (kind,)
    return None if kernel._constants else tuple(kinds)


def repeat(kernel: Any, size: Any, local: Any, queue: Queue | None, args: tuple[Any, ...]) -> Event | None:
    """Launch, or give None if this needs a closer look."""
    key, arrays = [id(kernel), size, local], []  # type: ignore[var-annotated]
    if not _gather(args, key, arrays):
        return None
    if queue is None:
        if entered := entered_queues.get():
            queue = entered[-1]
        elif not arrays or (queue := arrays[0]._queue or arrays[0].device._default_queue) is None:
            return None
    known, values = queue._launches, tuple(key)
    plan, command, words = known.get(values) or known.get(_kinds(kernel, size, local, args), _UNKNOWN)
    if plan is None:
        return None
    variant, program = plan.variant(), plan.program()
    if variant is None or program is None or not variant.is_current():
        return None
    if is_new := words is None:
        words = [word for arg in args for word in (arg._argument[1] if type(arg) is Array else (arg,))]
        for n in plan.floats:
            if not UNDERFLOW < abs(words[n]) < OVERFLOW and is_lost(words[n]):
                return None
        for a, b in plan.apart:
            if may_overlap(arrays[a], arrays[b]):
                return None
        words = _keep(known, values, plan, variant.image.with_plain_hidden(words, size))
    if plan.reporter is not None:
        return run_quickly(queue, plan.reporter, (program, size, local, words), arrays, plan.written)
    if is_new:

        def command(native: Any, after: Any) -> driver.Event:
            return native.launch(program, size, local, words, after)

    elif command is None:  # packing them for good is slow, so it waits until they come a second time
        command = queue._lanes[0].native.prepare(program, size, local, words)
        known[values] = plan, command, words
    return queue._submit_quickly(command, arrays, plan.written, program)


def _keep(known: dict[Any, Any], key: tuple[Any, ...], plan: _Plan, words: Any) -> Any:
    if len(known) >= _MAX_REMEMBERED:
        known.clear()
    known[key] = plan, None, words
    return words


def remember(
    launch: tuple[Any, Any, Any],
    queue: Queue,
    args: tuple[Any, ...],
    variant: Variant,
    words: list[Any],
    written: list[int],
    apart: list[tuple[int, int]],
) -> None:
    """`launch` is the kernel and its sizes. Its plans go with it, so no id is mistaken."""
    kernel, size, local = launch
    known, key = queue._launches, [id(kernel), size, local]
    floats = narrowed(variant, kernel._all_names)
    if not _gather(args, key, []) or losses(floats, words):  # only the long way warns
        return
    program = queue._state.programs.finder(variant.image, queue.device._native)
    reporter = reporter_for(queue, variant.image, variant.source, len(size))
    plan = _Plan(
        weakref.ref(variant, lambda _: known.clear()), program, written, reporter, tuple(floats.words), apart
    )
    _keep(known, tuple(key), plan, variant.image.with_plain_hidden(words, size))
    if (kinds := _kinds(kernel, size, local, args)) is not None:
        _keep(known, kinds, plan, None)
