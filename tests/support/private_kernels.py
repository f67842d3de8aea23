"""Random kernels that index, choose, swap and fill private arrays, with recurrences, beside CPython's values.

`python -m tests.support.private_kernels FIRST COUNT` runs them on the current device.
"""

import random
import sys
import types

import numpy as np

import jitsycl as js

ITEMS, GROUP, LANES = 64, 16, 4
_INDICES = "i", "k", "n", "1", "3", "x[i]", "x[k]", "i + k", "i // 3", "t"
_TESTS = "i % 3", "k % 2", "x[i] > 20", "n > 2", "x[k] % 2", "t % 2", "(i + k) % 4 == 0"


def _statement(rng, size, depth, plain):
    def element():
        return f"{rng.choice('ab')}[({rng.choice(_INDICES)}) % {size}]"

    def nested():
        lines = [line for _ in range(rng.randint(1, 2)) for line in _statement(rng, size, depth + 1, plain)]
        return [f"    {line}" for line in lines]

    test, kind = rng.choice(_TESTS), rng.random() if depth < 2 else 1
    if kind < 0.25:
        return [f"if {test}:", *nested(), *(["else:", *nested()] if rng.random() < 0.6 else [])]
    if kind < 0.45:
        return [f"for k in range({rng.choice(['n', '3', 'i % 4', str(size)])}):", *nested()]
    simple = [
        f"{element()} = (t + {rng.choice(_INDICES)}) % 50",
        f"{element()} = {element()}",
        f"t = (t + int({element()})) % 1000",
        f"t = (3 * t + int({element()})) % 1000",
        f"{rng.choice('ab')}[{rng.choice([':', ':', '1:3', '2:'])}] = {rng.choice(['0', '0', '7', 'k'])}",
    ]
    choices = [f"t = int({element()} if {test} else {element()})", "a, b = b, a", "a[0], b[1] = b[0], a[1]"]
    return [rng.choice(simple if plain else [*simple, *choices, "p, q = q, (p + q) % 97", "t += p"])]


def source(seed):
    rng = random.Random(seed)
    size, dtype = rng.choice([4, 5, 9, 40]), rng.choice(["int8", "int16", "int32", "int64", "float32"])
    plain = rng.random() < 0.6
    lines = [
        "i, k, t, p, q = item.get_global_id(0), 0, 0, x[1], x[2]",
        f"a, b = Private({size}, np.{dtype}), Private({size}, np.{dtype}, fill_zeros=True)",
        f"for j in range({size}): a[j] = (i + 3 * j) % 50",
        *(line for _ in range(rng.randint(2, 5)) for line in _statement(rng, size, 0, plain)),
        f"t += 1000 * int(a[i % {size}]) + 100_000 * int(b[(i // 2) % {size}]) + p",
        "out[i] = t",
    ]
    return "def kernel(item, out, x, n):\n" + "".join(f"    {line}\n" for line in lines)


def _function(text, private):
    names = {"np": np, "js": js, "Private": private}
    exec(text, names)
    return names["kernel"]


def check(seed):
    """Odd seeds end with a sub-group operation that only some sub-groups make."""
    text, x = source(seed), np.arange(ITEMS)
    expected, out = np.zeros(ITEMS, "i8"), np.zeros(ITEMS, "i8")
    in_python = _function(text, lambda size, dtype, fill_zeros=False: np.zeros(size, dtype))
    for i in range(ITEMS):
        in_python(types.SimpleNamespace(get_global_id=lambda _, i=i: i), expected, x, 5)
    scans = seed % 2 and LANES in js.current_device().info.sub_group_sizes
    if scans:
        text += "    if i // 4 % 2: out[i] = js.inclusive_scan_over_group(item.get_sub_group(), t)\n"
        lanes = expected.reshape(-1, LANES)
        lanes[1::2] = lanes[1::2].cumsum(1)
    kernel = js.kernel(_function(text, js.PrivateArray), sub_group_size=LANES if scans else None)
    kernel[js.NdRange(ITEMS, GROUP)](out, x, 5)
    assert out.tolist() == expected.tolist(), f"seed {seed}:\n{text}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for number in range(first, first + count):
        check(number)
