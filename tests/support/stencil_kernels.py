"""Random kernels that test, clamp and wrap their id as stencils do, over rows long enough to be split.

python -m tests.support.stencil_kernels FIRST COUNT
"""

import random
import sys

import numpy as np

import jitsycl as js

SHAPES = (4133,), (64, 64), (21, 200), (3, 15, 97), (17, 256)
#: `t` is near the id, `b` a bound at either end of the row, and `m` the row's length in some form.
_TERMS = """
    ({t}+{s}) ({t}+{s}) ({t}-{s}) ({s}+{t}) min({t},{m}-1) max({t},0) max({t},{s}) min({b},{t}) abs({t})
    ({t}%{m}) (({t}+{m})%{m}) ({t}&255) ({t}%200) ({m}-1-{t}) int(np.int32({t})) int(np.uint32({t}))
    int(np.int16({t})) ({t}if({c})else({b})) ({b}if({c})else({t}))
    int(a[{t}%len(a)]) int(a[min(max({t},-9),len(a)-1)])
""".split()


def _small(rng):
    return rng.choice("(1) (1) (2) (15) (16) (17) (k) (k) (d) (j%3)".split())


def _length(rng):
    return rng.choice(["(n)", "len(a)", "len(a)"])


def _bound(rng):
    return rng.choice([_small(rng), "(0)", "(199)", _length(rng), f"({_length(rng)}-{_small(rng)})"])


def _test(rng, depth):
    return f"{_term(rng, depth)} {rng.choice('< <= > >= == !='.split())} {_bound(rng)}"


def _term(rng, depth):
    if not depth:
        return "(i)"
    parts = _term(rng, depth - 1), _small(rng), _bound(rng), _length(rng), _test(rng, depth - 1)
    return rng.choice(_TERMS).format(**dict(zip("tsbmc", parts, strict=True)))


def body_of(seed):
    rng = random.Random(seed)

    def statement():
        test, term = _test(rng, rng.randint(0, 2)), _term(rng, rng.randint(1, 3))
        return rng.choice(
            [
                f"t = 3 * t + {term}",
                f"t += int(a[i - {rng.randint(1, 20)}])",
                f"if {test} {rng.choice(['and', 'or'])} {_test(rng, 1)}: t += {term}",
                f"if {test}: out[place] -= 7\n else: t ^= {term}",
                f"if {test}: return",
                f"for d in range({rng.choice(['-2, 3', '17', '-20, 2, 5', 'min(k, 3)'])}): t += {term}",
            ]
        )

    return "\n ".join(["t, d = 1, 2", *(statement() for _ in range(rng.randint(1, 3))), "out[place] += t"])


def compare(body, shape):
    """Whether its rows were split. Every item must run once, and agree with Python."""
    start = "i, j = place[-1], place[0] * (len(place) > 1)"
    text = f"def python(place, out, a, n, k):\n {start}\n {body}\n".replace("np.uint32(", "wrap(np.uint32, ")
    text = text.replace("np.int32(", "wrap(np.int32, ").replace("np.int16(", "wrap(np.int16, ")
    names = {"np": np, "wrap": lambda kind, x: np.int64(x).astype(kind)}
    exec(f"{text}def kernel(item, out, a, n, k):\n place = item.get_id()\n {start}\n {body}", names)
    kernel, a = js.kernel(names["kernel"])[shape], np.arange(shape[-1], dtype="i4") * 7 % 31
    for n, k in (shape[-1], 1), (shape[-1] - 5, -3), (40, 30), (-shape[-1], 2**31 - 20), (2**40, -(2**32)):
        out, expected = np.zeros((2, *shape), "i8")
        kernel(out, a, n, k)
        for place in np.ndindex(shape):
            names["python"](place, expected, a, n, k)
        assert np.array_equal(out, expected), (body, shape, n, k, np.argwhere(out != expected)[:4])
    return kernel.compile(out, a, n, k).has_edge_groups


def check(seed):
    return compare(body_of(seed), SHAPES[seed % len(SHAPES)])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(sum(map(check, range(first, first + count))), "of", count, "were split")
