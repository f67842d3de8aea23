"""Programs written for numba-dpex, in both of its kernel APIs."""

import pickle
import re

import numpy as np
import pytest

import jitsycl as js
import jitsycl.compat as dpex
from jitsycl import old_names
from jitsycl.compat import (
    ItemType,
    LocalAccessorType,
    NdItemType,
    events,
    float32,
    int32,
    int64,
    usm_ndarray,
    void,
)
from jitsycl.compat import kernel_api as kapi
from jitsycl.compat.core.exceptions import InvalidKernelSpecializationError, MissingSpecializationError
from jitsycl.compat.core.kernel_interface.indexers import Range
from jitsycl.kernels import launch

INTS, FLOATS = usm_ndarray(1, "C", int32), usm_ndarray(1, "C", float32)


@dpex.func
def along(d):
    return (
        dpex.get_global_id(d),
        dpex.get_global_size(d),
        dpex.get_local_id(d),
        dpex.get_local_size(d),
        dpex.get_group_id(d),
        dpex.get_num_groups(d),
        dpex.get_work_dim(),
    )


@dpex.kernel
def record(out):
    i, j = dpex.get_global_id(0), dpex.get_global_id(1)
    for d in range(3):
        out[i, j, d] = along(d)


@dpex.kernel(debug=True, enable_cache=False)
def add(a, n):
    a[dpex.get_global_id(0)] += n


@dpex.kernel
def reverse(a):
    tile, own = dpex.local.array(shape=10, dtype=dpex.int32), dpex.get_local_id(0)
    other = dpex.local.array((2, 10), a.dtype)
    tile[own], other[1, own] = a[dpex.get_global_id(0)], 100
    dpex.sub_group_barrier()
    dpex.mem_fence(dpex.CLK_LOCAL_MEM_FENCE)
    dpex.barrier(dpex.LOCAL_MEM_FENCE | dpex.CLK_GLOBAL_MEM_FENCE)
    dpex.mem_fence(dpex.GLOBAL_MEM_FENCE)
    a[dpex.get_global_id(0)] = tile[dpex.get_local_size(0) - 1 - own] + other[1, 0]
    dpex.barrier()


@dpex.kernel
def tally(values, sums, left, before):
    i = dpex.get_global_id(0)
    dpex.atomic.add(sums, (0, i % 2), values[i])
    before[i] = dpex.atomic.sub(left, 0, 1)


