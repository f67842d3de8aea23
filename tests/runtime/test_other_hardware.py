"""What no real driver here can show, against a fake one built on the simulator's. See also `intel_gpu`."""

import dataclasses

import numpy as np
import pytest

import jitsycl as js
from jitsycl.abi.driver import Platform
from jitsycl.drivers.sim.driver import SimContext, SimDevice, SimDriver
from jitsycl.runtime.devices import device as device_module

LEVEL_ZERO = Platform("Level Zero", "Intel", "1.3", "level_zero")


class FakeDevice(SimDevice):
    def __init__(self, name, lacks=(), above=None, **info):
        super().__init__(SimDriver())
        self.info = dataclasses.replace(
            self.info, name=name, kind="gpu", **{"platform": LEVEL_ZERO, "max_compute_units": 8, **info}
        )
        self.lacks, self.above, self.clock = lacks, above, None

    def has(self, aspect):
        return aspect not in self.lacks and super().has(aspect)

    def time(self):
        return self.clock

    def partition(self, kind, value):
        count = len(value) if kind == "counts" else 8 // value if kind == "equally" else 2
        return [FakeDevice(f"{self.info.name}.{n}", above=self) for n in range(min(count, 4))]

    def parent(self):
        return self.above

    def default_context(self):
        return SimContext([self])


def fake(*args, **named):
    return device_module.device_for(FakeDevice(*args, **named))


def test_a_context_has_what_its_devices_have_in_common():
    weak = fake(
        "weak", atomic_orders=("relaxed",), fence_scopes=("work_item", "work_group"), fence_orders=None
    )
    context = js.Context([fake("strong"), weak])
    assert (context.atomic_orders, context.fence_scopes, context.fence_orders) == (
        ("relaxed",),
        ("work_item", "work_group"),
        None,
    )
    assert context.backend == "level_zero"
    with pytest.raises(js.UnsupportedError):
        _ = context.native_handle


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        ({"cslice": True}, 2),
        ({"counts": [3, 0, 5]}, 2),
        ({"equally": 3}, 2),
        ({"equally": 9}, ValueError),
        ({"equally": 0}, ValueError),
        ({"equally": 1}, ValueError),  # the driver makes fewer than were asked for
        ({"counts": [1] * 5}, ValueError),
        ({"counts": [4, 5]}, ValueError),
        ({"counts": [2, -1]}, ValueError),
        ({"equally": 2, "cslice": True}, TypeError),
        ({}, TypeError),
    ],
)
def test_partitions(how, outcome):
    kinds = ("equally", "counts", "cslice")
    device = fake("Max", partition_kinds=kinds, partition_max_sub_devices=4)
    if isinstance(outcome, int):
        assert [part.parent for part in device.partition(**how)] == [device] * outcome
        with pytest.raises(js.UnsupportedError):
            fake("whole").partition(**how)
    else:
        with pytest.raises(outcome):
            device.partition(**how)


def test_the_clocks_base_is_refreshed(monkeypatch):
    device, now = fake("gpu"), [0]
    with pytest.raises(js.UnsupportedError):
        device.time_ns()
    monkeypatch.setattr(device_module.time, "monotonic_ns", lambda: now[0])
    readings = []
    for now[0], device._native.clock in ((5, 1000), (105, 9999), (201 * 10**9, 77)):
        readings.append(device.time_ns())
    assert readings == [1000, 1100, 77]


def test_a_launch_checks_for_halves_and_wide_atomics():
    with (
        fake("plain", lacks=["atomic64"]).default_queue,
        pytest.raises(js.UnsupportedError, match="atomic64"),
    ):
        js.kernel(lambda item, a: js.AtomicRef(a, 0).store(1))[1](np.zeros(1, "i8"))
    device = fake("plain", lacks=["fp16"])
    device._native.target, device._native.interprets = "spirv", False
    with pytest.raises(js.UnsupportedError, match="needs fp16, which plain lacks"):
        js.kernel(lambda item, a: a.fill(a[0] * a[1]))[1].on(device.default_queue)(np.zeros(2, "f2"))
