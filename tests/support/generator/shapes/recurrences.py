"""Variables that hand their values on to each other in a loop, from a start that all items share."""

import itertools

from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import Expr, form, same


class Recurrences(Shape):
    def start(self, dtype):
        rng = self.rng
        shared = [f"shared[{rng.randrange(4)}]"] * 4 + ["n", "n", str(rng.randrange(3))]
        return self.p.converted(same(rng.choice(shared), "int64"), dtype)

    def statement(self, depth):
        p, rng, dtype = self.p, self.rng, self.dtype()
        if rng.random() < 0.04:
            return self.long_register(depth)
        names = [p.name("r") for _ in range(rng.choice([2, 2, 2, 3, 3, 4, 7]))]
        terms, total = [same(name, dtype) for name in names], p.name("total")
        for name in names:
            p.say(depth, f"{name} = {{}}", self.start(dtype))
        p.say(depth, f"{total} = np.{dtype}(0)")

        def body(depth):
            new = self.combined(terms[0], rng.choice(terms[1:]))
            if rng.random() < 0.25:
                new = self.combined(new, rng.choice([self.start(dtype), p.typed(0, dtype)]))
            if rng.random() < 0.6:
                p.say(depth, f"{', '.join(names)} = {', '.join(names[1:])}, {{}}", new)
            else:
                spare = p.name("t")
                p.say(depth, f"{spare} = {{}}", new)
                for name, following in zip(names, [*names[1:], spare], strict=True):
                    p.say(depth, f"{name} = {following}")
            # The loop must hold something of the item's own, or the vectorizer has no work in it.
            own = p.converted(p.load(), dtype) if rng.random() < 0.5 else p.typed(1, dtype)
            used = form("({} * {})", dtype, rng.choice(terms), own)
            p.say(depth, f"{total} = {{}}", self.combined(same(total, dtype), used))
            p.maybe(depth, 0.25)

        p.loop(depth, body, uniform=rng.random() < 0.8)
        p.keep(depth, same(total, dtype))
        if rng.random() < 0.5:
            p.note(depth, rng.choice(terms))

    def long_register(self, depth):
        """The variables start as integers, and learn one after another that they are floats."""
        p, counter = self.p, self.p.name("k")
        names = [p.name("r") for _ in range(self.rng.randint(20, 70))]
        for name in names:
            p.say(depth, f"{name} = {{}}", Expr("0", f"np.{p.real}(0)", p.real))
        p.say(depth, f"for {counter} in range(n + {len(names) - 2}):")
        for name, following in itertools.pairwise(names):
            p.say(depth + 1, f"{name} = {following}")
        p.say(depth + 1, f"{names[-1]} = np.{p.real}({counter} + i)")
        p.keep(depth, same(names[0], p.real))
