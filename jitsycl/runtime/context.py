"""Contexts: the owners of memory, programs, device globals and pipes."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from jitsycl.abi import driver
from jitsycl.errors import Error, InvalidTypeError, InvalidValueError
from jitsycl.runtime import process, registry
from jitsycl.runtime.device import Device
from jitsycl.runtime.pool import Pool
from jitsycl.runtime.program_cache import ProgramStatistics
from jitsycl.runtime.state import ContextState

_known: weakref.WeakValueDictionary[Hashable, Context] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Context(process.Local):
    """One or several devices of a platform, and all that has been allocated and built for them.

    `async_handler(error)` is called at a wait with each error of asynchronous work. Without one,
    the wait raises it.
    """

    def __init__(
        self,
        devices: Device | Iterable[Device] | None = None,
        async_handler: Callable[[Error], object] | None = None,
        **properties: Any,
    ) -> None:
        process.refuse_after_fork()
        if properties:
            raise InvalidTypeError(f"a Context takes no properties, got {', '.join(properties)}")
        if async_handler is not None and not callable(async_handler):
            raise InvalidTypeError(f"async_handler must be callable, got {type(async_handler).__name__}")
        given = devices if isinstance(devices, Iterable) and not isinstance(devices, str) else [devices]
        members = list(dict.fromkeys(map(registry.find_device, given)))
        if not members:
            raise InvalidValueError("a Context needs at least one device")
        if len({(type(member._native), member.platform) for member in members}) > 1:
            raise InvalidValueError(f"the devices of a Context must be of one platform, got {members}")
        members = list(dict.fromkeys([*members, *(part for m in members for part in m.components)]))
        self._open(
            members[0]._native.driver.create_context([m._native for m in members]), members, async_handler
        )

    def _open(self, native: driver.Context, devices: list[Device], handler: Any) -> None:
        self._devices = tuple(devices)
        self._state = ContextState(native, handler)
        weakref.finalize(self, self._state.abandon).atexit = False
        with _lock:
            _known[native.key] = self

    @classmethod
    def _wrap(cls, native: driver.Context) -> Context:
        with _lock:
            context = _known.get(native.key)
            if context is None or context.closed:
                context = cls.__new__(cls)
                context._open(native, [Device._wrap(device) for device in native.devices], None)
            return context

    @classmethod
    def from_dpctl(cls, context: Any) -> Context:
        return cls._wrap(registry.adopt(context, driver.Context, "dpctl.SyclContext"))

    @classmethod
    def from_native_handle(cls, handle: int) -> Context:
        """From a `cl_context`, or a `ze_context_handle_t` that `native_handle` gave."""
        return cls.from_dpctl(registry.sycl_driver().from_native("context", handle))

    def to_dpctl(self) -> Any:
        self._state.schedule.check_open()
        return self._state.native.to_dpctl()

    @property
    def native_handle(self) -> int:
        """The `cl_context` or `ze_context_handle_t`, valid while this context is open."""
        self._state.schedule.check_open()
        return self._state.native.native_handle()

    @property
    def devices(self) -> list[Device]:
        return list(self._devices)

    @property
    def platform(self) -> driver.Platform:
        return self._devices[0].platform

    @property
    def backend(self) -> str:
        return self.platform.backend

    @property
    def async_handler(self) -> Callable[[Error], object] | None:
        return self._state.schedule.handler

    def _common(self, field: str) -> tuple[str, ...] | None:
        each = [getattr(device.info, field) for device in self._devices]
        return (
            None if None in each else tuple(name for name in each[0] if all(name in names for names in each))
        )

    atomic_orders = property(lambda self: self._common("atomic_orders"), doc="Those that every device has.")
    atomic_scopes = property(lambda self: self._common("atomic_scopes"), doc="Those that every device has.")
    fence_orders = property(lambda self: self._common("fence_orders"), doc="Those that every device has.")
    fence_scopes = property(lambda self: self._common("fence_scopes"), doc="Those that every device has.")

    def _member(self, device: Any) -> Device:
        if device is None:
            current = registry.current_device()
            return current if current in self._devices else self._devices[0]
        member = registry.find_device(device)
        if member not in self._devices:
            raise InvalidValueError(f"{member} is not one of this context's devices: {self.devices}")
        return member

    def pool(self, device: Device | None = None) -> Pool:
        return self._state.pool(self._member(device)._native)

    @property
    def program_statistics(self) -> ProgramStatistics:
        return self._state.programs.statistics()

    def wait(self) -> None:
        """Wait for all work on all of its queues."""
        schedule = self._state.schedule
        schedule.check_open()
        schedule.wait(schedule.in_flight())
        schedule.deliver()

    @property
    def closed(self) -> bool:
        return self._state.schedule.closed

    def close(self) -> None:
        """Release kernels that wait on pipes, wait for other work, and free all that it owns."""
        if not self.closed:
            self._state.close()
            self._state.schedule.deliver()

    def __enter__(self) -> Context:
        self._state.schedule.check_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}Context of {', '.join(device.name for device in self._devices)}>"
