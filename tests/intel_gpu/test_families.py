"""A short meeting with each family's driver. `make test-intel-gpu` is the long one."""

import pytest

from tests.intel_gpu import rig

TOUR = """
    device = js.current_device()
    print(device.backend, f"{device.info.device_id:04x}", device.has("fp64"), *device.info.sub_group_sizes)

    @js.kernel
    def total(item, x, out):
        group, i = item.get_group(), item.get_local_id(0)
        cells = js.LocalAccessor(64, x.dtype)
        cells[i] = x[item.get_global_id(0)]
        js.group_barrier(group)
        part = js.reduce_over_group(group, cells[63 - i] / 2)
        if group.leader:
            js.AtomicRef(out, 0).fetch_add(part)
        assert cells[i] > 0, "not positive"

    x, out = js.arange(1009, dtype="f4"), js.zeros(1, "f4")
    raises(js.KernelError, lambda: total[js.NdRange(64, 64)](x, out).wait())
    js.fill(out, 0)
    with js.Graph() as graph:
        add_one[1009](x)
    graph.replay()
    with js.profile() as timeline:
        total[js.NdRange(960, 64)].on(js.Queue())(x, out)
    assert x.tolist() == list(range(1, 1010)) and out.item() == 960 * 961 / 4
    assert [record.name for record in timeline.records if record.kind == "kernel"] == ["total"]
    if not device.has("fp64"):
        assert js.zeros(1).dtype == js.asarray([0.5]).dtype == js.full(1, 0.5).dtype == "f4"
        assert "needs fp64" in str(raises(js.UnsupportedError, add_one[1], np.zeros(1)))
"""


@pytest.mark.parametrize(
    ("family", "backend"), [*((family, "level_zero") for family in rig.FAMILIES), ("dg2", "opencl")]
)
def test_the_driver_builds_and_takes_launches(family, backend):
    fp64 = family not in ("tgllp", "dg2")
    widths = "8 16 32" if family in ("tgllp", "dg2", "mtl") else "16 32"
    said = rig.run(family, TOUR, backend).stdout
    assert said == f"{backend} {rig.FAMILIES[family].device_id} {fp64} {widths}\n"


@pytest.mark.parametrize("shadow", [False, True])
def test_only_the_shadow_gives_results(shadow):
    script = "a = js.zeros(1, 'i4', usm='host'); add_one[1](a); print(a.host_view()[0])"
    assert (rig.run("dg2", script, shadow=shadow).stdout == "1\n") == shadow
