"""Random expressions on small arrays, of any wanted extents."""

import math

import numpy as np

from tests.support.generator import inputs
from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import Expr, form, kind, same

LONGEST = 4
BLOCK = (LONGEST, LONGEST + 1)


class ArrayValues(Shape):
    """All arrays have one element type. Floats hold small whole numbers, so any order of a sum is exact."""

    kinds = "iuf"

    def __init__(self, program):
        super().__init__(program)
        p, self.element = program, self.dtype(self.kinds)
        self.is_float, self.T = kind(self.element) == "f", f"np.{self.element}"
        given, table, host = p.name("given"), p.name("TABLE"), self.data(p.items, *BLOCK)
        p.take(given, host, inputs.on_device(self.rng, host))
        p.define(f"{table} = np.array({self.data(*BLOCK).tolist()}, {self.T})")
        self.sources = {f"{given}[i]": BLOCK, table: BLOCK}  # what expressions may read, with its extents

    def data(self, *extents):
        low = 0 if kind(self.element) == "u" else -8
        numbers = [self.rng.randint(low, 8) for _ in range(math.prod(extents))]
        return np.array(numbers, self.element).reshape(extents)

    def of(self, templates, *parts):
        """One of the templates, filled in. `<T>` stands for the element type."""
        template = templates if isinstance(templates, str) else self.rng.choice(templates)
        return form(template.replace("<T>", self.T), self.element, *parts)

    def small(self, value):
        return self.of(["np.fmod({}, 7)", "({} % 7)"], value) if self.is_float else value

    def narrowed(self, value, extents):
        """In the element type, which a sum or an index does not have."""
        if extents:
            return self.of("{}.astype(<T>)", value)
        return self.p.converted(value._replace(dtype="int64"), self.element)

    def extent(self):
        return self.rng.choice([1, 2, 2, 3, 3, 3, LONGEST])

    def extents(self):
        return tuple(self.extent() for _ in range(self.rng.choice([1, 1, 2])))

    def span(self, length, whole):
        """A slice that takes `length` of `whole` elements."""
        step = self.rng.choice([s for s in (1, 1, 1, -1, 2, -2) if (length - 1) * abs(s) < whole])
        low = self.rng.randrange(whole - (length - 1) * abs(step))
        high = low + (length - 1) * abs(step)
        if step < 0:
            return f"{high if high < whole - 1 else ''}:{low - 1 if low else ''}:{step}"
        return f"{low or ''}:{high + 1 if high < whole - 1 else ''}{':2' * (step == 2)}"

    def view(self, extents, sources=None):
        """A part of one of the sources, or None if none is large enough."""
        rng, ways = self.rng, []
        for name, whole in (sources or self.sources).items():
            for text, sizes in [(name, whole), (f"{name}.T", whole[::-1])][: len(whole)]:
                if sizes == extents:
                    ways += [text] * 3
                if len(sizes) >= len(extents):
                    kept = dict(
                        zip(sorted(rng.sample(range(len(sizes)), len(extents))), extents, strict=True)
                    )
                    if all(length <= sizes[axis] for axis, length in kept.items()):
                        keys = [
                            self.span(kept[axis], size) if axis in kept else self.p.index(size)
                            for axis, size in enumerate(sizes)
                        ]
                        ways.append(f"{text}[{', '.join(keys)}]")
        return same(rng.choice(ways), self.element) if ways else None

    def scalar(self):
        """A number from the rest of the program."""
        if self.is_float:
            return self.p.converted(form("{} % 7", "int64", self.p.typed(0, "int64")), self.element)
        return self.p.typed(0, self.element)

    def array(self, extents, depth):
        """It may be a view, so it is only to be read. Without extents it is a number."""
        if depth <= 0:
            return self.view(extents)
        ways = [self.elementwise] * 3 + [self.reduced, self.product]
        ways += [self.created, self.rearranged, self.ordered] * bool(extents)
        return self.rng.choice(ways)(extents, depth - 1)

    def new(self, extents, depth):
        """An array that shares its memory with no other."""
        way = self.rng.choice([self.elementwise, self.elementwise, self.created, None])
        if way:
            return way(extents, depth)
        return self.of(["{}.copy()", "np.array({})", "{}.astype(<T>)", "(+{})"], self.array(extents, depth))

    def operand(self, extents, depth):
        """Something that broadcasts to these extents."""
        rng = self.rng
        if rng.random() < 0.2:
            return self.scalar() if rng.random() < 0.6 else same(str(rng.randint(1, 5)), self.element)
        if len(extents) == 2 and rng.random() < 0.25:
            return self.of("{}[:, None]", self.array(extents[:1], depth))
        kept = extents[rng.choice([0, 0, 1]) if len(extents) == 2 else 0 :]
        return self.array(tuple(1 if rng.random() < 0.1 else n for n in kept), depth)

    def mask(self, extents, depth):
        symbol = self.rng.choice(["<", "<=", ">", ">=", "!=", "=="])
        test = form(f"({{}} {symbol} {{}})", "bool", self.array(extents, depth), self.operand(extents, 0))
        if self.rng.random() < 0.25:
            template = self.rng.choice(["({} & {})", "({} | ~{})", "np.logical_xor({}, {})"])
            return form(template, "bool", test, self.mask(extents, 0))
        return test

    def elementwise(self, extents, depth):
        rng, a = self.rng, self.array(extents, depth)
        match rng.randrange(8):
            case 0:
                return self.of(["(-{})", "abs({})", "np.sign({})", "({} // 3)", "({} % 5)"], a)
            case 1:
                parts = self.mask(extents, 0), a, self.operand(extents, 0)
                return self.of("np.where({}, {}, {})" if extents else "<T>(np.where({}, {}, {}))", *parts)
            case 2:
                ways = ["np.clip({}, 1, {})", "np.clip({}, {}, 6)", "np.clip({}, None, {})"]
                return self.of(ways + ["{}.clip(min={})"] * bool(extents), a, self.operand(extents, 0))
            case 3:
                ways = ["({} * {})", "np.multiply({}, {})", "({} ** 2 - {})"]
                return self.small(self.of(ways, a, self.operand(extents, depth)))
        ways = ["({} + {})", "({} - {})", "np.minimum({}, {})", "np.maximum({}, {})", "np.subtract({}, {})"]
        ways += ["({} ^ {})", "({} | {})"] * (not self.is_float)
        return self.of(ways, *rng.sample([a, self.operand(extents, rng.randint(0, depth))], 2))

    def created(self, extents, depth):
        rng, (rows, *rest) = self.rng, extents
        match rng.randrange(6):
            case 0:
                return self.of(f"np.{rng.choice(['zeros', 'ones'])}({extents}, <T>)")
            case 1:
                return self.of(f"np.full({extents}, {{}}, <T>)", self.operand(extents, depth))
            case 2:
                ways = ["np.zeros_like({0})", "np.ones_like({0})", "np.full_like({0}, {1})"]
                return self.of(ways, self.array(extents, 0), self.scalar())
            case 3 if rest:
                return self.of(f"np.eye({rows}, {rest[0]}, {rng.randint(-1, 1)}, <T>)")
            case 3:
                return self.of([f"np.arange({rows}, dtype=<T>)", f"np.arange({rows}, 0, -1).astype(<T>)"])
        parts = [self.array(tuple(rest), depth if n == 0 else 0) for n in range(rows)]
        return self.of([f"np.array([{'{}, ' * rows}])", f"np.array(({'{}, ' * rows}), <T>)"], *parts)

    def rearranged(self, extents, depth):
        size = math.prod(extents)
        if len(extents) == 2:
            ways = [
                "{}.T",
                "np.transpose({})",
                f"{{}}.reshape{extents}",
                f"np.reshape({{}}, (-1, {extents[1]}))",
            ]
            return self.of(ways, self.array(extents[::-1], depth))
        if self.rng.random() < 0.3:
            return self.of(["{}[::-1]", "np.diag(np.diag({}))"], self.array(extents, depth))
        rows = self.rng.choice([n for n in range(1, size + 1) if size % n == 0])
        ways = ["{}.ravel()", "{}.flatten()", "{}.reshape(-1)"]
        return self.of(ways, self.array((rows, size // rows), depth))

    def ordered(self, extents, depth):
        a, axis = self.array(extents, depth), self.rng.randrange(-1, len(extents))
        ways = ["np.sort({}, AXIS)", "np.argsort({}, AXIS, kind='stable')", "{}.cumsum(AXIS)"]
        return self.narrowed(self.of(self.rng.choice(ways).replace("AXIS", str(axis)), a), extents)

    def reduced(self, extents, depth):
        rng = self.rng
        if len(extents) == 2:
            a = self.of("{}[:, None]", self.array((extents[0], length := self.extent()), depth))
            a, axis = self.of("({} - {})", a, self.array((extents[1], length), 0)), "axis=2"
            return self.narrowed(self.of([f"{{}}.{name}({axis})" for name in ("sum", "max")], a), extents)
        axis = rng.randrange(2)
        whole = (*extents[:axis], self.extent(), *extents[axis:]) if extents else self.extents()
        keyword = f"axis={axis - rng.choice([0, 2])}" * bool(extents)
        name = rng.choice("sum sum min max argmin argmax any all prod median".split())
        a = self.mask(whole, depth) if name in ("any", "all") else self.array(whole, depth)
        if name == "median":  # twice which is whole
            a = self.of(f"(np.median(({{}} % 16).astype(np.float32), {keyword}) * 2)", a)
        elif name == "prod" and self.is_float:
            a = self.small(self.of(f"({{}} % 3).prod({keyword})", a))
        else:
            a = self.of([f"{{}}.{name}({keyword})", f"np.{name}({{}}, {keyword})"], a)
        return self.narrowed(a, extents)

    def product(self, extents, depth):
        rng, inner = self.rng, self.extent()
        ways, cut = (
            ["({} @ {})", "np.dot({}, {})", "{}.dot({})"],
            rng.randrange(2) if len(extents) == 1 else 1,
        )
        left, right = (*extents[:cut], inner), (inner, *extents[cut:])
        if rng.random() < 0.4:
            if not extents:
                return self.narrowed(self.of("np.trace({})", self.array((inner, self.extent()), depth)), ())
            if extents[-1] == 3:
                ways, left, right = "np.cross({}, {})", extents, (3,)
            elif len(extents) == 2:
                ways, left, right = "np.outer({}, {})", extents[:1], extents[1:]
        return self.small(self.of(ways, self.array(left, depth), self.array(right, 0)))

    def checksum(self, array, extents):
        """A number that depends on every element and on its place."""
        weights = f"np.arange(1, {2 * math.prod(extents)}, 2).reshape({extents})"
        return form(f"({{}}.astype(np.int64) * {weights}).sum()", "int64", array)

    def observe(self, depth, array, extents):
        """Notes an array's elements, and its type."""
        name = self.p.name("t")
        self.p.say(depth, f"{name} = {{}}", array)
        self.p.keep(depth, self.checksum(same(name, None), extents))
        self.p.note(depth, Expr(f"{name}.dtype == {self.T}", "True", "bool"))

    def test(self):
        """Often one on which neighbouring items are sure to differ."""
        p, rng = self.p, self.rng
        plain = same(f"{rng.choice(p.indices)} % {rng.randint(2, 3)} == 1", "bool")
        return plain if rng.random() < 0.6 else p.condition(0)

    def leaf(self):
        return self.view(())

    def expr(self, depth):
        return self.array((), min(depth, 1) + 1)

    def condition(self, depth):
        return form(self.rng.choice(["{}.any()", "np.all({})"]), "bool", self.mask(self.extents(), 0))


class Operations(ArrayValues):
    """Deep expressions, which are named or stored."""

    def __init__(self, program):
        super().__init__(program)
        program.scope.append("item")

    def statement(self, depth):
        p, extents = self.p, self.extents()
        value = self.array(extents, self.rng.randint(1, 3))
        if self.rng.random() < 0.5:
            return self.observe(depth, value, extents)
        out = p.result(p.name("out_array"), self.element, *extents)
        p.scope.insert(0, out)
        return p.say(depth, f"{out}[{self.rng.choice(['i', 'item.get_id()'])}] = {{}}", value)
