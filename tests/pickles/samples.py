"""One of each picklable public object. `python tests/pickles/samples.py NAME` stores them as NAME.pickle.

Run it with a release's package first on PYTHONPATH. The file maps each sample's name to its own pickle.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import jitsycl as js

#: Compiled under a made-up name, so that the pickles hold no path.
KERNELS = """
import numba
import numpy as np
import jitsycl as js
from jitsycl import AtomicRef, MemoryOrder, group_barrier

OFFSET = js.DeviceGlobal("i4", init=100)
RESULTS = js.Pipe("i4", 8)

@js.device_func(numba.int32(numba.int32))
def doubled(x):
    return 2 * x

@js.kernel(check=True, fastmath=True, real="float32")
def total(item, out, factor: js.Const = 1):
    scratch = js.LocalAccessor(4, np.int32)
    scratch[item.get_local_id(0)] = doubled(item.get_global_id(0))
    group_barrier(item.get_group())
    AtomicRef(out, 0, MemoryOrder.RELAXED).fetch_add(factor * scratch[3 - item.get_local_id(0)] + OFFSET[()])

@js.kernel
def send(item, value):
    RESULTS.write(value)

@js.autotune(unroll=[1, 2])
def count(item, out, unroll: js.Const):
    out[item.get_id(0)] = item.get_id(0)

@js.kernel
def fail(item, out):
    assert out[0], "it is zero"
"""


def public_names():
    modules = js, js.algorithms, js.kernel_api, js.random
    named = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    return {name: thing for name, thing in named.items() if callable(thing)}


def raised(action):
    try:
        action()
    except js.Error as error:
        return error
    raise AssertionError("nothing was raised")


def errors(kernels):
    freed, small, pipe = js.zeros(1, "i4"), js.zeros(1, "i1"), js.Pipe("i4")
    js.free(freed)
    return {
        "KernelError": raised(lambda: kernels["fail"][1](small).wait()),
        "LaunchTypeError": raised(lambda: kernels["fail"][1]()),
        "LaunchValueError": raised(lambda: kernels["fail"][-1]),
        "a freed argument": raised(lambda: kernels["fail"][1](freed)),
        "no such device": raised(lambda: js.select_device("nothing")),
        "PipeTimeout": raised(lambda: pipe.read(timeout=0)),
    }


def objects():
    kernels, device = {"__name__": "__main__"}, js.current_device()
    exec(compile(KERNELS, "kernels.py", "exec"), kernels)
    with js.profile() as profile:
        kernels["total"][js.NdRange(4, 4)](js.zeros(1, "i4"))
    return {
        "Array": js.arange(6, dtype="i4", usm="shared").reshape(2, 3).T,
        "records": js.asarray(np.array([(1, 2.5)], [("a", "i2"), ("b", "f4")])),
        "DeviceGlobal": js.DeviceGlobal("i4", (2,), [5, 6], "constant", "read"),
        "Pipe": js.Pipe("f4", 7),
        "Kernel": kernels["total"],
        "a kernel and its pipe": (kernels["send"], kernels["RESULTS"]),
        "a kernel with its range": kernels["total"][js.NdRange(4, 4)],
        "a helper": kernels["doubled"],
        "a tuned kernel": kernels["count"],
        "a tuned kernel with its range": kernels["count"][4],
        "compiled": kernels["total"].compiled,
        "KernelImage": kernels["fail"][1].compile(np.zeros(1, "i4"), target="spirv"),
        "ranges": (js.Range(2, 3), js.NdRange(8, 4)),
        "LocalAccessor": js.LocalAccessor((2, 3), "f4"),
        "PrivateArray": js.PrivateArray(2, "i4", True),
        "enums": (js.MemoryOrder.ACQUIRE, js.MemoryScope.DEVICE, js.AddressSpace.LOCAL),
        "a generator": js.random.generator(1, 2),
        "DeviceInfo": device.info,
        "Platform": device.platform,
        "cache_info": js.cache_info(),
        "program_statistics": device.context.program_statistics,
        "pointer_attributes": js.pointer_attributes(np.zeros(1)),
        "no devices": type(js.devices())(),
        "Profile": profile,
        "an unopened profile": js.profile(),
        "totals": profile.totals(),
        **errors(kernels),
    }


if __name__ == "__main__":
    js.select_device("sim")
    pickles = {name: pickle.dumps(thing) for name, thing in (public_names() | objects()).items()}
    Path(__file__).with_name(f"{sys.argv[1]}.pickle").write_bytes(pickle.dumps(pickles))
