"""A random function: statements that change its arguments, and name temporaries and views."""

import contextlib
import linecache
import math
import random as randomness
import re

import numpy as np

from tests.support.statements import expressions
from tests.support.statements.expressions import Expressions, Unfit, require, require_convertible
from tests.support.statements.inputs import DTYPES, Inputs, slice_of


class Program:
    def __init__(self, seed, fp64=True, most=40_000):
        """`most` bounds the elements of an argument."""
        random = self._random = randomness.Random(seed)
        dtypes = DTYPES + ["float64"] * 3 * fp64
        most = min(most, random.choice([30, 300, 300, 3000, most]))
        # Many short statements over one shape are what tries the order within and between kernels.
        self._is_dense = is_dense = bool(seed % 2)
        if is_dense:
            dtypes = random.sample(dtypes, 2)
        self.seed, self.inputs = seed, Inputs(random, dtypes, most)
        self._write, self._lines = Expressions(random, dtypes, most, is_dense), []
        #: The variables whose last digits may differ.
        self.rounded = []
        self._write.scope = self._replayed([])
        self._shape = self._write.scope["a"].shape
        forms = [self._name, self._assign, self._update] * 3 + [self._reduce] * 2
        forms += [self._out, self._view, self._select, self._scatter, self._scatter, self._round, self._along]
        forms += [self._name, self._assign, self._update, self._reduce] * 4 * is_dense
        forms += [self._outlived] * (6 if is_dense else 1)
        length = random.randint(6, 14) if is_dense else random.randint(2, 7)
        for _ in range(100):
            with contextlib.suppress(Unfit):
                self._add(random.choice(forms)())
            if len(self._lines) >= length:
                break
        named = [name for name in self._write.scope if name.startswith("t")]
        # One that is not returned needs no memory, which is another path.
        self.results = [name for name in named if name == named[-1] or random.random() < 0.5] + self.rounded
        body = [*self._lines, f"return ({''.join(f'{name}, ' for name in self.results)})"]
        self.source = f"def statements({', '.join(self.inputs.texts)}):\n"
        self.source += "".join(f"    {line}\n" for line in body)

    def function(self):
        """`inspect` finds its source."""
        filename, scope = f"<statements {self.seed} {hash(self.source):x}>", {"np": np, "__name__": __name__}
        linecache.cache[filename] = len(self.source), None, self.source.splitlines(True), filename
        exec(compile(self.source, filename, "exec"), scope)
        return scope["statements"]

    def __str__(self):
        return f"{self.inputs}{self.source}"

    def _replayed(self, lines):
        scope = self.inputs.make()[1]
        with expressions.trying():
            exec("\n".join(lines), {"np": np}, scope)
        return {name: value for name, value in scope.items() if not name.startswith("r")}

    def _add(self, line):
        scope = self._replayed([*self._lines, line])
        for value in scope.values():
            expressions.require_exact(value)
        if line.startswith("r"):
            self.rounded.append(line.split()[0])
        self._write.scope = scope
        self._lines.append(line)

    def _domain(self):
        """Mostly that of the statement before, so that the two can share a kernel."""
        write, random = self._write, self._random
        if write.chance(0.1 if self._is_dense and math.prod(self._shape) > 1 else 0.4):
            own = max((write.scope[write.name()] for _ in range(2)), key=np.size).shape
            self._shape = tuple(random.choice([n, n, max(n - 1, 0), (n + 1) // 2]) for n in own)
        return self._shape

    def _new(self, text):
        return f"t{len(self._lines)} = {text}"

    def _target(self):
        name = self._write.name(np.ndarray)
        shape = self._domain() if self._write.chance(0.7) else self._write.scope[name].shape
        text = self._write.fitted(name, shape, is_exact=True)
        return text, self._write.value(text)

    def _name(self):
        text = self._write.array(self._domain(), 3)
        require(not self._is_view(text))
        return self._new(text)

    def _is_view(self, text):
        """Whether NumPy's `reshape` copies a result depends on an order in memory, which is not promised."""
        value = self._write.value(text)
        return "reshape" in text and any(np.may_share_memory(value, v) for v in self._write.scope.values())

    def _outlived(self):
        """A temporary, a write to one of its operands, and then the temporary's last use."""
        write, random = self._write, self._random
        self._add(line := self._name())
        name, *operands = re.findall(r"\b(?:[a-d]|t\d+)\b", line)
        operand = random.choice(operands)
        own, shape = write.scope[operand].shape, write.scope[name].shape
        require(own)
        part = random.choice(["...", "::-1", "1:", "..., ::2"])
        self._add(f"{operand}[{part}] {random.choice(['=', '+=', '*='])} {random.choice('023')}")
        with contextlib.suppress(Unfit):
            self._add(random.choice([self._update, self._reduce, self._name])())
        use = random.choice(["{} + {}", "({} * {}).max(axis=-1)", "{}[::-1] - {}"])
        line = self._new(use.format(name, write.operand(shape, 0)))
        write.real(line.partition(" = ")[2])
        return f"{line}; del {name}"

    def _reduce(self):
        return self._new(self._write.reduction(self._domain()))

    def _along(self):
        write, shape = self._write, self._domain()
        text = write.whole(shape, 1)
        require(shape and np.abs(write.value(text)).sum(dtype="f8") < 2**16)
        if write.chance(0.5):
            return self._new(f"{text}.cumsum(axis={write.axes(len(shape), True)})")
        other = write.whole(self._random.choice([shape[-1:], (shape[-1], 2)]), 0)
        require((np.abs(write.value(other)) <= 8).all())
        return self._new(f"{text} @ {other}")

    def _round(self):
        return f"r{len(self._lines)} = {self._write.rounded(self._domain())}"

    def _view(self):
        name = self._write.name(np.ndarray)
        own = self._write.scope[name].shape
        parts = [slice_of(self._random, n, self._random.choice([n, (n + 1) // 2])) for n in own]
        return self._new(self._random.choice([name, f"{name}.T", f"{name}[{', '.join(parts) or '...'}]"]))

    def _stored(self, target, value):
        """NumPy's assignment, unlike its ufuncs, misses some overlaps. Those have no right answer."""
        line = f"{target} = {value}"
        plain, safe = (
            self._replayed([*self._lines, each]) for each in (line, f"{target} = np.copy({value})")
        )
        require(all(np.array_equal(plain[name], safe[name]) for name in plain))
        return line

    def _assign(self):
        text, target = self._target()
        value = self._write.operand(target.shape, 3)
        require_convertible(self._write.value(value), target.dtype)
        return self._stored(text if text.endswith("]") else f"{text}[...]", value)

    def _update(self):
        text, target = self._target()
        require(not text.endswith(".T"))
        return f"{text} {self._random.choice('++-*&|')}= {self._write.operand(target.shape)}"

    def _out(self):
        write, (text, target) = self._write, self._target()
        first, second = write.real(write.array(target.shape, 1)), write.real(write.operand(target.shape, 1))
        return f"np.{self._random.choice(expressions.BINARY)}({first}, {second}, out={text})"

    def _select(self):
        name = self._write.name(np.ndarray)
        return self._new(f"{name}[{self._write.selection(name)}]")

    def _scatter(self):
        write = self._write
        name = write.name(np.ndarray)
        text = f"{name}[{write.selection(name)}]"
        target = write.value(text)
        value = write.operand(target.shape, 1) if write.chance(0.8) else f"{text} * 2"
        if write.chance(0.3):
            return f"{text} += {value}"
        require_convertible(write.value(value), target.dtype)
        return self._stored(text, value)
