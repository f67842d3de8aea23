"""Seeded random kernels, each with a twin for CPython and NumPy.

The twin is the same text, but for explicit casts wherever the number rules differ from NumPy's.
Only exactly rounded operations are used, so results must be equal and not just close. Every fourth seed
of a run also waits on a pipe, in the scheme that the device or JITSYCL_PIPES chooses.

    python -m tests.support.generator FIRST_SEED COUNT
"""

import math
import random
import sys
from typing import NamedTuple

import numpy as np

import jitsycl as js

INTS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
ITEMS, WIDTH = 8, 5


class Expr(NamedTuple):
    kernel: str
    twin: str
    dtype: str


def same(text, dtype):
    return Expr(text, text, dtype)


def form(template, dtype, *parts):
    return Expr(template.format(*(p.kernel for p in parts)), template.format(*(p.twin for p in parts)), dtype)


def kind(dtype):
    return np.dtype(dtype).kind


def cast(value, dtype):
    """C's conversion, which np.T(value) refuses for some values."""
    value = np.asarray(value)
    return (value.astype("i8") if value.dtype.kind == "f" and kind(dtype) in "iu" else value).astype(dtype)[
        ()
    ]


def widened(expr, dtype):
    """In the twin only: the kernel must work this out for itself."""
    return expr._replace(twin=f"cast({expr.twin}, '{dtype}')", dtype=dtype)


def meeting(a, b):
    exact = [kind(dtype) in "biu" for dtype in (a, b)]
    if exact[0] != exact[1]:
        return b if exact[0] else a
    promoted = np.promote_types(a, b)
    return "uint64" if exact[0] and promoted.kind == "f" else promoted.name


