"""Barriers, group operations and local memory, in control flow that all items of a group follow."""

from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import Expr, form, same

BARRIER = "js.group_barrier(group)"
SEEN = same("(seen % 101)", "int64")  # differs from round to round, so that a stale read shows
VOTES = ["any_of_group", "all_of_group", "none_of_group"]


class GroupShape(Shape):
    """Control flow round a subclass's `step`, which is a statement that needs the whole group."""

    needs_group = True

    def vote(self, test):
        """Most conditions hold for some items and not for others, which would settle every vote."""
        rng, vote = self.rng, self.rng.choice(VOTES)
        if rng.random() < 0.7:
            few = f"lid == ({rng.choice([*self.p.indices[1:], 'n'])} + {rng.randrange(4)}) % {self.p.group}"
            test = form(
                f"(not {few} or {{}})" if vote == "all_of_group" else f"({few} and {{}})", "bool", test
            )
        return form(f"np.bool_(js.{vote}(group, {{}}))", "bool", test)

    def agreed(self, counter="n"):
        """A condition that is the same for all items of the group."""
        p, rng = self.p, self.rng
        match rng.randrange(5):
            case 0:
                return same(f"({counter} + shared[{rng.randrange(4)}]) % {rng.randint(2, 3)} == 0", "bool")
            case 1:
                return form(f"js.group_broadcast(group, {{}}, {counter} % {p.group})", "bool", p.condition(0))
            case 2:
                return form("js.reduce_over_group(group, {}) % 3 != 0", "bool", p.typed(0, "int64"))
        with p.diverging():
            return self.vote(p.condition(0))

    def header(self, depth, counter, left):
        """The start of a loop that all items leave together, up to its body."""
        p, rng = self.p, self.rng
        way = rng.randrange(8)
        if way == 0:
            return p.say(depth, f"for {counter} in range(n):")
        p.say(depth, f"{counter} = 0")
        busy = rng.choice(["js.any_of_group(group, {0} > 0)", "not js.all_of_group(group, {0} <= 0)"])
        busy = rng.choice([busy, busy, "js.reduce_over_group(group, {0}, 'max') > 0"]).format(left)
        tests = [f"{counter} < n", "True", busy, f"{busy} and {counter} < 4", f"{counter} < 2 or {busy}"]
        tests += [f"{counter} < n and {{}}", f"{counter} < 2 or ({{}} and {counter} < 5)"]
        p.say(depth, f"while {tests[way - 1]}:", self.agreed(counter))
        p.say(depth + 1, f"{counter} += 1")
        if tests[way - 1] == "True":
            p.say(depth + 1, f"if {rng.choice([f'{counter} > n', f'not ({busy})'])}: break")

    def loop(self, depth):
        p, rng = self.p, self.rng
        counter, left = p.name("k"), p.name("left")
        # Each item has its own amount of work, and idles in the rounds that the others still need.
        p.say(depth, f"{left} = (i + {rng.randrange(5)}) % {rng.randint(3, 5)}")
        self.header(depth, counter, left)
        with p.seeing(p.indices, counter):
            p.maybe(depth + 1, 0.3)
            self.step(depth + 1)
            if rng.random() < 0.3:
                p.say(depth + 1, "if {}: break", self.agreed(counter))
            p.maybe(depth + 1, 0.3)
            with p.diverging():
                if rng.random() < 0.7:
                    p.say(depth + 1, f"if {left} <= 0: continue")
                p.say(depth + 1, f"{left} -= 1")
                if rng.random() < 0.4:
                    p.say(depth + 1, "if {}: continue", p.condition(0))
                    p.statement(depth + 1)
                if rng.random() < 0.5:
                    p.note(depth + 1, same(counter, "int64"))
        if rng.random() < 0.3:
            p.say(depth, "else:")
            self.step(depth + 1)
        p.note(depth, same(f"{counter} * 8 + {left}", "int64"))

    def statement(self, depth):
        p = self.p
        match self.rng.randrange(8):
            case 0:
                self.step(depth)
            case 1:
                p.say(depth, "if {}:", self.agreed())
                self.step(depth + 1)
                p.maybe(depth + 1)
                if self.rng.random() < 0.5:
                    p.say(depth, "else:")
                    self.step(depth + 1)
            case _:
                self.loop(depth)

    def local(self, depth, name, dtype):
        size = self.p.group
        made = Expr(
            f"js.LocalAccessor({size}, np.{dtype})", f"group.local('{name}', {size}, '{dtype}')", None
        )
        self.p.say(depth, f"{name} = {{}}", made)

    def neighbour(self):
        size, index = self.p.group, self.rng.choice(self.p.indices)
        return self.rng.choice([f"{size - 1} - lid", f"(lid + 1) % {size}", f"(lid + {index}) % {size}", "0"])


