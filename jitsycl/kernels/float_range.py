"""Warns of a Python float argument that a float32 kernel receives as inf or 0."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jitsycl.abi.signature import Arg, ConstArg, ScalarArg, TupleArg, word_count
from jitsycl.errors import warn_caller
from jitsycl.kernels.variants import Variant

#: Magnitudes strictly between these round to a float32 that is neither 0 nor inf.
UNDERFLOW, OVERFLOW = 2.0**-150, 2.0**128 - 2.0**103


class Narrowed(NamedTuple):
    """The Python floats of a variant's arguments that become float32, with their names for messages."""

    words: dict[int, str]
    #: Those that are compiled in, and out of range.
    constants: list[tuple[str, float]]


_known: weakref.WeakKeyDictionary[Variant, Narrowed] = weakref.WeakKeyDictionary()


def is_lost(value: float) -> bool:
    return 0 < abs(value) <= UNDERFLOW or OVERFLOW <= abs(value) < math.inf


def _named_leaves(args: Sequence[Arg], names: Sequence[str]) -> Iterator[tuple[str, Arg]]:
    for name, arg in zip(names, args, strict=True):
        if isinstance(arg, TupleArg):
            yield from _named_leaves(arg.items, arg.labels(name))
        else:
            yield name, arg


def _floats_in(constant: Any) -> list[float]:
    if isinstance(constant, tuple):
        return [value for item in constant for value in _floats_in(item)]
    return [constant.real, constant.imag] if type(constant) in (float, complex) else []


def narrowed(variant: Variant, names: tuple[str, ...]) -> Narrowed:
    """`names` are those of all the function's parameters."""
    if (found := _known.get(variant)) is not None:
        return found
    found, signature, word = Narrowed({}, []), variant.signature, 0
    if variant.real == "float32":
        for name, leaf in _named_leaves(signature.args, names[signature.takes_item :]):
            if isinstance(leaf, ScalarArg) and leaf.python and leaf.dtype.kind in "fc":
                found.words.update(dict.fromkeys(range(word, word + word_count(leaf)), name))
            elif isinstance(leaf, ConstArg):
                found.constants.extend((name, value) for value in _floats_in(leaf.value) if is_lost(value))
            word += word_count(leaf)
    _known[variant] = found
    return found


def losses(floats: Narrowed, words: Sequence[Any]) -> list[tuple[str, float]]:
    return floats.constants + [(name, words[n]) for n, name in floats.words.items() if is_lost(words[n])]


def warn(kernel: str, name: str, value: float) -> None:
    becomes = "0" if abs(value) < 1 else math.copysign(math.inf, value)
    warn_caller(
        f"kernel '{kernel}', argument '{name}': {value!r} becomes {becomes} in float32, the type of this "
        'kernel\'s Python floats. Rescale it, or on a device with fp64 use @js.kernel(real="float64").'
    )
