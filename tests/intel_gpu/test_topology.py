"""Several cards, and cards of several tiles."""

import pytest

from tests.intel_gpu import rig

GPUS = """
        gpus = [d for d in js.devices() if d.has("gpu") and d.backend == js.current_device().backend]
"""


@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_two_cards_keep_their_memory_apart(backend):
    script = """
        first, second = gpus
        assert first.info.uuid != second.info.uuid
        a = js.ones(4, "i4", queue=first.default_queue)
        add_one[4](a)
        assert "device" in str(raises(js.Error, add_one[4].on(second.default_queue), a))
        b = js.asarray(a, queue=second.default_queue)
        add_one[4](b)
        assert (a.tolist(), b.tolist(), b.device) == ([2] * 4, [3] * 4, second)

        context = js.Context(gpus)
        queues = [js.Queue(gpu, context) for gpu in gpus]
        both = js.zeros(4, "i4", usm="host", queue=queues[0])
        for queue in queues:
            add_one[4].on(queue)(both)
        assert both.tolist() == [2] * 4 and context.backend == first.backend
        assert "another context or device" in str(
            raises(js.Error, js.fill, js.empty(1, queue=queues[0]), 1, queue=queues[1])
        )
        assert "one platform" in str(raises(js.Error, js.Context, [first, js.cpu_device()]))
    """
    rig.run("dg2", GPUS + script, backend, CreateMultipleRootDevices=2)


def test_a_gpu_is_the_default_and_selection_is_per_thread_and_reset_by_a_filter():
    script = """
        listed = [(d.backend, d.info.kind) for d in js.devices()]
        assert listed == [("level_zero", "gpu")] * 2 + [("opencl", "gpu")] * 2 + [("opencl", "cpu")]
        first, second = gpus
        assert js.current_device() is first and js.cpu_device().id == 4
        assert js.select_device("level_zero:gpu:1") is js.current_device() is second
        seen = []
        thread = threading.Thread(target=lambda: seen.append(js.current_device()))
        thread.start()
        thread.join()
        assert seen == [first]

        cpu = js.cpu_device()
        raises(js.DeviceError, js.filter_devices, ["Radeon"])
        assert js.filter_devices([cpu.name]) == [cpu]
        assert (js.current_device(), cpu.id, second.id) == (cpu, 0, None)
        assert len(js.filter_devices(None)) == 5
    """
    rig.run("dg2", GPUS + script, CreateMultipleRootDevices=2, JITSYCL_DEVICE="")


def test_a_context_of_a_composite_device_serves_its_components():
    script = """
        first, second = gpus
        card = first.composite
        assert card is second.composite and card.components == gpus and card.composite is None
        assert card.has("ext_oneapi_is_composite") and first.has("ext_oneapi_is_component")
        context = js.Context(card)
        assert context.devices == [card, first, second]
        a = js.ones(4, "i4", queue=js.Queue(first, context))
        js.fill(a, 2, queue=js.Queue(second, context))
        for device in context.devices:
            add_one[4].on(js.Queue(device, context))(a)
        assert a.tolist() == [5] * 4
        add_one[4](whole := js.zeros(4, "i4", queue=card.default_queue))
        assert whole.tolist() == [1] * 4
    """
    rig.run("pvc", GPUS + script, CreateMultipleSubDevices=2, ZE_FLAT_DEVICE_HIERARCHY="COMBINED")


@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_a_card_splits_into_its_tiles_by_affinity(backend):
    script = """
        (card,) = gpus
        for domain in ("numa", "next_partitionable"):
            tiles = card.partition(affinity=domain)
            assert [tile.parent for tile in tiles] == [card, card]
            assert sum(tile.info.max_compute_units for tile in tiles) == card.info.max_compute_units
        a = js.zeros(4, "i4", queue=tiles[0].default_queue)
        for tile in tiles:
            add_one[4].on(tile.default_queue)(a)
        assert a.tolist() == [2] * 4
        raises(js.UnsupportedError, card.partition, affinity="L2_cache")
        raises(js.UnsupportedError, card.partition, equally=4)
        raises(js.UnsupportedError, tiles[0].partition, affinity="numa")
        raises(ValueError, card.partition, affinity="L9_cache")
    """
    family = "pvc" if backend == "level_zero" else "dg2"  # with no hardware, OpenCL hangs on the first
    rig.run(family, GPUS + script, backend, CreateMultipleSubDevices=2, ZE_FLAT_DEVICE_HIERARCHY="COMPOSITE")


def test_forward_progress():
    script = """
        gpu, cpu = js.current_device(), js.cpu_device()
        for device in (gpu, cpu):
            print(*map(device.progress_guarantee, ("work_group", "sub_group", "work_item")))
        assert cpu.supports_progress("weakly_parallel", "work_group")
        assert not cpu.supports_progress("concurrent", "work_group")
        assert "wider" in str(raises(ValueError, gpu.progress_guarantee, "sub_group", within="work_item"))
    """
    assert rig.run("dg2", script).stdout.splitlines() == [
        "concurrent concurrent weakly_parallel",
        "parallel weakly_parallel weakly_parallel",
    ]
