from tests.support.generator.text import form, kind


class Shape:
    """A family of constructs. Its constructor says what must come first in the kernel.

    The program asks it for statements and expressions, and it asks the program for their parts, so that
    shapes nest in each other. An expression may be None, where the shape has none to offer.
    """

    needs_group = False  # if so, it is asked for statements only where all items of a group arrive
    rebinds = False  # whether its expressions use names that are assigned in several places

    def __init__(self, program):
        self.p, self.rng = program, program.rng

    def statement(self, depth):
        self.p.keep(depth, self.expr(1))

    def leaf(self):
        """An expression with no random parts."""

    def expr(self, depth):
        return self.leaf()

    def condition(self, depth):
        """An expression of type bool."""

    def finish(self):
        """Notes what the shape's variables hold in the end."""

    def last(self):
        """Says what must come last in the kernel."""

    def dtype(self, kinds="iuf"):
        """Mostly an integer, in which a fault cannot hide behind a nan."""
        kinds = kinds if self.rng.random() < 0.4 else kinds.replace("f", "")
        fitting = [dtype for dtype in self.p.dtypes if kind(dtype) in kinds and dtype != "float16"]
        return self.rng.choice([*fitting, "int64"])

    def combined(self, a, b):
        """Two values of one type, as one that depends on both."""
        symbols = "+-" if kind(a.dtype) == "f" else "++-^"
        return form(f"({{}} {self.rng.choice(symbols)} {{}})", a.dtype, a, b)
