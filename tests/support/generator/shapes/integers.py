"""Python's own integers, where the exact result fits 64 bits although a constant or a type does not."""

import numpy as np

import jitsycl as js
from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import form, same

HUGE = ["2**64", "2**64 + 1", "2**64 + 5", "2**65", "2**70", "10**30", "-(2**70)", "-(2**64)", "-(2**63) - 1"]


def exact(template, dtype, *parts):
    """NumPy raises in the twin unless the result fits, so nothing here relies on wrapping."""
    return form(f"np.{dtype}({template})", dtype, *parts)


class HugeConstants(Shape):
    def __init__(self, program):
        super().__init__(program)
        program.define("MODULUS, MASK = 2**64, 2**64 - 1")

    def expr(self, depth):
        p, rng = self.p, self.rng
        x = p.typed(depth, rng.choice(["int64", "uint64", self.dtype("iu")]))
        match rng.randrange(6):
            case 0:
                return exact(
                    rng.choice(["int({}) // 2**70", "int({}) // 2**64", "int({}) // 10**30"]), "int64", x
                )
            case 1:
                return exact(f"int({{}}) % ({rng.choice(HUGE[1:6])})", "uint64", p.converted(x, "uint64"))
        mixed = f"(int({{}}) * {rng.getrandbits(rng.choice([20, 63, 64])) | 1} + {rng.getrandbits(62)})"
        reduction = rng.choice(["% 2**64", "% MODULUS", "& (2**64 - 1)", "& MASK"])
        after = rng.choice(["", "", " >> 33", " % 1000"])
        return exact(f"({rng.choice(['int({})', mixed])} {reduction}){after}", "uint64", x)

    def condition(self, depth):
        rng = self.rng
        sides = [rng.choice(["{}", "int({})"]), rng.choice(HUGE)]
        symbol = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        return form(
            f"np.bool_({f' {symbol} '.join(rng.sample(sides, 2))})", "bool", self.p.of_kind(depth, "iu")
        )

    def statement(self, depth):
        p, rng = self.p, self.rng
        if rng.random() < 0.3:
            counter = p.name("k")
            bounds = rng.choice(["2**64", "MODULUS", "1, 2**70", "i % 3, 2**64 + 2, 2"])
            p.say(depth, f"for {counter} in range({bounds}):")
            p.say(depth + 1, f"if {counter} > {rng.choice(['n', 'i % 4'])}: break")
            p.note(depth + 1, same(counter, "int64"))
            p.block(depth + 1, counter)
        else:
            p.keep(depth, self.expr(1) if rng.random() < 0.7 else self.condition(0))


class Unsigned(Shape):
    """`int()` of a uint64, and a uint64 that meets a negative number."""

    def __init__(self, program):
        super().__init__(program)
        rng, rows = self.rng, program.items
        table = np.array(
            [[rng.getrandbits(rng.choice([8, 40, 64, 64])) for _ in range(3)] for _ in range(rows)], "u8"
        )
        program.take("wide", table, js.asarray(table))
        program.take("halved", table >> 1, js.asarray(table >> 1))

    def leaf(self):
        return same(f"wide[i, {self.p.index(3)}]", "uint64")

    def small(self, depth):
        """Below 2**63."""
        if self.rng.random() < 0.6:
            return same(f"halved[i, {self.p.index(3)}]", "uint64")
        return form("({} >> np.uint64(1))", "uint64", self.p.typed(depth, "uint64"))

    def expr(self, depth):
        rng = self.rng
        if rng.random() < 0.3:
            any_size = rng.choice([self.leaf(), self.p.typed(depth, "uint64")])
            return exact(f"int({{}}) >> {rng.choice([1, 33, 33, 63])}", "int64", any_size)
        way = rng.choice(["{}", "abs({})", "{} // 4", "{} // 1000", "{} % 7", "{} >> 3", "max({}, 0)"])
        return exact(way.format("(int({}) - int({}))"), "int64", self.small(depth), self.small(0))

    def condition(self, depth):
        symbol = self.rng.choice(["<", ">", ">="])
        return form(f"np.bool_(int({{}}) - int({{}}) {symbol} 0)", "bool", self.small(depth), self.small(0))

    def statement(self, depth):
        p, rng = self.p, self.rng
        if rng.random() < 0.6:
            return p.keep(depth, self.expr(1) if rng.random() < 0.7 else self.condition(0))
        best, value = p.name("best"), p.name("t")
        p.say(depth, f"{best} = -1")

        def body(depth):
            p.say(depth, f"{value} = {{}}", self.small(1))
            p.say(depth, f"if {value} > {best}: {best} = {value}")
            p.maybe(depth, 0.2)

        if rng.random() < 0.4:
            p.say(depth, f"for {value} in halved[i, : i % 4]:")
            p.say(depth + 1, f"if {value} > {best}: {best} = {value}")
        else:
            p.loop(depth, body)
        p.keep(depth, same(f"np.int64({best})", "int64"))
        p.note(depth, same(f"np.bool_({best} < 0)", "bool"))
