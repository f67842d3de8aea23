"""Variables that hold small arrays: updated in place, aliased, swapped and carried round loops."""

import jitsycl as js
from tests.support.generator.inputs import Argument
from tests.support.generator.shapes.ndarrays.values import BLOCK, ArrayValues
from tests.support.generator.text import same


class NamedArrays(ArrayValues):
    rebinds = True

    def __init__(self, program):
        super().__init__(program)
        p, self.own = program, self.extents()
        self.names = [p.name("x") for _ in range(self.rng.randint(2, 3))]
        for name in self.names:
            p.say(1, f"{name} = {{}}", self.small(self.new(self.own, 0)))
        p.scope += self.names
        self.sources |= dict.fromkeys(self.names, self.own)

    def bindable(self):
        """What a variable may come to hold."""
        rng, name = self.rng, self.rng.choice(self.names)
        if rng.random() < 0.55:
            return self.small(self.new(self.own, rng.choice([0, 0, 1])))
        views = ["[::-1]", "[:]", *[".T"] * (self.own == self.own[::-1])]
        return same(name + (rng.choice(views) if rng.random() < 0.3 else ""), self.element)

    def stored(self, depth, extents):
        return self.operand(extents, self.rng.randint(0, 1))

    def update(self, depth):
        p, rng, name = self.p, self.rng, self.rng.choice(self.names)
        extents = tuple(rng.randint(1, n) for n in self.own[rng.randint(0, len(self.own)) :])
        target = self.view(extents, {name: self.own}) if rng.random() < 0.5 else None
        if target is None:
            target, extents = same(name, self.element), self.own
        ways = ["{0} += {1}", "{0} -= {1}", "{0} *= {1}"] + ["{0} ^= {1}"] * (not self.is_float)
        if extents:
            ways += ["{0}[...] = {1}", "{0}[:] = {1}", "np.add({0}, {1}, out={0})", "{0}.sort()"]
        # An attribute cannot be assigned to.
        way = rng.choice([way for way in ways if not (target.kernel.endswith(".T") and way[3] == " ")])
        p.say(depth, way, target, self.stored(depth, extents))
        if self.is_float:
            p.say(depth, f"{name} %= 7")

    def returned(self, depth):
        """From a helper with several returns, some of them in a loop."""
        p, rng = self.p, self.rng
        names = rng.sample(self.names, rng.randint(1, 2))

        def leave(depth, guard="if {}: "):
            parts = [self.test()] * bool(guard) + [self.bindable() for _ in names]
            p.say(depth, f"{guard}return {', '.join(['{}'] * len(names))}", *parts)

        def body(depth):
            with p.diverging():
                leave(depth)
                if rng.random() < 0.4:
                    p.loop(depth, lambda depth: (self.update(depth), leave(depth)))
                leave(depth, "")

        p.say(depth, f"{', '.join(names)} = {p.helper(p.aside(body))}")

    def step(self, depth):
        p, rng = self.p, self.rng
        one, other = rng.sample(self.names, 2)
        match rng.randrange(10):
            case 0:
                p.say(depth, f"{one} = {{}}", self.bindable())
            case 1:
                p.say(depth, f"{one}, {other} = {{}}, {one}", self.bindable())
            case 2 | 3:
                with p.diverging():
                    p.say(depth, f"if {{}}: {one} = {{}}", self.test(), self.bindable())
            case 4:
                with p.diverging():
                    p.say(
                        depth,
                        f"{one} = {{}} if {{}} else {{}}",
                        self.bindable(),
                        self.test(),
                        self.bindable(),
                    )
            case 5:
                self.returned(depth)
            case 6:
                pair = p.name("pair")
                p.say(depth, f"{pair} = {{}}, {other}", self.bindable())
                self.update(depth)
                p.say(depth, f"{one} = {pair}[{p.index(2)}]")
            case _:
                self.update(depth)

    def round(self, depth):
        for _ in range(self.rng.randint(1, 3)):
            self.step(depth)
        self.p.maybe(depth, 0.3)
        self.p.keep(depth, self.view((), dict.fromkeys(self.names, self.own)))

    def statement(self, depth):
        if self.rng.random() < 0.7:
            self.p.loop(depth, self.round)
        else:
            self.round(depth)

    def finish(self):
        self.update(1)  # which shows who is whose alias
        for name in self.names:
            self.p.say(1, f"{self.p.result(f'out_{name}', self.element, *self.own)}[i] = {name}")


class ViewsOrNew(NamedArrays):
    """The variables may also be views of an argument, in which each item has its own block."""

    def __init__(self, program):
        super().__init__(program)
        host = self.data(program.items, *BLOCK)
        program.results["blocks"] = blocks = Argument(host, js.asarray(host))
        program.take("blocks", *blocks)

    def bindable(self):
        return self.view(self.own, {"blocks[i]": BLOCK}) if self.rng.random() < 0.35 else super().bindable()

    def stored(self, depth, extents):
        """Named first, since views of an argument may not overlap in every way."""
        name = self.p.name("t")
        self.p.say(depth, f"{name} = {{}} + 0", super().stored(depth, extents))
        return same(name, self.element)
