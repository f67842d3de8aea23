"""What the real driver's devices say of themselves, and which of them are one card."""

import dataclasses
import json
import os
import re
import subprocess

import pytest

import jitsycl as js
from jitsycl.runtime.devices.cards import numbered
from tests.intel_gpu import rig
from tests.support import children, tools


@pytest.mark.parametrize(
    ("family", "architecture", "host_atomics"),
    [("dg2", "acm_g10", False), ("pvc", "pvc", False), ("bmg", "bmg_g21", True)],
)
def test_both_back_ends_tell_the_same_story(family, architecture, host_atomics):
    script = f"""
        ours, opencl, cpu = js.devices()
        for device in (ours, opencl):
            info, native = device.info, device._native
            assert info.architecture == "intel_gpu_{architecture}" and device.has_extension("cl_khr_fp16")
            assert [*map(native.has_atomics_in, ("device", "shared", "host"))] == [True, True, {host_atomics}]
            assert not native.sees_host_memory_live() and device.time_ns() >= 0
        for field in "atomic_orders atomic_scopes fence_orders fence_scopes host_unified_memory".split():
            assert getattr(ours.info, field) == getattr(opencl.info, field) is not None, field
        assert ours.info.major_version >= 12 and ours.has_extension("ZE_extension_device_ip_version")
        assert 0 < ours.free_memory <= ours.total_memory
        assert cpu._native.has_atomics_in("host") and cpu._native.sees_host_memory_live()
    """
    rig.run(family, script)


@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_native_handles_come_back_and_wrong_ones_are_refused(backend):
    script = """
        card = js.current_device()
        for device in (card, *card.partition(affinity="numa")):
            assert js.Device.from_native_handle(device.native_handle) is device and device.card == 0
            a = js.zeros(2, "f4", queue=device.default_queue)
            add_one[2](a)
            assert a.tolist() == [1, 1]
        context = js.Context.from_native_handle(card.context.native_handle)
        assert js.ones(1, queue=js.Queue(card, context)).item() == 1
        wrong = [0, 1, -8, 1 << 70, id(card), card.default_queue.native_handle]
        for handle in (*wrong, context.native_handle):
            raises(js.InvalidValueError, js.Device.from_native_handle, handle)
        for handle in (*wrong, card.native_handle):
            raises(js.InvalidValueError, js.Context.from_native_handle, handle)
        raises(js.InvalidTypeError, js.Device.from_native_handle, None)
    """
    rig.run("dg2", script, backend, CreateMultipleSubDevices=2, ZE_FLAT_DEVICE_HIERARCHY="COMPOSITE")


@pytest.mark.parametrize(
    ("selector", "backend", "first"),
    [("gpu", "level_zero", 0), ("card:1", "level_zero", 1), ("opencl:card:1", "opencl", 1)],
)
def test_two_cards_are_four_devices(selector, backend, first):
    script = f"""
        from jitsycl import cli
        devices = js.devices()
        assert (devices[0].backend, devices[0].card) == ("{backend}", {first})
        assert sorted(device.card for device in devices) == [0, 0, 1, 1, 2]
        assert len({{(device.card, device.info.uuid) for device in devices}}) == 3
        assert [(d.backend, d.card) for d in js.cards()] == [("{backend}", 0), ("{backend}", 1)]
        raises(js.DeviceError, js.select_device, "card:3")
        cli.main(["devices"])
    """
    heading, top, *_ = rig.run(
        "dg2", script, CreateMultipleRootDevices=2, JITSYCL_DEVICE=selector
    ).stdout.splitlines()
    assert (heading.split()[-1], top.split()[-1]) == ("card", str(first))


def test_tiles_that_are_listed_count_as_cards():
    script = """
        tiles = js.cards()
        assert [tile.card for tile in tiles] == [0, 1] and tiles[0].composite.card is None
        js.filter_devices([js.cpu_device().name])
        assert js.cards() == [js.cpu_device()] and js.cpu_device().card == 2
    """
    rig.run("pvc", script, CreateMultipleSubDevices=2, ZE_FLAT_DEVICE_HIERARCHY="COMBINED")


@pytest.mark.parametrize(
    ("entries", "numbers"),
    [
        ("ze:a ze:b cl:b cl:a", [0, 1, 1, 0]),
        ("ze:a ze:a cl:a cl:a", [0, 1, 0, 1]),
        ("ze:a ze:b cl: cl:", [0, 1, 0, 1]),
        ("ze:0-0 ze:0-0 cl:a cl:b", [0, 1, 0, 1]),
        ("ze:a cl:b", [0, 1]),
        ("ze::Arc ze::Iris cl::Iris", [0, 1, 1]),
    ],
)
def test_cards_whose_uuids_are_equal_or_missing(entries, numbers):
    def info(backend, uuid, name="Arc"):
        platform = js.Platform(backend, "Intel", "1", backend)
        changes = {"kind": "gpu", "name": name, "uuid": uuid or None, "device_id": None, "platform": platform}
        return dataclasses.replace(js.current_device().info, **changes)

    assert numbered(info(*entry.split(":")) for entry in entries.split()) == numbers


def test_mpi_ranks_get_a_card_each():
    tools.require("mpiexec")
    settings = {"CreateMultipleRootDevices": "2", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    if os.geteuid() == 0:
        settings |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = ["mpiexec", "-n", "2", rig.python(), children.ROOT / "examples/mpi_heat.py", "16", "2"]
    text = subprocess.check_output(command, env=rig.environment("dg2") | settings, text=True, timeout=120)
    assert re.findall(r"rank (\d).* on card (\d)", text) == [("0", "0"), ("1", "1")]


def test_the_docs_give_each_dask_worker_a_card(tmp_path):
    page = (children.ROOT / "docs/interoperability.md").read_text()
    example = re.search(r"## Dask.*?```python\n(.*?)```", page, re.DOTALL)[1]
    report = "    print(json.dumps([*cards_used]))\n"
    script = tmp_path / "example.py"
    script.write_text(f"import json\n{children.PRELUDE}\nincrement = add_one\n{example}{report}")
    settings = rig.environment("dg2") | {"CreateMultipleRootDevices": "2"}
    assert json.loads(subprocess.check_output([rig.python(), script], env=settings, timeout=120)) == [0, 1]
