"""jitsycl and OpenCL C. Each gives a function that runs a workload and one that fetches its output."""

import ctypes
import functools
from pathlib import Path

import numpy as np

import jitsycl as js
from benchmarks import timing

C_SOURCE = Path(__file__).with_name("workloads.c").read_text()


def with_jitsycl_async(workload):
    args = [js.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in workload.args]
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    kernel = js.kernel(workload.function)
    return (lambda: kernel[space](*args)), js.wait, args[-1].numpy


def with_jitsycl(workload):
    launch, _, fetch = with_jitsycl_async(workload)
    return (lambda: launch().wait()), fetch


@functools.cache
def _opencl_programs():
    import dpctl.program

    device = js.current_device().to_dpctl()
    if device.backend != dpctl.backend_type.opencl:  # the same GPU through its other back end
        device = dpctl.SyclDevice(f"opencl:{device.device_type.name}")
    queue = dpctl.SyclQueue(device, property="in_order")
    build = dpctl.program.create_program_from_source
    return queue, [build(queue, C_SOURCE, f"-cl-std=CL2.0 -DINDEX={index}") for index in ("int", "long")]


def with_opencl_c(workload):
    import dpctl.memory

    queue, programs = _opencl_programs()
    args = []
    for arg in workload.args:
        if isinstance(arg, np.ndarray):
            args.append(output := dpctl.memory.MemoryUSMDevice(arg.nbytes, queue=queue))
            output.copy_from_host(arg.reshape(-1).view("u1"))
        elif isinstance(arg, np.float32):
            args.append(ctypes.c_float(arg))
    args += map(ctypes.c_int, workload.sizes)
    size, local, like = list(workload.size), workload.local and list(workload.local), workload.args[-1]
    kernels = [program.get_sycl_kernel(workload.function.__name__) for program in programs]
    run = _fastest([functools.partial(queue.submit, kernel, args, size, local) for kernel in kernels])
    output.memset()
    return run, lambda: output.copy_to_host().view(like.dtype).reshape(like.shape)


def _fastest(runs):
    times = timing.race(dict(enumerate(runs)), rounds=3)
    return runs[min(times, key=lambda number: min(times[number]))]
