"""Two arguments that share memory. Each item keeps to its own block, so that none races with another."""

import jitsycl as js
from tests.support.generator import inputs
from tests.support.generator.shapes.base import Shape
from tests.support.generator.text import form, same

ROWS, COLUMNS = 3, 5
NAMES = ["this", "that"]


class Aliases(Shape):
    def __init__(self, program):
        super().__init__(program)
        p, rng, self.element = program, self.rng, self.dtype()
        host = inputs.values(rng, self.element, (p.items, ROWS + 1, COLUMNS + 2))
        # A launch on NumPy arrays blocks, so nobody would read its pipe.
        on_host = rng.random() < 0.25 and not p.waits
        whole = p.results["whole"] = inputs.Argument(host, host.copy() if on_host else js.asarray(host))
        backwards = rng.random() < 0.15
        views = []
        for _ in range(rng.choice([1, 2, 2])):
            row, column = rng.choice([0, 0, 1]), rng.randrange(3)
            views.append([side[:, row : row + ROWS, column : column + COLUMNS] for side in whole])
        if backwards:
            views.append([side[:, :, ::-1] for side in views[-1]])
        p.take("this", *views[0])
        p.take("that", *views[-1])

    def row(self, name):
        return self.rng.choice(["{}[i, {}]", "{}[i][{}]"]).format(name, self.p.index(ROWS))

    def leaf(self):
        return same(f"{self.row(self.rng.choice(NAMES))}[{self.p.index(COLUMNS)}]", self.element)

    def statement(self, depth):
        p, rng = self.p, self.rng
        target, source = rng.sample(NAMES, 2)
        parts = rng.choice([("1:", ":-1"), (":-1", "1:"), ("2:", ":-2"), (":", ":")])
        match rng.randrange(7):
            case 0 | 1:
                row = p.index(ROWS)
                p.say(depth, f"{target}[i, {row}, {parts[0]}] = {source}[i, {row}, {parts[1]}]")
            case 2:
                p.say(depth, f"{self.row(target)}[{parts[0]}] = {self.row(source)}[{parts[1]}]")
            case 3:
                p.say(depth, f"{self.row(target)} = {self.row(rng.choice(NAMES))}")
            case 4:
                axis = rng.choice(["", ":, "])
                p.say(depth, f"{target}[i, {axis}{parts[0]}] = {source}[i, {axis}{parts[1]}]")
            case _:
                # A load on each side of a store, which must not be taken for the same value.
                read = same(f"{source}[i, {p.index(ROWS)}, {p.index(COLUMNS)}]", self.element)
                value = self.combined(read, p.typed(1, self.element))
                p.emit(
                    depth,
                    form(f"{self.row(target)}[{rng.choice([':', p.index(COLUMNS)])}] = {{}}", None, value),
                )
                p.note(depth, read)
        p.keep(depth, self.leaf())
