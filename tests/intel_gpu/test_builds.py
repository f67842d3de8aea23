"""Programs built by the real driver: their options, logs, binaries and lifetimes."""

import re

import pytest

from tests.intel_gpu import rig
from tests.support import children

RELAXED = {"UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS": 1}
CHECKED = {"ZE_ENABLE_VALIDATION_LAYER": 1, "ZE_ENABLE_PARAMETER_VALIDATION": 1, "UR_L0_LEAKS_DEBUG": 1}


def machine_code(directory, family, script, backend="level_zero", **settings):
    """The assembly of each kernel that `script` builds, by its name."""
    dumping = {"IGC_ShaderDumpEnable": 1, "IGC_DumpToCustomDir": directory, "NEO_CACHE_PERSISTENT": 0}
    rig.run(family, script, backend, JITSYCL_CACHE_DIR="off", **dumping, **settings)
    texts = [path.read_text() for path in directory.glob("*.asm")]
    return {found[1]: text for text in texts if (found := re.search(r"\.kernel jitsycl_(\w+)", text))}


@pytest.mark.parametrize(
    ("family", "backend"), [("dg2", "level_zero"), ("dg2", "opencl"), ("pvc", "level_zero")]
)
def test_division_and_roots_are_rounded_correctly_unless_fastmath(tmp_path, family, backend):
    script = """
        import math
        def divide(item, a): a[0] = a[1] / a[2]
        def fast_divide(item, a): a[0] = a[1] / a[2]
        def root(item, a): a[0] = math.sqrt(a[1])
        def fast_root(item, a): a[0] = math.sqrt(a[1])
        def fast_sine(item, a): a[0] = math.sin(a[1])
        for function in divide, fast_divide, root, fast_root, fast_sine:
            js.kernel(function, fastmath="fast" in function.__name__)[1](js.ones(3, "f4"))
    """
    code = machine_code(tmp_path, family, script, backend)
    assert "math.sin" in code["fast_sine"]
    for name in ("divide", "root"):
        # The hardware's estimate is refined by fused multiply-adds.
        assert re.search(r" madm? .*:f", code[name]) and not re.search(r" madm? .*:f", code[f"fast_{name}"])


def test_division_and_roots_are_exact_on_the_default_device():
    children.run("""
        import math

        @js.kernel
        def both(item, a, b):
            i = item.get_id(0)
            a[i], b[i] = a[i] / b[i], math.sqrt(a[i])

        a, b = np.random.default_rng(0).uniform(1e-3, 1e3, (2, 1 << 16)).astype("f4")
        expected = a / b, np.sqrt(a)
        both[len(a)](a, b)
        assert np.array_equal((a, b), expected)
    """)


@pytest.mark.parametrize(
    ("family", "settings", "is_wide"),
    [
        ("dg2", {}, False),
        ("dg2", RELAXED, True),
        ("tgllp", RELAXED, True),
        ("bmg", {}, True),
    ],
)
def test_addresses_have_64_bits_where_allocations_may_pass_4_gib(tmp_path, family, settings, is_wide):
    code = machine_code(tmp_path, family, "add_one[64](js.zeros(64, 'f4'))", **settings)["add_one"]
    stores = re.findall(r".*(?:store\.ugm|surface write|scatter\w* write).*", code)
    assert stores and all(("a64" in store) == is_wide for store in stores)


def test_arc_refuses_arrays_that_its_kernels_cannot_address():
    script = """
        import dpctl.memory
        for usm in ("device", "shared", "host"):
            error = raises(js.OutOfMemoryError, js.empty, 5 << 30, "u1", usm=usm)
            assert "at most in one piece" in str(error)
        theirs = dpctl.memory.MemoryUSMShared(5 << 30, queue=js.current_queue().to_dpctl())
        described = theirs.__sycl_usm_array_interface__ | {"shape": (4,), "offset": (5 << 30) - 4}
        view = type("View", (), {"__sycl_usm_array_interface__": described})()
        assert "UR_L0_ENABLE_RELAXED" in str(raises(js.UnsupportedError, add_one[4], view))
    """
    rig.run("dg2", script, shadow=False)


