"""Other ways to bind a name: inner functions and their captured variables, `:=` and chained assignment."""

import contextlib

from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import form, same


class Closures(Shape):
    def __init__(self, program):
        super().__init__(program)
        p, rng, self.gain = program, self.rng, self.dtype()
        self.functions = {}  # the types of each one's parameter and result
        p.enclosing.append(same(f"gain = np.{self.gain}({rng.randint(2, 9)})", None))
        value = p.expr(0)
        p.say(1, "kept = {}", value)
        self.kept = {"kept": value.dtype}
        p.scope += ["gain", "kept"]
        # Two closures of one code object, which differ only in what they captured.
        body = self.combined(same("t * factor", self.gain), same("factor", self.gain))
        p.define("def scaler(factor):\n    return lambda t: {}", body)
        for name in ("scaled", "rescaled"):
            p.define(f"{name} = scaler(np.{self.gain}({rng.randint(2, 99)}))")
            self.functions[name] = self.gain, self.gain

    def leaf(self):
        return same("gain", self.gain)

    def call(self, name, depth):
        parameter, result = self.functions[name]
        return form(f"{name}({{}})", result, self.p.typed(depth, parameter))

    @contextlib.contextmanager
    def inside(self, captured):
        """An inner function may capture only what is assigned in one place: the rest is refused by design."""
        p = self.p
        with (
            p.diverging(),
            p.setting("variables", self.kept | captured),
            p.setting("indices", ["i"]),
            p.setting("shapes", [shape for shape in p.shapes if not shape.rebinds]),
        ):
            yield

    def body(self, parameter, dtype):
        p = self.p
        outer = [same(*pair) for pair in p.variables.items() if pair[0] != parameter]
        outer = p.converted(self.rng.choice(outer), dtype)
        return self.combined(self.combined(same(parameter, dtype), outer), p.typed(1, dtype))

    def expr(self, depth):
        p = self.p
        if self.rng.random() < 0.25:
            parameter, dtype = p.name("t"), self.dtype()
            with self.inside({parameter: dtype}):
                body = self.body(parameter, dtype)
            return form(f"(lambda {parameter}: {{}})({{}})", dtype, body, p.typed(0, dtype))
        usable = [name for name in self.functions if name.endswith("scaled") or name in p.scope]
        return self.call(self.rng.choice(usable), depth)

    def statement(self, depth):
        p, rng, dtype = self.p, self.rng, self.dtype()
        name, parameter, recent, value = p.name("inner"), p.name("t"), p.name("recent"), p.expr(1)
        p.say(depth, f"{recent} = {{}}", value)
        with self.inside({parameter: dtype, recent: value.dtype}):
            if rng.random() < 0.5:
                p.say(depth, f"{name} = lambda {parameter}: {{}}", self.body(parameter, dtype))
            else:
                p.say(depth, f"def {name}({parameter}):")
                if rng.random() < 0.5:
                    p.say(depth + 1, f"if {{}}: return {parameter}", p.condition(0))
                p.say(depth + 1, "return {}", self.body(parameter, dtype))
        self.functions[name] = dtype, dtype
        with p.seeing(p.scope, name):
            p.maybe(depth, 0.6)
            if rng.random() < 0.3:
                p.loop(depth, lambda depth: p.keep(depth, self.call(name, 0)))
            else:
                p.keep(depth, self.call(name, 1))


class Walrus(Shape):
    rebinds = True

    def __init__(self, program):
        super().__init__(program)
        self.element = self.dtype()
        program.scope.append(program.result("out_chained", self.element, 2))

    def expr(self, depth):
        p, rng = self.p, self.rng
        if rng.random() < 0.4:
            name, dtype = rng.choice(list(p.variables.items()))
            return form(f"({name} := {{}})", dtype, p.typed(depth, dtype))
        name, value = p.name("y"), p.of_kind(depth, "iuf")
        return self.combined(
            form(f"({name} := {{}})", value.dtype, value), same(f"{name} * {name}", value.dtype)
        )

    def statement(self, depth):
        p, rng, name = self.p, self.rng, self.p.name("y")
        value = p.typed(1, self.element)
        match rng.randrange(5):
            case 0:
                p.say(depth, f"if ({name} := {{}}) > {rng.randrange(4)}:", value)
                p.block(depth + 1)
            case 1:
                counter = p.name("k")
                p.say(depth, f"{name}, {counter} = {{}}, i % 3", value)
                p.say(depth, f"while ({counter} := {counter} + 1) < n:")
                p.block(depth + 1, counter)
            case 2:
                p.keep(depth, self.expr(1))
                p.say(depth, f"out_chained[i, ({p.name('y')} := {p.index(2)})] = ({name} := {{}})", value)
            case _:
                alike = [other for other, dtype in p.variables.items() if dtype == self.element]
                targets = [name, f"out_chained[i, {p.index(2)}]", *alike[:1]]
                p.say(depth, f"{' = '.join(rng.sample(targets, len(targets)))} = {{}}", value)
        p.keep(depth, same(name, self.element))
