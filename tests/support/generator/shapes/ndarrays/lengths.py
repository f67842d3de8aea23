"""Expressions on views whose length only the running kernel knows, and which overlap their target."""

import jitsycl as js
from tests.support.generator import inputs
from tests.support.generator.shapes.ndarrays.values import ArrayValues
from tests.support.generator.text import form, same

ROWS, SHIFT = 3, 3


class AnyLength(ArrayValues):
    def __init__(self, program):
        super().__init__(program)
        p, self.width = program, self.rng.choice([5, 9, 23, 40])
        host = self.data(p.items, ROWS, self.width)
        p.results["lines"] = lines = inputs.Argument(host, inputs.on_device(self.rng, host))
        p.take("lines", *lines)
        p.take("weights", host := self.data(self.width), js.asarray(host))

    def length(self, depth):
        """Names a length of at least 1."""
        name, most = self.p.name("length"), self.width - SHIFT
        ways = [f"1 + {self.rng.choice(self.p.indices)} * 7 % {most}", f"lines.shape[2] - {SHIFT}"]
        self.p.say(depth, f"{name} = {self.rng.choice(ways)}")
        return name

    def part(self, length, shift, rows):
        return same(f"lines[i, {rows}, {shift}:{shift} + {length}]", self.element)

    def formula(self, length, shifts, rows, depth):
        """Its views of `lines` start at one of `shifts`."""
        rng = self.rng
        if depth <= 0:
            if rng.random() < 0.25:
                return self.of([f"weights[:{length}]", f"weights[::-1][:{length}]"])
            return self.part(length, rng.choice(shifts), rows or self.p.index(ROWS))
        a, b = (self.formula(length, shifts, rows, d) for d in (depth - 1, rng.randrange(depth)))
        ways = ["({0} + {1})", "({0} - {1} * {2})", "np.maximum({0}, {1})", "np.where({0} > {2}, {1}, {2})"]
        ways += [f"({{0}} * np.arange({length}).astype(<T>))", "({0} - {1}.max())", "({0} * {1})"]
        number = self.scalar() if rng.random() < 0.6 else self.of(f"lines[i, {self.p.index(ROWS)}, 2]")
        return self.small(self.of(ways, a, b, number))

    def statement(self, depth):
        p, rng = self.p, self.rng
        length, shift = self.length(depth), rng.randint(0, SHIFT)
        # With all sources to one side of the target, either a forward or a backward pass is right.
        shifts = rng.choice([range(shift + 1), range(shift, SHIFT + 1)])
        rows = rng.choice([None, None, None, ":", "1:"])
        target = self.part(length, shift, rows or p.index(ROWS))
        ways = ["{0} = {1}", "{0} += {1}", "{0} -= {1}", "{0} *= {1}", "np.subtract({1}, {0}, out={0})"]
        p.say(depth, rng.choice(ways), target, self.formula(length, shifts, rows, rng.randint(0, 2)))
        if self.is_float:
            p.say(depth, "lines[i] %= 7")
        ways = ["{0}.sum()", "np.min({0})", "{0}.argmax()", "({0} @ {1})", "({0} > {1}).sum()", "max({0})"]
        parts = [self.formula(length, range(SHIFT + 1), None, d) for d in (1, 0)]
        p.keep(depth, self.narrowed(form(rng.choice(ways), None, *parts), ()))
