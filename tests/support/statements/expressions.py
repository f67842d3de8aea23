"""Random expressions. Each part is tried on NumPy as it is written, and dropped if it is not exact."""

import contextlib
import math
import warnings

import numpy as np

from tests.support.statements.inputs import slice_of

#: With three binary places, float32 holds every number up to this.
_LARGEST = 2**20
_NUMBERS = "1", "2", "3", "(-1)", "0.5", "2.0", "True", "k", "h", "np.float32(2)", "np.int16(3)"
_OPERATORS = "+ + + - - * * // % & | ^".split()
_UNARY = "(-{})", "abs({})", "(~{})", "({} ** 2)", "np.square({})", "({} / 2)", "({} >> 1)", "({}).copy()"
BINARY = "add subtract multiply minimum maximum".split()
_REDUCTIONS = "sum sum sum min max any all argmin argmax prod".split()


class Unfit(Exception):
    """NumPy refuses it, or a device may rightly give something else."""


@contextlib.contextmanager
def trying():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            yield
        except (ArithmeticError, TypeError, ValueError, IndexError, AttributeError, Warning) as error:
            raise Unfit from error


def require(condition):
    if not condition:
        raise Unfit


def require_exact(value):
    array = np.asarray(value)
    require(array.dtype.kind in "biufc" and array.dtype != "f2")
    wide = array.astype("c16")
    require((abs(wide) <= _LARGEST).all() and (np.rint(wide * 8) == wide * 8).all())


def require_convertible(value, dtype):
    """C leaves it open what becomes of a float that an integer cannot hold."""
    array = np.asarray(value)
    require(array.dtype.kind != "c" or np.dtype(dtype).kind == "c")
    if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        require(((array >= np.iinfo(dtype).min) & (array <= np.iinfo(dtype).max)).all())


