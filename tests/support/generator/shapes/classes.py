"""Named tuples with methods of their own: made in the kernel, captured, and passed as arguments."""

from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import form, kind, same


class Objects(Shape):
    """Two variables that hold instances of a class whose two fields have one type."""

    rebinds = True
    cls = None
    special = ()  # of which each program defines some

    def __init__(self, program):
        super().__init__(program)
        p, rng, cls = program, self.rng, self.cls
        self.field = self.dtype()
        self.defined = {name for name in self.special if rng.random() < 0.7}
        self.define(cls, self.defined)
        self.constants = []
        if rng.random() < 0.6:
            p.define(f"{cls.upper()} = {self.constant(cls)}")
            self.constants.append(cls.upper())
        if rng.random() < 0.6:
            p.take(f"given_{cls.lower()}", *[self.constant(cls)] * 2)
            self.constants.append(f"given_{cls.lower()}")
        self.names = [f"{cls.lower()}{n}" for n in range(2)]
        for name in self.names:
            p.say(1, f"{name} = {{}}", self.made(0))
        p.scope += self.names

    def constant(self, cls):
        return f"{cls}({', '.join(f'np.{self.field}({self.rng.randint(0, 9)})' for _ in range(2))})"

    def formula(self, *operands):
        """Of all the operands, in a random order. No plain tuple would give the same."""
        text, *rest = self.rng.sample(operands, len(operands))
        for operand in rest:
            text = f"({text} {self.rng.choice('+-*')} {operand})"
        return text

    def define(self, cls, special):
        def pair(*more):
            return f"{cls}({self.formula('self.x', *more)}, {self.formula('self.y', 'self.x', *more[::-1])})"

        def number(*more):
            return self.formula("self.x", "self.y", *more)

        scalar = self.p.converted(same("other", "int64"), self.field)
        binary = {
            "__add__": pair("other.y"),
            "__iadd__": pair("other.x"),
            "__radd__": pair("{0}"),
            "__mul__": pair("{0}"),
            "__lt__": "self.y < other.y",
            "__eq__": "(self.x > self.y) == (other.x > other.y)",
            "__getitem__": number("{0}"),
            "__contains__": "self.x < other",
            "__call__": number("other"),
            "mixed": pair("other.x", "other.y"),
        }
        unary = {
            "__neg__": pair("self.y"),
            "__abs__": number(),
            "__len__": "3 * int(self.x > self.y)",
            "__bool__": "bool(self.x < self.y)",
            "total": number(),
            "gap": number("self.x"),
        }
        lines = [f"class {cls}(NamedTuple):", f"    x: np.{self.field}", f"    y: np.{self.field}"]
        for name, body in (binary | unary).items():
            if name in special or not name.startswith("_"):
                lines += ["    @property"] * (name == "gap")
                lines += [f"    def {name}(self{', other' * (name in binary)}): return {body}"]
        self.p.define("\n".join(lines), scalar)

    def made(self, depth):
        return form(f"{self.cls}({{}}, {{}})", None, *(self.p.typed(d, self.field) for d in (depth, 0)))

    def named(self):
        return same(self.rng.choice([*self.names, *self.constants]), None)

    def among(self, ways):
        """One of the templates whose method the class has, with preference for special methods."""
        usable = [(method, text) for method, text in ways if method is None or method in self.defined]
        return self.rng.choices(usable, [3 if method else 1 for method, _ in usable])[0][1]

    def instance(self, depth):
        if depth <= 0:
            return self.named()
        ways = [
            (None, "{0}.mixed({1})"),
            (None, "({0} if i % 3 else {1})"),
            (None, None),
            ("__add__", "({0} + {1})"),
            ("__radd__", f"({self.rng.choice(['3', 'i'])} + {{0}})"),
            ("__mul__", f"({{0}} * {self.rng.choice(['2', 'i', 'n'])})"),
            ("__neg__", "(-{0})"),
        ]
        way = self.among(ways)
        return form(way, None, self.instance(depth - 1), self.named()) if way else self.made(depth - 1)

    def number(self, depth, operand):
        ways = [(None, "{0}.x"), (None, "{0}.total()"), (None, "{0}.gap"), ("__abs__", "abs({0})")]
        ways += [("__call__", "{0}({1})"), ("__getitem__", f"{{0}}[{self.p.index(2)}]")]
        if "__getitem__" not in self.defined:
            ways.append((None, f"{{0}}[{self.p.index(2)}]"))
        return form(self.among(ways), self.field, self.instance(depth), operand)

    def leaf(self):
        return self.number(0, form("{}.y", self.field, self.named()))

    def expr(self, depth):
        if self.rng.random() < 0.15:
            return form("np.int64(len({}))", "int64", self.instance(depth))
        return self.number(depth + 1, self.p.typed(0, self.field))

    def condition(self, depth):
        truth = self.rng.choice(["not {0}", "bool({0})", "True if {0} else False"])
        ways = [("__lt__", "{0} < {1}"), ("__eq__", "{0} == {1}"), ("__bool__", truth), ("__len__", truth)]
        ways += [
            ("__contains__", f"{{2}} {self.rng.choice(['in', 'not in'])} {{0}}"),
            (None, "{0}.x < {1}.y"),
        ]
        if kind(self.field) != "f":  # a tuple takes a nan to equal itself, if it is the same object
            ways += [(None, "{0} != {1}"), (None, "{0} >= {1}")]  # inherited, whatever else is defined
        parts = self.instance(depth), self.named(), self.p.typed(0, self.field)
        return form(f"np.bool_({self.among(ways)})", "bool", *parts)

    def statement(self, depth):
        p, rng, name = self.p, self.rng, self.rng.choice(self.names)
        in_place = self.defined & {"__iadd__", "__add__"} and rng.random() < 0.4
        p.say(depth, f"{name} {'+=' if in_place else '='} {{}}", self.instance(rng.randint(1, 2)))
        p.keep(depth, self.expr(0) if rng.random() < 0.5 else self.condition(0))

    def finish(self):
        self.p.say(1, f"first, second = {self.rng.choice(self.names)}")
        self.p.note(1, self.combined(same("first", self.field), same("second", self.field)))


