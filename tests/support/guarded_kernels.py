"""Random kernels whose whole body lies under a test of the item's id, or in a loop that starts from it.

python -m tests.support.guarded_kernels FIRST COUNT
"""

import random
import sys

import numpy as np

import jitsycl as js

SHAPE = 3, 19
_TERMS = """
    ({t}+{u}) ({t}-{u}) ({u}-{t}) ({u}-{t}) (-{t}) (~{t}) ({t}*-1) ({t}*2) abs({t}) min({t},{u}) max({t},{u})
    np.int64(np.int32({t})) np.int64(np.int8({t})) np.int64(np.uint8({t}))
""".split()


def _shared(rng):
    return rng.choice("n k 0 3 7 -2 120 (n-k) (n+1)".split())


def _term(rng, depth):
    return rng.choice(_TERMS).format(t=_term(rng, depth - 1), u=_shared(rng)) if depth else rng.choice("iij")


def _test(rng, depth):
    if depth:
        return f"({_test(rng, depth - 1)}) {rng.choice(['and', 'or'])} {_test(rng, 0)}"
    return f"{_term(rng, rng.randint(0, 2))} {rng.choice('< <= > >= == !='.split())} {_shared(rng)}"


def body_of(seed):
    rng = random.Random(seed)
    test, own, shared = _test(rng, rng.choice([0, 0, 1, 2])), _term(rng, rng.randint(0, 1)), _shared(rng)
    return rng.choice(
        [
            f"if {test}: out[j, i] = 1",
            f"if {test}: return\n out[j, i] = 1",
            f"for q in range({own}, {shared}): out[j, i] += 1",
            f"for q in range({shared}, {own}, {rng.choice([1, -1, 2])}): out[j, i] += 1",
            f"q = {own}\n while q < {shared}: q += 1; out[j, i] += 1",
        ]
    )


def compare(body, is_local=False):
    getter = "item.get_local_id" if is_local else "item.get_id"
    text = f"def kernel(item, out, n, k):\n j, i = {getter}(0), {getter}(1)\n {body}\n"
    exec(f"{text}def python(j, i, out, n, k):\n {body}", names := {"np": np})
    kernel = js.kernel(names["kernel"])[js.NdRange(SHAPE, SHAPE) if is_local else SHAPE]
    for n, k in (4, 2), (0, 9), (-3, -5), (20, 7), (7, 30):
        out, expected = np.zeros((2, *SHAPE), "i4")
        kernel(out, n, k)
        for j, i in np.ndindex(SHAPE):
            names["python"](np.int64(j), np.int64(i), expected, np.int64(n), np.int64(k))
        assert out.tolist() == expected.tolist(), (text, n, k)


def check(seed):
    compare(body_of(seed), is_local=seed % 3 == 0)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for number in range(first, first + count):
        check(number)
