"""The one place where an `Array` gets memory of its own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jitsycl.errors import InvalidValueError
from jitsycl.runtime.array import Array
from jitsycl.runtime.memory import KINDS, Memory
from jitsycl.runtime.queue import Queue, as_queue


def array_over(memory: Memory, queue: Queue, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    own_queue = None if queue is queue.device._default_queue else queue
    return Array(memory, queue.context, queue.device, own_queue, memory.address, dtype, shape)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], usm: str, queue: Queue | None) -> Array:
    if usm not in KINDS:
        raise InvalidValueError(f"usm must be one of {KINDS}, got {usm!r}")
    queue = as_queue(queue)
    lane = queue._pick_lane()
    if not queue.device.has(aspect := f"usm_{usm}_allocations"):
        queue.device.require(aspect)
    memory = queue._state.pool(lane.device).allocate(math.prod(shape) * dtype.itemsize, usm, lane)
    return array_over(memory, queue, shape, dtype)
