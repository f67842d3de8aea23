"""Pipes, in each scheme that the device has."""

import os
import statistics
from unittest import mock

import numpy as np

import jitsycl as js
from benchmarks import timing


def _rates(capacity, count):
    """Millions of values a second, each way."""
    down, up = js.Pipe("i4", capacity), js.Pipe("i4", capacity)
    values, total = np.arange(count, dtype="i4"), js.zeros(1, "i8")

    @js.kernel
    def produce(item):
        for value in range(count):
            up.write(value)

    @js.kernel
    def consume(item, total):
        running = 0
        for _ in range(count):
            running += np.int64(down.read())
        total[0] = running

    def to_host():
        event = produce[1]()
        assert np.array_equal(up.read(count), values)
        event.wait()

    def to_kernel():
        consume[1](total)
        down.write(values)
        assert total.item() == count * (count - 1) // 2

    times = timing.race({"to the host": to_host, "to a kernel": to_kernel}, 7)
    return {way: count / statistics.median(taken) / 1e6 for way, taken in times.items()}


def _round_trip():
    down, up = js.Pipe("i4"), js.Pipe("i4")

    @js.kernel
    def echo(item):
        for value in down:
            up.write(value)

    def trip(value):
        down.write(value)
        assert up.read() == value

    event = echo[1]()
    trips = [timing.seconds(lambda n=n: trip(n)) for n in range(5000)]
    down.close()
    event.wait()
    return 1e6 * statistics.median(trips)


def _scheme(name, least_rates, longest_trip):
    rows = [
        timing.verdict(f"{name} pipe of {capacity:,} {way}, M values/s", rate, least, at_most=False)
        for capacity, least in least_rates.items()
        for way, rate in _rates(capacity, min(2000 * capacity, 8_000_000)).items()
    ]
    return [*rows, timing.verdict(f"{name} pipe's round trip, median µs", _round_trip(), longest_trip)]


def run():
    """The targets are for a CPU."""
    rows = [] if js.current_device()._native.suspends() else _scheme("waiting", {1024: 10}, 20)
    with mock.patch.dict(os.environ, JITSYCL_PIPES="suspend"):
        return rows + _scheme("suspending", {1024: 3, 65_536: 50}, 500)
