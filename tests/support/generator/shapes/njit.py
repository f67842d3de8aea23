"""Helpers that are decorated for Numba. The twin spells out the conversions that Numba would make."""

from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import Expr, form, kind, same, widened

NARROW = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]


def in_numba(a, symbol, b):
    """Numba works in 64 bits, which are signed if either operand is, or for a shift if the first is."""
    deciding = [a] if symbol in ("<<", ">>") else [a, b]
    dtype = "int64" if any(kind(operand.dtype) == "i" for operand in deciding) else "uint64"
    return form(f"({{}} {symbol} {{}})", dtype, widened(a, dtype), widened(b, dtype))


class NumbaHelpers(Shape):
    def __init__(self, program):
        super().__init__(program)
        program.definitions.append(Expr("import numba", "", None))
        self.helpers = [self.define() for _ in range(self.rng.randint(1, 2))]

    def formula(self, parameters):
        rng = self.rng
        value = in_numba(parameters[0], rng.choice("++**-"), parameters[1])
        if value.dtype == "uint64" and rng.random() < 0.5:
            value = in_numba(value, rng.choice("+*^"), rng.choice(parameters))
            return in_numba(value, ">>", same(str(rng.randint(0, 9)), "int64"))
        for _ in range(rng.randint(1, 2)):
            literal = same(str(rng.randint(1, 9)), "int64")
            symbol = rng.choice(["+", "-", "*", "^", "//", "%", ">>", "<<"])
            value = in_numba(value, symbol, rng.choice([literal, *parameters * (symbol in "+-*^")]))
        return value

    def define(self):
        """Gives the helper's name, and the types of the arguments to call it with."""
        p, rng, name = self.p, self.rng, self.p.name("jitted")
        given = [rng.choice(NARROW)] * 2 if rng.random() < 0.6 else rng.sample(NARROW, 2)
        signed = rng.random() < 0.35
        taken = [rng.choice([dtype, rng.choice(NARROW), "int64"]) for dtype in given] if signed else given
        if signed and rng.random() < 0.3:
            taken, result, lines = [p.real] * 2, p.real, []
            value = same(f"s {rng.choice('*+')} t", p.real)
        else:
            value, lines = self.formula([same(*pair) for pair in zip("st", taken, strict=True)]), []
            if value.dtype == "int64" and rng.random() < 0.3:
                total = in_numba(same("total", "int64"), "+", same("s", taken[0]))
                lines = [form("total = {}", None, value), form("for _ in range(3): total = {}", None, total)]
                value = same("total", "int64")
            result = rng.choice([*NARROW, "int64"]) if signed else value.dtype
        signature = f"('{result}({', '.join(taken)})')" * signed
        entry = f"    s, t = cast(s, '{taken[0]}'), cast(t, '{taken[1]}')"
        p.definitions.append(
            Expr(f"@numba.njit{signature}\ndef {name}(s, t):", f"def {name}(s, t):\n{entry}", None)
        )
        for line in [*lines, form("return {}", None, widened(value, result))]:
            p.define("    {}", line)
        return name, given, result

    def expr(self, depth):
        name, given, result = self.rng.choice(self.helpers)
        call = form(f"{name}({{}}, {{}})", result, self.p.typed(depth, given[0]), self.p.typed(0, given[1]))
        return self.p.converted(call, result)