class SpecialMethods(Objects):
    cls = "Vector"
    special = tuple(
        f"__{name}__" for name in "add radd iadd mul neg lt eq len bool getitem contains call abs".split()
    )


class Instances(Objects):
    """`isinstance` and `match`, with a second class that differs from the first only in being another."""

    cls = "Point"

    def __init__(self, program):
        super().__init__(program)
        self.define("Other", ())
        program.take("given_other", *[self.constant("Other")] * 2)

    def subject(self):
        plain = form("({0}.x, {0}.y)", None, self.named())
        others = [same("given_other", None), same(self.constant("Other"), None), plain]
        return self.rng.choice([*others, self.named(), self.named(), self.instance(1)])

    def condition(self, depth):
        classes = self.rng.choice(["Point", "Point", "Other", "tuple", "(Other, Point)"])
        return form(f"np.bool_(isinstance({{}}, {classes}))", "bool", self.subject())

    def statement(self, depth):
        p, rng = self.p, self.rng
        super().statement(depth)
        p.say(depth, "match {}:", self.subject())
        patterns = ["Point({0}, {1})", "Point(y={0})", "Point(1 | 2 | 3, {0})", "Other({0}, _)", "({1}, {0})"]
        with p.diverging():
            for number, pattern in enumerate(rng.sample(patterns, rng.randint(1, 3))):
                bound = p.name("m"), p.name("m")
                guard = " if {}" * (rng.random() < 0.4)
                p.say(depth + 1, f"case {pattern.format(*bound)}{guard}:", p.condition(0))
                p.keep(depth + 2, same(f"({bound[0]} + np.{self.field}({number}))", self.field))
                p.maybe(depth + 2, 0.2)
            if rng.random() < 0.6:
                p.say(depth + 1, "case _:")
                p.note(depth + 2, p.expr(0))
