"""What the compiler emits, and that Intel's GPU compiler takes it."""

import cmath
import math
import os
import re
import signal

import numpy as np
import pytest

import jitsycl as js
from benchmarks import workloads
from jitsycl.compiler.llvm import client
from jitsycl.compiler.targets.spirv.target import Spirv
from tests.support import generator, samples, tools

f4 = np.zeros(8, "f4")


@js.kernel
def scale(item, a, unused, factor):
    a[item.get_id(0)] *= factor * math.pi / 3 + math.sqrt(item.get_id(0)) + abs(cmath.exp(1j * a[0]))


def test_the_entry_takes_only_what_the_kernel_uses():
    image = scale[8].compile(f4, np.zeros((2, 2), "i4"), 2.0)
    assert [parameter.code for parameter in image.parameters][:2] == ["P", "f"]
    assert image.written == (0,) and len(image.parameters) == 3  # and the range's size


def test_a_float32_kernel_holds_no_double():
    assert "double" not in scale[8].compile(f4, 0, 2.0).llvm
    assert scale[8].compile(f4.astype("f8"), 0, 2.0).aspects == ("fp64",)


def test_without_fp64_python_floats_and_captured_doubles_are_float32():
    root, table = np.sqrt(2), np.linspace(0, 1, 8)
    kernel = js.kernel(lambda item, a: a.fill(a[0] / 3 * root + table[a[1]] * 0.1))
    assert "double" not in kernel[1].compile(np.zeros(2, "i4"), aspects=()).llvm
    with pytest.raises(js.UnsupportedError, match="fp64"):
        scale[8].compile(np.zeros(8), 0, 1, aspects=["fp16"])


@pytest.mark.parametrize("name", ["triad", "stencil", "convolution", "nbody", "pairwise", "matmul"])
def test_ordinary_indices_need_no_test_for_negatives(name):
    workload = workloads.make(name, 0.001)
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    images = [
        js.kernel(workload.function, wraparound=wrap)[space].compile(*workload.args) for wrap in (True, False)
    ]
    with_wraparound, without = (image.llvm.count(" select ") for image in images)
    assert with_wraparound <= without


def test_fastmath_sets_flags_and_is_off_by_default():
    assert "fmul fast" in js.kernel(scale, fastmath=True)[8].compile(f4, 0, 2.0).llvm
    assert " fast " not in scale[8].compile(f4, 0, 2.0).llvm


def test_a_back_end_that_aborts_is_a_compile_error(monkeypatch):
    job = Spirv.job
    # Float atomics then abort it.
    monkeypatch.setattr(Spirv, "job", lambda *args: job(*args)._replace(llvm_options=[]))
    add = js.kernel(lambda item, a: js.AtomicRef(a, 0).store(js.AtomicRef(a, 1).fetch_add(7.25)))
    with pytest.raises(js.CompileError, match="back end failed") as caught:
        add[1](f4.copy())
    assert "exit status" in caught.value.log
    monkeypatch.undo()
    a = f4.copy()
    add[1](a)
    assert a[1] == 7.25


def test_a_killed_back_end_is_started_again():
    server = client.server.start(settings=client._settings())
    os.kill(server.pid, signal.SIGKILL)
    server.wait()
    assert js.kernel(lambda item, a: a.fill(81.5))[1].compile(f4).code


def test_the_validator_and_the_gpu_compiler_can_fail():
    tools.require("spirv-val")
    tools.require("ocloc")
    code = scale[8].compile(np.zeros(8), 0, 2.0).code
    for check in (lambda: tools.validate(code[:-8]), lambda: tools.build_for_gpu(code, "tgllp")):
        with pytest.raises(AssertionError):
            check()


@pytest.mark.parametrize("name", samples.NAMES)
@pytest.mark.slow
def test_intels_gpu_compiler_builds_a_broad_sample(name):
    tools.require("ocloc")
    code = samples.image(name, target="spirv", aspects=["fp16", "atomic64"]).code
    for device in ("tgllp", "dg2", "pvc"):
        tools.build_for_gpu(code, device)


def test_intels_gpu_compiler_builds_a_kernel_that_suspends(monkeypatch):
    tools.require("ocloc")
    monkeypatch.setenv("JITSYCL_PIPES", "suspend")
    image = samples.image("pipes", target="spirv", aspects=())  # it needs no 64-bit atomics either
    assert image.frame_words is not None
    for device in ("tgllp", "dg2", "pvc"):
        tools.build_for_gpu(image.code, device)


def test_intels_gpu_compiler_builds_a_private_array_that_a_loop_may_keep():
    tools.require("ocloc")
    tools.build_for_gpu(generator.check(1200075, "spirv", True, ("fresh", "groups")).code, "pvc")


@pytest.mark.parametrize("seed", [75, 200, 2700])
def test_intels_gpu_compiler_builds_generated_kernels(seed):
    tools.require("ocloc")
    image = generator.check(seed, "spirv")
    tools.build_for_gpu(image.code, "pvc" if "fp64" in image.aspects else "dg2")


@pytest.mark.parametrize("name", samples.NAMES)
def test_nvidias_assembler_takes_the_sample_as_ptx(name):
    code = samples.image(name, target="ptx").code
    tools.assemble(code)
    with pytest.raises(AssertionError):
        tools.assemble(code.replace(b"ret;", b"retreat;"))


@pytest.mark.parametrize("order", [js.MemoryOrder.ACQ_REL, js.MemoryOrder.SEQ_CST])
def test_a_fence_follows_an_acquiring_load_and_precedes_a_releasing_store(order):
    @js.kernel
    def hand_over(item, a):
        flag = js.AtomicRef(a, 0, order)
        a[1] += flag.load()
        flag.store(1)

    text = hand_over[1].compile(np.zeros(2, "i4"), target="spirv").llvm
    calls = re.findall(r"call .*__spirv_(AtomicLoad|AtomicStore|MemoryBarrier)", text)
    assert calls == ["AtomicLoad", "MemoryBarrier", "MemoryBarrier", "AtomicStore"]


def test_a_loop_that_waits_on_a_pipe_is_not_written_out():
    pipe = js.Pipe("i4")

    def size(count):
        def send(item):
            for k in range(count):
                pipe.write(js.reduce_over_group(item.get_group(), k))

        return len(js.kernel(send)[js.NdRange(64, 64)].compile(target="ptx").code)

    assert size(8) < 2 * size(100_000)


def test_an_inner_loop_of_any_count_is_not_copied_for_each_neighbour():
    def size(reach):
        def gather(item, starts, x, out):
            total = 0.0
            for cell in range(reach):
                for j in range(starts[cell], starts[cell + 1]):
                    total += x[j] / (1 + x[j] * x[j])
            out[0] = total

        x = np.zeros(9, "f4")
        return len(js.kernel(gather)[1].compile(np.zeros(9, "i4"), x, x.copy(), target="ptx").code)

    assert size(27) < 2 * size(100_000)
