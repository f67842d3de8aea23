"""A CPU's stable sort of a long line: one pass deals it into buckets, which are then sorted in the cache.

The buckets' bounds come from a sample, so they are about even for any keys. A radix sort of the whole line
would go through memory twice for each digit.
"""

from typing import Any

import numpy as np

from jitsycl.kernels.kernel import kernel
from jitsycl.lang.memory import PrivateArray
from jitsycl.primitives import cutting, lines
from jitsycl.primitives.keys import move, ordered
from jitsycl.primitives.scanning import scan_along
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.view import View, allocate

#: A shorter line fits the cache as it is, and a longer one's places do not fit the counters.
LENGTHS = range(1 << 17, 1 << 32)
_BUCKETS, _SAMPLES_EACH = 256, 8
#: Equal parts of the sample's range. A table has each one's first bucket, which spares most keys a search.
_CELLS = 1 << 16
#: Keys wait to be written in runs of this many, so that the cache's misses overlap.
_BURST = 64
#: Of a digit within a bucket.
_MOST_BITS = 11
#: The fraction of the golden ratio, whose multiples are spread evenly and follow no period of the keys.
_GOLDEN = 0x9E3779B9


def _shell_sort(values: Any) -> None:
    for gap in (701, 301, 132, 57, 23, 10, 4, 1):
        for i in range(gap, len(values)):
            value, place = values[i], i
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value


def _bit_length(number: Any) -> int:
    bits = 0
    while number >> number.dtype.type(bits):
        bits += 1
    return bits


