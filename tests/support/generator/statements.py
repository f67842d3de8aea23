"""Random statements. `depth` is the indentation, and bounds the nesting too."""

import re

from tests.support.generator.text import Expr, rebound, same

DEEPEST = 3


class Statements:
    """The part of a `Program` that makes statements."""

    def assigned(self, name):
        return self.typed(
            self.rng.choice([0, 1, 1, 2] if self.shapes else [1, 1, 2, 3]), self.variables[name]
        )

    def note(self, depth, value):
        """Folds a value into a checksum, since a later assignment would hide it in a variable."""
        self.say(depth, "seen = seen * 31 + {}", self.converted(value, "int64"))

    def keep(self, depth, value):
        """Notes a value, often by way of a variable, through which it feeds other code."""
        if self.rng.random() < 0.4:
            alike = [name for name, dtype in self.variables.items() if dtype == value.dtype]
            name = self.rng.choice(alike or list(self.variables))
            self.say(depth, f"{name} = {{}}", value if alike else self.converted(value, self.variables[name]))
            value = same(name, self.variables[name])
        self.note(depth, value)

    def few(self, bounds):
        """Bounds in terms of `i`, kept small however many items there are."""
        return re.sub(r"(?<!\[)\bi\b", "(i % 8)", bounds) if self.shapes else bounds

    def maybe(self, depth, chance=0.4):
        if self.room > 0 and self.rng.random() < chance:
            self.statement(depth)

    def block(self, depth, index=None):
        with self.diverging(), self.seeing(self.indices, *[index] * bool(index)):
            for _ in range(self.rng.choice([1, 1, 2]) if self.room > 0 else 1):
                self.statement(depth)
            if index and self.rng.random() < 0.3:
                self.say(depth, f"if {{}}: {self.rng.choice(['break', 'continue'])}", self.condition(1))
                self.statement(depth, simple=True)

    def loop(self, depth, body, uniform=None):
        """A loop of several rounds. `body` is called with its depth."""
        rng, counter = self.rng, self.name("k")
        uniform = rng.random() < 0.5 if uniform is None else uniform
        rounds = rng.choice(["n", "n", "n + 1", "3", "shared[0]"] if uniform else ["i % 5", "n - i % 3"])
        if rng.random() < 0.7:
            self.say(depth, f"for {counter} in range(int({rounds})):")
        else:
            self.say(depth, f"{counter} = 0")
            self.say(depth, f"while {counter} < {rounds}:")
            self.say(depth + 1, f"{counter} += 1")
        with self.diverging(not uniform), self.seeing(self.indices, counter):
            body(depth + 1)
            if rng.random() < 0.2:
                with self.diverging():
                    # Items that leave early would miss the next round's group operations.
                    way = "continue" if self.group else rng.choice(["break", "continue"])
                    self.say(depth + 1, f"if {{}}: {way}", self.condition(0))
                    self.statement(depth + 1, simple=True)

    def outlined(self, depth, body):
        """Puts what `body` says into a helper, which returns the names that it assigns."""
        lines = self.aside(body)
        names = ", ".join(rebound(self.visible(), lines))
        call = self.helper([*lines, same(f"    return {names}", None)])
        self.say(depth, f"{names} = {call}" if names else call)

    def placed(self, depth, shape):
        """A statement of this shape: as it is, in a helper, in a loop or on one side of a branch."""
        match self.rng.randrange(8):
            case 0 | 1:
                self.outlined(depth, shape.statement)
            case 2:
                self.loop(depth, shape.statement, uniform=shape.needs_group or None)
            case 3 if not shape.needs_group:
                self.say(depth, "if {}:", self.condition(0))
                with self.diverging():
                    shape.statement(depth + 1)
            case _:
                shape.statement(depth)

    def statement(self, depth, simple=False):
        rng = self.rng
        if self.waits and self.waits.random() < 0.5:
            self.emit(depth, Expr("pipe.write(i)", "writes.append(i)", None))
        self.room -= 1
        simple = simple or self.room < 0
        shapes = [shape for shape in self.shapes if self.uniform or not shape.needs_group]
        if shapes and not simple and depth <= DEEPEST and rng.random() < 0.5:
            rng.choice(shapes).statement(depth)
        else:
            self.plain_statement(depth, simple or depth >= DEEPEST)

    def plain_statement(self, depth, simple):
        rng = self.rng
        name, other = rng.sample(list(self.variables), 2)
        dtype = self.variables[name]
        counter = self.name("k")
        match rng.randrange(7, 9) if simple else rng.randrange(9):
            case 0 | 1:
                for keyword in ["if", *["elif"] * rng.randint(0, 2)]:
                    with self.diverging(keyword == "elif"):
                        is_one = rng.random() < 0.4
                        test = (
                            same(f"i == {rng.randrange(self.items)}", None) if is_one else self.condition(2)
                        )
                    self.say(depth, f"{keyword} {{}}:", test)
                    self.block(depth + 1)
                if rng.random() < 0.6:
                    self.say(depth, "else:")
                    self.block(depth + 1)
            case 2:
                bounds = rng.choice(["3", "i", "i, 6", "i, -2, -2", "1, 9, i + 1", "a.shape[1]", "5, i, -1"])
                self.say(depth, f"for {counter} in range({self.few(bounds)}):")
                self.block(depth + 1, counter)
            case 3:
                self.say(depth, f"{counter} = 0")
                with self.diverging():
                    self.say(depth, f"while {counter} < 4 and {{}}:", self.condition(1))
                self.say(depth + 1, f"{counter} += 1")
                self.block(depth + 1, counter)
            case 4:
                source = rng.choice(list(self.inputs))
                ways = ["{0}[i]", "{0}[:i, 2]", "{0}.T[1, i::-3]", "({0}[i, 0], {0}[0, 1])"]
                items = self.few(rng.choice([*ways, "reversed({0}[i, i:])"]).format(source))
                self.say(depth, f"for {counter}, e in enumerate({items}):")
                self.say(depth + 1, f"{name} = {{}}", self.converted(same("e", self.inputs[source]), dtype))
                self.block(depth + 1, counter)
            case 5:
                self.say(depth, f"p = js.PrivateArray((2, 3), np.{dtype}, fill_zeros=True)")
                self.say(depth, f"p[{self.index(2)}, {self.index(3)}] = {{}}", self.assigned(name))
                self.say(depth, f"{name} = p.T[{self.index(3)}][{self.index(2)}]")
            case 6:
                self.say(depth, f"{name}, {other} = {{}}, {{}}", self.assigned(name), self.assigned(other))
            case _:
                self.say(depth, f"{name} = {{}}", self.assigned(name))
