"""Tries the devices, each in a process of its own, since a broken driver may crash or hang."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from typing import Any, NamedTuple

import numpy as np

from jitsycl.doctor.finding import Finding
from jitsycl.drivers.sycl import ze_loader
from jitsycl.drivers.sycl.environment import mapped_files
from jitsycl.errors import Error
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.groups import reduce_over_group
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime.devices import selection
from jitsycl.units import format_seconds
from jitsycl.workers import python_path

_PATIENCE_SECONDS = 120
_MARK = "jitsycl doctor: "


class Listed(NamedTuple):
    id: int
    backend_and_kind: str
    name: str


class Listing(NamedTuple):
    devices: list[Listed]
    libraries: list[str]
    loader: ze_loader.Loader | None = None


def _answer(**fields: object) -> None:
    print(f"\n{_MARK}{json.dumps(fields)}", flush=True)


def _list() -> None:
    _answer(loader=ze_loader.installed())  # first, in case it crashes
    try:
        _answer(devices=[(d.id, f"{d.backend}:{d.info.kind}", d.name) for d in selection.devices()])
    finally:
        _answer(loader=ze_loader.installed())  # by now it may be skipped
        files = re.findall(r"/.*/lib(?:sycl|ur_loader)\.so.*", mapped_files())
        _answer(libraries=sorted(set(files)))


@kernel
def _sum_squares(item: Any, x: Any, sums: Any) -> None:
    group = item.get_group()
    total = reduce_over_group(group, x[item.get_global_id(0)] ** 2)
    if group.leader:
        sums[group.get_group_id(0)] = total


def _try(device: int) -> None:
    selection.select_device(device)
    x, sums, start = np.arange(256, dtype="f4"), np.zeros(8, "f4"), time.perf_counter()
    _sum_squares[NdRange(256, 32)](x, sums)
    if np.array_equal(sums, (x**2).reshape(8, 32).sum(1)):
        _answer(seconds=time.perf_counter() - start)
    else:
        _answer(failure=f"it ran, and gave wrong results: {sums}")


def serve(device: int | None) -> None:
    try:
        _list() if device is None else _try(device)
    except Error as error:
        _answer(failure=str(error))


def _in_child(device: int | None) -> dict[str, Any]:
    command = [sys.executable, "-P", "-c", f"from jitsycl.doctor.trials import serve; serve({device})"]
    # With no cache, so that the compiler is tried too.
    settings = {"JITSYCL_CACHE_DIR": "off", "PYTHONPATH": python_path()}
    try:
        child = subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True, errors="replace",
            stdin=subprocess.DEVNULL, timeout=_PATIENCE_SECONDS, check=False,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return {"failure": f"the driver had not answered after {_PATIENCE_SECONDS} s"}
    answers: dict[str, Any] = {}
    for line in child.stdout.splitlines():
        answers |= json.loads(line.removeprefix(_MARK)) if line.startswith(_MARK) else {}
    if child.returncode < 0:
        answers["failure"] = f"the driver crashed ({signal.strsignal(-child.returncode)})"
    elif child.returncode or not answers.keys() & {"devices", "seconds"}:  # SIGCHLD ignored, the status is 0
        answers.setdefault("failure", "\n".join(child.stderr.splitlines()[-3:]) or "its process ended early")
    return answers


def list_devices() -> tuple[Listing, str | None]:
    """What was found, and what went wrong if anything did."""
    answers = _in_child(None)
    devices = [Listed(*row) for row in answers.get("devices", ())]
    loader = ze_loader.Loader(*answers["loader"]) if answers.get("loader") else None
    listing = Listing(devices, answers.get("libraries", []), loader)
    return listing, f"The devices cannot be listed: {answers['failure']}" if "failure" in answers else None


def run_kernel(device: Listed) -> Finding:
    answers, name = _in_child(device.id), f"{device.name} ({device.backend_and_kind})"
    if "failure" in answers:
        return Finding("problem", f"A kernel failed on {name}: {answers['failure']}")
    return Finding("ok", f"{name} compiled and ran a kernel in {format_seconds(answers['seconds'])}.")