@kernel(wraparound=False)
def _choose_buckets(item: Any, keys: Any, sample: Any, starts: Any, cells: Any, unsigned: Any) -> None:
    """`starts` gets each bucket's least key. `sample` is left with the cells' origin and shift in front."""
    for n in range(len(sample)):
        fraction = np.uint64(n * _GOLDEN & 0xFFFFFFFF)
        sample[n] = ordered(keys[fraction * np.uint64(len(keys)) >> np.uint64(32)], unsigned)
    _shell_sort(sample)
    for n in range(_BUCKETS):
        starts[n] = sample[n * _SAMPLES_EACH] if n else unsigned(0)
    if keys.dtype.kind == "f":  # zeros and nans get buckets of their own, and so all others have one sign
        zero = ordered(keys.dtype.type(0), unsigned)
        starts[_BUCKETS // 4], starts[_BUCKETS // 2] = zero, zero + unsigned(1)
        starts[3 * _BUCKETS // 4] = ~unsigned(0)
        _shell_sort(starts)
    for n in range(_BUCKETS - 1, 0, -1):  # so does a frequent key
        if starts[n] == starts[n - 1] and starts[n] != ~unsigned(0):
            starts[n] += unsigned(1)
    origin, span = sample[1], sample[len(sample) - 2] - sample[1]
    shift, bucket = max(0, _bit_length(span) - _bit_length(unsigned(_CELLS - 1))), 0
    for cell in range(_CELLS):
        least = origin + (min(unsigned(cell), span >> unsigned(shift)) << unsigned(shift))
        while cell and bucket < _BUCKETS - 1 and least >= starts[bucket + 1]:
            bucket += 1
        cells[cell] = min(bucket, _BUCKETS - 3)
    sample[0], sample[1] = origin, shift


def _search(key: Any, starts: Any) -> int:
    bucket = 0
    for step in (128, 64, 32, 16, 8, 4, 2, 1):
        bucket += step * int(key >= starts[bucket + step])
    return bucket


@kernel(wraparound=False)
def _classify(item: Any, keys: Any, guide: Any, buckets: Any, counts: Any, run: int, unsigned: Any) -> None:
    (sample, starts, cells), number = guide, item.get_global_id(0)
    origin, shift, own = (
        sample[0],
        sample[1] & unsigned(8 * keys.itemsize - 1),
        PrivateArray(_BUCKETS, np.uint32, True),
    )
    for i in range(number * run, min(len(keys), (number + 1) * run)):
        key = ordered(keys[i], unsigned)
        bucket = int(cells[min((max(key, origin) - origin) >> shift, unsigned(_CELLS - 1))])
        bucket = (
            _search(key, starts) if key >= starts[bucket + 2] else bucket + int(key >= starts[bucket + 1])
        )
        buckets[i] = bucket
        own[bucket] += 1
    for bucket in range(_BUCKETS):
        counts[bucket, number] = own[bucket]


@kernel(wraparound=False)
def _deal(item: Any, source: Any, target: Any, buckets: Any, counts: Any, ends: Any, run: int) -> None:
    number, places = item.get_global_id(0), PrivateArray(_BUCKETS, np.uint32)
    for bucket in range(_BUCKETS):
        places[bucket] = ends[bucket, number] - counts[bucket, number]
    held, waiting = PrivateArray(_BUCKETS, np.uint32, True), PrivateArray((_BUCKETS, _BURST), np.uint32)
    for i in range(number * run, min(len(buckets), (number + 1) * run)):
        bucket = buckets[i]
        count = held[bucket]
        waiting[bucket, count] = i
        held[bucket] = count + np.uint32(1)
        if count == _BURST - 1:
            place = int(places[bucket])
            for k in range(_BURST):
                move(source, int(waiting[bucket, k]), 0, target, place + k)
            places[bucket], held[bucket] = place + _BURST, 0
    for bucket in range(_BUCKETS):
        for k in range(held[bucket]):
            move(source, int(waiting[bucket, k]), 0, target, places[bucket] + k)


def _digit(key: Any, flip: Any, least: Any, shift: int, mask: Any) -> Any:
    """`flip` turns its bits into those of `ordered`, as it does for all keys of one sign."""
    unsigned = flip.dtype.type
    bits = key.view(unsigned) if key.dtype.kind == "f" else unsigned(key)
    return ((bits ^ flip) - least >> unsigned(shift & (8 * key.dtype.itemsize - 1))) & mask


@kernel(wraparound=False)
def _sort_buckets(
    item: Any, dealt: Any, target: Any, starts: Any, counts: Any, ends: Any, unsigned: Any
) -> None:
    """By radix, over only the bits in which a bucket's keys can differ. It overwrites `dealt`."""
    bucket, keys, none = item.get_global_id(0), dealt[0], unsigned(0)
    start, stop = int(ends[bucket, 0] - counts[bucket, 0]), int(ends[bucket, ends.shape[1] - 1])
    if start == stop:
        return
    least = starts[bucket]
    bits = _bit_length((starts[bucket + 1] if bucket < _BUCKETS - 1 else none) - unsigned(1) - least)
    passes = -(-bits // (_MOST_BITS if stop - start > 1 << _MOST_BITS else 8))
    width = -(-bits // max(passes, 1))
    flip, mask = (
        ordered(keys[start], unsigned) ^ _digit(keys[start], none, none, 0, ~none),
        unsigned((1 << width) - 1),
    )
    tally, places = PrivateArray(1 << _MOST_BITS, np.uint32), PrivateArray(1 << _MOST_BITS, np.uint32)
    for n in range(1 << width):
        tally[n] = 0
    for i in range(start, stop):  # this brings both into the cache, and either may then be the first source
        tally[_digit(keys[i], flip, least, 0, mask)] += 1
        move(dealt, i, 0, target, i)
    for done in range(passes):
        total = np.uint32(start)
        for n in range(1 << width):
            places[n], total, tally[n] = total, total + tally[n], 0
        before, after = (dealt, target) if (passes - done) % 2 else (target, dealt)
        for i in range(start, stop):
            key = before[0][i]
            digit = _digit(key, flip, least, done * width, mask)
            place = places[digit]
            places[digit] = place + np.uint32(1)
            move(before, i, 0, after, place)
            if done + 1 < passes:
                tally[_digit(key, flip, least, (done + 1) * width, mask)] += 1


def sort(source: tuple[View, ...], target: tuple[View, ...], unsigned: type, queue: Queue) -> None:
    """As `ordering.sort_lines`, for one line, on a device that `takes_long_runs`."""

    def table(dtype: np.dtype | type, *shape: int) -> View:
        return allocate(shape, np.dtype(dtype), "device", queue)

    keys, device = source[0], queue.device
    runs, _, run = cut = cutting.chunks(device, keys.size, vector_width=1)
    starts, buckets = table(unsigned, _BUCKETS), table(np.uint8, keys.size)
    guide = table(unsigned, _BUCKETS * _SAMPLES_EACH), starts, table(np.uint8, _CELLS)
    counts, ends = table(np.uint32, _BUCKETS, runs), table(np.uint32, _BUCKETS, runs)
    dealt = tuple(table(view.dtype, view.size) for view in target)
    _choose_buckets[cutting.covering(device, 1)].on(queue)(keys, *guide, unsigned)
    _classify[cut.space].on(queue)(keys, guide, buckets, counts, run, unsigned)
    each_count, each_end = (lines.reshaped(each, (each.size,), queue) for each in (counts, ends))
    scan_along(each_count, each_end, 0, np.add, True)
    _deal[cut.space].on(queue)(source, dealt, buckets, counts, ends, run)
    _sort_buckets[cutting.covering(device, _BUCKETS)].on(queue)(dealt, target, starts, counts, ends, unsigned)
