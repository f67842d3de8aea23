"""Compares random functions of array statements on the current device with NumPy."""

import argparse
import functools
import pkgutil
import sys
import time

from tests.support.generator import runner
from tests.support.generator.__main__ import positive
from tests.support.statements import comparison


def parse(argv):
    parser = argparse.ArgumentParser("python -m tests.support.statements", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=positive, help="how many seeds")
    add("--jobs", type=positive, default=1, metavar="N", help="worker processes (default: 1)")
    add("--limit", type=positive, default=120, metavar="SECONDS", help="for one seed (default: 120)")
    add("--decorator", default="jitsycl:dpjit", metavar="MODULE:NAME", help="(default: jitsycl:dpjit)")
    add("--brief", action="store_true", help="print one line for each failure")
    add("--show", action="store_true", help="print the programs, and run nothing")
    return parser.parse_args(argv)


def main(argv=None):
    options = parse(argv)
    seeds = range(options.first, options.first + options.count)
    if options.show:
        for seed in seeds:
            print(f"# seed {seed}\n{comparison.program_for(seed)}")
        return 0
    work = functools.partial(comparison.check, decorator=pkgutil.resolve_name(options.decorator))
    start, failed = time.monotonic(), 0
    for seed, failure in runner.run(seeds, options.jobs, options.limit, work):
        if failure:
            failed += 1
            print(f"FAILED seed {seed}: {failure.splitlines()[0] if options.brief else failure}", flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed, in {time.monotonic() - start:.0f} s")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
