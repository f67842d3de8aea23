"""The user's handle of a context's state."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from jitsycl.abi import driver
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.runtime import process
from jitsycl.runtime.cache.programs import ProgramStatistics
from jitsycl.runtime.contexts.state import ContextState
from jitsycl.runtime.devices import discovery
from jitsycl.runtime.devices.device import (
    Device,
    Selector,
    current_device,
    device_for,
    find_device,
    native_of,
)
from jitsycl.runtime.memory.pool import Pool
from jitsycl.runtime.scheduling.scheduler import ErrorHandler

if TYPE_CHECKING:
    import dpctl

_known: weakref.WeakValueDictionary[Hashable, Context] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def _shared_by_all(field: str, what: str) -> property:
    def common(context: Context) -> tuple[str, ...] | None:
        each = [getattr(device.info, field) for device in context.devices]
        return None if None in each else tuple(name for name in each[0] if all(name in own for own in each))

    return property(common, doc=f"The {what} that all its devices have, or None if one cannot tell.")


class Context(process.Local):
    """Owns the memory, built programs, device globals and pipes of one or several devices.

    Most programs need only the default one, `device.context`. Make another to keep some work apart, or to
    free all of its memory at once. `with` closes it, and so does collecting it.

    Args:
        devices: A device or a selector, or several of one platform. By default, the current device.
        async_handler: Called at a wait with each error of asynchronous work. Without it, the wait raises.
        properties: SYCL's context properties, of which none is supported.

    Raises:
        InvalidValueError: The devices are of several platforms, or there are none.

    Example:
        >>> with js.Context() as context, js.Queue(context=context):
        ...     a = js.zeros(1000, "float32")
        >>> context.closed
        True
    """

    def __init__(
        self,
        devices: Selector | Iterable[Selector] = None,
        async_handler: ErrorHandler | None = None,
        **properties: object,
    ) -> None:
        process.refuse_after_fork()
        if properties:
            raise InvalidTypeError(f"a Context takes no properties, got {', '.join(properties)}")
        if async_handler is not None and not callable(async_handler):
            raise InvalidTypeError(f"async_handler must be callable, got {type(async_handler).__name__}")
        given = devices if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
        members = list(dict.fromkeys(map(find_device, given)))
        if not members:
            raise InvalidValueError("a Context needs at least one device")
        if len({(type(native_of(member)), member.platform) for member in members}) > 1:
            raise InvalidValueError(f"the devices of a Context must be of one platform, got {members}")
        members = list(dict.fromkeys([*members, *(part for m in members for part in m.components)]))
        natives = list(map(native_of, members))
        self._open(natives[0].driver.create_context(natives), members, async_handler)

    def _open(self, native: driver.Context, devices: Iterable[Device], handler: ErrorHandler | None) -> None:
        self._devices = tuple(devices)
        self._state = ContextState(native, handler)
        self._pools: dict[Device, Pool] = {}
        weakref.finalize(self, self._state.abandon).atexit = False
        with _lock:
            _known[native.key] = self

    @classmethod
    def from_dpctl(cls, context: dpctl.SyclContext) -> Context:
        """Convert one of dpctl's contexts.

        Args:
            context: A `dpctl.SyclContext`.

        Returns:
            A `Context` whose arrays dpctl can use in that one.

        Raises:
            InvalidTypeError: `context` is something else.
        """
        return context_for(discovery.adopt(context, driver.Context, "dpctl.SyclContext"))

    @classmethod
    def from_native_handle(cls, handle: int) -> Context:
        """Find a context by its back end's handle.

        Args:
            handle: A `cl_context`, or a `ze_context_handle_t` that `native_handle` gave.

        Returns:
            The `Context`.

        Raises:
            InvalidValueError: It is neither.
        """
        return cls.from_dpctl(discovery.sycl_driver().from_native("context", handle))

    def to_dpctl(self) -> dpctl.SyclContext:
        """Convert it for dpctl.

        Returns:
            A `dpctl.SyclContext`.

        Raises:
            UnsupportedError: Its devices are not SYCL ones.
            InvalidStateError: It is closed.
        """
        self._state.scheduler.check_open()
        return self._state.native.to_dpctl()

    @property
    def native_handle(self) -> int:
        """The `cl_context`, `ze_context_handle_t` or `CUcontext`, valid while this context is open."""
        self._state.scheduler.check_open()
        return self._state.native.native_handle()

    @property
    def devices(self) -> list[Device]:
        """Its devices. A composite one brings its tiles."""
        return list(self._devices)

    @property
    def platform(self) -> driver.Platform:
        """The `Platform` of all its devices."""
        return self._devices[0].platform

    @property
    def backend(self) -> str:
        """One of "opencl", "level_zero", "cuda" and "sim"."""
        return self.platform.backend

    @property
    def async_handler(self) -> ErrorHandler | None:
        """The function that is given the errors of asynchronous work, or None."""
        return self._state.scheduler.handler

    atomic_orders = _shared_by_all("atomic_orders", "memory orders for atomics")
    atomic_scopes = _shared_by_all("atomic_scopes", "memory scopes for atomics")
    fence_orders = _shared_by_all("fence_orders", "memory orders for fences")
    fence_scopes = _shared_by_all("fence_scopes", "memory scopes for fences")

    def pool(self, device: Selector = None) -> Pool:
        """Get the pool that its arrays on one device come from.

        Args:
            device: One of its devices. By default the current one, or else its first.

        Returns:
            The `Pool`.

        Raises:
            InvalidValueError: `device` is not one of its devices.
            InvalidStateError: It is closed.
        """
        member = member_of(self, device)
        return self._pools.setdefault(member, Pool(self._state.allocator(native_of(member))))

    @property
    def program_statistics(self) -> ProgramStatistics:
        """The `size`, `capacity`, `hits`, `misses` and `evictions` of its cache of built programs."""
        return self._state.programs.statistics()

    def wait(self) -> None:
        """Wait for all work on all of its queues.

        Raises:
            KernelError: Some of that work failed. A host task gives a `HostTaskError`.
            InvalidStateError: It is closed.
        """
        scheduler = self._state.scheduler
        scheduler.check_open()
        scheduler.wait(scheduler.in_flight())
        scheduler.deliver()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._state.scheduler.closed

    def close(self) -> None:
        """End kernels that wait on pipes, wait for other work, and free all that it owns.

        Raises:
            KernelError: Some of the work that it waited for failed.
        """
        if not self.closed:
            self._state.close()
            self._state.scheduler.deliver()

    def __enter__(self) -> Context:
        self._state.scheduler.check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}Context of {', '.join(device.name for device in self._devices)}>"


def context_for(native: driver.Context) -> Context:
    with _lock:
        context = _known.get(native.key)
        if context is None or context.closed:
            context = Context.__new__(Context)
            context._open(native, map(device_for, native.devices), None)  # noqa: SLF001
        return context


def state_of(context: Context) -> ContextState:
    return context._state  # noqa: SLF001


def member_of(context: Context, selector: Selector) -> Device:
    members = context.devices
    if selector is None:
        return current_device() if current_device() in members else members[0]
    if (device := find_device(selector)) not in members:
        raise InvalidValueError(f"{device} is not one of this context's devices: {members}")
    return device