@pytest.mark.parametrize(
    ("brackets", "size", "local"),
    [
        (((4, 6), (2, 3)), (4, 6), (2, 3)),
        (([4, 6], [2, 3]), (4, 6), (2, 3)),
        ((dpex.Range(4, 6), dpex.Range(2, 3)), (4, 6), (2, 3)),
        (dpex.NdRange((4, 6), (2, 3)), (4, 6), (2, 3)),
        (Range(2, 3), (2, 3), (2, 3)),
        (((4, 3), dpex.DEFAULT_LOCAL_SIZE), (4, 3), (4, 3)),
        ((6, np.int64(3)), (6,), (3,)),
        (3, (3,), (3,)),
    ],
    ids=str,
)
def test_ids_and_sizes(brackets, size, local):
    whole, part = (*size, 1, 1)[:3], (*local, 1, 1)[:3]
    out = np.zeros((*whole[:2], 3, 7), "i4")
    assert record[brackets](out) is None
    for index in np.ndindex(whole):
        assert out[index[:2]].tolist() == [
            [i, n, i % m, m, i // m, n // m, len(size)] for i, n, m in zip(index, whole, part, strict=True)
        ]


@pytest.mark.parametrize(
    ("brackets", "message"),
    [
        ((2, 3, 4), r"expected \[global_size, local_size\], got 3"),
        ((6, 4), "divides"),
        (((4, 4), 2), "2 dimensions"),
        ((4.0, 2), "integers"),
        (([], []), "1 to 3"),
        (-1, "negative"),
    ],
    ids=str,
)
def test_bad_brackets(brackets, message):
    with pytest.raises(js.LaunchError, match=f"kernel 'add': .*{message}"):
        add[brackets]


def test_bad_calls():
    a = js.zeros(4, "i4")
    with pytest.raises(js.LaunchError, match=r"the 2 arguments \(a, n\), got 1"):
        add[4](a)
    with pytest.raises(js.LaunchError, match="needs a range"):
        add(a, 1)
    with pytest.raises(js.InvalidTypeError, match="a kernel or a Python function, got int"):
        dpex.call_kernel(3, dpex.Range(4), a)
    with pytest.raises(js.InvalidTypeError, match="no option 'fast'"):
        dpex.kernel(fast=True)
    with pytest.raises(js.InvalidStateError, match="only inside a kernel"):
        dpex.get_global_id(0)


def test_local_memory_and_barriers():
    reverse[20, 10](a := np.arange(20, dtype="i4"))
    assert a.tolist() == [*range(109, 99, -1), *range(119, 109, -1)]
    reverse[10, dpex.DEFAULT_LOCAL_SIZE](a := np.arange(10, dtype="i4"))
    assert a.tolist() == [*range(109, 99, -1)]


def test_a_plain_range_has_groups_only_while_the_kernel_uses_them():
    query = dpex.get_global_size

    @dpex.kernel
    def ask(out):
        out[dpex.get_global_id(0)] = query(0)

    ask[300](out := np.zeros(300, "i4"))
    assert set(out) == {300} and "groups" not in ask.compiled[0].signature
    query = dpex.get_local_size
    ask[300](out)
    assert set(out) == {150}
    ask[0](out)


def test_private_arrays_start_as_zeros_and_stay_apart():
    @dpex.kernel
    def count(out):
        i, kept = dpex.get_global_id(0), dpex.private.array(4, np.int32)
        for n in range(3):
            fresh = dpex.private.array(shape=(2, 2), dtype=int32)
            fresh[i % 2, n % 2] += 5
            kept[i] += fresh[i % 2, 0]
        out[i] = kept[0] + kept[1] + kept[2] + kept[3]

    count[dpex.Range(4)](out := np.zeros(4, "i4"))
    assert out.tolist() == [10] * 4
    assert count.compiled[0].image.private_bytes == 32


def test_atomics():
    sums, left, before = np.zeros((1, 2), "f4"), np.int32([8]), np.zeros(8, "i4")
    tally[8, dpex.DEFAULT_LOCAL_SIZE](np.arange(8, dtype="f4"), sums, left, before)
    assert (sums.tolist(), left[0], sorted(before)) == ([[12, 16]], 0, [*range(1, 9)])


@pytest.mark.parametrize("target", ["spirv", "ptx"])
@pytest.mark.slow
def test_both_targets(target):
    a = np.zeros(10, "i4")
    images = [
        reverse[10, 10].compile(a, target=target, aspects=[]),
        record[(4, 6), (2, 3)].compile(np.zeros((4, 6, 3, 7), "i4"), target=target, aspects=[]),
        tally[8].compile(np.zeros(8, "f4"), np.zeros((1, 2), "f4"), a, a, target=target, aspects=[]),
    ]
    assert {image.target for image in images} == {target}
    assert re.search(r"ControlBarrier|bar(rier)?\.sync", images[0].llvm) and images[2].atomic


def test_integers_widen_in_the_kernel_and_its_helpers():
    def twice(x):
        return x + x

    def total(it, pixels, out):
        out[it.get_id(0)] = pixels[0] + pixels[1], twice(pixels[0])

    pixels, kernel = np.uint8([200, 100]), dpex.kernel(total)
    for call, function in (dpex.call_kernel, kernel), (kapi.call_kernel, total), (js.call_kernel, kernel):
        call(function, dpex.Range(1), pixels, out := np.zeros((1, 2), "i4"))
        assert out.tolist() == [[300, 400]]


@pytest.mark.slow
def test_integers_agree_with_numba():
    import numba

    def mix(big, small, out):
        out[0], out[1], out[2] = big[0] * big[0], big[0] << 20, np.int32(big[1]) + np.int32(1)
        out[3], out[4], out[5] = small[1] ** 2, (small[1] << 8) | small[0], max(small[0], -3) - 5

    args, ours, theirs = (np.int32([100_000, 2**31 - 1]), np.uint8([1, 200])), *np.zeros((2, 6), "i8")
    dpex.kernel(mix)[1, 1](*args, ours)
    numba.njit(mix)(*args, theirs)
    assert ours.tolist() == theirs.tolist()


@pytest.mark.slow
def test_random_numbers_are_those_of_any_kernel():
    def draw(item, out):
        out[item.get_id(0)] = js.random.generator(7, item.get_id(0)).integers(0, 1000)

    dpex.call_kernel(draw, dpex.Range(3), out := np.zeros(3, "i4"))
    assert out.tolist() == [js.random.generator(7, i).integers(0, 1000) for i in range(3)]


def test_a_kernel_of_jitsycls_own_can_be_called():
    @js.kernel
    def mark(item, out):
        out[item.get_id(0)] = dpex.get_global_size(0)

    dpex.call_kernel(mark, dpex.Range(2), out := np.zeros(2, "i4"))
    assert out.tolist() == [2, 2]


def test_a_launch_waits_and_a_failure_names_the_users_line():
    @dpex.kernel(check=True)
    def overrun(a):
        dpex.atomic.add(a, dpex.get_global_id(0) + 1, 1)

    with pytest.raises(js.KernelError, match="IndexError") as caught:
        overrun[2](js.zeros(2, "i4"))
    assert caught.value.filename == __file__
    with pytest.raises(js.KernelError, match="IndexError"):
        dpex.call_kernel_async(overrun, dpex.Range(2), (), js.zeros(2, "i4"))[1].wait()
        js.wait()


def test_a_repeated_launch_takes_the_short_way(monkeypatch):
    add[4](a := js.zeros(4, "i4"), 1)
    monkeypatch.setattr(launch, "launch", None)
    add[4, dpex.DEFAULT_LOCAL_SIZE](a, 2)
    dpex.call_kernel(add, dpex.Range(4), a, 3)
    monkeypatch.undo()
    assert a.tolist() == [6] * 4


def test_events(device, monkeypatch):
    a = js.zeros(4, "i4")
    _, first = dpex.call_kernel_async(add, dpex.Range(4), (), a, 1)
    if device.backend in ("opencl", "level_zero"):
        import dpctl

        assert isinstance(first, dpctl.SyclEvent)
        first = a.queue.to_dpctl().submit_barrier([first])
    _, second = dpex.call_kernel_async(add, dpex.Range(4), (first,), a, 2)
    monkeypatch.setattr(js.Queue, "host_task", None)  # which following our own event does not need
    for event in dpex.call_kernel_async(add, dpex.Range(4), [second], a, 4):
        event.wait()
    assert a.tolist() == [7] * 4


def test_finished_events_are_forgotten():
    a = js.zeros(4, "i4")
    for _ in range(5):
        dpex.call_kernel_async(add, dpex.Range(4), (), a, 1)
        js.wait()
    assert len(events._pending) <= 1


def test_a_block_chooses_the_device(device):
    is_sycl, a, targets = device.backend in ("opencl", "level_zero"), np.zeros(4, "i4"), [device]
    if is_sycl:
        import dpctl

        targets += [device.to_dpctl(), js.Queue().to_dpctl(), dpctl.SyclQueue(device.to_dpctl())]
    with js.Queue() as outer:
        for target in targets:
            with dpex.offload_to_sycl_device(target) as given:
                assert js.current_queue() is not outer and js.current_queue().device == device
                assert type(given).__name__ == ("SyclQueue" if is_sycl else "Queue")
                add[4](a, 1)
        assert js.current_queue() is outer and set(a) == {len(targets)}
    with dpex.offload_to_sycl_device(device.backend):
        assert js.current_queue().device.backend == device.backend
    with pytest.raises(js.InvalidTypeError, match="expected a device"), dpex.offload_to_sycl_device(0.5):
        pass


@dpex.kernel([(ItemType(1), INTS, int32), void(ItemType(1), FLOATS, float32)])
def store(it, a, value):
    a[it.get_id(0)] = value * isinstance(value, (np.int32, np.float32))


def test_the_signature_that_fits_converts_numbers():
    dpex.call_kernel(store, dpex.Range(2), ints := js.zeros(2, "i4"), 3)
    store[2](floats := np.zeros(2, "f4"), 3)
    assert ints.tolist() == floats.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("space", "array", "value"),
    [
        (dpex.Range(2), np.zeros(2, "i8"), 3),
        (dpex.Range(2), np.zeros((2, 1), "i4"), 3),
        (dpex.Range(2), np.zeros(4, "i4")[::2], 3),
        (dpex.Range(2), np.zeros(2, "i4"), 0.5),
        (dpex.Range(2), np.zeros(2, "i4"), 2**31),
        (dpex.Range(2), 1, 3),
        (dpex.Range(2, 1), np.zeros(2, "i4"), 3),
        (dpex.NdRange(2, 2), np.zeros(2, "i4"), 3),
    ],
)
def test_a_launch_that_matches_no_signature_is_refused(space, array, value):
    with pytest.raises(MissingSpecializationError, match=r"has no signature for .*\n.*'C', int32\), int32"):
        dpex.call_kernel(store, space, array, value)