class Program:
    def __init__(self, seed, waits=False):
        """With `waits`, the kernel writes to a pipe before some statements. Its twin does not."""
        self.pipe, self.waits = js.Pipe("i4", 1), random.Random(seed) if waits else None
        self.rng = rng = random.Random(seed)
        self.real = rng.choice(["float32", "float32", "float64"])
        if not js.current_device().has("fp64"):
            self.real = "float32"
        self.floats = [
            "float16" if js.current_device().has("fp16") else "float32",
            "float32",
            self.real,
            self.real,
        ]
        self.dtypes = [
            *rng.sample(INTS, 3),
            *self.floats[1:],
            rng.choice([*self.floats, "bool", "complex64"]),
        ]
        self.inputs = {"a": self.real, "b": rng.choice(self.dtypes), "c": rng.choice(INTS)}
        self.variables, self.indices = {}, ["i"]
        self.lines, self.helpers, self.loops = [], [], 0
        for name in ("u", "v", "w", "x"):
            value = self.expr(rng.randint(0, 2))
            self.emit(1, form(f"{name} = {{}}", None, value))
            self.variables[name] = value.dtype
        for _ in range(rng.choice([1, 1, 2, 3])):
            self.statement(1)
        for number, (name, dtype) in enumerate(self.variables.items()):
            # A wrong type would otherwise hide behind the conversion on storing.
            self.emit(1, same(f"out_{name}[i] = {name}", None))
            self.emit(1, same(f"typed[i, {number}] = isinstance({name}, np.{dtype})", None))

    def emit(self, depth, line):
        self.lines.append(form("    " * depth + "{}", None, line))

    def index(self, size):
        name = self.rng.choice(self.indices)
        return self.rng.choice(
            [f"{name} % {size}", f"-1 - {name} % {size}", str(self.rng.randrange(-size, size))]
        )

    def load(self):
        name = self.rng.choice(list(self.inputs))
        row, column = self.index(ITEMS), self.index(WIDTH)
        ways = [
            "{0}[{1}, {2}]",
            "{0}[i, {2}]",
            "{0}[{1}][{2}]",
            "{0}.T[{2}, {1}]",
            "{0}[:, {2}][{1}]",
            "{0}[::-1, ...][i][{2}]",
        ]
        ways.append(f"{{0}}[i, 1::2][{self.index(2)}]")
        return same(self.rng.choice(ways).format(name, row, column), self.inputs[name])

    def converted(self, expr, dtype):
        if kind(expr.dtype) == "c" and kind(dtype) != "c":
            expr = form("({}).imag", "float32", expr)
        if kind(expr.dtype) == "f" and kind(dtype) in "iu":  # out of range, the result is undefined
            expr = form(f"bounded({{}}, np.{expr.dtype}(0))", expr.dtype, expr)
        return Expr(f"np.{dtype}({expr.kernel})", f"cast({expr.twin}, '{dtype}')", dtype)

    def of_kind(self, depth, kinds):
        expr = self.expr(depth)
        return (
            expr
            if kind(expr.dtype) in kinds
            else self.converted(expr, self.rng.choice([d for d in self.dtypes if kind(d) in kinds]))
        )

    def pair(self, depth, kinds):
        """Two operands, cast in the twin to the type that they meet in."""
        rng, a = self.rng, self.of_kind(depth, kinds)
        if rng.random() < 0.3:
            if "f" in kinds and rng.random() < 0.4:
                b, dtype = (
                    same(f"({rng.choice([0.0, 0.1, -1.5, 3.0, 1e8])})", None),
                    meeting(a.dtype, self.real),
                )
                b = widened(b, self.real)
            else:
                literal = rng.choice([0, 1, 2, 3, -1, -7, 8, 31, 64, 200, 70000, 2**31, -(2**40), 2**63 + 5])
                fits = kind(a.dtype) in "iu" and np.iinfo(a.dtype).min <= literal <= np.iinfo(a.dtype).max
                dtype = a.dtype if fits else meeting(a.dtype, "int64" if literal < 2**63 else "uint64")
                b = same(f"({literal})", None)
        else:
            b = self.of_kind(depth, kinds)
            dtype = meeting(a.dtype, b.dtype)
        return (*((a, b) if rng.random() < 0.7 else (b, a)), dtype)

    def condition(self, depth):
        rng = self.rng
        choice = rng.random()
        if depth > 0 and choice < 0.25:
            template = rng.choice(["({} and {})", "({} or {})", "(np.bool_(not {}) ^ {})"])
            return form(template, "bool", self.condition(depth - 1), self.condition(depth - 1))
        if choice < 0.35:
            return same(
                f"np.bool_({rng.choice(self.indices)} {rng.choice(['in', 'not in'])} (1, 3, 4))", "bool"
            )
        a, b, dtype = self.pair(max(0, depth - 1), "iuf")
        if kind(dtype) == "f":  # NumPy compares integers exactly, as kernels do
            a, b = widened(a, dtype), widened(b, dtype)
        return form(f"({{}} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {{}})", "bool", a, b)

    def binary(self, depth):
        symbol = self.rng.choice("+ + - - * * / // % & | ^ << >>".split())
        kinds = "iufc" if symbol in "+-" else "iuf" if symbol in ("*", "/", "//", "%") else "iu"
        a, b, dtype = self.pair(depth, kinds)
        if symbol == "/" and kind(dtype) != "f":
            dtype = self.real
        return form(f"({{}} {symbol} {{}})", dtype, widened(a, dtype), widened(b, dtype))

    def expr(self, depth):
        rng = self.rng
        if depth <= 0:
            choice = rng.random()
            if self.variables and choice < 0.45:
                return same(*rng.choice(list(self.variables.items())))
            return self.load() if choice < 0.9 else same(f"np.int64({rng.choice(self.indices)})", "int64")
        depth -= 1
        match rng.randrange(16):
            case 0:
                a = self.of_kind(depth, "iuf")
                return form(
                    rng.choice(["(-{})", "abs({})", "np.square({})", "np.sign({})", "np.floor({})"]),
                    a.dtype,
                    a,
                )
            case 1:
                a = self.of_kind(depth, "iu")
                return form(rng.choice(["(~{})", "({} ** 2)", "({} ** 3)", "({} ** 7)"]), a.dtype, a)
            case 2:
                a = self.of_kind(depth, "f")
                return form(
                    rng.choice(["np.sqrt({})", "np.rint({})", "np.trunc({})", "np.ceil({})"]), a.dtype, a
                )
            case 3:
                return self.converted(self.expr(depth), rng.choice(self.dtypes))
            case 4:
                return self.condition(depth)
            case 5:
                a = self.expr(depth)
                return form(
                    "({} if {} else {})",
                    a.dtype,
                    a,
                    self.condition(depth),
                    self.converted(self.expr(depth), a.dtype),
                )
            case 6:
                a = self.of_kind(depth, "iuf")
                b = self.converted(self.expr(depth), a.dtype)
                return form(
                    rng.choice(["min({}, {})", "max({}, {})", "np.fmod({}, {})", "divmod({}, {})[1]"]),
                    a.dtype,
                    a,
                    b,
                )
            case 7:
                a = self.expr(depth)
                rest = [self.converted(self.expr(0), a.dtype) for _ in range(2)]
                return form(f"({{}}, {{}}, {{}})[{self.index(3)}]", a.dtype, a, *rest)
            case 8:
                body, name = self.expr(depth), f"helper{len(self.helpers)}"
                parameters = ", ".join([*self.inputs, *self.variables, *self.indices])
                self.helpers.append(form(f"def {name}({parameters}):\n    return {{}}", None, body))
                return same(f"{name}({parameters})", body.dtype)
        return self.binary(depth)

    def assigned(self, name):
        value = self.expr(self.rng.choice([1, 1, 2, 3]))
        return value if value.dtype == self.variables[name] else self.converted(value, self.variables[name])

    def block(self, depth, index=None):
        self.indices += [index] if index else []
        for _ in range(self.rng.choice([1, 1, 2])):
            self.statement(depth)
        if index:
            if self.rng.random() < 0.3:
                self.emit(
                    depth, form(f"if {{}}: {self.rng.choice(['break', 'continue'])}", None, self.condition(1))
                )
                first = len(self.lines)
                self.statement(3)
                self.lines[first:] = [
                    Expr(*("    " * depth + text.lstrip() for text in line[:2]), None)
                    for line in self.lines[first:]
                ]
            self.indices.pop()

    def statement(self, depth):
        rng = self.rng
        if self.waits and self.waits.random() < 0.5:
            self.emit(depth, Expr("pipe.write(i)", "writes.append(i)", None))
        name, other = rng.sample(list(self.variables), 2)
        dtype = self.variables[name]
        self.loops += 1
        counter = f"k{self.loops}"
        match rng.randrange(9) if depth < 3 else rng.randrange(7, 9):
            case 0 | 1:
                for keyword in ["if", *["elif"] * rng.randint(0, 2)]:
                    test = (
                        same(f"i == {rng.randrange(ITEMS)}", None)
                        if rng.random() < 0.4
                        else self.condition(2)
                    )
                    self.emit(depth, form(f"{keyword} {{}}:", None, test))
                    self.block(depth + 1)
                if rng.random() < 0.6:
                    self.emit(depth, same("else:", None))
                    self.block(depth + 1)
            case 2:
                bounds = rng.choice(["3", "i", "i, 6", "i, -2, -2", "1, 9, i + 1", "a.shape[1]", "5, i, -1"])
                self.emit(depth, same(f"for {counter} in range({bounds}):", None))
                self.block(depth + 1, counter)
            case 3:
                self.emit(depth, same(f"{counter} = 0", None))
                self.emit(depth, form(f"while {counter} < 4 and {{}}:", None, self.condition(1)))
                self.emit(depth + 1, same(f"{counter} += 1", None))
                self.block(depth + 1, counter)
            case 4:
                source = rng.choice(list(self.inputs))
                items = rng.choice(
                    [
                        "{0}[i]",
                        "{0}[:i, 2]",
                        "{0}.T[1, i::-3]",
                        "({0}[i, 0], {0}[0, 1])",
                        "reversed({0}[i, i:])",
                    ]
                )
                self.emit(depth, same(f"for {counter}, e in enumerate({items.format(source)}):", None))
                self.emit(
                    depth + 1,
                    form(f"{name} = {{}}", None, self.converted(same("e", self.inputs[source]), dtype)),
                )
                self.block(depth + 1, counter)
            case 5:
                self.emit(depth, same(f"p = js.PrivateArray((2, 3), np.{dtype}, fill_zeros=True)", None))
                self.emit(
                    depth, form(f"p[{self.index(2)}, {self.index(3)}] = {{}}", None, self.assigned(name))
                )
                self.emit(depth, same(f"{name} = p.T[{self.index(3)}][{self.index(2)}]", None))
            case 6:
                self.emit(
                    depth,
                    form(f"{name}, {other} = {{}}, {{}}", None, self.assigned(name), self.assigned(other)),
                )
            case _:
                self.emit(depth, form(f"{name} = {{}}", None, self.assigned(name)))

    def text(self, side):
        parameters = ", ".join([*self.inputs, *(f"out_{name}" for name in self.variables), "typed"])
        return "\n".join(
            [
                "def bounded(x, otherwise):\n    return x if abs(x) < 30000 else otherwise",
                *(getattr(helper, side) for helper in self.helpers),
                f"def generated(item, {parameters}):\n    i = item.get_id(0)",
                *(getattr(line, side) for line in self.lines),
            ]
        )

    def function(self, side, writes=None):
        scope = {"np": np, "js": js, "cast": cast, "pipe": self.pipe, "writes": writes}
        exec(self.text(side), scope)
        return scope["generated"]

    def values(self, dtype):
        rng = self.rng
        if kind(dtype) in "iu":
            limits = np.iinfo(dtype)
            pool = [
                0,
                1,
                2,
                3,
                7,
                64,
                limits.max,
                limits.min,
                limits.max - 1,
                *(rng.randint(limits.min, limits.max) for _ in range(4)),
            ]
            pool += [-1, -2, -9] * (kind(dtype) == "i")
        else:
            pool = [
                0.0,
                -0.0,
                1.0,
                -1.0,
                2.5,
                math.inf,
                -math.inf,
                math.nan,
                *(rng.uniform(-300, 300) for _ in range(16)),
            ]
            pool = [complex(x, rng.choice(pool)) for x in pool] if kind(dtype) == "c" else pool
        return np.array([rng.choice(pool) for _ in range(ITEMS * WIDTH)], dtype).reshape(ITEMS, WIDTH)

    def on_device(self, host):
        """The same values in a random layout."""
        match self.rng.randrange(4):
            case 0:
                return js.asarray(host.T).T
            case 1:
                return js.asarray(np.repeat(host[::-1], 2, 1))[::-1, ::2]
            case 2:
                return js.asarray(np.pad(host, 1))[1:-1, 1:-1]
        return js.asarray(host)


