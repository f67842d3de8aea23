"""What a notebook shows of each kind of object. Showing one never waits long, and changes nothing."""

import contextlib
import functools
import sys

import numpy as np

from jitsycl import config
from jitsycl.arrays.array import Array
from jitsycl.frontends.dpjit.explanation import Explanation
from jitsycl.kernels.autotune import TunedKernel
from jitsycl.kernels.kernel import Kernel
from jitsycl.notebook import chart
from jitsycl.notebook.markup import Markup, card, facts, folded, table, tag
from jitsycl.runtime.cache import disk
from jitsycl.runtime.cache.images import CacheInfo
from jitsycl.runtime.contexts.recording import not_recording
from jitsycl.runtime.device_global import DeviceGlobal
from jitsycl.runtime.devices.context import Context, state_of
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.devices.selection import DeviceList
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.pipe import Pipe, ring_in_use
from jitsycl.runtime.profiling import Profile
from jitsycl.runtime.scheduling.task import deadline_after
from jitsycl.runtime.transfers import copies
from jitsycl.units import format_bytes, format_seconds

_PATIENCE_SECONDS = 2
#: An array with more elements shows only so many at each end of each axis.
_MOST_ELEMENTS, _EDGE = 200, 3


@functools.singledispatch
def html(thing: object) -> Markup:
    return tag("pre", repr(thing))


@html.register
def _device(device: Device) -> Markup:
    info, free = device.info, device.free_memory
    described = {
        "back end": f"{device.backend}:{info.kind}, driver {info.driver_version}",
        "compute units": info.max_compute_units,
        "memory": format_bytes(info.global_mem_size)
        + ("" if free is None else f", {format_bytes(free)} free"),
        "local memory": format_bytes(info.local_mem_size),
        "work-groups": f"up to {info.max_work_group_size} items",
        "sub-groups": ", ".join(map(str, info.sub_group_sizes)) or None,
        "floats": ", ".join(f"float{n}" for n in (16, 32, 64) if n == 32 or device.has(f"fp{n}")),
    }
    return card(device.name, facts(described), folded("aspects", "\n".join(device.aspects)))


@html.register
def _explanation(explanation: Explanation) -> Markup:
    rows = [
        (
            tag("pre", "\n".join(f"{number:>4}  {text}" for number, text in step.lines)),
            step.kind,
            folded(step.name, step.source) if step.source else step.name,
            step.runs,
        )
        for step in explanation.steps
    ]
    return card(f"dpjit function {explanation.function}", table(["lines", "became", "name", "runs"], rows))


@html.register
def _devices(devices: DeviceList) -> Markup:
    rows = [
        (d.id, d.name, f"{d.backend}:{d.info.kind}", d.info.max_compute_units, format_bytes(d.total_memory),
         "yes" if d.has("fp64") else "no", "" if d.card is None else d.card)
        for d in devices
    ]  # fmt: skip
    headings = "id", "name", "back end", "compute units", "memory", "float64", "card"
    return card("Devices", table(headings, rows))


@html.register
def _context(context: Context) -> Markup:
    described: dict[str, object] = {"platform": context.platform.name}
    for number, device in enumerate(context.devices):
        described[f"device {number}"] = device.name
        if not context.closed:
            pool = context.pool(device)
            sizes = format_bytes(pool.used_bytes), format_bytes(pool.reserved_bytes)
            described[f"memory on device {number}"] = "{} used, {} reserved".format(*sizes)
    described["programs"] = context.program_statistics.size
    return card("Closed context" if context.closed else "Context", facts(described))


def _edges(array: Array, queue: Queue, axis: int = 0) -> np.ndarray:
    """What NumPy would print of it, with one element to stand for each stretch that it leaves out."""
    long = [n for n in range(axis, array.ndim) if array.shape[n] > 2 * _EDGE + 1]
    if not long or array.size <= _MOST_ELEMENTS * (axis == 0):
        copied = copies.start_copy(values := np.empty(array.shape, array.dtype), array, None, queue)
        # Unlike a wait, this leaves a kernel's error for the user's own code, which it must stop.
        if not commands_of(queue).scheduler.join([copied], deadline_after(_PATIENCE_SECONDS)):
            raise TimeoutError
        return values
    ends = (array[(slice(None),) * long[0] + (end,)] for end in (slice(_EDGE + 1), slice(-_EDGE, None)))
    return np.concatenate([_edges(end, queue, long[0] + 1) for end in ends], long[0])


