"""Device globals: arrays that kernels use by name."""

import math
import operator

import numpy as np

from jitsycl.abi.resources import GlobalSpec
from jitsycl.errors import InvalidIndexError, InvalidStateError, InvalidValueError
from jitsycl.lang import dtypes
from jitsycl.lang.dtypes import DTypeLike, ShapeLike
from jitsycl.runtime.contexts.state import context_states
from jitsycl.runtime.devices.queue import After, Queue, as_queue, commands_of
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.launch.resources import global_memory
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.scheduling.event import Event
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, view_over

_REGIONS = ("global", "constant", "shared")
_ACCESS = ("read_write", "read", "write", "none")


def storage_of(variable: GlobalSpec, queue: Queue) -> View:
    return view_over(global_memory(commands_of(queue), variable), queue, variable.shape, variable.dtype)


class DeviceGlobal(GlobalSpec):
    """An array that kernels use by name, and that keeps its values from one launch to the next.

    Each context has its own copy of it on each device.

    Args:
        dtype: That of its elements.
        shape: Up to three dimensions. By default it is one value, which a kernel indexes with `[()]`.
        init: What it starts as. One value fills it, and fewer values than it holds are followed by zeros.
        region: "global", "constant" if kernels only read it, or "shared" if the host needs a `view`.
        host_access: What the host may do: "read_write", "read", "write" or "none".
        image_scope: Whether only one compiled kernel may use it.

    Raises:
        InvalidValueError: An option is unknown, or `init` does not fit the shape.

    Example:
        >>> launches = js.DeviceGlobal("int32", init=10)
        >>> @js.kernel
        ... def count(item):
        ...     launches[()] += 1
        >>> event = count[1]()
        >>> int(launches.read())
        11
    """

    def __init__(
        self,
        dtype: DTypeLike,
        shape: ShapeLike = (),
        init: object = None,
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
        self.initial_bytes = None if init is None else self._padded(host_array(init, self.dtype)).tobytes()

    def _padded(self, given: np.ndarray) -> np.ndarray:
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

    def _part(self, access: str, offset: int, shape: tuple[int, ...], queue: Queue | None) -> View:
        if self.host_access not in (access, "read_write"):
            raise InvalidStateError(
                f"the host cannot {access.replace('_', ' and ')} {self}: it has "
                f"host_access={self.host_access!r}"
            )
        offset, count = operator.index(offset), math.prod(shape)
        if offset < 0 or count < 0 or offset + count > self.size:
            raise InvalidIndexError(
                f"{count} elements from offset {offset} overrun the {self.size} of {self}"
            )
        whole = storage_of(self, as_queue(queue))
        return whole.at(whole.address + offset * self.dtype.itemsize, self.dtype, dtypes.as_shape(shape))

    def _to_read(self, offset: int, count: int | None, queue: Queue | None) -> View:
        shape = (count,) if count is not None else (self.size - offset,) if offset else self.shape
        return self._part("read", offset, shape, queue)

    def _to_write(self, values: object, offset: int, queue: Queue | None) -> tuple[View, View | np.ndarray]:
        source = view_of(values) or np.array(host_array(values, self.dtype))  # the caller may reuse theirs
        return self._part("write", offset, source.shape, queue), source

    def read(self, offset: int = 0, count: int | None = None, queue: Queue | None = None) -> np.ndarray:
        """Copy its values to the host, after earlier kernels.

        Args:
            offset: The first element to read, in C order.
            count: How many to read. By default, all the rest.
            queue: Chooses the context and device. By default, the current queue.

        Returns:
            All of it in its shape, or the chosen part as a 1-D array.

        Raises:
            InvalidIndexError: The part overruns it.
            InvalidStateError: Its `host_access` forbids reading.
        """
        return copies.to_host(self._to_read(offset, count, queue))

    def read_async(
        self, offset: int = 0, count: int | None = None, queue: Queue | None = None, *, after: After = None
    ) -> tuple[np.ndarray, Event]:
        """Start a `read`, and do not wait.

        Args:
            offset: The first element to read, in C order.
            count: How many to read. By default, all the rest.
            queue: Chooses the context and device. By default, the current queue.
            after: An event, or several, that it must follow.

        Returns:
            The array that the values will be in, and the event after which they are.

        Raises:
            InvalidIndexError: The part overruns it.
            InvalidStateError: Its `host_access` forbids reading.
        """
        part = self._to_read(offset, count, queue)
        values = np.empty(part.shape, self.dtype)
        return values, copies.memcpy_async(values, part, after=after)

    def write(self, values: object, offset: int = 0, queue: Queue | None = None) -> None:
        """Set its values, after earlier kernels, and wait.

        Args:
            values: A number or an array, which may be on the device.
            offset: The element at which they start, in C order.
            queue: Chooses the context and device. By default, the current queue.

        Raises:
            InvalidIndexError: They overrun it.
            InvalidStateError: Its `host_access` forbids writing.
        """
        copies.memcpy(*self._to_write(values, offset, queue))

    def write_async(
        self, values: object, offset: int = 0, queue: Queue | None = None, *, after: After = None
    ) -> Event:
        """Start a `write`, and do not wait.

        Args:
            values: A number or an array. One on the host is copied at once, so you may reuse it.
            offset: The element at which they start, in C order.
            queue: Chooses the context and device. By default, the current queue.
            after: An event, or several, that it must follow.

        Returns:
            Its event.

        Raises:
            InvalidIndexError: They overrun it.
            InvalidStateError: Its `host_access` forbids writing.
        """
        return copies.memcpy_async(*self._to_write(values, offset, queue), after=after)

    def view(self, queue: Queue | None = None) -> np.ndarray:
        """Use a global with `region="shared"` from the host with no copy. This waits for earlier kernels.

        Args:
            queue: Chooses the context and device. By default, the current queue.

        Returns:
            The storage itself. It is read-only with `host_access="read"`.

        Raises:
            InvalidStateError: It is in another region, or its `host_access` forbids reading.
        """
        if self.region != "shared":
            raise InvalidStateError(
                f'only region="shared" gives the host a view, and {self} is {self.region!r}'
            )
        access = "read" if self.host_access == "read" else "read_write"
        view = self._part(access, 0, self.shape, queue).on_host()
        view.flags.writeable = access != "read"
        return view

    def __reduce__(self) -> tuple[object, ...]:
        """It arrives as a new global, which starts with the values that this one has on the current queue."""
        values = None if self.initial_bytes is None else np.frombuffer(self.initial_bytes, self.dtype)
        if any(self in state.globals for state in list(context_states)):
            commands = commands_of(queue := as_queue(None))
            if commands.device.key not in commands.context.globals.get(self, ()):
                raise InvalidStateError(
                    f"{self} has its values in another context or device: pickle it inside `with that_queue:`"
                )
            values = copies.to_host(storage_of(self, queue))
        return DeviceGlobal, (self.dtype, self.shape, values, self.region, self.host_access, self.image_scope)

    def __repr__(self) -> str:
        return f"DeviceGlobal({self.dtype}, {self.shape})"
