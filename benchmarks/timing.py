"""Interleaved timing, since ratios within one run survive a noisy machine and absolute times do not."""

import statistics
import time


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def after_a_pause(action):
    """The last contender's idle threads spin for a while. One that times itself gives its seconds."""
    time.sleep(0.03)
    start = time.perf_counter()
    result = action()
    return result if type(result) is float else time.perf_counter() - start


def race(contenders, rounds=15, measure=seconds):
    """Each contender's time in each round, after a warm-up. The order rotates."""
    names = list(contenders)
    times = {name: [] for name in names}
    for number in range(rounds + 1):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            times[name].append(measure(contenders[name]))
    return {name: taken[1:] for name, taken in times.items()}


def ratio(times, over, under):
    """The median of the rounds' own ratios."""
    return statistics.median(a / b for a, b in zip(times[over], times[under], strict=True))


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def verdict(measure, value, bound, at_most=True):
    """A row for a table of targets."""
    met = value <= bound if at_most else value >= bound
    return [
        measure,
        f"{value:.3g}",
        f"{'at most' if at_most else 'at least'} {bound:g}",
        "met" if met else "MISSED",
    ]


TARGETS = ["measure", "result", "target", ""]
