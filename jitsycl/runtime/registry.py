"""The process's list of devices, and each thread's choice among them."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from jitsycl import config
from jitsycl.abi.driver import Driver
from jitsycl.drivers import cuda, sim, sycl
from jitsycl.drivers.sycl import ze_loader
from jitsycl.errors import DeviceError, InvalidIndexError, InvalidTypeError, InvalidValueError
from jitsycl.runtime import process
from jitsycl.runtime.cards import numbered
from jitsycl.runtime.device import Device

if TYPE_CHECKING:
    from jitsycl.runtime.queue import Queue

Selector = Device | int | str | Callable[[Device], float] | None


class NoSuchDevice(DeviceError, InvalidValueError):
    """A selector matched nothing."""


_lock = threading.RLock()
_all: list[Device] = []
#: Those that pass the filter, with the default first. Replaced, never changed.
_listed: tuple[Device, ...] = ()
#: A thread's choice, and the list that it chose from.
_selected: ContextVar[tuple[Device, tuple[Device, ...]] | None] = ContextVar("device", default=None)
#: The queues whose `with` blocks we are in, innermost last.
entered_queues: ContextVar[tuple[Queue, ...]] = ContextVar("queues", default=())

sycl.prepare_cpu_device()
ze_loader.skip_known_versions()


@functools.cache
def sycl_driver() -> Driver:
    driver = sycl.load()
    process.note_driver_loaded()
    return driver


def cuda_driver() -> Driver | None:
    driver = cuda.load()
    if driver is not None:
        process.note_driver_loaded()
    return driver


@functools.cache
def _simulator() -> Device:
    process.note_driver_loaded()
    return Device._wrap(sim.load().devices()[0])


def adopt(thing: Any, expected: type, name: str) -> Any:
    adopted = sycl_driver().adopt(thing)
    if not isinstance(adopted, expected):
        raise InvalidTypeError(f"expected a {name}, got {type(thing).__name__}")
    return adopted


def _discover() -> list[Device]:
    selector = config.device_selector()
    if selector == "sim":
        return [_matching(selector, [])]
    nvidia = cuda_driver()
    natives = list(nvidia.devices()) if nvidia else []
    try:
        natives = [*sycl_driver().devices(), *natives]
    except DeviceError:
        if not natives:
            raise
    found = list(map(Device._wrap, natives))
    found.sort(key=lambda device: device.info.kind != "gpu")
    # Before the selector has its say, so that every process of a machine has the same numbers.
    for device, card in zip(found, numbered(device.info for device in found), strict=True):
        device._card = card
    if selector is not None:
        try:
            found.insert(0, _matching(selector, found))
        except (NoSuchDevice, InvalidIndexError) as error:
            raise NoSuchDevice(f"JITSYCL_DEVICE={selector}: {error}") from None
    return list(dict.fromkeys(found))


def _list() -> tuple[Device, ...]:
    global _listed
    if not _listed:
        with _lock:
            process.refuse_after_fork()
            if not _listed:
                _all[:] = _discover()
                _listed = tuple(_all)
    return _listed


class DeviceList(list[Device]):
    """A list that a notebook shows as a table."""


def devices() -> list[Device]:
    """All devices, with the default first."""
    return DeviceList(_list())


def cards() -> list[Device]:
    """One device for each card of the default device's kind, by its back end where there is a choice."""
    listed = _list()
    best: dict[int, Device] = {}
    for device in sorted(listed, key=lambda device: device.platform != listed[0].platform):
        if device.info.kind == listed[0].info.kind:
            best.setdefault(device.card or 0, device)
    return DeviceList(best[card] for card in sorted(best))


def device_count() -> int:
    return len(_list())


def _none_of(what: str, among: Iterable[Device]) -> NoSuchDevice:
    return NoSuchDevice(f"no device matches {what}. There are: {', '.join(map(repr, among))}")


def _by_index(index: int, among: list[Device]) -> Device:
    if not 0 <= index < len(among):
        raise InvalidIndexError(f"there is no device {index}: expected 0 to {len(among) - 1}")
    return among[index]


def _matching(text: str, among: list[Device]) -> Device:
    """The device for "backend:kind:index", where any part may be left out and commas give alternatives.

    With the word "card", as in "card:1" or "opencl:card:1", the number is that of a card.
    """
    if text == "sim":  # it is never listed, so that nothing picks it by accident
        return _simulator()
    if text.strip().isdigit():
        return _by_index(int(text), among)
    for alternative in text.lower().split(","):
        *words, last = alternative.strip().split(":")
        index = int(last) if last.isdigit() else 0
        words += [] if last.isdigit() else [last]
        fitting = [d for d in among if all(word in ("*", "card", d.info.kind, d.backend) for word in words)]
        if "card" in words:
            fitting, index = [d for d in fitting if d._card == index], 0
        if index < len(fitting):
            return fitting[index]
    raise _none_of(repr(text), among)


def find_device(selector: Selector = None) -> Device:
    """The device for an index, a filter string or a scoring function, without selecting it."""
    if selector is None:
        return current_device()
    if isinstance(selector, Device):
        return selector
    if isinstance(selector, str):
        return _matching(selector, devices())
    if callable(selector):
        scores = {device: selector(device) for device in _list()}
        best = max(scores, key=scores.__getitem__)
        if scores[best] < 0:
            raise _none_of("the scoring function, which gave each a negative score", scores)
        return best
    if isinstance(selector, bool) or not hasattr(selector, "__index__"):
        raise InvalidTypeError(
            f"expected a device, an index, a filter string or a function, got {selector!r}"
        )
    return _by_index(operator.index(selector), devices())


def select_device(selector: Selector) -> Device:
    """Make a device current for this thread. A negative score rules a device out."""
    device = find_device(selector)
    _selected.set((device, _list()))
    return device


def current_device() -> Device:
    queues = entered_queues.get()
    if queues:
        return queues[-1].device
    chosen = _selected.get()
    return chosen[0] if chosen is not None and chosen[1] is _listed else _list()[0]


def current_queue() -> Queue:
    """That of the innermost `with queue:`, or else the current device's default."""
    queues = entered_queues.get()
    return queues[-1] if queues else current_device().default_queue


def cpu_device() -> Device:
    return find_device("cpu")


def filter_devices(names: str | Iterable[str] | None) -> list[Device]:
    """List only the devices whose names contain one of `names`. None lists them all again.

    Ids change, and every thread goes back to the default device.
    """
    global _listed
    with _lock:
        listed = _list()
        wanted = [names] if isinstance(names, str) else list(names or ())
        kept = _all if names is None else [d for d in listed if any(name in d.name for name in wanted)]
        if not kept:
            raise _none_of(f"the names {wanted}", listed)
        _listed = tuple(kept)
        return devices()


def wait() -> None:
    """Wait for all work on the current device."""
    current_device().wait()
