"""The real device."""

import gc
import threading
import time
import uuid

import numpy as np
import pytest

import jitsycl as js
from jitsycl.abi.driver import parse_version
from jitsycl.runtime.devices import capabilities
from tests.support import children

dpctl = pytest.importorskip("dpctl")


def test_the_list_and_selection():
    cpu = js.cpu_device()
    assert js.devices()[0] is js.current_device() and js.device_count() == len(js.devices())
    chosen = []
    for selector in (cpu.id, "cpu", "opencl:cpu:0", "accelerator,cpu", lambda device: device.has("cpu") - 1):
        thread = threading.Thread(target=lambda selector=selector: chosen.append(js.select_device(selector)))
        thread.start()
        thread.join()
    assert chosen == [cpu] * 5
    for selector in (99, -1, "accelerator", "nonsense", lambda device: -1, 1.5):
        with pytest.raises(js.Error):
            js.select_device(selector)


def test_info_agrees_with_dpctl():
    device = js.cpu_device()
    info, theirs = device.info, device.to_dpctl()
    assert (info.max_compute_units, device.total_memory) == (theirs.max_compute_units, theirs.global_mem_size)
    assert info.max_sub_group_size == max(theirs.sub_group_sizes)
    assert info.version.startswith(f"OpenCL {info.major_version}.{info.minor_version}")
    assert device.has_extension("cl_khr_fp64") and not device.has_extension("cl_khr_fp")
    assert uuid.UUID(info.uuid).int and info.architecture.startswith(("x86", "intel_cpu"))
    assert device.free_memory is info.memory_bus_width is info.max_register_size_per_work_group is None
    assert device.can_compile("spirv") and device.can_compile("opencl") and not device.can_compile("ptx")


@pytest.mark.parametrize(
    ("text", "version"),
    [("OpenCL 3.0 NEO", (3, 0)), ("12.55.8", (12, 55)), ("gfx1030", (1030, 0)), ("none", None)],
)
def test_version_spellings(text, version):
    assert parse_version(text) == version


def test_aspects():
    device = js.cpu_device()
    answers = {aspect: device.has(aspect) for aspect in capabilities.ASPECTS}
    assert answers["fp64"] and answers["int64_base_atomics"] and answers["ext_oneapi_tangle_group"]
    with pytest.raises(js.UnsupportedError, match="lacks gpu, ext_intel_fan_speed") as caught:
        device.require("cpu", "gpu", "ext_intel_fan_speed")
    assert device.name in str(caught.value)
    with pytest.raises(ValueError, match="no aspect"):
        device.has("fp46")


def test_the_devices_clock_runs_with_the_hosts():
    device = js.cpu_device()
    outer_start, start = time.monotonic_ns(), device.time_ns()
    time.sleep(0.02)
    assert 20e6 <= device.time_ns() - start <= time.monotonic_ns() - outer_start


@pytest.mark.parametrize("how", [{"equally": 1}, {"counts": [1, 0, 1]}])
def test_kernels_run_on_sub_devices(how):
    cpu = js.cpu_device()
    if cpu.info.max_compute_units < 2:
        pytest.skip("needs two cores")
    first, second, *_ = cpu.partition(**how)
    assert (first.parent, first.info.max_compute_units, first.id, cpu.parent) == (cpu, 1, None, None)
    a, add = (
        js.zeros(4, "i4", queue=first.default_queue),
        js.kernel(lambda item, a: a[item.get_id(0) :][:1].fill(a[item.get_id(0)] + 1)),
    )
    add[4](a)
    add[4].on(second.default_queue)(a)
    assert a.tolist() == [2] * 4
    with pytest.raises(js.Error, match="not one of this context's devices"):
        js.Queue(first, cpu.context)


def test_to_and_from_dpctl_and_opencl():
    device = js.cpu_device()
    context = js.Context(device)
    assert device.context.to_dpctl() == device.to_dpctl().sycl_platform.default_context != context.to_dpctl()
    assert (
        js.Device.from_dpctl(device.to_dpctl())
        is js.Device.from_native_handle(device.native_handle)
        is device
    )
    assert js.Context.from_dpctl(context.to_dpctl()) is context
    adopted = js.Context.from_native_handle(context.native_handle)
    assert adopted.native_handle == context.native_handle
    assert js.ones(2, queue=js.Queue(context=adopted)).tolist() == [1, 1]
    theirs = dpctl.SyclQueue(device.to_dpctl(), property="in_order")
    queue = js.Queue.from_dpctl(theirs)
    assert queue.to_dpctl() == theirs and queue.native_handle
    js.fill_async(js.empty(2, queue=queue), 1, after=[theirs.submit_barrier()]).to_dpctl().wait()
    for bad in (
        lambda: js.Context.from_dpctl(theirs),
        lambda: js.Context(device, profiling=True),
        lambda: js.Context([]),
    ):
        with pytest.raises(js.Error):
            bad()


def test_default_and_saved_queues_and_reset():
    script = """
        device = js.current_device()
        a, first, second = js.zeros(2, "i4"), device.default_queue, device.create_queue()
        assert device.saved_queue is first
        device.default_queue = second
        assert a.queue is js.current_queue() is device.saved_queue is second
        device.saved_queue = first
        add_one[2].on(first)(a)
        device.destroy_queue(first)
        assert device.saved_queue is second and "closed" in str(raises(js.Error, add_one[2].on(first), a))
        event = add_one[2].on(device.create_queue(in_order=False))(a)
        device.reset()
        assert event.done and second.closed and not device.default_queue.closed
        device.context.close()
        raises(js.Error, a.numpy)
        assert js.ones(1).item() == 1
    """
    children.run(script)


def test_without_a_device_the_error_says_why_and_what_to_install():
    script = "print(raises(js.DeviceError, js.zeros, 1))"
    said = children.run(script, ONEAPI_DEVICE_SELECTOR="level_zero:99").stdout
    assert "ONEAPI_DEVICE_SELECTOR" in said and "intel-opencl-icd" in said
    assert "JITSYCL_DEVICE=accelerator" in children.run(script, JITSYCL_DEVICE="accelerator").stdout


def test_the_systems_drivers_stay_visible(monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    script = "print(os.environ['OCL_ICD_FILENAMES'], 'OCL_ICD_VENDORS' in os.environ)"
    said = children.run(script, OCL_ICD_FILENAMES="libigdrcl.so").stdout
    assert said.startswith("libigdrcl.so:/") and said.endswith("libintelocl.so False\n")


def test_an_array_with_more_than_2_to_the_31_elements():
    big = js.empty(2**31 + 8, "u1")  # only its ends are touched, so it takes no real memory
    js.kernel(lambda item, a: a[-2:].fill(len(a) % 256 + (a.shape[0] >> 31)))[1](big)
    assert big[2**31 + 6 :].tolist() == [9, 9]
    assert np.asarray(big[-1]) == 9


def test_a_context_that_was_handed_to_dpctl_is_never_reused():
    for export in (js.Context.to_dpctl, lambda context: js.Queue(context=context).to_dpctl().sycl_context):
        with js.Context() as context:
            theirs = export(context)
        del context
        gc.collect()
        assert js.Context().to_dpctl() != theirs


def test_a_later_context_starts_afresh():
    counter = js.DeviceGlobal("i4", 1)
    for _ in range(3):
        with js.Context() as context, js.Queue(context=context):
            assert context.pool().reserved_bytes == 0
            assert counter.read().tolist() == [0]
            counter.write([7])
        del context
        gc.collect()
