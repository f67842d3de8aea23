"""How many instructions Intel's GPU compiler emits for each workload, beside its OpenCL C twins.

This counts and does not time: it runs on Intel's driver without a GPU. A loop counts once, however often
it runs, and more often if the compiler unrolls it.
"""

import json
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

import jitsycl as js
from benchmarks import peers, timing, workloads

FAMILIES = ("dg2", "pvc")


def _emitted(build, entry):
    """The count, the SIMD width and the spilled bytes of what `build` makes of the kernel `entry`."""
    dumps = Path(os.environ["IGC_DumpToCustomDir"])  # noqa: SIM112 - the driver's spelling
    for old in dumps.glob("*.asm"):
        old.unlink()
    build()
    # The compiler may try several widths, and keeps the last.
    paths = [path for path in dumps.glob("*.asm") if path.read_text().startswith(f"//.kernel {entry}\n")]
    last = max(paths, key=lambda path: path.stat().st_mtime_ns)
    listing = last.read_text()
    spilled = re.search(r"//\.spill size (\d+)", listing)
    return {
        "count": int(re.search(r"//\.instCount (\d+)", listing)[1]),
        "simd": int(re.search(r"simd(\d+)", last.name)[1]),
        "spilled": int(spilled[1]) if spilled else 0,
    }


def _count(name):
    import dpctl.program

    workload, device = workloads.make(name, 0.001), js.current_device()
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    image = js.kernel(workload.function)[space].compile(*workload.args)
    queue, options = js.Queue().to_dpctl(), device._native.build_options(image)
    head, *kernels = re.split(r"^(?=kernel )", peers.C_SOURCE, flags=re.MULTILINE)
    source = head + next(text for text in kernels if f" void {name}(" in text)
    twins = [
        _emitted(
            lambda index=index: dpctl.program.create_program_from_source(
                queue, source, f"{options} -cl-std=CL2.0 -DINDEX={index}"
            ),
            name,
        )
        for index in ("int", "long")
    ]
    ours = _emitted(lambda: device.context._state.native.build(device._native, image, None), image.entry)
    return {"ours": ours, "C": min(twins, key=lambda twin: twin["count"])}


def _counts_on(family):
    from tests.intel_gpu import rig

    with tempfile.TemporaryDirectory() as dumps:
        settings = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": dumps, "NEO_CACHE_PERSISTENT": "0"}
        printed = subprocess.check_output(
            [rig.python(), "-m", __name__], env=rig.environment(family, "opencl", shadow=False) | settings
        )
    return json.loads(printed.splitlines()[-1])


def run():
    counts = {family: _counts_on(family) for family in FAMILIES}

    def cells(row):
        ours, twin = row["ours"], row["C"]
        widths = f" (SIMD {ours['simd']} and {twin['simd']})" * (ours["simd"] != twin["simd"])
        return ours["count"], twin["count"], f"{ours['count'] / twin['count']:.2f}{widths}"

    header = [f"{family}: {column}" for family in FAMILIES for column in ("jitsycl", "OpenCL C", "ratio")]
    rows = [
        [name, *(cell for family in FAMILIES for cell in cells(counts[family][name]))]
        for name in workloads.NAMES
    ]
    print(timing.table(["workload", *header], rows))
    verdicts = []
    for family, table in counts.items():
        mean = statistics.geometric_mean(row["ours"]["count"] / row["C"]["count"] for row in table.values())
        verdicts += [
            timing.verdict(f"`{family}`: instructions over OpenCL C, geometric mean", mean, 1.15),
            timing.verdict(
                f"`{family}`: bytes spilled", sum(row["ours"]["spilled"] for row in table.values()), 0
            ),
        ]
    return verdicts


if __name__ == "__main__":
    print(json.dumps({name: _count(name) for name in workloads.NAMES}))
