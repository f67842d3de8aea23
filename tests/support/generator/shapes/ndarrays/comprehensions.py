"""Comprehensions and generators, in the functions that consume them."""

from tests.support.generator.shapes.ndarrays.values import Operations
from tests.support.generator.text import form, same


class Comprehensions(Operations):
    def clause(self, length, extents, depth):
        """A `for` of this many rounds, and an element of these extents that depends on it."""
        p, rng = self.p, self.rng
        counter, one, other = p.name("k"), p.name("e"), p.name("e")
        first, second = self.array((length,), 0), self.new((length,), 0)
        ways = [
            (f"{counter} in range({length})", [counter], f"<T>({counter})"),
            (f"{one} in {{1}}", [], one),
            (f"{counter}, {one} in enumerate({{0}})", [counter], one),
            (f"{one}, {other} in zip({{0}}, {{1}})", [], f"({one} - {other})"),
        ]
        header, counters, own = rng.choice(ways)
        with p.diverging(), p.seeing(p.indices, *counters):
            element = self.combined(self.array(extents, depth), self.of(own))
        return form(f"for {header}", None, first, second), element

    def created(self, extents, depth):
        clause, element = self.clause(extents[0], extents[1:], depth)
        ways = ["np.array([{} {}])", "np.array(tuple({} {}))"]
        return self.of(ways, element, clause)

    def reduced(self, extents, depth):
        p, rng = self.p, self.rng
        clause, element = self.clause(self.extent(), extents, depth)
        if not extents and rng.random() < 0.3:
            ways = ["min({} {})", "max([{} {}])", "max(({} {}), key=lambda e: e % 3)"]
            return self.of(ways, element, clause)
        if rng.random() < 0.5:
            counter = p.name("k")
            with p.diverging(), p.seeing(p.indices, counter):
                inner = f"{{}} for {counter} in range({rng.choice(['n', 'i % 3', '2'])}) if {{}}"
                clause = form(inner, None, clause, self.test())
        start = self.of(f"np.zeros({extents}, <T>)" if extents else "<T>(0)")
        return self.narrowed(
            self.of(["sum(({} {}), {})", "(sum([{} {}]) + {})"], element, clause, start), extents
        )

    def array(self, extents, depth):
        if depth > 0 and self.rng.random() < 0.5:
            return self.rng.choice([self.reduced, *[self.created] * bool(extents)])(extents, depth - 1)
        return super().array(extents, min(depth, 1))

    def new(self, extents, depth):
        return self.elementwise(extents, depth)

    def condition(self, depth):
        clause, element = self.clause(self.extent(), (), 0)
        return form(f"np.bool_({self.rng.choice(['any', 'all'])}({{}} > 2 {{}}))", "bool", element, clause)

    def statement(self, depth):
        if self.rng.random() < 0.7:
            return super().statement(depth)
        p, names = self.p, [self.p.name("t") for _ in range(self.rng.randint(2, 3))]
        clause, element = self.clause(len(names), (), 1)
        p.say(depth, f"{', '.join(names)} = {self.rng.choice(['({} {})', '[{} {}]'])}", element, clause)
        for name in names:
            p.note(depth, same(name, self.element))