class Groups(GroupShape):
    def operation(self, value):
        """Only integers are combined: the order of a sum of floats is the device's to choose."""
        p, rng = self.p, self.rng
        if rng.random() < 0.25:
            source = rng.choice(["", f", {rng.randrange(p.group)}", ", n"])
            return form(f"js.group_broadcast(group, {{}}{source})", value.dtype, value)
        function = rng.choice(["reduce", "reduce", "inclusive_scan", "exclusive_scan"])
        op = rng.choice(["", "", "", *(f", '{op}'" for op in "add mul min max and or xor".split())])
        if rng.random() < 0.08:
            op = p.name("combine")
            p.define(f"def {op}(s, t):\n    return {rng.choice(['s + t', 's ^ t', 's if s > t else t'])}")
            op = f", {op}" + f", np.{value.dtype}(1)" * (function == "exclusive_scan")
        return form(f"js.{function}_over_group(group, {{}}{op})", value.dtype, value)

    def tail(self, depth):
        """A helper that ends in an operation just after paths meet, which CPython copies into each path."""
        p, rng, dtype = self.p, self.rng, self.dtype("iu")
        result = None

        def body(depth):
            nonlocal result
            match rng.randrange(4):
                case 0:
                    with p.diverging():
                        test = form(
                            f"{{}} {rng.choice(['and', 'or'])} {{}}", "bool", *map(p.condition, (0, 0))
                        )
                    result = form(f"np.bool_(js.{rng.choice(VOTES)}(group, {{}}))", "bool", test)
                case 1:
                    for line in (form("if {}:", None, p.condition(0)), same("else:", None)):
                        p.emit(depth, line)
                        p.say(depth + 1, "t = {}", p.typed(0, dtype))
                    result = self.operation(same("t", dtype))
                case _:
                    result = self.operation(p.conditional(0, dtype))
            p.say(depth, "return {}", result)

        call = p.helper(p.aside(body))
        return same(call, result.dtype)

    def expr(self, depth):
        if not self.p.uniform:
            return None
        if self.rng.random() < 0.35:
            return self.tail(depth)
        return self.operation(self.p.typed(depth, self.dtype("iu")))

    def condition(self, depth):
        if not self.p.uniform:
            return None
        with self.p.diverging():
            return self.vote(self.p.condition(depth))

    def step(self, depth):
        p = self.p
        match self.rng.randrange(6):
            case 0 | 1:
                name, dtype = p.name("cells"), self.dtype()
                self.local(depth, name, dtype)
                p.say(
                    depth, f"{name}[lid] = {{}}", self.combined(p.typed(1, dtype), p.converted(SEEN, dtype))
                )
                p.say(depth, BARRIER)
                p.keep(depth, same(f"{name}[{self.neighbour()}]", dtype))
                p.say(depth, BARRIER)
            case 2:
                p.keep(depth, self.condition(0))
            case _:
                p.keep(depth, self.expr(self.rng.randint(0, 1)))

    def last(self):
        if self.rng.random() < 0.3:
            value = self.operation(self.p.conditional(0, self.dtype("iu")))
            self.p.say(1, f"{self.p.result('out_tail', value.dtype)}[i] = {{}}", value)