def _values(array: Array) -> str:
    scheduler, view = state_of(array.context).scheduler, view_of(array)
    if view is None or view.is_gone:
        return "Its memory has been freed."
    with scheduler.lock:
        pending = view.memory.pending(writing=False)
    values = None
    if scheduler.join(pending, deadline_after(_PATIENCE_SECONDS)):
        with not_recording(), contextlib.suppress(TimeoutError):
            values = _edges(array, Queue(array.device, array.context))  # its own queue may be busy
    if values is None:
        return "It is still being written."
    threshold = 0 if array.size > _MOST_ELEMENTS else sys.maxsize
    failures = [f"Work has failed, and the next wait will say so: {t.error}\n" for t in scheduler.failed[:1]]
    return "".join(failures) + np.array2string(
        values, threshold=threshold, edgeitems=_EDGE, max_line_width=100
    )


@html.register
def _array(array: Array) -> Markup:
    where = f"{format_bytes(array.nbytes)} in {array.usm} memory of {array.device.name}"
    traits = (
        [where] + ["read-only"] * array.read_only + [f"strides {array.strides}"] * (not array.is_contiguous)
    )
    return card(
        f"Array {array.shape} {array.dtype}", tag("div", ", ".join(traits)), tag("pre", _values(array))
    )


@html.register
def _kernel(kernel: Kernel) -> Markup:
    rows = [
        (tag("code", signature), image.target, format_seconds(image.compile_seconds),
         ", ".join(image.aspects) or "none")
        for signature, image in kernel.compiled
    ]  # fmt: skip
    listings = [folded(f"LLVM IR for {name}", image.llvm) for name, image in kernel.compiled if image.llvm]
    chosen = dict(kernel.options._asdict().items() - kernel.options._field_defaults.items())
    if "fastmath_flags" in chosen:
        chosen["fastmath"] = set(chosen.pop("fastmath_flags"))
    return card(
        repr(kernel)[1:-1],
        *[tag("div", ", ".join(sorted(f"{name}={value}" for name, value in chosen.items())))] * bool(chosen),
        table(("signature", "target", "compile time", "aspects needed"), rows)
        if rows
        else tag("div", "It will be compiled at its first launch."),
        *listings,
    )


@html.register
def _tuned(tuned: TunedKernel) -> Markup:
    seconds = {id(config): format_seconds(taken) for config, taken in tuned.timings}
    untimed = "does not fit" if seconds else ""  # a stored choice comes with no times
    rows = [
        (", ".join(f"{name}={value}" for name, value in config.items()), seconds.get(id(config), untimed),
         "chosen" * (config is tuned.best))
        for config in tuned.configs
    ]  # fmt: skip
    choices = table(("configuration", "time", ""), rows)
    return card("Autotuned", choices, tag("details", tag("summary", "its kernel"), html(tuned.kernel)))


@html.register
def _pipe(pipe: Pipe) -> Markup:
    ring = ring_in_use(pipe)
    if ring is None:
        return card(repr(pipe), tag("div", "It has not been used."))
    ends = {
        name: "a running kernel" if ring.running(reading) else "free for the host or a kernel"
        for name, reading in (("writing end", False), ("reading end", True))
    }
    return card(
        repr(pipe), facts({"values waiting": ring.count, "open": "no" if ring.state else "yes", **ends})
    )


@html.register
def _global(variable: DeviceGlobal) -> Markup:
    described = {"region": variable.region, "host access": variable.host_access}
    return card(repr(variable), facts(described))


@html.register
def _cache(info: CacheInfo) -> Markup:
    directory, (entries, nbytes) = config.cache_dir(), disk.usage()
    limit = format_bytes(config.cache_limit_bytes())
    described = {
        "kernels compiled": info.compiles,
        "kernels loaded from disk": info.disk_hits,
        "programs built": f"{info.builds}, of which {info.binary_hits} from a stored binary",
        "directory": directory or "none: the disk cache is off",
        "on disk": directory and f"{entries} entries, {format_bytes(nbytes)} of {limit}",
    }
    return card("Cache", facts(described))


@html.register
def _profile(profile: Profile) -> Markup:
    if not profile._records:  # noqa: SLF001
        return tag("pre", repr(profile))
    rows = [
        (t.name, t.kind, t.calls, format_seconds(t.duration), format_seconds(t.duration / t.calls))
        for t in profile.totals()
    ]
    return card(
        "Profile", chart.timeline(profile.records), table(("name", "kind", "calls", "time", "each"), rows)
    )
