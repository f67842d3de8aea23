"""What a report runs."""

import json
import re

from tests.report.parts import Part, run

MINUTES = 60
BENCHMARKS = "kernels", "blocks", "products", "overheads", "ranges", "pipes"
#: A worker that crashes or hangs fails its test, and a new one goes on with the next.
PYTEST = (
    "-m pytest -q --tb=short --no-simulator --no-rig -n 1 --max-worker-restart 50 "
    "-o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true"
).split()
DEVICES = Part("devices", ["-m", "jitsycl", "devices", "--json"], 2 * MINUTES)


def other_back_ends():
    """Those with a GPU, but for the default device's."""
    script = (
        "import json, jitsycl as js\n"
        "gpus = {device.backend for device in js.devices() if device.has('gpu')}\n"
        "print('back ends', json.dumps(sorted(gpus - {js.current_device().backend})))"
    )
    found = re.search("^back ends (.*)", run(DEVICES._replace(arguments=["-c", script]))[1], re.MULTILINE)
    return json.loads(found[1]) if found else []  # the report's own list of devices will show why not


def chosen(names):
    parts = [
        Part("machine", ["-m", "tests.report.machine"], MINUTES),
        DEVICES,
        Part("doctor", ["-m", "jitsycl", "doctor"], 15 * MINUTES),
    ]
    if "tests" in names:
        conformance = [*PYTEST, "tests/conformance"]
        parts.append(Part("conformance", conformance, 45 * MINUTES))
        for backend in other_back_ends():
            selection = (("JITSYCL_DEVICE", f"{backend}:gpu"),)
            parts.append(Part(f"conformance through {backend}", conformance, 45 * MINUTES, selection))
        parts.append(Part("other tests", [*PYTEST, "--ignore", "tests/conformance"], 45 * MINUTES))
    if "benchmarks" in names:
        parts += [Part(f"benchmark: {name}", ["-m", "benchmarks", name], 20 * MINUTES) for name in BENCHMARKS]
    return parts