class Returns(Groups):
    """Items that return while others go on to group operations, once the other results are stored."""

    def last(self):
        p, rng = self.p, self.rng
        out, depth = p.result("out_late", "int64"), 1
        if rng.random() < 0.6:
            self.rounds(depth)
            depth += 1
        for _ in range(rng.randint(1, 2)):
            with p.diverging():
                guards = [f"i >= {p.items} - n", "lid < n", f"(lid + {out}[i]) % 5 == 1", "{}"]
                p.say(depth, f"if {rng.choice(guards)}: return", p.condition(0))
            if rng.random() < 0.3:
                p.say(depth, BARRIER)
            if loops := rng.random() < 0.4:
                self.rounds(depth)
            value = self.condition(0) if rng.random() < 0.25 else self.expr(0)
            p.say(depth + loops, f"{out}[i] = {out}[i] * 31 + {{}}", p.converted(value, "int64"))

    def rounds(self, depth):
        p, counter = self.p, self.p.name("k")
        if self.rng.random() < 0.4:
            return p.say(depth, f"for {counter} in range(n):")
        p.say(depth, f"{counter} = 0")
        p.say(depth, f"while js.any_of_group(group, {counter} < {self.rng.choice(['i', 'shared[1]'])} % 4):")
        return p.say(depth + 1, f"{counter} += 1")


class Ballots(Groups):
    """A count of votes through ballots, which comes to the same with sub-groups of any size."""

    def __init__(self, program):
        super().__init__(program)
        program.say(1, "sub = {}", Expr("item.get_sub_group()", "None", None))
        program.scope += ["sub"]
        program.define(
            "def count_votes(group, sub, test):\n"
            "    votes, own = js.group_ballot(sub, test), np.uint64(1) << np.uint64(sub.get_local_id())\n"
            "    is_first = votes & (own | own - np.uint64(1)) == own\n"
            "    return np.int64(js.reduce_over_group(group, votes.bit_count() if is_first else 0))"
        )

    def expr(self, depth):
        if not self.p.uniform or self.p.group > 64:  # on PoCL, that would be one sub-group
            return super().expr(depth)
        with self.p.diverging():
            test = self.p.condition(depth)
        by_sum = f"js.reduce_over_group(group, np.int64(bool({test[1]})))"
        return Expr(f"count_votes(group, sub, {test[0]})", by_sum, "int64")

    def last(self):
        pass


class LocalArrays(GroupShape):
    """Local arrays that take turns. Between steps all may read `front`, and `back[lid]` is an item's own."""

    rebinds = True

    def __init__(self, program):
        super().__init__(program)
        p, self.element = program, self.dtype()
        self.names = ["front", "back", "spare"][: self.rng.randint(2, 3)]
        for name in self.names:
            self.local(1, name, self.element)
            p.say(1, f"{name}[lid] = {{}}", p.typed(0, self.element))
        p.say(1, BARRIER)
        p.scope += self.names

    def leaf(self):
        view = self.rng.choice(["front", "front", "front[::-1]"])
        return same(f"{view}[{self.neighbour()}]", self.element)

    def expr(self, depth):
        one, other = self.rng.sample(self.names, 2)
        template = self.rng.choice(
            [f"({one} if {{}} else {other})[lid]", f"({one}, {other})[int({{}})][lid]"]
        )
        return form(template, self.element, self.p.condition(depth))

    def step(self, depth):
        p, rng, names = self.p, self.rng, self.names
        if len(names) == 3 and rng.random() < 0.4:
            p.say(depth, "if {}: back, spare = spare, back", self.agreed())
        p.say(depth, "back[lid] = {}", self.combined(self.leaf(), p.typed(1, self.element)))
        p.say(depth, BARRIER)
        p.say(depth, f"{', '.join(names)} = {', '.join([*names[1:], names[0]])}")
        p.keep(depth, rng.choice([self.leaf(), self.expr(0)]))

    def finish(self):
        for name in self.names:
            self.p.note(1, same(f"{name}[lid]", self.element))
