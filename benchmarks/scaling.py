"""How the front end's time grows with a kernel's size, for one that compiles and one with a typo."""

import itertools
import time

import numpy as np

import jitsycl as js
from benchmarks import timing

_serial = itertools.count()


def chain(n, end):
    helpers = [f"def f{k}(x):\n    return f{k - 1}(x) + f{k - 1}(x * 2)" for k in range(1, n)]
    return [f"def f0(x):\n    return {end}", *helpers], [f"a[0] = f{n - 1}(a[1])"]


def side_by_side(n, end):
    helpers = [f"def f{k}(x):\n    return x * {k} + 1" for k in range(n)]
    return helpers, ["x = a[1]", *(f"x = f{k}(x)" for k in range(n)), f"a[0] = {end}"]


def shift_register(n, end):
    shifts = [f"    x{k} = x{k + 1}" for k in range(n - 1)]
    body = [*(f"x{k} = 0" for k in range(n)), "for x in a:", *shifts, f"    x{n - 1} = {end}", "a[0] = x0"]
    return [], body


def branches(n, end):
    return [], ["x = a[1]", *(f"y{k} = x = x + 1 if a[{k}] else x * 2" for k in range(n)), f"a[0] = {end}"]


def constants(n, end):
    return [f"T = tuple(k / 7 for k in range({n}))"], ["x = T[int(a[1])]", f"a[0] = {end}"]


def values(n, end):
    items = ", ".join(f"a[{k}]" for k in range(n))
    return [], [f"t = ({items})", "x = sum(t) + t[int(a[1])]", f"a[0] = {end}"]


#: Each with its smaller size.
SHAPES = {
    "helpers in a chain": (chain, 12),
    "helpers side by side": (side_by_side, 30),
    "variables shifted in a loop": (shift_register, 60),
    "variables behind branches": (branches, 30),
    "constants in a tuple": (constants, 1000),
    "values in a tuple": (values, 40),
}


def _compiling(shape, n, has_typo):
    def action():
        definitions, body = shape(n, "x.imaginary" if has_typo else "x + 1")
        scope = {}
        exec(
            "\n".join([*definitions, f"def k{next(_serial)}(item, a):", *(f"    {line}" for line in body)]),
            scope,
        )
        launch, a = js.kernel(scope[list(scope)[-1]])[1], np.zeros(4)
        start = time.perf_counter()
        try:
            launch.compile(a, target="sim")
        except js.CompileError as error:
            assert has_typo and "imaginary" in str(error), error
        else:
            assert not has_typo
        return time.perf_counter() - start

    return action


def run():
    rows = []
    for (name, (shape, n)), has_typo in itertools.product(SHAPES.items(), (False, True)):
        contenders = {size: _compiling(shape, size, has_typo) for size in (n, 10 * n)}
        times = timing.race(contenders, 5, lambda action: action())
        measure = f"{10 * n:,} {name} over {n:,}" + ", with a typo" * has_typo
        rows.append(timing.verdict(measure, timing.ratio(times, 10 * n, n), 12))
    return rows
