"""Kernels that between them use every part of the language, with no 64-bit float among their arguments."""

import cmath
import math

import numpy as np

import jitsycl as js
from benchmarks import workloads

DOWN, UP = js.Pipe("i4"), js.Pipe([("id", "i4"), ("x", "f4")])
COUNT, TABLE = js.DeviceGlobal("i8"), np.linspace(0, 1, 8)


def mathematics(item, a, n):
    i = item.get_id(0)
    x, z = a[i], complex(a[i], 1)
    a[i] = (
        math.lgamma(x)
        + math.erf(x)
        + math.frexp(x)[0]
        + x // 3
        + x**x
        + abs(cmath.atanh(z) ** z)
        + TABLE[i]
        + np.float16(x) * 2
    )
    n[i] = (
        math.gcd(n[i], 12)
        + math.isqrt(i)
        + n[i] ** n[0]
        + (n[i] << i)
        + np.bitwise_count(n[i])
        + round(x)
        + i / 3
    )


def atomics(item, a, n):
    local = js.LocalAccessor(4, a.dtype)
    js.AtomicRef(local, 0).store(0)
    js.group_barrier(item.get_group())
    js.AtomicRef(local, 0).fetch_add(a[1])
    js.AtomicRef(a, 0).fetch_add(1)
    js.AtomicRef(a, 1).fetch_max(local[0])
    js.AtomicRef(n, 0, js.MemoryOrder.ACQ_REL).compare_exchange(n, 3, 1)
    js.AtomicRef(COUNT, ()).fetch_add(1)
    js.atomic_fence(js.MemoryOrder.SEQ_CST, js.MemoryScope.DEVICE)


def groups(item, a, n):
    group, lanes, i = item.get_group(), item.get_sub_group(), item.get_global_id(0)
    a[i] = (
        js.inclusive_scan_over_group(group, a[i])
        + js.reduce_over_group(lanes, a[i], "max")
        + js.shift_group_left(lanes, i)
    )
    n[i] = (
        js.exclusive_scan_over_group(group, n[i], "xor")
        + js.group_broadcast(group, i, 2)
        + js.all_of_group(lanes, a[i] > 0)
    )


def failures(item, a, n):
    for k in range(n[0]):
        if a[k] < 0:
            raise ValueError(f"{a[k]} at {k}")
        js.group_barrier(item.get_group())
    print("done", a[0])


def pipes(item, a, n):
    for value in DOWN:
        UP.write((value, a[value]))


def random(item, a, n):
    rng = js.random.generator(n[0], item.get_id(0))
    cells = js.PrivateArray((4, 4), a.dtype, fill_zeros=True)
    cells[rng.integers(4), rng.integers(4)] = rng.normal()
    a[item.get_id(0)] = sum(cells.T[n[1]]) + rng.uniform()


_OWN = {function.__name__: function for function in (mathematics, atomics, groups, failures, pipes, random)}
NAMES = [*_OWN, *workloads.NAMES]


def image(name, **how):
    if name in _OWN:
        return js.kernel(_OWN[name], check=name == "failures")[js.NdRange(64, 32)].compile(
            np.zeros(64, "f4"), np.zeros(64, "i4"), **how
        )
    workload = workloads.make(name, 0.001)
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    return js.kernel(workload.function)[space].compile(*workload.args, **how)
