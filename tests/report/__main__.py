"""Runs the doctor, the tests and the benchmarks on this machine's GPU, and writes a report to send."""

import argparse
import sys
from pathlib import Path

from tests.report.parts import report
from tests.report.plan import chosen

parser = argparse.ArgumentParser("python -m tests.report", description=__doc__)
parser.add_argument("--output", type=Path, default=Path("jitsycl-report.txt"))
parser.add_argument("--without", choices=["tests", "benchmarks"], action="append", default=[])
options = parser.parse_args()
if not options.output.parent.is_dir() or options.output.is_dir():
    parser.error(f"cannot write a file at {options.output}")
passed = report(chosen({"tests", "benchmarks"} - set(options.without)), options.output)
print(f"\nRead {options.output}, and send it to jitsycl's developers, whether or not all passed.")
sys.exit(not passed)
