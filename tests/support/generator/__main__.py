"""Compares random kernels on the current device with their twins in CPython.

Every fourth seed also waits on a pipe, in the scheme that the device or JITSYCL_PIPES chooses.
To repeat a failure, give its seed, a count of 1, and its shapes.
"""

import argparse
import sys
import time
from collections import Counter

from tests.support.generator import NDARRAYS, SHAPES, runner, shapes_of
from tests.support.generator.program import Program


def shape_names(text):
    text = text.replace("ndarrays", ",".join(NDARRAYS))
    names = () if text == "plain" else tuple(dict.fromkeys(text.split(",")))
    if unknown := [name for name in names if name not in SHAPES]:
        raise argparse.ArgumentTypeError(f"no shape is called {unknown[0]!r}; there are {', '.join(SHAPES)}")
    return names


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse(argv):
    parser = argparse.ArgumentParser("python -m tests.support.generator", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=positive, help="how many seeds")
    add("--jobs", type=positive, default=1, metavar="N", help="worker processes (default: 1)")
    add("--limit", type=positive, default=120, metavar="SECONDS", help="for one seed (default: 120)")
    add(
        "--shapes",
        type=shape_names,
        default=tuple(SHAPES),
        metavar="A,B",
        help=f"'plain', or some of {', '.join(SHAPES)}. Up to three are all used in each seed. "
        f"'ndarrays' stands for the last {len(NDARRAYS)}",
    )
    add("--no-pipes", action="store_true", help="no seed waits on a pipe")
    add("--brief", action="store_true", help="print one line for each failure")
    add("--show", choices=["kernel", "twin"], help="print the programs, and run nothing")
    return parser.parse_args(argv)


def label(job):
    return ",".join(job.shapes) or "plain"


def main(argv=None):
    options = parse(argv)
    jobs = [
        runner.Job(seed, shapes_of(seed, options.shapes), seed % 4 == 3 and not options.no_pipes)
        for seed in range(options.first, options.first + options.count)
    ]
    if options.show:
        for job in jobs:
            print(f"# seed {job.seed}, {label(job)}")
            print(Program(job.seed, job.waits, job.shapes).text(options.show))
        return 0
    start, failures = time.monotonic(), {}
    for done, (job, failure) in enumerate(runner.run(jobs, options.jobs, options.limit), 1):
        if failure:
            failures[job] = failure
            text = failure.splitlines()[0] if options.brief else failure
            print(f"FAILED seed {job.seed} (--shapes {label(job)}): {text}", flush=True)
        if sys.stdout.isatty():
            print(f"{done} of {len(jobs)}", end="\r", flush=True)
    summarize(jobs, failures, time.monotonic() - start)
    return int(bool(failures))


def summarize(jobs, failures, seconds):
    print(f"\n{'shape':12} {'seeds':>6} {'failed':>6}  first failures")
    for name in [*SHAPES, "plain"]:
        if using := [job for job in jobs if name in label(job).split(",")]:
            failed = [str(job.seed) for job in using if job in failures]
            print(f"{name:12} {len(using):6} {len(failed):6}  {' '.join(failed[:10])}".rstrip())
    symptoms = Counter(failure.partition(":")[0] for failure in failures.values())
    detail = f" ({', '.join(f'{count} {name}' for name, count in symptoms.most_common())})" * bool(failures)
    print(f"\n{len(jobs) - len(failures)} passed, {len(failures)} failed{detail}, in {seconds:.0f} s")


if __name__ == "__main__":
    sys.exit(main())