def test_a_binary_is_not_used_with_other_options(fresh_cache):
    script = "add_one[1](js.zeros(1, 'f4')); print(js.cache_info().binary_hits)"
    hits = [rig.run("dg2", script, **settings).stdout.strip() for settings in ({}, RELAXED, RELAXED)]
    assert hits == ["0", "0", "1"]


@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_a_failed_build_has_the_compilers_log(backend):
    script = """
        with js.cpu_device().default_queue:
            image = add_one[1].compile(np.zeros(1, "f8"))
        device = js.current_device()
        build = device.context._state.native.build
        error = raises(js.CompileError, build, device._native, image, None)
        assert "Double type is not supported" in error.log
        assert "error" in raises(js.CompileError, build, device._native, image, b"not a binary" * 9).log
    """
    rig.run("dg2", script, backend)


@pytest.mark.parametrize(
    ("family", "backend"), [("dg2", "level_zero"), ("bmg", "level_zero"), ("dg2", "opencl")]
)
def test_binaries_serve_contexts_of_one_card_or_two_and_all_is_destroyed(fresh_cache, family, backend):
    script = """
        cards = js.cards()
        for members in (cards, cards[:1], cards[1:], cards[::-1]):
            with js.Context(members) as context:
                for card in members:
                    a = js.zeros(4, "f4", queue=js.Queue(card, context))
                    add_one[4](a)
                    assert a.tolist() == [1] * 4
        assert js.cache_info()[2:] == (6, 5), js.cache_info()
    """
    done = rig.run(family, script, backend, CreateMultipleRootDevices=2, **CHECKED)
    for kind in ("Module", "Kernel") * (backend == "level_zero"):
        counts = re.search(rf"ze{kind}Create = (\d+).*Destroy = (\d+)", done.stdout + done.stderr)
        assert int(counts[1]) == int(counts[2]) >= 6


def test_opencl_programs_keep_their_options_beside_a_second_card_and_are_released():
    script = """
        import ctypes
        from jitsycl.drivers.sycl import opencl
        card = js.cards()[1]
        image = add_one[1].compile(np.zeros(1, "f4"))
        program = card.context._state.native.build(card._native, image, None)
        handle = program._built._program
        options = opencl.queried("clGetProgramBuildInfo", handle, card.native_handle, 0x1182)
        assert b"correctly-rounded" in options
        opencl.function("clRetainProgram", ctypes.c_int, ctypes.c_void_p)(handle)
        del program
        assert int.from_bytes(opencl.queried("clGetProgramInfo", handle, 0x1160), "little") == 1
    """
    rig.run("dg2", script, "opencl", CreateMultipleRootDevices=2)


@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_a_kernels_own_limit_on_work_groups_holds_beside_a_second_card(backend):
    script = """
        image = add_one[1].compile(np.zeros(1, "f4"))
        for card in js.cards():
            program = card.context._state.native.build(card._native, image, None)
            assert program.max_work_group_size == 512 < card.info.max_work_group_size
    """
    # With twice the registers for each, half as many threads fit.
    large = {"IGC_TotalGRFNum": 256, "IGC_ForceOCLSIMDWidth": 8, "NEO_CACHE_PERSISTENT": 0}
    rig.run("dg2", script, backend, CreateMultipleRootDevices=2, **large)


@pytest.mark.parametrize("family", ["dg2", "pvc"])
def test_the_largest_private_array_builds(family):
    script = """
        device = js.current_device()
        limit = device._native.max_private_bytes
        assert 16 * 1024 <= limit < js.cpu_device()._native.max_private_bytes == 128 * 1024
        size = limit // 4

        @js.kernel
        def hoard(item, a):
            kept = js.PrivateArray(size, np.float32)
            for n in range(len(a)):
                kept[n] = a[n]
            a[item.get_id(0)] = kept[int(a[0])]

        hoard[4](js.empty(4, "f4")).wait()
    """
    rig.run(family, script, shadow=False)
