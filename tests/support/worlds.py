"""Seeded random kernels that reach Python's objects in many ways, and changes to those objects."""

import random
from typing import NamedTuple

IMPORTS = """
import abc, collections, dataclasses, enum, functools, types, typing
import numpy as np
import jitsycl as js
"""


class Facet(NamedTuple):
    """`change` has a `{}` for a digit, and `value` depends on it."""

    setup: str
    change: str
    value: str


def named_tuple(name, *members):
    return "\n    ".join([f"class {name}(typing.NamedTuple):", "x: int", "y: int = 1", *members])


FACETS = [
    Facet("", "plain = {}", "plain"),
    Facet("", "typed = (1, 1.0, True, np.int8(1))[{} % 4]", "isinstance(typed, int) + 2 * (typed is True)"),
    Facet("", "signed = (0.0, -0.0)[{} % 2]", "np.copysign(1, signed)"),
    Facet("", "nested = (1, (2, ({},)))", "nested[1][1][0]"),
    Facet("listed = [0, 0]", "listed[1] = {}", "listed[1]"),
    Facet("grown = []", "grown[:] = [1] * (1 + {})", "sum(grown)"),
    Facet("rows = ([0], 1)", "rows[0][0] = {}", "rows[0][0]"),
    Facet("table = np.zeros(2, 'i8')", "table[1] = {}", "table[1]"),
    Facet("shaped = np.arange(12)", "shaped = shaped.reshape(1 + {} % 4, -1)", "shaped[-1, 0]"),
    Facet("records = np.zeros(1, [('g', 'i4')]); record = records[0]", "records['g'] = {}", "record['g']"),
    Facet("", "members = frozenset([{}, 20])", "2 in members"),
    Facet("", "part = slice({}, None)", "len((1, 2, 3, 4, 5)[part])"),
    Facet("", "span = range({})", "len(span)"),
    Facet("", "kind = np.dtype('i1 i2 i4 i8'.split()[{} % 4])", "kind.itemsize"),
    Facet("", "launch = js.NdRange(8 * (1 + {}), 8)", "launch.global_range[0]"),
    Facet("module = types.ModuleType('jitsycl_user')", "module.gain = {}", "module.gain"),
    Facet(
        "space = types.SimpleNamespace(inner=types.SimpleNamespace())", "space.inner.a = {}", "space.inner.a"
    ),
    Facet(
        "deep = last = types.SimpleNamespace()\nfor _ in range(12): last.n = last = types.SimpleNamespace()",
        "last.end = {}",
        "deep" + ".n" * 12 + ".end",
    ),
    Facet("hidden = types.SimpleNamespace()", "hidden.ab = {}", "getattr(hidden, 'a' + hidden_tail)"),
    Facet("def marked(): pass", "marked.c = {}", "marked.c"),
    Facet("", "def rebound(): return {}", "rebound()"),
    Facet("def recoded(): pass", "recoded.__code__ = (lambda: {}).__code__", "recoded()"),
    Facet("def default(x=0): return x", "default.__defaults__ = ({},)", "default()"),
    Facet("def keyword(*, x=0): return x", "keyword.__kwdefaults__['x'] = {}", "keyword()"),
    Facet("cell = (lambda x: lambda: x)(0)", "cell.__closure__[0].cell_contents = {}", "cell()"),
    Facet("", "wrapped = js.device_func(lambda: {})", "wrapped()"),
    Facet("", "def abs(x): return x + {}", "abs(-9)"),
    Facet("class Base: pass\nclass Child(Base): pass\nchild = Child()", "Base.n = {}", "child.n"),
    Facet(
        "class Shadow: n = 9\nshadow = Shadow()",
        "vars(shadow).clear(); {0} and setattr(shadow, 'n', {0})",
        "shadow.n",
    ),
    Facet(
        "class Lazy: n = property(lambda self: store['n'])\nlazy, store = Lazy(), {}",
        "store['n'] = {}",
        "lazy.n",
    ),
    Facet(
        "class Any:\n def __getattr__(self, name): return kept[name]\nany_, kept = Any(), {}",
        "kept['q'] = {}",
        "any_.q",
    ),
    Facet("class Tool: pass\ntool = Tool()", "Tool.use = lambda self, n: n + {}", "tool.use(zero)"),
    Facet(
        "class Gain:\n def __call__(self, n): return n + self.g\ngain = Gain()", "gain.g = {}", "gain(zero)"
    ),
    Facet(
        "@dataclasses.dataclass\nclass State: n: int\ncurrent, wanted = State(0), State(2)",
        "current.n = {}",
        "current == wanted",
    ),
    Facet(
        "class Box:\n def __len__(self): return len(box_items)\nbox = Box()",
        "box_items = {{n: n for n in range({})}}",
        "len(box) + bool(box)",
    ),
    Facet(
        "class One: pass\nclass Two: pass\nmorph = One()",
        "morph.__class__ = (One, Two)[{} % 2]",
        "isinstance(morph, Two)",
    ),
    Facet("first = object()", "second = (first, object())[{} % 2]", "first is second"),
    Facet("class Unit(float): pass\nunit = Unit(2)", "unit.scale = {}", "unit * unit.scale"),
    Facet("", "Colour = enum.Enum('Colour', list('abcde'[:1 + {}]))", "len(Colour)"),
    Facet("", "Level = enum.IntEnum('Level', dict(TOP={}))", "Level.TOP + zero"),
    Facet("proxy = types.MappingProxyType(behind := {})", "behind['k'] = {}", "proxy['k']"),
    Facet(named_tuple("Added"), "Added.__add__ = lambda a, b: a.x + b.y + {}", "Added(zero) + Added(2)"),
    Facet(
        named_tuple("Sized"),
        "Sized.__len__ = lambda _: 5; {} % 2 or delattr(Sized, '__len__')",
        "len(Sized(zero))",
    ),
    Facet(named_tuple("Filled"), "Filled.__new__.__defaults__ = ({},)", "Filled(zero).y"),
    Facet(named_tuple("Area"), "Area.size = property(lambda p: p.x + {})", "Area(zero).size"),
    Facet("", "Order = collections.namedtuple('Order', ('x y', 'y x')[{} % 2])", "Order(zero, 3).x"),
    Facet(
        named_tuple("Matched") + "\ndef matched(p):\n match p:\n  case Matched(a, _): return a",
        "Matched.__match_args__ = ('x', 'y')[:: (-1) ** {}]",
        "matched(Matched(zero, 4))",
    ),
    Facet(
        "class Count:\n def __index__(self): return self.n\ncount = Count()",
        "count.n = 1 + {}",
        "len((1, 2, 3, 4, 5)[count:]) + 10 * len(js.PrivateArray((count, 2), 'i4'))",
    ),
    Facet(
        "class Text:\n def __str__(self): return str(self.n)\ntext = Text()",
        "text.n = {}",
        "'%s' % text == '0'",
    ),
    Facet(
        "from numpy import dtype\nclass Typed: pass\ntyped_ = Typed()",
        "typed_.dtype = dtype('i1 i2 i4 i8'.split()[{} % 4])",
        "dtype(typed_).itemsize",
    ),
    Facet("layout = np.dtype('i4, i4')", "layout.names = 'ab'[:: (-1) ** {}]", "layout.names[0] == 'a'"),
    Facet(named_tuple("Passed"), "Passed.total = lambda p: p.x + {}", "passed.total()"),
]


