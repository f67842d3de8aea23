"""The command line: `jitsycl devices`, `jitsycl cache` and `jitsycl doctor`."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence

from jitsycl import config, doctor
from jitsycl.errors import Error
from jitsycl.runtime.cache import disk
from jitsycl.runtime.devices import selection
from jitsycl.runtime.devices.device import Device
from jitsycl.units import format_bytes


def _described(device: Device) -> dict[str, object]:
    return {
        "id": device.id,
        "card": device.card,
        "backend": device.backend,
        **dataclasses.asdict(device.info),
        "platform": device.platform._asdict(),
        "aspects": device.aspects,
    }


def _devices(options: argparse.Namespace) -> int:
    devices = selection.devices()
    if options.json:
        print(json.dumps([*map(_described, devices)], indent=2))
        return 0
    rows = [["id", "selector", "name", "compute units", "memory", "float64", "card"]]
    for device in devices:
        kind = f"{device.backend}:{device.info.kind}"
        number = sum(row[1].startswith(kind) for row in rows)
        sizes = str(device.info.max_compute_units), format_bytes(device.total_memory)
        selector = "sim" if device.backend == "sim" else f"{kind}:{number}"
        fp64, card = "yes" if device.has("fp64") else "no", "" if device.card is None else str(device.card)
        rows.append([str(device.id), selector, device.name, *sizes, fp64, card])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0


def _cache(options: argparse.Namespace) -> int:
    directory = config.cache_dir()
    if directory is None:
        print("The disk cache is off, as JITSYCL_CACHE_DIR=off.")
    elif options.action == "info":
        entries, nbytes = disk.usage()
        limit = format_bytes(config.cache_limit_bytes())
        print(f"directory  {directory}\nentries    {entries}\nsize       {format_bytes(nbytes)} of {limit}")
    else:
        before, left = disk.clear(), disk.usage()[0]
        print(f"Removed {max(0, before - left)} entries from {directory}." + f" {left} remain." * bool(left))
        return int(bool(left))
    return 0


def _doctor(options: argparse.Namespace) -> int:
    problems = 0
    for finding in doctor.examine():
        problems += finding.level == "problem"
        print(f"{finding.level:9}{finding.text}".replace("\n", "\n" + " " * 9), flush=True)
    print(f"\n{problems} problem{'s' * (problems != 1)} found." if problems else "\nEverything works.")
    return int(bool(problems))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("jitsycl", description="Inspect jitsycl's devices, cache and set-up.")
    parser.add_argument(
        "--version", action="version", version=f"jitsycl {sys.modules['jitsycl'].__version__}"
    )
    commands = parser.add_subparsers(required=True, metavar="command")
    devices = commands.add_parser("devices", help="list the devices, with the default first")
    devices.add_argument("--json", action="store_true", help="print all that is known of them, as JSON")
    devices.set_defaults(run=_devices)
    cache = commands.add_parser("cache", help="describe or empty the cache of compiled kernels")
    cache.add_argument("action", choices=["info", "clear"], nargs="?", default="info")
    cache.set_defaults(run=_cache)
    commands.add_parser("doctor", help="run a kernel on each device, and explain any trouble").set_defaults(
        run=_doctor
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except Error as error:
        print(f"jitsycl: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
