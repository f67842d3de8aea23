"""Dataclasses and plain objects that hold arrays: as arguments, as values and as the kernel's `self`."""

import jitsycl as js
from tests.support.generator.inputs import Argument
from tests.support.generator.shapes.ndarrays.values import BLOCK, ArrayValues
from tests.support.generator.text import same

CLASSES = """
import dataclasses

@dataclasses.dataclass(frozen={frozen})
class Body:
    mass: {T}
    place: np.ndarray
    def __add__(self, other): return Body(self.mass + other.mass, (self.place - other.place) % 7)
    def __mul__(self, factor): return dataclasses.replace(self, place=self.place * factor % 7)
    def __neg__(self): return Body(place=self.place[::-1].copy(), mass=self.mass)
    def __lt__(self, other): return self.moment < other.moment
    @property
    def moment(self): return self.mass - self.place.max()
    def heavier(self, other):
        if self.mass > other.mass: return self
        return other

class Spring:
    def __init__(self, body, rest):
        self.body, self.rest = body, rest + body.mass
        if rest > 2: self.rest = rest
    def __call__(self, factor): return Body(self.rest, (self.body * factor).place)

class World:
    def __init__(self, cells, spring): self.cells, self.spring, self.unused = cells, spring, dict()
    def __getitem__(self, key): return self.cells[key]
    def deposit(self, key, body): self.cells[key, 0, :{size}] = body.place + body.mass
"""


class Dataclasses(ArrayValues):
    rebinds = True

    def __init__(self, program):
        super().__init__(program)
        p, rng, self.own = program, self.rng, (self.extent(),)
        p.define(CLASSES.format(T=self.T, size=self.own[0], frozen=rng.random() < 0.5))
        for name, extents in ("CELLS", (p.items, *BLOCK)), ("PLACE", self.own):
            p.captured[name] = Argument(host := self.data(*extents), js.asarray(host))
        p.results["CELLS"] = p.captured["CELLS"]
        world = f"World(CELLS, Spring(Body({self.T}({rng.randint(0, 5)}), PLACE), {self.T}(1)))"
        if rng.random() < 0.5:
            self.world, p.attributes["world"] = "self.world", Argument(world, world)
            p.scope.append("self")
        else:
            self.world = "world"
            p.take("world", world, world)
        self.names = ["body0", "body1"]
        for name in self.names:
            p.say(1, f"{name} = {{}}", self.made())
        p.scope += self.names
        self.sources |= dict.fromkeys(["PLACE", *(f"{name}.place" for name in self.names)], self.own)
        self.sources |= dict.fromkeys(["CELLS[i]", f"{self.world}[i]", f"{self.world}.cells[i]"], BLOCK)

    def made(self):
        ways = ["Body({0}, {1})", "Body(place={1}, mass={0})"]
        return self.of(ways, self.scalar(), self.small(self.new(self.own, 0)))

    def body(self, depth):
        """Its array is the item's own."""
        if depth <= 0:
            return same(self.rng.choice(self.names), None) if self.rng.random() < 0.8 else self.made()
        ways = ["({0} + {1})", "({0} * {2})", "(-{0})", "{0}.heavier({1})", "({0} if {1} < {0} else {1})"]
        ways += ["Spring({0}, {2})({2})", "dataclasses.replace({0}, mass={2})"]
        ways += [f"{self.world}.spring({{2}})", f"({{0}} + {self.world}.spring.body)"]
        with self.p.diverging():
            body = self.of(ways, self.body(depth - 1), self.body(0), self.scalar())
        return self.of("(lambda b: Body(b.mass % 7, b.place))({})", body) if self.is_float else body

    def expr(self, depth):
        return self.of(["{}.moment", "{}.mass", f"{{}}.place[{self.p.index(*self.own)}]"], self.body(1))

    def round(self, depth):
        p, rng = self.p, self.rng
        one, other = rng.sample(self.names, 2)
        with p.diverging():
            ways = [f"{one} = {{0}}", f"if {{1}}: {one} = {{0}}", f"{one}, {other} = {{0}}, {one}"]
            p.say(depth, rng.choice(ways), self.body(rng.randint(1, 2)), self.test())
        if rng.random() < 0.6:
            p.say(depth, f"{one}.place[:] = {{}}", self.small(self.new(self.own, 0)))
        if rng.random() < 0.5:
            p.say(depth, f"{self.world}.deposit(i, {{}})", self.body(0))
        p.maybe(depth, 0.3)
        p.keep(depth, self.expr(0))

    def statement(self, depth):
        if self.rng.random() < 0.6:
            self.p.loop(depth, self.round)
        else:
            self.round(depth)

    def finish(self):
        for name in self.names:
            self.p.note(1, self.checksum(same(f"({name}.place + {name}.mass)", None), self.own))