@pytest.mark.slow
def test_signatures_with_local_memory_layouts_and_helpers():
    @dpex.func([int32(usm_ndarray(2, "A", float32), int64), (int32,)])
    def first(a, i):
        return a[i, 0]

    @dpex.kernel((NdItemType(1), usm_ndarray(2, "F", float32), LocalAccessorType(1, float32)))
    def truncate(nd_item, a, tile):
        i = nd_item.get_global_id(0)
        tile[i] = first(a, i)
        a[i, 1] = tile[i]

    a, tile = js.full((2, 2), 2.5, "f4"), kapi.LocalAccessor(2, float32)
    dpex.call_kernel(truncate, dpex.NdRange((2,), (2,)), a.T, tile)
    assert a.tolist() == [[2.5, 2.5], [2, 2]]
    with pytest.raises(MissingSpecializationError, match=r"for \(NdItemType\(1\), usm_ndarray\(2, 'C'"):
        dpex.call_kernel(truncate, dpex.NdRange((2,), (2,)), a, tile)


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("(int32,)", "cannot be text"),
        (INTS, r"write void\(type\)"),
        (int32(ItemType(1), INTS), "must be void"),
        (void(INTS), r"a type for each of \(item, a\)"),
        ((INTS, INTS), "'item': expected ItemType"),
        ((ItemType(1), void), "'a': expected a number,"),
    ],
    ids=str,
)
def test_bad_signatures(signature, message):
    with pytest.raises(InvalidKernelSpecializationError, match=message):
        dpex.kernel(signature)(lambda item, a: None)


