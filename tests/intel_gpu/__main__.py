"""Runs tests, or any Python, on Intel's GPU driver with no GPU.

    python -m tests.intel_gpu dg2                          the conformance suite
    python -m tests.intel_gpu pvc --backend opencl -x tests/runtime
    python -m tests.intel_gpu bmg --python -m jitsycl devices

Other arguments go to pytest.
"""

import argparse
import os
import sys

from tests.intel_gpu import driver, rig
from tests.support import suite


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.intel_gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("family", choices=rig.FAMILIES)
    parser.add_argument("--backend", choices=rig.BACKENDS, default=rig.BACKENDS[0])
    parser.add_argument("--no-shadow", action="store_true", help="do not repeat commands on the CPU")
    parser.add_argument("--python", nargs=argparse.REMAINDER, help="give the rest to Python, not to pytest")
    options, others = parser.parse_known_args()
    if options.python is not None and others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        python = driver.interpreter()
    except driver.Unavailable as error:
        sys.exit(f"Intel's GPU driver is not available: {error}")
    arguments = suite.arguments("tests.intel_gpu.skips", others) if options.python is None else options.python
    variables = rig.environment(options.family, options.backend, not options.no_shadow)
    os.execve(python, [python, *arguments], variables)


main()