def check(seed, target=None, waits=False):
    """Compare one kernel on the current device with its twin, and give its image for `target`."""
    program = Program(seed, waits)
    inputs = [program.values(dtype) for dtype in program.inputs.values()]
    expected = [*(np.zeros(ITEMS, dtype) for dtype in program.variables.values()), np.zeros((ITEMS, 4), bool)]
    args = [*map(program.on_device, inputs), *map(js.asarray, expected)]
    twin = program.function("twin", writes := [])
    with np.errstate(all="ignore"):
        for i in range(ITEMS):
            twin(js.Item([ITEMS], [i]), *inputs, *expected)
    assert expected[-1].all(), f"the generator mistyped seed {seed}:\n{program.text('twin')}"
    launch = js.kernel(program.function("kernel"), check=seed % 8 == 0)[ITEMS]
    event = launch(*args)
    assert sorted(program.pipe.read(len(writes), 60) if writes else ()) == writes
    event.wait(60)
    for name, got, wanted in zip([*program.variables, "typed"], args[3:], expected, strict=True):
        np.testing.assert_array_equal(
            got.numpy(), wanted, f"{name} of seed {seed}:\n{program.text('kernel')}"
        )
    image = launch.compile(*args, target=target)
    assert image.target != "spirv" or program.real == "float64" or "fp64" not in image.aspects, (
        f"seed {seed} holds a double"
    )
    return image


def main(first, count):
    from tests.support import tools

    failures = 0
    for seed in range(first, first + count):
        print(f"seed {seed}", end="\r", flush=True)  # shows which one, should it crash
        try:
            image = check(seed, "spirv", waits=seed % 4 == 3)
            tools.validate(image.code)
            if seed % 25 == 0 and tools.available("ocloc"):
                tools.build_for_gpu(
                    image.code, "pvc" if "fp64" in image.aspects else ("tgllp", "dg2")[seed % 2]
                )
        except Exception as error:
            failures += 1
            print(f"\nFAILED seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"\n{count - failures} passed, {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
