"""What a trace is made of.

An instruction is a plain tuple, since one is made for each operation and the whole list is the key of a
cache. It names an earlier result by its position, its *slot*, and an array by its number in the trace.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

#: `(LOAD, array)`
LOAD = "load"
#: `(SCALAR, dtype)`: the next of the trace's numbers.
SCALAR = "scalar"
#: `(POSITION, shape, steps)`: the sum of each index times its step.
POSITION = "position"
#: `(APPLY, loop, *slots)`
APPLY = "apply"
#: `(GATHER, array, offset)`, from a 1-D array.
GATHER = "gather"
#: `(REQUIRE, (exception, message, filename, line), condition, value)`: the value, or else an error.
REQUIRE = "require"
#: `(STORE, array, slot)`
STORE = "store"
#: `(DEFINE, array, slot)`: a store into new memory, which can be made as soon as the slot is known.
DEFINE = "define"
#: `(SCATTER, array, update, shape, offset, value, *condition)`. With no `update`, it replaces the element.
SCATTER = "scatter"
#: `(REDUCE, arrays, combine, shape, axes, slots, starts)`. With two slots, `combine` works on pairs.
REDUCE = "reduce"

Instruction = tuple[Any, ...]
Function = Callable[..., object]


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """A function of elements, with the types that it works in, as NumPy uses the word."""

    #: None for a conversion.
    function: Function | None
    inputs: tuple[np.dtype, ...]
    result: np.dtype
    #: Which of several results.
    pick: int | None = None


#: Equal loops are one object, which is quick to hash.
loop_of = functools.lru_cache(maxsize=4096)(Loop)