class Expressions:
    def __init__(self, random, dtypes, most, is_plain):
        """Plain ones are short, and have no gathers or reshapes, which would keep statements apart."""
        self.random, self.dtypes, self.most, self._is_plain = random, dtypes, most, is_plain
        #: The function's variables, as they are after the statements so far.
        self.scope = {}

    def value(self, text):
        with trying():
            return eval(text, {"np": np}, self.scope)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, kind=np.ndarray | np.generic):
        """Later ones are likelier, so that statements depend on each other."""
        names = [name for name, value in self.scope.items() if isinstance(value, kind)]
        return self.random.choice([n for n in names + names[-2:] if n not in ("k", "h")])

    def retried(self, write, *args):
        for _ in range(6):
            with contextlib.suppress(Unfit):
                require_exact(self.value(text := write(*args)))
                return text
        raise Unfit

    def fitted(self, name, shape, is_exact=False):
        """A view of the variable that has that shape, or broadcasts to it."""
        random, own = self.random, self.scope[name].shape
        if (own == shape and self.chance(0.7)) or not (own or is_exact):
            return name
        if len(own) > 1 and self.chance(0.2):
            name, own = f"{name}.T", own[::-1]
        parts, left = [], list(own)
        for n, length in enumerate(shape):
            while len(left) > len(shape) - n and (left[0] < length or self.chance(0.5)):
                require(left[0])
                parts.append(str(random.randrange(-left[0], left.pop(0))))
            if left and left[0] >= length and (is_exact or len(left) >= len(shape) - n or self.chance(0.6)):
                size = left.pop(0)
                parts.append(
                    slice_of(random, size, 1 if size and not is_exact and self.chance(0.1) else length)
                )
            else:
                require(length == 1 or not is_exact)
                parts += ["None"] * (is_exact or bool(parts))
        require(all(left))
        return f"{name}[{', '.join(parts + [str(random.randrange(n)) for n in left]) or '...'}]"

    def array(self, shape, depth=2):
        """It broadcasts to `shape`."""
        if depth <= 0 or self.chance(0.15):
            return self.retried(lambda: self.fitted(self.name(), shape))
        forms = [self._binary] * 5 + [self._unary, self._where, self.mask, self._cast, self._function]
        forms += [self._kept, self._gathered, self._reshaped]
        if self._is_plain:
            forms, depth = (
                [self._binary] * 6 + [self._unary, self._kept],
                min(depth, self.random.choice([1, 2])),
            )
        return self.retried(lambda: self.random.choice(forms)(shape, depth - 1))

    def whole(self, shape, depth=2):
        """It has `shape`."""
        for _ in range(4):
            if np.shape(self.value(text := self.array(shape, depth))) == shape:
                return text
        return self.retried(lambda: self.fitted(self.name(), shape, True))

    def operand(self, shape, depth=2):
        return self.random.choice(_NUMBERS) if self.chance(0.25) else self.array(shape, depth)

    def real(self, text):
        require(not np.iscomplexobj(self.value(text)))
        return text

    def _binary(self, shape, depth):
        pair = [self.array(shape, depth), self.operand(shape, depth)]
        self.random.shuffle(pair)
        return f"({f' {self.random.choice(_OPERATORS)} '.join(pair)})"

    def _unary(self, shape, depth):
        form, text = self.random.choice(_UNARY), self.array(shape, depth)
        return form.format(self.real(text) if "abs" in form else text)

    def _function(self, shape, depth):
        first, second = self.real(self.array(shape, depth)), self.real(self.operand(shape, depth))
        return f"np.{self.random.choice(BINARY)}({first}, {second})"

    def mask(self, shape, depth=1):
        first, second = self.real(self.whole(shape, depth)), self.real(self.operand(shape, 0))
        return f"({first} {self.random.choice(['<', '>', '>=', '!=', '=='])} {second})"

    def _where(self, shape, depth):
        return (
            f"np.where({self.mask(shape, depth)}, {self.array(shape, depth)}, {self.operand(shape, depth)})"
        )

    def _cast(self, shape, depth):
        text, dtype = self.array(shape, depth), self.random.choice(self.dtypes)
        require_convertible(self.value(text), dtype)
        return f"{text}.astype(np.{dtype})"

    def _reshaped(self, shape, depth):
        require(shape)
        other = self.random.choice([shape, shape[::-1], (math.prod(shape),)])
        return f"{self.whole(other, depth)}{self.random.choice(['', '.ravel()'])}.reshape({shape})"

    def indices(self, shape, length):
        """Of an axis of that length. They may repeat, and be negative."""
        require(length)
        text = self.whole(shape, 1)
        require_convertible(self.value(text), "i8")
        text = f"{text}.astype(np.{self.random.choice(['int32', 'int64'])})"
        return self.retried(lambda: f"({text} * 5 % {length}{f' - {length}' * self.chance(0.3)})")

    def _gathered(self, shape, _depth):
        name = self.name(np.ndarray)
        own = self.scope[name].shape
        require(own and shape)
        return f"{name}[{', '.join(self.indices(shape, length) for length in own)}]"

    def selection(self, name):
        """An index for the variable with a mask or arrays in it, among slices and integers."""
        random, own = self.random, self.scope[name].shape
        require(own)
        if self.chance(0.4):
            first = random.choice([0, 0, random.randrange(len(own))])
            last = random.choice([len(own), random.randint(first + 1, len(own))])
            return ", ".join([":"] * first + [self.mask(own[first:last])])
        shape = random.choice([(3,), (1,), (2, 2), own[:1], own[-1:]])
        chosen, parts = random.randrange(len(own)), []
        for axis, length in enumerate(own):
            if axis == chosen or self.chance(0.25):
                parts.append(self.indices(shape, length))
            elif length and self.chance(0.2):
                parts.append(str(random.randrange(-length, length)))
            else:
                parts.append(slice_of(random, length, random.choice([length, length // 2 + length % 2])))
        require(self.value(f"{name}[{', '.join(parts)}]").size <= 2 * self.most)
        return ", ".join(parts)

    def axes(self, ndim, is_single=False):
        if not ndim or self.chance(0.25):
            return None
        if is_single or self.chance(0.7):
            return self.random.randrange(-ndim, ndim)
        return tuple(self.random.sample(range(ndim), self.random.randint(0, ndim)))

    def reduction(self, shape, depth=2, keepdims=None):
        text, name = self.whole(shape, depth), self.random.choice(_REDUCTIONS)
        axis = self.axes(len(shape), name.startswith("arg"))
        if name in ("sum", "prod"):  # so that every partial result is exact too
            sizes = abs(np.asarray(self.value(text)).astype("c16"))
            with trying():
                bound = sizes.sum(axis) if name == "sum" else np.maximum(8 * sizes, 1).prod(axis)
            require(np.all(bound <= _LARGEST))
        else:
            self.real(text)
        keywords = f"axis={axis}" + ", keepdims=True" * (self.chance(0.4) if keepdims is None else keepdims)
        return f"{text}.{name}({keywords})" if self.chance(0.5) else f"np.{name}({text}, {keywords})"

    def _kept(self, shape, depth):
        return self.reduction(shape, depth, keepdims=True)

    def rounded(self, shape):
        """One whose last digits may differ. Nothing in it cancels."""
        text = f"abs({self.real(self.whole(shape))}.astype(np.float32))"
        require(np.size(value := self.value(text)) and value.max() <= 64)
        axis = self.axes(len(shape))
        forms = (
            "np.exp(-{})",
            "np.sqrt({})",
            "np.tanh({})",
            "{} / 3",
            "{}.mean({})",
            "{}.var({})",
            "{}.std({})",
        )
        return self.random.choice(forms).format(text, f"axis={axis}")
