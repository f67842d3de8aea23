"""What it costs a kernel to lose the vectorizer of Intel's CPU runtime, and which workloads do."""

import os
import statistics
from unittest import mock

import jitsycl as js
from benchmarks import peers, timing, workloads


def _built(workload, **settings):
    """In a context of its own, which has no program yet."""
    with mock.patch.dict(os.environ, settings), js.Queue(context=js.Context(js.cpu_device())):
        run, fetch = peers.with_jitsycl(workload)
        run()
    if not workload.accepts(fetch()):
        raise SystemExit(f"{workload.function.__name__} gave a wrong answer")
    return run


def _loses_it(workload):
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    with js.cpu_device().default_queue:
        return "!vec_type_hint" in js.kernel(workload.function)[space].compile(*workload.args).llvm


def run(rounds=5):
    rows, ratios, losers = [], [], 0
    for name in workloads.NAMES:
        workload = workloads.make(name)
        contenders = {"as built": _built(workload), "off": _built(workload, CL_CONFIG_USE_VECTORIZER="false")}
        times, loses = timing.race(contenders, rounds, timing.after_a_pause), _loses_it(workload)
        ratios.append(timing.ratio(times, "off", "as built"))
        losers += loses and name not in workloads.GATHERING
        milliseconds = 1e3 * statistics.median(times["as built"])
        rows.append([name, "no" if loses else "yes", f"{milliseconds:.3g}", f"{ratios[-1]:.2f}"])
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    print(timing.table(["workload", "keeps the vectorizer", "ms", "time without it, over that"], rows))
    return [timing.verdict("workloads that lose the CPU's vectorizer to its faults", losers, 0)]
