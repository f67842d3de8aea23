"""Calls of functions that `js.vectorize` and `js.guvectorize` make. The twin loops in Python."""

from tests.support.generator.shapes.ndarrays.values import ArrayValues
from tests.support.generator.text import Expr, form, same

TWINS = """
def each(function, dtype):
    def call(*args, out=None):
        typed = np.broadcast_arrays(*(cast(x, dtype) for x in args))
        result = np.empty(typed[0].shape, dtype)
        for index in np.ndindex(result.shape):
            result[index] = function(*(x[index] for x in typed))
        if out is not None:
            out[...] = result
        return result[()] if out is None else out
    return call

def filling(function):
    def call(x, s, out=None, total=None):
        out, cell = np.empty_like(x) if out is None else out, np.empty(1, x.dtype)
        function(x, s, out, cell)
        return out, cell[0]
    return call
"""
FORMULAS = ["s + t", "s * t - s", "s if s > t else t - s", "max(s, t) + abs(t)", "s // 3 - t"]


class Ufuncs(ArrayValues):
    def __init__(self, program):
        super().__init__(program)
        p, rng, T = program, self.rng, self.element
        p.definitions.append(Expr("", TWINS, None))
        self.simple, self.generalized = [p.name("mapped") for _ in range(2)], p.name("scanned")
        for name, signatures in zip(self.simple, ["", f"(['?(?, ?)', '{T}({T}, {T})'])"], strict=True):
            decorator = f"@js.vectorize{signatures.replace('?', 'boolean')}"
            p.definitions.append(Expr(decorator, f"@lambda function: each(function, '{T}')", None))
            p.define(f"def {name}(s, t):\n    return {{}}", self.small(same(f"({rng.choice(FORMULAS)})", T)))
        signature = f"'void({T}[:], {T}, {T}[:], {T}[:])', " * (rng.random() < 0.5)
        p.definitions.append(Expr(f"@js.guvectorize({signature}'(n),()->(n),()')", "@filling", None))
        p.define(
            f"def {self.generalized}(x, s, out, total):\n    total[0] = s\n    for k in range(len(x)):\n"
            f"        total[0] = {rng.choice(self.simple)}(total[0], x[k])\n        out[k] = total[0]"
        )

    def typed_operand(self, extents, depth):
        """A literal would stay a Python number in a function with no signatures."""
        operand = self.operand(extents, depth) if extents else self.scalar()
        return self.of("<T>({})", operand) if operand.kernel.isdigit() else operand

    def mapped(self, extents, depth):
        parts = [self.array(extents, depth), self.typed_operand(extents, 0)]
        self.rng.shuffle(parts)
        return self.of(f"{self.rng.choice(self.simple)}({{}}, {{}})", *parts)

    def scanned(self, extents, depth):
        x = self.array(extents or (self.extent(),), depth)
        return self.of(f"{self.generalized}({{}}, {{}})[{int(not extents)}]", x, self.scalar())

    def elementwise(self, extents, depth):
        ways = [self.mapped, self.mapped, super().elementwise, *[self.scanned] * (len(extents) < 2)]
        return self.rng.choice(ways)(extents, depth)

    def expr(self, depth):
        return self.rng.choice([self.mapped, self.scanned])((), 0)

    def statement(self, depth):
        p, rng, extents = self.p, self.rng, self.extents()
        out = p.result(p.name("out_mapped"), self.element, *extents)
        p.scope.insert(0, out)
        match rng.randrange(3):
            case 0:
                operand = self.typed_operand(extents, 1)
                step = -1 if min(extents) > 1 else 1  # 1 is not compiled in, so there is no temporary
                p.say(depth, f"{rng.choice(self.simple)}({out}[i, ::{step}], {{}}, out={out}[i])", operand)
            case 1 if len(extents) == 1:
                p.say(
                    depth, f"{self.generalized}({{}}, {{}}, {out}[i])", self.array(extents, 1), self.scalar()
                )
            case _:
                p.emit(depth, form(f"{out}[i] = {{}}", None, self.mapped(extents, rng.randint(0, 2))))
