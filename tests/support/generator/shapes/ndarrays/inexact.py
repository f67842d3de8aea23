"""`np.linalg` and special functions. Their results feed nothing else, and are compared with a tolerance."""

from tests.support.generator.shapes.ndarrays.values import ArrayValues
from tests.support.generator.text import form

TOLERANCES = {"float32": 1e-3, "float64": 1e-9}


class Inexact(ArrayValues):
    """A subclass's `formula` gives a result and its extents."""

    def dtype(self, kinds):
        return self.p.real

    def fraction(self, extents):
        """Between 0 and 1, and at neither end."""
        return self.of("(({} % 7 + 1) / 8)", self.array(extents, self.rng.randint(0, 1)))

    def statement(self, depth):
        p, (value, extents) = self.p, self.formula(depth)
        out = p.result(p.name("out_close"), self.element, *extents)
        p.tolerances[out] = TOLERANCES[self.element]
        p.scope.insert(0, out)
        p.say(depth, f"{out}[i] += {{}}", value)


class LinearAlgebra(Inexact):
    def formula(self, depth):
        p, rng, n = self.p, self.rng, self.extent()
        name, vector, matrix = p.name("m"), (n,), (n, n)
        # A dominant diagonal keeps it well conditioned, and its symmetric part positive definite.
        p.say(depth, f"{name} = {{}} + {n + 1} * np.eye({n})", self.fraction(matrix))
        general, symmetric = name + rng.choice(["", ".T", "[::-1]"]), f"{name} + {name}.T"
        ways = [
            (f"np.linalg.solve({general}, {{}})", vector),
            (f"np.linalg.solve({general}, {{}})", matrix),
            (f"np.linalg.inv({general}) @ {{}}", matrix),
            (f"np.linalg.det({general})", ()),
            (f"np.linalg.cholesky({symmetric})", matrix),
            (f"np.linalg.eigvalsh({symmetric})", vector),
            (f"(lambda w, v: v * np.sqrt(w) @ v.T)(*np.linalg.eigh({symmetric}))", matrix),
            (f"(lambda u, s, vh: u * s**2 @ vh)(*np.linalg.svd({general}))", matrix),
            (f"np.linalg.norm({general}, {rng.choice(['None', '1', '2', 'np.inf'])})", ()),
            (f"np.linalg.norm({general} - {{}}, axis={rng.randrange(2)})", vector),
            (f"{general}.mean({rng.randrange(2)})", vector),
        ]
        template, extents = rng.choice(ways)
        return self.of(template, self.fraction(extents)), extents


class SpecialFunctions(Inexact):
    def __init__(self, program):
        super().__init__(program)
        program.define(f"from scipy import special\nKNOTS = np.array([0.2, 0.25, 0.5, 0.8], {self.T})")

    def formula(self, depth):
        rng = self.rng
        extents = self.extents() if rng.random() < 0.7 else ()
        unary = "erf erfc erfinv gamma gammaln psi expit logit i0 i1 j0 j1 y0 y1 k0 k1".split()
        ways = [f"special.{name}({{0}})" for name in rng.sample(unary, 4)]
        ways += ["special.xlogy({0}, {1})", "np.sinc({0} * 3)", "np.polyval({2}, {0})"]
        ways += ["np.interp({0}, KNOTS, {2})", "np.interp({0}, KNOTS, {2}, left=-1, right=2)"]
        ways += ["np.searchsorted(KNOTS, {0})", "KNOTS.searchsorted({0}, side='right')"]
        parts = self.fraction(extents), self.fraction(extents[1:]), self.fraction((4,))
        return form(rng.choice(ways), self.element, *parts), extents
