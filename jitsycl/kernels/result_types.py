"""Finds the type of what a function gives in a kernel.

Calling it on the host would tell Python's types, and run the user's code on made-up values. So the
compiler is asked: an image records the type of each number that its kernel would print.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi.signature import Arg, ConstArg, TupleArg
from jitsycl.abi.source import location, python_function
from jitsycl.compiler.targets.catalog import checking_traits
from jitsycl.errors import CompileError
from jitsycl.kernels.kernel import definition_of, kernel

_MARK = "the result is "


class ResultType(NamedTuple):
    #: None unless the result is one number, which depends on the arguments or has a NumPy type.
    dtype: np.dtype | None
    #: Whether all that the function reaches is still as it was.
    is_current: Callable[[], bool]


@kernel
def _typing(item: Any, function: Any, args: Any) -> None:
    print(f"{_MARK}{function(*args)}")


def _reworded(message: str, function: Callable[..., object]) -> str:
    """The user knows the function, and not the kernel above."""
    if (own := python_function(function)) is None:
        return message
    where = f"  {location(own.__code__.co_filename, own.__code__.co_firstlineno)}, in {own.__name__}"
    message = re.sub(r"(?m)^  File .*, in _typing(\n    .*)*", lambda _: where, message)
    return message.replace("kernel '_typing'", f"'{own.__name__}'")


def result_type(function: Callable[..., object], args: Sequence[Arg], fp64: bool) -> ResultType:
    types = ConstArg(function), TupleArg(tuple(args), None)
    try:
        variant = definition_of(_typing).variants.find(1, None, True, types, checking_traits(fp64))
    except CompileError as error:
        error.args = (_reworded(str(error), function),)
        raise
    shown = [part for site in variant.image.sites if _MARK in site.parts[:1] for part in site.parts]
    results = [np.dtype(part.dtype.replace("wide", "i8")) for part in shown if not isinstance(part, str)]
    return ResultType(results[0] if len(results) == 1 else None, variant.is_current)
