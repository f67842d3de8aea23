"""Random kernels whose items take different paths to values that they all share, beside CPython's values.

`python -m tests.support.branching_kernels FIRST COUNT` runs them on the current device.
"""

import random
import sys
import types

import numpy as np

import jitsycl as js

ITEMS, FLAGS = 64, 4
_TESTS = "x[i] < 3", "x[i] < 3", "x[i] % 2", "i % 3", "n > 0", "n > 0", "m > 3", "m < 3"


def _indented(lines):
    return [f"    {line}" for line in lines]


def _test(rng, counter):
    in_loop = ["s & 4", f"{counter} == 1", f"{counter} > x[i]", f"{counter} == x[i]"] if counter else []
    return rng.choice([*_TESTS, *in_loop, f"u{rng.randrange(FLAGS)} > 20"])


def _shared(rng, counter):
    return rng.choice(
        [rng.randrange(50), rng.randrange(50), "n + 9", "x[m]", counter or 7, f"x[{counter or 1}]"]
    )


def _loop(rng, depth):
    """It holds something of the item's own, so that it cannot be removed."""
    counter = f"k{depth}"
    body = [f"s = (s * {rng.choice([31, 33, 7])} + x[i]) & 0xFFFFFF"]
    body += _block(rng, depth + rng.choice([1, 2]), counter) if rng.random() < 0.6 else []
    if rng.random() < 0.7:
        return [f"for {counter} in range({rng.choice(['n', 'n', 'n', 'm', '2', 'x[i]'])}):", *_indented(body)]
    first = [f"{counter} += 1"] + [f"if {counter} > 7: break"] * ("continue" in "".join(body))
    return [f"{counter} = 0", "while True:", *_indented([*first, *body, f"if {counter} >= n: break"])]


def _statement(rng, depth, counter):
    kind, flag = rng.random(), rng.randrange(FLAGS)
    if depth < 3 and kind < 0.3:
        lines = [f"if {_test(rng, counter)}:", *_indented(_block(rng, depth + 1, counter))]
        return lines + ["else:", *_indented(_block(rng, depth + 1, counter))] * (rng.random() < 0.7)
    if depth < 4 and kind < 0.55:
        return _loop(rng, depth)
    if counter and kind < 0.7:
        noted = f"u{flag} = {_shared(rng, counter)}; " * (rng.random() < 0.6)
        return [f"if {_test(rng, counter)}: {noted}{rng.choice(['break', 'break', 'continue'])}"]
    value, other = _shared(rng, counter), _shared(rng, counter)
    assignments = [f"u{flag} = {value}"] * 4 + [
        f"u{flag} = {value} if {_test(rng, counter)} else {other}",
        f"u{flag} += {value} * bool({_test(rng, counter)})",
        f"stored[i, {flag}] = {value}",
        f"stored[i, {flag}] += {value}",
    ]
    return [rng.choice(assignments)]


def _block(rng, depth, counter):
    return [line for _ in range(rng.choice([1, 1, 2, 2, 3])) for line in _statement(rng, depth, counter)]


def _kernel(rng, body):
    lines = [
        "i, s, u0, u1, u2, u3 = item.get_id(0), 0, 1, 1, 2, n",
        *(["if n > 0:", *_indented(body)] if rng.random() < 0.5 else body),
        "out[i] = u0, u1, u2, u3, s",
    ]
    return "def kernel(item, out, stored, x, n, m):\n" + "".join(f"{line}\n" for line in _indented(lines))


def source(seed):
    rng, body = random.Random(seed), []
    while "s = " not in "".join(body) or "if " not in "".join(body):
        body += _block(rng, 0, None)
    return _kernel(rng, body)


def search_source(seed):
    """A loop that all items start alike, and that each leaves in a turn of its own with a shared value."""
    rng = random.Random(seed)
    tests = ["u3 > 12", "k * x[i] > m", "u3 > 9 and k > 1", "u3 > x[k] + 8", "s > 5", "u3 == 7", "u3 == 11"]
    notes = "u0 = x[k]", "stored[i, 0] = x[k + 1]", "u2 = k * k // m", "stored[i, k % 4] = 5", "u1 = u2 // m"
    body = [
        f"if {test}: {rng.choice(notes)}; {rng.choice(['break', 'break', 'break', 'continue'])}"
        for test in rng.sample(tests, rng.choice([1, 1, 2, 3]))
    ]
    body += [f"u3 += {rng.choice(['x[i]', '2 * x[i] + 1', 'n + 4 * bool(x[i] < 3)'])}"]
    body += rng.sample(["u2 += m", "s = s % 99 * 2 + x[i]", "for _ in range(m): s += x[i]"], rng.randrange(3))
    if rng.random() < 0.3:
        rng.shuffle(body)
    return _kernel(rng, [f"for k in range({rng.choice(['n + 2', '1, 40', 'x[i] + 1'])}):", *_indented(body)])


def compare(text):
    exec(text, names := {})
    expected, out = (np.zeros((ITEMS, 2 * FLAGS + 1), "i8") for _ in range(2))
    x = np.arange(ITEMS) * 7 % 6
    for i in range(ITEMS):
        item = types.SimpleNamespace(get_id=lambda _, i=i: i)
        names["kernel"](item, expected[:, FLAGS:], expected[:, :FLAGS], x, 3, 2)
    js.kernel(names["kernel"])[ITEMS](out[:, FLAGS:], out[:, :FLAGS], x, 3, 2)
    assert out.tolist() == expected.tolist(), text


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for number in range(first, first + count):
        compare(source(number))
        compare(search_source(number))
