"""Device globals: arrays that kernels use by name."""

from __future__ import annotations

import dataclasses
import math
import operator
import threading
import weakref
from typing import Any

import numpy as np

from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import GlobalSpec
from jitsycl.errors import InvalidIndexError, InvalidStateError, InvalidValueError, LaunchValueError
from jitsycl.lang import dtypes
from jitsycl.runtime import interop, transfer
from jitsycl.runtime.array import Array
from jitsycl.runtime.event import Event
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import After, Queue, as_queue, not_recording
from jitsycl.runtime.storage import allocate, array_over

_REGIONS = ("global", "constant", "shared")
_ACCESS = ("read_write", "read", "write", "none")


@dataclasses.dataclass
class _Storage:
    memory: Memory
    program: str | None = None  # the digest of the one that may use it, with `image_scope`


class DeviceGlobal(GlobalSpec):
    """An array with one storage for each context and device, which starts as `init` or as zeros."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = (),
        init: Any = None,
        region: str = "global",
        host_access: str = "read_write",
        image_scope: bool = False,
    ) -> None:
        self.dtype, self.shape = dtypes.as_dtype(dtype), dtypes.as_shape(shape)
        if len(self.shape) > 3:
            raise InvalidValueError(f"a DeviceGlobal has 0 to 3 dimensions, got shape {self.shape}")
        for name, value, choices in (("region", region, _REGIONS), ("host_access", host_access, _ACCESS)):
            if value not in choices:
                raise InvalidValueError(f"{name} must be one of {choices}, got {value!r}")
        self.region, self.host_access, self.image_scope = region, host_access, bool(image_scope)
        self.size = math.prod(self.shape)
        self._init = None if init is None else self._initial(transfer.host_array(init, self.dtype))
        self._lock = threading.Lock()
        self._homes: weakref.WeakSet[Any] = weakref.WeakSet()  # the states of contexts that have used it

    def _initial(self, given: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """One value fills it. Fewer values than it holds are followed by zeros, as in C."""
        values = np.zeros(self.shape, self.dtype)
        if not given.ndim:
            values[...] = given
        elif given.ndim == 1 and given.size <= self.size:
            values.reshape(-1)[: given.size] = given
        elif given.ndim == values.ndim and all(map(operator.le, given.shape, self.shape)):
            values[tuple(map(slice, given.shape))] = given
        else:
            raise InvalidValueError(f"init of shape {given.shape} does not fit shape {self.shape}")
        return values

    def _storage(self, queue: Queue) -> _Storage:
        queue._check_open()
        stored, key = queue._state.storage, queue.device._native.key
        if key not in stored.get(self, ()):
            with self._lock, not_recording():
                if key not in stored.setdefault(self, {}):
                    array = allocate(
                        self.shape, self.dtype, "shared" if self.region == "shared" else "device", queue
                    )
                    # Every access follows this write, as it would follow any other.
                    if self._init is None:
                        transfer.memset_async(array, 0, queue=queue)
                    else:
                        transfer.memcpy_async(array, self._init, queue=queue)
                    stored[self][key] = _Storage(array._memory)
                    self._homes.add(queue._state)
        return stored[self][key]

    def _for_kernel(self, queue: Queue, image: KernelImage) -> Memory:
        storage = self._storage(queue)
        if self.image_scope:
            with self._lock:
                storage.program = storage.program or image.digest
            if storage.program != image.digest:
                raise LaunchValueError(
                    f"kernel '{image.name}': {self} has image_scope=True, and another program already uses it"
                )
        return storage.memory

    def _part(self, access: str, offset: int, count: int, queue: Queue | None) -> Array:
        if self.host_access not in (access, "read_write"):
            raise InvalidStateError(
                f"the host cannot {access.replace('_', ' and ')} {self}: it has "
                f"host_access={self.host_access!r}"
            )
        if offset < 0 or count < 0 or offset + count > self.size:
            raise InvalidIndexError(
                f"{count} elements from offset {offset} overrun the {self.size} of {self}"
            )
        queue = as_queue(queue)
        return array_over(self._storage(queue).memory, queue, (self.size,), self.dtype)[
            offset : offset + count
        ]

    def _to_read(self, offset: int, count: int | None, queue: Queue | None) -> Array:
        part = self._part("read", offset, self.size - offset if count is None else count, queue)
        return part.reshape(self.shape) if offset == 0 and count is None else part

    def _to_write(self, values: Any, offset: int, queue: Queue | None) -> tuple[Array, Any]:
        source: Any = interop.device_array(values)
        if source is None:
            source = np.array(transfer.host_array(values, self.dtype))  # the caller may reuse theirs
        return self._part("write", offset, source.size, queue).reshape(source.shape), source

    def read(
        self, offset: int = 0, count: int | None = None, queue: Queue | None = None
    ) -> np.ndarray[Any, Any]:
        """All of it in its shape, or `count` elements from `offset` in C order, after earlier kernels."""
        return self._to_read(offset, count, queue).numpy()

    def read_async(
        self, offset: int = 0, count: int | None = None, queue: Queue | None = None, *, after: After = None
    ) -> tuple[np.ndarray[Any, Any], Event]:
        """The array that the values will be in, and the event after which they are."""
        part = self._to_read(offset, count, queue)
        values = np.empty(part.shape, self.dtype)
        return values, transfer.memcpy_async(values, part, after=after)

    def write(self, values: Any, offset: int = 0, queue: Queue | None = None) -> None:
        """Put `values` at `offset` elements from the start, in C order."""
        transfer.memcpy(*self._to_write(values, offset, queue))

    def write_async(
        self, values: Any, offset: int = 0, queue: Queue | None = None, *, after: After = None
    ) -> Event:
        return transfer.memcpy_async(*self._to_write(values, offset, queue), after=after)

    def view(self, queue: Queue | None = None) -> np.ndarray[Any, Any]:
        """With region="shared", the storage itself, after earlier kernels."""
        if self.region != "shared":
            raise InvalidStateError(
                f'only region="shared" gives the host a view, and {self} is {self.region!r}'
            )
        access = "read" if self.host_access == "read" else "read_write"
        view = self._part(access, 0, self.size, queue).reshape(self.shape).host_view()
        view.flags.writeable = access != "read"
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        """It arrives as a new global, which starts with the values that this one has on the current queue."""
        values = self._init
        if any(self in state.storage for state in list(self._homes)):
            queue = as_queue(None)
            if queue.device._native.key not in queue._state.storage.get(self, ()):
                raise InvalidStateError(
                    f"{self} has its values in another context or device: pickle it inside `with that_queue:`"
                )
            values = array_over(self._storage(queue).memory, queue, self.shape, self.dtype).numpy()
        return DeviceGlobal, (self.dtype, self.shape, values, self.region, self.host_access, self.image_scope)

    def __repr__(self) -> str:
        return f"DeviceGlobal({self.dtype}, {self.shape})"
