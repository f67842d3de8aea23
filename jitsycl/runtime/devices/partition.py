"""Checks a request for sub-devices before the driver sees it."""

import operator
from collections.abc import Iterable, Mapping, Sequence

from jitsycl.abi import driver
from jitsycl.errors import InvalidTypeError, InvalidValueError, UnsupportedError

AFFINITY_DOMAINS = ("numa", "L4_cache", "L3_cache", "L2_cache", "L1_cache", "next_partitionable")


def _units(value: object) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InvalidTypeError(f"a number of compute units must be an integer, got {value!r}")
    return operator.index(value)


def partition(device: driver.Device, requests: Mapping[str, object]) -> Sequence[driver.Device]:
    asked = [(kind, value) for kind, value in requests.items() if value is not None and value is not False]
    if len(asked) != 1:
        raise InvalidTypeError(f"partition() takes exactly one of {', '.join(requests)}")
    (kind, value), info = asked[0], device.info
    if kind == "affinity" and value not in AFFINITY_DOMAINS:
        raise InvalidValueError(f"expected an affinity domain of {AFFINITY_DOMAINS}, got {value!r}")
    if info.partition_kinds is not None and kind not in info.partition_kinds:
        raise UnsupportedError(
            f"{info.name} cannot be partitioned by {kind}=. It offers {info.partition_kinds}."
        )
    expected = None
    if kind == "affinity" and info.affinity_domains is not None and value not in info.affinity_domains:
        raise UnsupportedError(f"{info.name} has no affinity domain {value}. It has {info.affinity_domains}.")
    if kind == "equally":
        value = _units(value)
        if not 1 <= value <= info.max_compute_units:
            raise InvalidValueError(
                f"equally= must be 1 to {info.name}'s {info.max_compute_units} compute units, got {value}"
            )
        expected = info.max_compute_units // value
    if kind == "counts":
        if not isinstance(value, Iterable):
            raise InvalidTypeError(f"counts= must be a list of integers, got {value!r}")
        value = [count for count in map(_units, value) if count]
        if not value or min(value) < 0:
            raise InvalidValueError("counts= needs at least one positive count, and no negative one")
        if len(value) > info.partition_max_sub_devices:
            raise InvalidValueError(
                f"{info.name} has at most {info.partition_max_sub_devices} sub-devices, not {len(value)}"
            )
        if sum(value) > info.max_compute_units:
            raise InvalidValueError(
                f"{info.name} has {info.max_compute_units} compute units, not {sum(value)}"
            )
        expected = len(value)
    parts = device.partition(kind, value)
    if expected is not None and len(parts) != expected:
        raise InvalidValueError(f"{info.name} made {len(parts)} sub-devices where {expected} were asked for")
    return parts
