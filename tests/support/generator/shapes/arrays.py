"""Private arrays as values: chosen, swapped, carried round loops and made inside them."""

from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import form, same


class PrivateArrays(Shape):
    """Variables that hold arrays of one type. Several may come to hold the same array."""

    rebinds = True
    stem = None

    def __init__(self, program):
        super().__init__(program)
        self.size, self.element = self.rng.randint(2, 5), self.dtype()
        self.names = [f"{self.stem}{n}" for n in range(self.rng.randint(2, 3))]
        for name in self.names:
            self.make(1, name, self.initial)
        program.scope += self.names

    def initial(self, index):
        mark = same(f"(i + {index} * {self.rng.randint(1, 9)})", "int64")
        mark = self.p.converted(mark, self.element)
        return mark if self.rng.random() < 0.5 else self.combined(self.p.typed(0, self.element), mark)

    def make(self, depth, name, value):
        """A new array, with `value(index)` in each element."""
        p, rng = self.p, self.rng
        zeros = rng.random() < 0.3
        p.say(depth, f"{name} = js.PrivateArray({self.size}, np.{self.element}{', fill_zeros=True' * zeros})")
        if self.size == 2 and not zeros:
            p.say(depth, f"{name}[:] = ({{}}, {{}})", value(0), value(1))
        else:
            index = p.name("j")
            p.say(depth, f"for {index} in range({int(zeros)}, {self.size}):")
            p.say(depth + 1, f"{name}[{index}] = {{}}", value(index))

    def at(self, array):
        return same(f"{array}[{self.p.index(self.size)}]", self.element)

    def leaf(self):
        return self.at(self.rng.choice(self.names))

    def test(self, depth=0):
        """Often one on which neighbouring items are sure to differ."""
        p, rng = self.p, self.rng
        plain = same(f"np.bool_({rng.choice(p.indices)} % {rng.randint(2, 3)})", "bool")
        return plain if rng.random() < 0.5 else p.condition(depth)

    def expr(self, depth):
        one, other = self.rng.sample(self.names, 2)
        match self.rng.randrange(3):
            case 0:
                return form(
                    "({} if {} else {})", self.element, self.at(one), self.test(depth), self.at(other)
                )
            case 1:
                chosen = self.at(f"({one} if {{}} else {other})")
            case _:
                chosen = self.at(f"({one}, {other})[int({{}})]")
        return form(chosen.kernel, self.element, self.test(depth))

    def write(self, depth, array):
        value = self.combined(self.leaf(), self.p.typed(self.rng.randint(0, 1), self.element))
        self.p.say(depth, "{} = {}", self.at(array), value)

    def shuffle(self, depth):
        """Changes which variable holds which array."""
        p, rng = self.p, self.rng
        names = rng.sample(self.names, rng.randint(2, len(self.names)))
        rotation = f"{', '.join(names)} = {', '.join([*names[1:], names[0]])}"
        match rng.randrange(6):
            case 0:
                p.say(depth, f"if {{}}: {rotation}", self.test())
            case 1:
                p.say(depth, f"{names[0]} = {names[1]} if {{}} else {rng.choice(self.names)}", self.test())
            case 2:
                p.outlined(depth, lambda depth: p.say(depth, f"if {{}}: {rotation}", self.test()))
            case _:
                p.say(depth, rotation)

    def round(self, depth):
        self.step(depth)
        self.p.maybe(depth, 0.3)
        if self.rng.random() < 0.6:
            self.p.keep(depth, self.expr(0) if self.rng.random() < 0.5 else self.leaf())

    def statement(self, depth):
        if self.rng.random() < 0.7:
            self.p.loop(depth, self.round)
        else:
            self.round(depth)

    def finish(self):
        for name in self.names:
            self.p.note(1, self.at(name))


class ChosenArrays(PrivateArrays):
    stem = "held"

    def __init__(self, program):
        super().__init__(program)
        self.has_view = self.rng.random() < 0.5
        if self.has_view:
            program.say(1, f"view = {self.names[0]}[:]")
            program.scope.append("view")

    def in_view(self):
        return same(f"view[{self.rng.choice(self.p.indices)} % len(view)]", self.element)

    def leaf(self):
        return self.in_view() if self.has_view and self.rng.random() < 0.3 else super().leaf()

    def step(self, depth):
        p, rng = self.p, self.rng
        one, other = rng.sample(self.names, 2)
        if self.has_view and rng.random() < 0.6:
            part = rng.choice(["[:]", "[1:]", "[::-1]", "[::2]", "[i % 2 :]"])
            if rng.random() < 0.6:
                p.say(
                    depth,
                    f"view = view{rng.choice(['[1:]', '[:-1]', '[::-1]'])} if len(view) > 1 else {one}{part}",
                )
            else:
                p.say(depth, f"view = {one}{part} if {{}} else view", self.test())
            p.say(depth, "{} = {}", self.in_view(), self.combined(self.in_view(), self.leaf()))
        else:
            self.write(depth, rng.choice([one, one, f"({one} if i % 3 else {other})"]))
            self.shuffle(depth)

    def finish(self):
        super().finish()
        if self.has_view:
            self.p.note(1, self.in_view())


