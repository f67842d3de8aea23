"""What Intel's driver is asked to do for a launch, as its own traces show."""

import math
import re

import pytest

from tests.intel_gpu import rig

RANGES = [(1_000_003,), (2053, 2053), (100_003, 3), (50_021, 33), (3, 100_003), (101, 101, 101)]


def test_any_range_fills_the_lanes():
    script = f"""
        a = js.zeros(1, "i4")
        for size in {RANGES}:
            add_one[size](a).wait()
    """
    trace = rig.run("dg2", script, shadow=False, PrintKernelDispatchParameters=1).stdout
    launches = [line for line in trace.splitlines() if "add_one" in line]
    assert len(launches) == len(RANGES), trace
    for size, line in zip(RANGES, launches, strict=True):
        simd, groups, threads = (
            int(re.search(rf"{n}, (\d+)", line)[1])
            for n in ("simdSize", "threadGroupCount", "numberOfThreadsInGpgpuThreadGroup")
        )
        assert math.prod(size) <= simd * groups * threads <= 1.25 * math.prod(size), line


def test_a_kernel_that_can_fail_or_print_migrates_nothing():
    script = """
        @js.kernel
        def check(item, a):
            assert a[0] == 0
            if a[1]:
                print(a[1])

        for usm in ("device", "shared"):
            print("with", usm, flush=True)
            a = js.zeros(2, "i4", usm=usm)
            for _ in range(3):
                check[8](a).wait()
                if usm == "shared":
                    a.host_view()[:] = 0
    """
    quiet, shared = rig.run("dg2", script, shadow=False, PrintUmdSharedMigration=1).stdout.split(
        "with shared"
    )
    assert "transferred" in shared and "transferred" not in quiet


@pytest.mark.parametrize("family", ["dg2", "pvc"])
def test_what_the_gpu_cannot_do_is_refused_before_it_is_built(family):
    rig.run(
        family,
        """
        count = js.kernel(lambda item, a: js.AtomicRef(a, 0).store(1))
        device, host = js.zeros(1, "i4"), js.zeros(1, "i4", usm="host")
        count[1](device), count[1](device), add_one[1](host), js.wait()
        assert "no atomics on host memory" in str(raises(js.UnsupportedError, count[1], host))

        @js.kernel
        def greedy(item, a):
            cells = js.PrivateArray(2**20, np.int32)
            cells[a[0]] = 1
            a[0] = cells[1]

        before = js.cache_info().builds
        assert "private arrays" in str(raises(js.LaunchError, greedy[1], device))
        assert js.cache_info().builds == before
        """,
    )


def test_advice_of_zero_undoes_advice_on_level_zero():
    script = 'js.advise(js.empty(64, "i4", usm="shared")).wait()'
    trace = rig.run(
        "dg2", script, UR_LOG_TRACING="level:info;output:stdout", UR_ENABLE_LAYERS="UR_LAYER_TRACING"
    )
    # SYCL passes Level Zero's own codes on, and its trace spells each as a set of flags.
    advice = re.findall(r"<--- urEnqueueUSMAdvise.*advice = (.*), .phEvent.*SUCCESS", trace.stdout)
    assert len(set(advice)) == 5 and all("FLAG" in flags for flags in advice), advice
