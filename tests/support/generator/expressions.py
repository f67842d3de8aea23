"""Random expressions on numbers. All are exactly rounded, so results must be equal and not just close."""

import numpy as np

from tests.support.generator.text import Expr, form, kind, meeting, same, widened

WIDTH = 5


class Expressions:
    """The part of a `Program` that makes expressions."""

    def index(self, size):
        name = self.rng.choice(self.indices)
        return self.rng.choice(
            [f"{name} % {size}", f"-1 - {name} % {size}", str(self.rng.randrange(-size, size))]
        )

    def load(self):
        name = self.rng.choice(list(self.inputs))
        row, column = self.index(self.items), self.index(WIDTH)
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

    def typed(self, depth, dtype):
        expr = self.expr(depth)
        return expr if expr.dtype == dtype else self.converted(expr, dtype)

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
        if depth > 0 and (shaped := self.from_shape("condition", depth - 1)):
            return shaped
        choice = rng.random()
        if depth > 0 and choice < 0.25:
            template = rng.choice(["({} and {})", "({} or {})", "(np.bool_(not {}) ^ {})"])
            first = self.condition(depth - 1)
            with self.diverging():
                return form(template, "bool", first, self.condition(depth - 1))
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

    def conditional(self, depth, dtype=None):
        with self.diverging():
            a = self.typed(depth, dtype) if dtype else self.expr(depth)
        test = self.condition(depth)
        with self.diverging():
            return form("({} if {} else {})", a.dtype, a, test, self.converted(self.expr(depth), a.dtype))

    def expr(self, depth):
        rng = self.rng
        if shaped := self.from_shape("expr", depth - 1) if depth > 0 else self.from_shape("leaf"):
            return shaped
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
                return self.conditional(depth)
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
                body = self.expr(depth)
                return same(self.helper([form("    return {}", None, body)]), body.dtype)
        return self.binary(depth)
