"""jitsycl and OpenCL C. Each gives a function that runs a workload and one that fetches its output."""

import ctypes
import functools
import re
from pathlib import Path

import numpy as np

import jitsycl as js
from benchmarks import timing

C_SOURCE = Path(__file__).with_name("workloads.c").read_text()


def with_jitsycl_async(workload):
    args = [js.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in workload.args]
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    kernel = js.kernel(workload.function)
    return (lambda: kernel[space](*args)), js.wait, args[-1]


def with_jitsycl(workload):
    launch, _, output = with_jitsycl_async(workload)
    return (lambda: launch().wait()), output.numpy


def c_source(real, is_guarded):
    """An expert rounds an odd range up to whole groups, and has each kernel test its ids first."""
    source = C_SOURCE
    if real == np.float64:
        source = (
            re.sub(r"(?<=[\d.])f\b", "", source).replace("float", "double").replace("0.70710678", "M_SQRT1_2")
        )
    if not is_guarded:
        return source
    kernels = re.split(r"^(?=kernel )", source, flags=re.M)
    for number, text in enumerate(kernels):
        # A kernel that asks for an id along an axis that it lacks is not vectorized.
        beyond = "get_global_id(0) >= last" + " || get_global_id(1) >= first" * ("get_global_id(1)" in text)
        kernels[number] = re.sub(
            r"^(kernel void .*)\) {", rf"\1, long first, long last) {{ if ({beyond}) return;", text
        )
    return "".join(kernels)


@functools.cache
def _opencl_programs(real, is_guarded):
    import dpctl.program

    device = js.current_device().to_dpctl()
    if device.backend != dpctl.backend_type.opencl:  # the same GPU through its other back end
        device = dpctl.SyclDevice(f"opencl:{device.device_type.name}")
    queue, source = dpctl.SyclQueue(device, property="in_order"), c_source(real, is_guarded)
    build = dpctl.program.create_program_from_source
    return queue, [build(queue, source, f"-cl-std=CL2.0 -DINDEX={index}") for index in ("int", "long")]


def with_opencl_c(workload):
    import dpctl.memory

    from jitsycl.drivers.sycl.driver import ask_for_huge_pages

    size, local, like = list(workload.size), workload.local and list(workload.local), workload.args[-1]
    is_guarded = not local and size[-1] % 16 != 0
    queue, programs = _opencl_programs(workload.real, is_guarded)
    args = []
    for arg in workload.args:
        if isinstance(arg, np.ndarray):
            args.append(output := dpctl.memory.MemoryUSMDevice(arg.nbytes, queue=queue))
            if queue.sycl_device.is_cpu:  # as we do, which must not count as better code
                ask_for_huge_pages(output._pointer, output.nbytes)
            output.copy_from_host(arg.reshape(-1).view("u1"))
        elif isinstance(arg, np.floating):
            args.append(np.ctypeslib.as_ctypes_type(arg.dtype)(arg))
    args += map(ctypes.c_int, workload.sizes)
    ranges = [(size, local)]
    if is_guarded:
        args += map(ctypes.c_longlong, [1, *size][-2:])
        widths = (width for width in (32, 256, 2048) if width <= queue.sycl_device.max_work_group_size)
        ranges = [([*size[:-1], -(-size[-1] // width) * width], [1, width][-len(size) :]) for width in widths]
    kernels = [program.get_sycl_kernel(workload.function.__name__) for program in programs]
    run = _fastest(
        [functools.partial(queue.submit, kernel, args, *space) for kernel in kernels for space in ranges]
    )
    output.memset()
    return run, lambda: output.copy_to_host().view(like.dtype).reshape(like.shape)


def _fastest(runs):
    times = timing.race(dict(enumerate(runs)), rounds=3)
    return runs[min(times, key=lambda number: min(times[number]))]