@pytest.mark.slow
def test_pickling():
    @dpex.kernel(void(usm_ndarray(1, "C", np.uint8), INTS))
    def square(small, out):
        own = dpex.private.array(1, dpex.int32)
        dpex.atomic.add(out, dpex.get_global_id(0), small[0] * small[0] + own[0])

    assert pickle.loads(pickle.dumps(add)) is add
    twin = pickle.loads(pickle.dumps(square[1, 1]))
    twin(np.uint8([20]), out := np.zeros(1, "i4"))
    assert out[0] == 400
    with pytest.raises(MissingSpecializationError) as caught:
        twin(out, out)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_jitsycl_itself_points_here():
    with pytest.raises(AttributeError, match=r"jitsycl\.compat"):
        js.get_global_id(0)
    with pytest.raises(ImportError, match=r"jitsycl\.compat"):
        from jitsycl import DEFAULT_LOCAL_SIZE  # noqa: F401
    with pytest.raises(js.CompileError, match=r"jitsycl\.compat"):
        js.kernel(lambda item: js.barrier())[1]()
    with pytest.raises(AttributeError, match=r"no attribute 'kernal'$"):
        js.kernal  # noqa: B018
    assert not hasattr(js, "local")


def test_the_names_that_point_here_are_here_and_only_here():
    assert [name for name in old_names.NAMES if not hasattr(dpex, name) or hasattr(js, name)] == []
    assert dpex.core.types.f4 is dpex.types.float32 is float32 and dpex.experimental.kernel is dpex.kernel
    with pytest.raises(AttributeError, match="numba-dpex's own compiler"):
        dpex.DpctlSyclQueue()