class FreshArrays(PrivateArrays):
    """Each step makes an array from earlier ones, which stay alive."""

    stem = "age"

    def successor(self, depth, name, sources):
        def value(index):
            earlier = [
                f"{self.rng.choice(sources)}[({index} + {n}) % {self.size}]" for n in (1, self.size - 1)
            ]
            total = self.combined(same(earlier[0], self.element), self.p.typed(0, self.element))
            return self.combined(total, same(earlier[1], self.element))

        self.make(depth, name, value)

    def step(self, depth):
        p, rng, names = self.p, self.rng, self.names
        new = p.name("new")

        def returning(result):
            def body(depth):
                self.successor(depth, new, ["old"])
                if rng.random() < 0.2:
                    p.say(depth, f"if {{}}: return {result.replace(new, 'old')}", self.test())
                p.say(depth, f"return {result}")

            with p.diverging():
                return p.helper(p.aside(body), old=names[0])

        match rng.randrange(6):
            case 0:
                p.say(depth, f"{names[0]} = {returning(new)}")
            case 1:
                p.say(depth, f"{names[0]}, {names[1]} = {returning(f'{new}, old')}")
            case 2:
                pair = p.name("pair")
                p.say(depth, f"{pair} = {returning(f'(old[0], ({new}, old))')}")
                p.say(depth, f"{names[0]}, {names[-1]} = {pair}[1]")
                p.note(depth, same(f"{pair}[0]", self.element))
            case 3:
                p.say(depth, f"{', '.join(names)} = {', '.join([returning(new), *names[:-1]])}")
            case _:
                self.successor(depth, new, names)
                for older, newer in reversed(list(zip(names[1:], names, strict=False))):
                    p.say(depth, f"{older} = {newer}")
                sometimes = f" if {{}} else {names[0]}" * (rng.random() < 0.3)
                p.say(depth, f"{names[0]} = {new}{sometimes}", self.test())
        if rng.random() < 0.3:
            self.write(depth, rng.choice(names))
        if rng.random() < 0.2:
            self.shuffle(depth)


class Records(PrivateArrays):
    """Structured arrays, packed or aligned. The variables' element is the field `f0`."""

    stem = "records"

    def __init__(self, program):
        self.fields = None
        super().__init__(program)

    def make(self, depth, name, value):
        p, rng, index = self.p, self.rng, self.p.name("j")
        if self.fields is None:
            others = rng.sample(["uint8", "int16", "int64", p.real, "complex64"], rng.randint(1, 2))
            fields = [(f"f{n}", dtype) for n, dtype in enumerate([self.element, *others])]
            self.fields = dict(rng.sample(fields, len(fields)))
            p.define(f"RECORD = np.dtype({list(self.fields.items())}, align={rng.random() < 0.3})")
        p.say(depth, f"{name} = js.PrivateArray({self.size}, RECORD)")
        p.say(depth, f"for {index} in range({self.size}):")
        parts = [p.converted(value(index), dtype) for dtype in self.fields.values()]
        p.say(depth + 1, f"{name}[{index}] = ({'{}, ' * len(parts)})", *parts)

    def at(self, array, field="f0"):
        index = self.p.index(self.size)
        return same(f"{array}[{index}]['{field}']", self.fields[field])

    def step(self, depth):
        p, rng = self.p, self.rng
        (one, other), field = rng.sample(self.names, 2), rng.choice(list(self.fields))
        if rng.random() < 0.3:
            p.say(depth, f"{one}[{p.index(self.size)}] = {other}[{p.index(self.size)}]")
        else:
            p.say(depth, "{} = {}", self.at(one, field), p.typed(1, self.fields[field]))
        if rng.random() < 0.6:
            self.shuffle(depth)
        p.keep(depth, self.at(one, rng.choice(list(self.fields))))
