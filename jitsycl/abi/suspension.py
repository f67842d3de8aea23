"""What the compiler and the runtime agree on for a kernel that suspends, where it would wait on a pipe.

Such a kernel is launched in rounds, over a bounded number of slots. A slot holds one unit: an item of a
plain range, or a work-group of an `NdRange`. A free slot takes the next unit by drawing a ticket.
"""

import enum

#: Words that an item saves ahead of its frame: its place, and its two operands for a group's operation.
ITEM_HEADER = 3
#: `Control.TRIES` is a multiple of this, which the number of tries in a polling loop is likely to divide. An
#: idle item then pauses at the same try in each round, and is seen to be idle.
TRY_CYCLE = 840
#: A failed try may overdraw the fuel by this much, so that it is the tries that run out in such a loop.
CYCLE_FUEL = 4 * TRY_CYCLE


class Control(enum.IntEnum):
    """Hidden values that the host sets for each round. The kernel keeps them in an array of 64-bit words."""

    ROUND = 0  # from 1, which finds every slot free. Only its low 32 bits count after that.
    FUEL = 1  # turns of loops and pipe calls, after which an item pauses at its next call
    TRIES = 2  # failed tries, after which it pauses too
    CANCELLED = 3
    ALONE = 4  # the range has one item, which needs no atomics
    UNITS = 5  # along each of three axes, the fastest first
    WINDOWS = 8  # a `Window` for each captured resource, by its index


class Window(enum.IntEnum):
    """The values that a reader may take in this round, or the room that a writer has."""

    START = 0  # the cursor at the start of the round
    COUNT = 1
    FIRST = 2  # where in the device's ring the first one is
    STATE = 3  # the pipe's CLOSED word


class Progress(enum.IntEnum):
    """The uint32 words that the host reads back after each round. They start as zeros."""

    STARTED = 0  # tickets drawn, which may be more than there are units
    ENDED = 1
    RUNNABLE = 2  # the last round in which an item paused that could go on
    ENDS = 4  # for each captured resource, a cursor and whether the kernel has closed the pipe


class Stop(enum.IntEnum):
    """Why an item has stopped. It is in the low two bits of the number of the place."""

    PAUSED = 0
    BLOCKED = 1
    AT_SUB_GROUP = 2
    AT_WORK_GROUP = 3


def window_word(resource: int, field: Window) -> int:
    return Control.WINDOWS + len(Window) * resource + field


def cursor_word(resource: int) -> int:
    return Progress.ENDS + 2 * resource


def ring_size(capacity: int) -> int:
    """A round is long enough with this many values, however large the pipe."""
    return min(capacity, 2**20)


def slot_words(items: int, frame_words: int, local_bytes: int) -> int:
    """A slot has its ticket, its local memory, and what each item saves, in int64s."""
    return 1 + local_bytes // 8 + items * (ITEM_HEADER + frame_words)
