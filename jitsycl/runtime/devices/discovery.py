"""Asks the drivers for their devices, and finds one of those by a filter string."""

import atexit
import functools
import threading
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from jitsycl import config
from jitsycl.abi import driver
from jitsycl.drivers import cuda, sim, sycl
from jitsycl.drivers.sycl import environment, ze_loader
from jitsycl.errors import DeviceError, InvalidIndexError, InvalidTypeError, InvalidValueError
from jitsycl.runtime import process
from jitsycl.runtime.devices.cards import numbered
from jitsycl.runtime.scheduling.scheduler import shut_down_all

Adopted = TypeVar("Adopted")
Devices = Sequence[driver.Device]


class NoSuchDevice(DeviceError, InvalidValueError):
    """A selector matched nothing."""


_lock = threading.RLock()
_all: list[driver.Device] = []
#: Those that pass the filter, with the default first. Replaced, never changed.
_listed: Devices = ()
#: The number of each device's card, by its key.
card_numbers: dict[Hashable, int] = {}

environment.announce_cpu_runtime()
environment.open_loader()
ze_loader.skip_known_versions()


def _note_driver_loaded() -> None:
    if not process.driver_loaded:
        process.driver_loaded = True
        atexit.register(shut_down_all)  # after the driver's own hooks, so that it runs before them


@functools.cache
def sycl_driver() -> driver.Driver:
    loaded = sycl.load()
    _note_driver_loaded()
    return loaded


def cuda_driver() -> driver.Driver | None:
    loaded = cuda.load()
    if loaded is not None:
        _note_driver_loaded()
    return loaded


def adopt(thing: object, expected: type[Adopted], name: str) -> Adopted:
    """The driver's counterpart of one of dpctl's objects."""
    adopted = sycl_driver().adopt(thing)
    if not isinstance(adopted, expected):
        raise InvalidTypeError(f"expected a {name}, got {type(thing).__name__}")
    return adopted


def _discover() -> list[driver.Device]:
    selector = config.device_selector()
    if selector == "sim":
        return [matching(selector, [])]
    nvidia = cuda_driver()
    found = list(nvidia.devices()) if nvidia else []
    try:
        found = [*sycl_driver().devices(), *found]
    except DeviceError:
        if not found:
            raise
    found.sort(key=lambda device: device.info.kind != "gpu")
    # Before the selector has its say, so that every process of a machine has the same numbers.
    card_numbers.update(zip((d.key for d in found), numbered(d.info for d in found), strict=True))
    if selector is not None:
        try:
            found.insert(0, matching(selector, found))
        except (NoSuchDevice, InvalidIndexError) as error:
            raise NoSuchDevice(f"JITSYCL_DEVICE={selector}: {error}") from None
    return list({device.key: device for device in found}.values())


def listed() -> Devices:
    global _listed
    if not _listed:
        with _lock:
            process.refuse_after_fork()
            if not _listed:
                _all[:] = _discover()
                _listed = tuple(_all)
    return _listed


def keep_only(names: list[str] | None) -> None:
    global _listed
    with _lock:
        before = listed()
        kept = _all if names is None else [d for d in before if any(name in d.info.name for name in names)]
        if not kept:
            raise none_of(f"the names {names}", before)
        _listed = tuple(kept)


def none_of(what: str, among: Iterable[driver.Device]) -> NoSuchDevice:
    return NoSuchDevice(f"no device matches {what}. There are: {', '.join(map(repr, among))}")


def by_index(index: int, among: Devices) -> driver.Device:
    if not 0 <= index < len(among):
        raise InvalidIndexError(f"there is no device {index}: expected 0 to {len(among) - 1}")
    return among[index]


def matching(text: str, among: Devices) -> driver.Device:
    """The device for "backend:kind:index", where any part may be left out and commas give alternatives.

    With the word "card", as in "card:1" or "opencl:card:1", the number is that of a card.
    """
    if text == "sim":  # it is never listed, so that nothing picks it by accident
        _note_driver_loaded()
        return sim.load().devices()[0]
    if text.strip().isdigit():
        return by_index(int(text), among)
    for alternative in text.lower().split(","):
        *parts, last = alternative.strip().split(":")
        index = int(last) if last.isdigit() else 0
        parts += [] if last.isdigit() else [last]
        fitting = [d for d in among if set(parts) <= {"*", "card", d.info.kind, d.info.backend}]
        if "card" in parts:
            fitting, index = [d for d in fitting if card_numbers.get(d.key) == index], 0
        if index < len(fitting):
            return fitting[index]
    if "cpu" in text.lower() and all(device.info.kind != "cpu" for device in _all or among):
        raise NoSuchDevice(f"{none_of(repr(text), among)}\nThe CPU is not listed: {environment.why_no_cpu()}")
    raise none_of(repr(text), among)
