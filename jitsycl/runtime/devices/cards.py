"""Finds the devices that are one piece of hardware, listed by several back ends."""

from collections.abc import Iterable

from jitsycl.abi.driver import DeviceInfo


def _alike(one: DeviceInfo, other: DeviceInfo) -> bool:
    if one.kind != other.kind:
        return False
    if one.kind == "cpu":  # each runtime makes up its own name and UUID
        return True
    uuids = [info.uuid for info in (one, other) if (info.uuid or "").strip("0-")]
    if len(uuids) == 2:
        return one.uuid == other.uuid
    if one.device_id and other.device_id:
        return (one.vendor, one.device_id) == (other.vendor, other.device_id)
    return one.name == other.name


def numbered(devices: Iterable[DeviceInfo]) -> list[int]:
    """The number of each one's card.

    A platform lists a card once, so two of its devices are two cards, even with equal UUIDs or none.
    Such twins are paired with those of another platform in the order of their listing.
    """
    cards: list[list[DeviceInfo]] = []
    numbers = []
    for info in devices:
        fitting = (
            number
            for number, entries in enumerate(cards)
            if all(entry.platform != info.platform and _alike(entry, info) for entry in entries)
        )
        numbers.append(next(fitting, len(cards)))
        if numbers[-1] == len(cards):
            cards.append([])
        cards[numbers[-1]].append(info)
    return numbers
