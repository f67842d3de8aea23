"""The short way for a launch like an earlier one, with only `js.Array`s and plain numbers for arguments.

Everything that the first launch checked depends on the kernel, the range, the queue and the kinds
of the arguments. So those are the key, and a repeat only has to gather its words.
"""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from jitsycl import config
from jitsycl.abi import driver
from jitsycl.kernels.variants import Variant
from jitsycl.runtime import registry
from jitsycl.runtime.array import Array
from jitsycl.runtime.event import Event
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import Queue

_MAX_PLANS, _MAX_COMMANDS = 128, 8
_PLAIN = frozenset([float, np.float32, np.float64, np.int32, np.int64, np.uint32, np.uint64])

SortedOut = tuple[Queue, tuple[Any, ...], list[Any], list[Memory]]


class _Plan(NamedTuple):
    is_current: Any
    program: driver.Program
    program_key: Any
    hidden_words: list[int]
    written: list[bool]
    #: By the words of recent launches: None after one launch, then a command with them packed.
    commands: dict[tuple[Any, ...], driver.Command | None]


def sort_out(
    kernel: Any, size: Any, local: Any, queue: Queue | None, args: tuple[Any, ...]
) -> SortedOut | None:
    """The queue, the key, the words and the arrays' memory. None if an argument needs a closer look."""
    key, words, memories = [id(kernel._variants), size, local, config.check_token()], [], []
    if queue is None and (entered := registry.entered_queues.get()):
        queue = entered[-1]
    for arg in args:
        kind: Any = type(arg)
        if kind is Array:
            kind, own = arg._kind
            words += own
            memories.append(arg._memory)
            if queue is None:
                queue = arg._queue or arg.device._default_queue
        elif kind in _PLAIN or (kind is int and -(2**63) <= arg < 2**63):
            words.append(arg)
            if not arg:  # 0.0 and -0.0 are equal, and must not share a command
                kind = kind, math.copysign(1, arg)
        else:
            return None
        key.append(kind)
    return None if queue is None else (queue, tuple(key), words, memories)


def repeat(queue: Queue, key: tuple[Any, ...], words: list[Any], memories: list[Memory]) -> Event | None:
    plan = queue._plans.get(key)
    if plan is None:
        return None
    is_current, program, program_key, hidden_words, written, commands = plan
    if not is_current() or not queue._state.programs.holds(program_key, program):
        return None
    words += hidden_words
    writes = [memory for memory, writing in zip(memories, written, strict=False) if writing]
    values = tuple(words)
    command = commands.get(values)
    if command is None:
        if values in commands:
            command = commands[values] = queue._lanes[0].native.prepare(program, key[1], key[2], values)
        else:
            if len(commands) >= _MAX_COMMANDS:
                commands.clear()
            commands[values] = None

            def command(native: Any, after: Any) -> driver.Event:
                return native.launch(program, key[1], key[2], values, after)

    return queue._submit_quickly(command, memories, writes, program)


def remember(queue: Queue, key: tuple[Any, ...], variant: Variant, written: list[bool]) -> None:
    """The plan goes when the kernel does, so a queue keeps no function alive and no id is mistaken."""
    plans, image, device = queue._plans, variant.image, queue.device._native
    if len(plans) >= _MAX_PLANS:
        plans.clear()
    program = queue._state.programs.get(image, device)
    watched = weakref.ref(variant, lambda _: plans.pop(key, None))
    plans[key] = _Plan(
        lambda: (alive := watched()) is not None and alive.is_current(),
        program,
        (image.digest, device),
        [size for _, size in image.hidden],
        written,
        {},
    )
