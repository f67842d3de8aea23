"""One seed's kernel and twin: their text, what is in scope as it grows, and their arguments."""

import contextlib
import math
import random
from typing import NamedTuple

import numpy as np

import jitsycl as js
from tests.support.generator import inputs
from tests.support.generator.expressions import WIDTH, Expressions
from tests.support.generator.inputs import Argument
from tests.support.generator.shapes import SHAPES
from tests.support.generator.statements import Statements
from tests.support.generator.text import INTS, form, mentioned, same

# Enough to engage a CPU's vectorizer, and some that leave it a remainder.
RANGES = [64, 64, 64, 61, 67, 80]
ND_RANGES = [(64, 64), (64, 32), (64, 16), (60, 20), (66, 33), (63, 7), (70, 70)]


class Program(Expressions, Statements):
    def __init__(self, seed, waits=False, shapes=()):
        """With `waits`, the kernel writes to a pipe before some statements. Its twin does not.

        Tests name seeds that once found faults, so without `shapes` a seed must keep its program.
        """
        self.pipe, self.waits = js.Pipe("i4", 1), random.Random(seed) if waits else None
        self.rng = rng = random.Random(seed)
        device = js.current_device()
        self.real = rng.choice(["float32", "float32", "float64"])
        if not device.has("fp64"):
            self.real = "float32"
        floats = ["float16" if device.has("fp16") else "float32", "float32", self.real, self.real]
        self.dtypes = [*rng.sample(INTS, 3), *floats[1:], rng.choice([*floats, "bool", "complex64"])]
        self.inputs = {"a": self.real, "b": rng.choice(self.dtypes), "c": rng.choice(INTS)}
        self.variables, self.indices, self.scope = {}, ["i"], []
        self.lines, self.definitions, self.enclosing, self.names = [], [], [], 0
        self.arguments, self.results = {}, {}
        self.tolerances = {}  # of the results that need not be exact
        self.captured, self.attributes = {}, {}  # globals, and those of `self` if the kernel is a method
        self.items, self.group, self.shapes = 8, None, []
        self.uniform = True  # whether all items of a work-group reach the code that is being made
        self.room = math.inf  # for further statements that nest: it bounds the cost of a seed

        if shapes:
            self.mix([SHAPES[name] for name in sorted(shapes)])
        else:
            for name in ("u", "v", "w", "x"):
                self.declare(name, rng.randint(0, 2))
            for _ in range(rng.choice([1, 1, 2, 3])):
                self.statement(1)
        self.store()
        tables = {name: inputs.values(rng, dtype, (self.items, WIDTH)) for name, dtype in self.inputs.items()}
        tables = {name: Argument(host, inputs.on_device(rng, host)) for name, host in tables.items()}
        self.arguments = tables | self.arguments

    def mix(self, classes):
        rng = self.rng
        self.items = rng.choice(RANGES)
        if any(shape.needs_group for shape in classes) or rng.random() < 0.1:
            self.items, self.group = rng.choice(ND_RANGES)
            self.say(1, "group, lid = item.get_group(), item.get_local_id(0)")
            self.scope += ["group", "lid"]
        rounds, shared = rng.randint(3, 5), np.array([rng.randint(2, 5) for _ in range(4)])
        self.take("n", rounds, rounds)
        self.take("shared", shared, js.asarray(shared))
        self.say(1, "seen = np.int64(0)")
        self.scope.append("seen")
        for name in ("u", "v", "w"):
            self.declare(name, rng.choice([0, 0, 1]))
        for shape in classes:
            self.shapes.append(shape(self))
        for shape in rng.sample(self.shapes, len(self.shapes)):
            self.room = 3 if len(self.shapes) == 1 else 1
            self.placed(1, shape)
            self.maybe(1, 0.7)
        for shape in self.shapes:
            shape.finish()

    def declare(self, name, depth):
        value = self.expr(depth)
        self.say(1, f"{name} = {{}}", value)
        self.variables[name] = value.dtype

    def store(self):
        for number, (name, dtype) in enumerate(self.variables.items()):
            self.say(1, f"{self.result(f'out_{name}', dtype)}[i] = {name}")
            # A wrong type would otherwise hide behind the conversion on storing.
            self.say(1, f"typed[i, {number}] = isinstance({name}, np.{dtype})")
        self.result("typed", "bool", len(self.variables))
        if self.shapes:
            self.say(1, f"{self.result('out_seen', 'int64')}[i] = seen")
        for shape in self.shapes:
            shape.last()

    def take(self, name, twin, kernel):
        self.arguments[name] = Argument(twin, kernel)
        self.scope.append(name)

    def result(self, name, dtype, *row):
        host = np.zeros((self.items, *row), dtype)
        self.arguments[name] = self.results[name] = Argument(host, js.asarray(host))
        return name

    def from_shape(self, hook, *args):
        """Now and then, what one of the shapes offers in place of a plain expression."""
        if self.shapes and self.rng.random() < 0.3:
            return getattr(self.rng.choice(self.shapes), hook)(*args)
        return None

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def visible(self):
        return list(dict.fromkeys([*self.inputs, *self.variables, *self.indices, *self.scope]))

    @contextlib.contextmanager
    def setting(self, attribute, value):
        before = getattr(self, attribute)
        setattr(self, attribute, value)
        yield
        setattr(self, attribute, before)

    def diverging(self, really=True):
        """For code that only some items of a group may reach."""
        return self.setting("uniform", self.uniform and not really)

    @contextlib.contextmanager
    def seeing(self, names, *added):
        names.extend(added)
        yield
        del names[len(names) - len(added) :]

    def emit(self, depth, line):
        self.lines.append(form("    " * depth + "{}", None, line))

    def say(self, depth, template, *parts):
        self.emit(depth, form(template, None, *parts))

    def aside(self, body):
        """The lines that `body` says, as those of a function of their own."""
        with self.setting("lines", []):
            body(1)
            return self.lines

    def define(self, template, *parts):
        self.definitions.append(form(template, None, *parts))

    def helper(self, lines, **given):
        """Defines a function of these lines, and gives its call. Names in scope are passed along."""
        name, names = self.name("helper"), mentioned(self.visible(), lines) if self.shapes else self.visible()
        self.define(f"def {name}({', '.join([*given, *names])}):")
        self.definitions += lines
        return f"{name}({', '.join([*given.values(), *names])})"

    def text(self, side):
        parameters = [*["self"] * bool(self.attributes), "item", *self.arguments]
        kernel = [same(f"def generated({', '.join(parameters)}):", None)]
        kernel += [same("    i = item.get_id(0)", None), *self.lines]
        if self.enclosing:
            inner = [form("    {}", None, line) for line in (*self.enclosing, *kernel)]
            kernel = [
                same("def make():", None),
                *inner,
                same("    return generated\ngenerated = make()", None),
            ]
        bounded = "def bounded(x, otherwise):\n    return x if abs(x) < 30000 else otherwise"
        return "\n".join([bounded, *(getattr(line, side) for line in (*self.definitions, *kernel))])

    def instantiate(self, side, decorate=lambda function: function, **names):
        """The function and its arguments. One that is given as text is made of the program's classes."""
        scope = {"__name__": "generated", "np": np, "NamedTuple": NamedTuple, **names}
        scope |= {name: getattr(array, side) for name, array in self.captured.items()}
        exec(self.text(side), scope)

        def value(argument):
            given = getattr(argument, side)
            return eval(given, scope) if isinstance(given, str) else given

        function = decorate(scope["generated"])
        if self.attributes:
            owner = type("Owner", (), {"generated": function})()
            vars(owner).update({name: value(attribute) for name, attribute in self.attributes.items()})
            function = owner.generated
        return function, list(map(value, self.arguments.values()))
