"""Logic for hardware that the tests do not have, against a fake driver built on the simulator's."""

import dataclasses
import threading

import numpy as np
import pytest

import jitsycl as js
from jitsycl.abi.driver import Platform
from jitsycl.drivers.sim.driver import SimContext, SimDevice, SimDriver
from jitsycl.runtime import device as device_module
from jitsycl.runtime import registry

LEVEL_ZERO = Platform("Level Zero", "Intel", "1.3", "level_zero")


class FakeDevice(SimDevice):
    def __init__(self, name, kind="gpu", lacks=(), parts=(), above=None, **info):
        super().__init__(SimDriver())
        self.info = dataclasses.replace(
            self.info, name=name, kind=kind, **{"platform": LEVEL_ZERO, "max_compute_units": 8, **info}
        )
        self.lacks, self.parts, self.above, self.whole, self.clock = lacks, parts, above, None, None
        for part in parts:
            part.whole = self

    def has(self, aspect):
        return aspect not in self.lacks and super().has(aspect)

    def time(self):
        return self.clock

    def partition(self, kind, value):
        count = len(value) if kind == "counts" else 8 // value if kind == "equally" else 2
        return [FakeDevice(f"{self.info.name}.{n}", above=self) for n in range(min(count, 4))]

    def parent(self):
        return self.above

    def composite(self):
        return self.whole

    def components(self):
        return self.parts

    def default_context(self):
        return SimContext([self, *self.parts])


def fake(*args, **named):
    return js.Device._wrap(FakeDevice(*args, **named))


@pytest.fixture
def machine(monkeypatch):
    driver = SimDriver()
    natives = [
        FakeDevice("Xeon", "cpu", platform=LEVEL_ZERO._replace(backend="opencl")),
        FakeDevice("Arc A770"),
        FakeDevice("Iris Xe"),
    ]
    driver.devices = lambda: natives
    monkeypatch.delenv("JITSYCL_DEVICE", raising=False)
    for name, value in {"sycl_driver": lambda: driver, "_listed": (), "_all": []}.items():
        monkeypatch.setattr(registry, name, value)


def test_a_gpu_is_the_default_and_selection_is_per_thread(machine):
    assert [device.name for device in js.devices()] == ["Arc A770", "Iris Xe", "Xeon"]
    assert js.select_device("level_zero:gpu:1").name == js.current_device().name == "Iris Xe"
    seen = []
    thread = threading.Thread(target=lambda: seen.append(js.current_device().name))
    thread.start()
    thread.join()
    assert seen == ["Arc A770"] and js.cpu_device().id == 2


def test_filtering_renumbers_and_resets_the_selection(machine):
    iris = js.select_device(1)
    with pytest.raises(js.DeviceError):
        js.filter_devices(["Radeon"])
    assert [device.name for device in js.filter_devices(["Xeon", "Arc"])] == ["Arc A770", "Xeon"]
    assert (js.current_device().name, js.cpu_device().id, iris.id) == ("Arc A770", 1, None)
    assert len(js.filter_devices(None)) == 3


def test_a_context_of_a_composite_device_serves_its_components():
    card = fake("Max 1550", parts=[FakeDevice("tile 0"), FakeDevice("tile 1")])
    first, second = card.components
    context = js.Context(card)
    assert context.devices == [card, first, second] and first.composite is card
    a = js.ones(1, queue=js.Queue(first, context))
    js.fill(a, 2, queue=js.Queue(second, context))
    assert a.item() == 2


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
    with pytest.raises(js.Error, match="another context or device"):
        js.fill(js.empty(1, queue=js.Queue(weak, context)), 1, queue=js.Queue(context.devices[0], context))
    with pytest.raises(js.Error, match="one platform"):
        js.Context([weak, fake("other", platform=LEVEL_ZERO._replace(backend="opencl"))])
    with pytest.raises(js.UnsupportedError):
        _ = context.native_handle


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        ({"affinity": "numa"}, 2),
        ({"cslice": True}, 2),
        ({"counts": [3, 0, 5]}, 2),
        ({"equally": 3}, 2),
        ({"affinity": "L2_cache"}, js.UnsupportedError),
        ({"affinity": "L9_cache"}, ValueError),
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
    kinds = ("equally", "counts", "affinity", "cslice")
    device = fake("Max", partition_kinds=kinds, affinity_domains=("numa",), partition_max_sub_devices=4)
    if isinstance(outcome, int):
        assert [part.parent for part in device.partition(**how)] == [device] * outcome
        with pytest.raises(js.UnsupportedError):
            fake("whole").partition(**how)
    else:
        with pytest.raises(outcome):
            device.partition(**how)


def test_forward_progress():
    gpu, cpu = fake("gpu"), fake("cpu", "cpu", platform=LEVEL_ZERO._replace(backend="opencl"))
    scopes = ("work_group", "sub_group", "work_item")
    assert [gpu.progress_guarantee(scope) for scope in scopes] == [
        "concurrent",
        "concurrent",
        "weakly_parallel",
    ]
    assert [cpu.progress_guarantee(scope) for scope in scopes] == [
        "parallel",
        "weakly_parallel",
        "weakly_parallel",
    ]
    assert cpu.supports_progress("weakly_parallel", "work_group") and not cpu.supports_progress(
        "concurrent", "work_group"
    )
    with pytest.raises(ValueError, match="wider"):
        gpu.progress_guarantee("sub_group", within="work_item")


def test_the_clocks_base_is_refreshed(monkeypatch):
    device, now = fake("gpu"), [0]
    with pytest.raises(js.UnsupportedError):
        device.time_ns()
    monkeypatch.setattr(device_module.time, "monotonic_ns", lambda: now[0])
    readings = []
    for now[0], device._native.clock in ((5, 1000), (105, 9999), (201 * 10**9, 77)):
        readings.append(device.time_ns())
    assert readings == [1000, 1100, 77]


@pytest.mark.parametrize(("aspect", "dtype"), [("fp64", "f8"), ("fp16", "f2")])
def test_a_launch_checks_the_float_types_that_its_code_has(aspect, dtype):
    device = fake("Iris Xe", lacks=[aspect])
    device._native.target = "spirv"
    with pytest.raises(js.UnsupportedError, match=f"needs {aspect}, which Iris Xe lacks"):
        js.kernel(lambda item, a: a.fill(a[0] * a[1]))[1].on(device.default_queue)(np.zeros(2, dtype))


def test_a_device_without_wide_or_host_atomics_or_doubles():
    with fake("Iris Xe", lacks=["atomic64", "usm_atomic_host_allocations", "fp64"]).default_queue:
        assert js.zeros(1).dtype == js.asarray([0.5]).dtype == js.full(1, 0.5).dtype == "f4"
        with pytest.raises(js.UnsupportedError, match="atomic64"):
            js.kernel(lambda item, a: js.AtomicRef(a, 0).store(1))[1](np.zeros(1, "i8"))
        with pytest.raises(js.UnsupportedError, match="usm_atomic_host_allocations"):
            js.Pipe("i4").write(1)