class World:
    def __init__(self, seed, count=6):
        """Consecutive seeds go through all facets."""
        self.rng = random.Random(seed)
        shuffled = random.Random(seed * count // len(FACETS)).sample(FACETS, len(FACETS))
        self.facets = [shuffled[(seed * count + n) % len(FACETS)] for n in range(count)]
        self.scope = {"__name__": "world", "hidden_tail": "b"}
        exec(IMPORTS + named_tuple("Passed"), self.scope)
        for facet in self.facets:
            exec(f"{facet.setup}\n{facet.change.format(0)}", self.scope)
        stores = "".join(f"\n    out[{n}] = {facet.value}" for n, facet in enumerate(self.facets))
        exec(f"def read(item, out, zero, passed):{stores}", self.scope)
        self.function, self.arguments = self.scope["read"], (0, self.scope["Passed"](1))

    def changes(self):
        """Each facet changes, and some change back."""
        for facet in self.rng.sample(self.facets, len(self.facets)):
            for digit in (self.rng.choice([1, 2, 3]), *[0] * (self.rng.random() < 0.3)):
                exec(text := facet.change.format(digit), self.scope)
                yield text

    def in_python(self):
        out = [0] * len(self.facets)
        self.function(None, out, *self.arguments)
        return [int(value) for value in out]
