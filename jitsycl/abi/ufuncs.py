"""What makes a helper a ufunc, and the rules for its types and shapes that every layer must agree on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import Shape, python_dtype

#: A result's dtype and the arguments', each None unless it is a number's.
Declared = tuple[np.dtype | None, tuple[np.dtype | None, ...]]
#: A dtype, or `int`, `float` or `complex` for a Python number, which is weak as in NumPy 2.
Operand = np.dtype | type
#: An argument's core dimensions: a name, or a fixed length.
Core = tuple[str | int, ...]

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
#: The class of a Python number of each kind. A bool is never weak.
WEAK: dict[str, type] = {"i": int, "u": int, "f": float, "c": complex}
_CORE = r"\((?:\w+(?:,\w+)*,?)?\)"
_CORES = rf"{_CORE}(?:,{_CORE})*"


class Form(NamedTuple):
    """Of a vectorized function, which needs only `nin`, or of a generalized one."""

    nin: int
    #: For the inputs and then the outputs.
    cores: tuple[Core, ...] = ()
    #: The arguments with no core dimensions that the function takes as arrays of one element.
    boxed: tuple[int, ...] = ()
    #: The inputs that it may change.
    writable: tuple[int, ...] = ()

    @property
    def layout(self) -> str:
        texts = [f"({','.join(map(str, core))})" for core in self.cores]
        return f"{','.join(texts[: self.nin])}->{','.join(texts[self.nin :])}"

    def is_written(self, number: int) -> bool:
        return number >= self.nin or number in self.writable

    def role(self, number: int) -> str:
        """What messages call an argument."""
        return f"input {number}" if number < self.nin else f"output {number - self.nin}"


def generalized_form(layout: str, as_arrays: Sequence[int] = (), writable: Sequence[int] = ()) -> Form:
    """`as_arrays` are the arguments that the signatures declare as arrays."""
    text = "".join(layout.split())
    if not re.fullmatch(rf"{_CORES}(?:->(?:{_CORES})?)?", text):
        raise InvalidValueError(f'expected a layout such as "(m,n),(n),()->(m)", got {layout!r}')
    cores = tuple(
        tuple(int(name) if name.isdecimal() else name for name in re.findall(r"\w+", core))
        for core in re.findall(_CORE, text)
    )
    form = Form(text.partition("->")[0].count("("), cores, (), tuple(sorted(set(writable))))
    boxed = (n for n, core in enumerate(cores) if not core and (form.is_written(n) or n in as_arrays))
    return form._replace(boxed=tuple(boxed))


def rank(operand: Operand) -> int:
    """Of its kind, from bools up to complex numbers. Anything else lies above those."""
    return _RANKS.get(np.dtype(operand).kind, len(_RANKS))


def default_dtype(operand: Operand, real: np.dtype) -> np.dtype:
    """What an operand is on its own, where Python's floats are `real`."""
    dtype = np.dtype(operand)
    return python_dtype(dtype.kind, real) if isinstance(operand, type) and dtype.kind in "fc" else dtype


def _casts(operand: Operand, to: np.dtype | None) -> bool:
    if to is None or to.kind not in _RANKS:
        return False
    return rank(operand) <= rank(to) if isinstance(operand, type) else np.can_cast(operand, to)


def first_safe(
    name: str, declared: Sequence[Declared], inputs: Sequence[Operand], real: np.dtype
) -> Declared:
    """The signature that NumPy would choose.

    There, a Python number is weak only beside an array of at least its kind. If that leaves no signature,
    it is weak all the same, so that "f4(f4)" takes 0.5.
    """
    highest = max((rank(x) for x in inputs if not isinstance(x, type)), default=-1)
    is_weak = all(rank(x) <= highest for x in inputs)
    for given in inputs if is_weak else [default_dtype(x, real) for x in inputs], inputs:
        for signature in declared:
            if all(map(_casts, given, signature[1])):
                return signature
    shown = ", ".join(x.__name__ if isinstance(x, type) else str(x) for x in inputs)
    taken = " or ".join(f"({', '.join(map(str, types[: len(inputs)]))})" for _, types in declared)
    raise InvalidTypeError(f"{name}() has no signature that ({shown}) casts to safely: it takes {taken}")


def core_lengths(name: str, form: Form, shapes: dict[int, Shape]) -> dict[str | int, int]:
    """Each core dimension's length, from the last axes of the arguments, which go by their numbers."""
    lengths: dict[str | int, int] = {d: d for core in form.cores for d in core if isinstance(d, int)}
    for number, shape in shapes.items():
        core, where = form.cores[number], f"{name}() has the layout {form.layout}, so its {form.role(number)}"
        if len(shape) < len(core):
            raise InvalidValueError(f"{where} must be at least {len(core)}-D, got shape {shape}")
        for dimension, length in zip(core, shape[len(shape) - len(core) :], strict=True):
            if lengths.setdefault(dimension, length) != length:
                raise InvalidValueError(
                    f"{where} needs a length of {lengths[dimension]} for the core dimension {dimension}, "
                    f"got shape {shape}"
                )
    return lengths


def require_known(name: str, form: Form, number: int) -> None:
    """Of an output that is to be made."""
    known = {dimension for core in form.cores[: form.nin] for dimension in core}
    for dimension in form.cores[number]:
        if isinstance(dimension, str) and dimension not in known:
            raise InvalidValueError(
                f"{name}() must be given its {form.role(number)}, as no input has the dimension {dimension}"
            )


def require_castable(name: str, form: Form, number: int, declared: np.dtype, given: np.dtype) -> None:
    """Of an array that the function writes."""
    if not np.can_cast(declared, given, "same_kind"):
        raise InvalidTypeError(f"{name}() cannot store {declared} in its {form.role(number)}, of {given}")


def wrong_count(name: str, nin: int, nout: int, count: int) -> InvalidTypeError:
    return InvalidTypeError(
        f"{name}() takes {nin} input{'s' * (nin != 1)}, and {nout} output{'s' * (nout != 1)} "
        f"either after them or as out=, got {count} argument{'s' * (count != 1)}"
    )
