"""The functions with which a program lists its devices and chooses one."""

from collections.abc import Iterable

from jitsycl.runtime.devices import discovery
from jitsycl.runtime.devices.device import (
    Device,
    Selector,
    current_device,
    find_device,
    listed_device,
    selected,
)


class DeviceList(list[Device]):
    """A list that a notebook shows as a table."""


def devices() -> list[Device]:
    """List the devices that can run kernels.

    An Intel GPU is in it twice, by Level Zero and by OpenCL. `js.cards()` has each once.

    Returns:
        All of them, with GPUs ahead of CPUs. The first is the default.

    Raises:
        DeviceError: There is none. The message says what to install.
    """
    return DeviceList(map(listed_device, discovery.listed()))


def cards() -> list[Device]:
    """List each piece of hardware once, in order to spread work over it.

    Returns:
        One device for each card of the default device's kind, by its back end where there is a choice.

    Raises:
        DeviceError: There is no device.
    """
    listed = devices()
    best: dict[int, Device] = {}
    for device in sorted(listed, key=lambda device: device.platform != listed[0].platform):
        if device.info.kind == listed[0].info.kind:
            best.setdefault(device.card or 0, device)
    return DeviceList(best[card] for card in sorted(best))


def device_count() -> int:
    """Count the devices.

    Returns:
        The length of `js.devices()`.

    Raises:
        DeviceError: There is none.
    """
    return len(discovery.listed())


def select_device(selector: Selector) -> Device:
    """Make a device current for this thread.

    Args:
        selector: A `Device`, an index into `js.devices()`, a filter string or a scoring function. The string
            is "backend:kind:index", where any part may be left out, and commas give alternatives. The
            function is given each device: the highest score wins, and a negative one rules a device out.

    Returns:
        The device.

    Raises:
        DeviceError: No device matches.
        InvalidIndexError: The index is out of range.

    Example:
        >>> device = js.select_device("gpu,cpu")  # a GPU if there is one
        >>> js.current_device() is device
        True
    """
    device = find_device(selector)
    selected.set((device, discovery.listed()))
    return device


def cpu_device() -> Device:
    """Find the CPU, without selecting it.

    Returns:
        The first CPU in `js.devices()`.

    Raises:
        DeviceError: There is none.
    """
    return find_device("cpu")


def filter_devices(names: str | Iterable[str] | None) -> list[Device]:
    """Hide some devices from the whole process. Ids change, and every thread goes back to the default device.

    Args:
        names: A device stays if its name contains one of these. None brings them all back.

    Returns:
        The new `js.devices()`.

    Raises:
        DeviceError: No device would be left.
    """
    discovery.keep_only(None if names is None else [names] if isinstance(names, str) else list(names))
    return devices()


def wait() -> None:
    """Wait for all work on the current device.

    Raises:
        KernelError: Some of that work failed. A host task gives a `HostTaskError`.
    """
    current_device().wait()
