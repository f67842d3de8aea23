"""Finds what any function means when it is given an array, a sequence or a generator."""

import operator
from typing import Any

import numpy as np

from jitsycl.abi.classes import COMPARISONS
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.values import METHODS, RULES, WHOLE_ARRAYS, Value, apply, bundle, rule, wrap
from jitsycl.compiler.rules import comprehensions
from jitsycl.compiler.rules.ndarrays import (
    assignment,
    collectives,
    either,
    expressions,
    gathering,
    reductions,
)
from jitsycl.compiler.rules.ndarrays.expressions import settle
from jitsycl.lang.atomics import AtomicRef

_OPERATORS = frozenset(
    [
        *(abs, pow, divmod, *COMPARISONS),
        *(getattr(operator, f"__{name}__") for name in "add sub mul truediv floordiv mod pow".split()),
        *(getattr(operator, f"__{name}__") for name in "lshift rshift and or xor neg pos invert abs".split()),
    ]
)
_LIKE_UFUNCS = frozenset([np.where, np.clip, np.round, np.around, np.angle, np.real, np.imag])
_TAKE_GENERATORS = *comprehensions.FOLDS, tuple, np.array, np.asarray
#: They write their first operand, or give a view of it.
_ALIASING = (
    operator.getitem,
    operator.setitem,
    getattr,
    setattr,
    len,
    AtomicRef,
    np.transpose,
    np.reshape,
    np.ravel,
)
_ALIASING_METHODS = "fill sort transpose reshape ravel".split()


def _call(function: Any, values: list[Value], named: dict[str, Value]) -> Value:
    if function in RULES:
        return apply(function, *values, **named)
    result = _dispatch(function, values, named)  # of a method's rule
    return wrap(function(*values, **named)) if result is None else result


def _on_generators(function: Any, values: list[Value], named: dict[str, Value]) -> Value:
    if function in comprehensions.FOLDS and values[0].kind == "generator":
        return comprehensions.run(function, *values, **named)
    given = [settle(v, function in _TAKE_GENERATORS) if v.kind == "generator" else v for v in values]
    return _call(function, given, {name: settle(value) for name, value in named.items()})


def _on_elements(function: Any, values: list[Value], named: dict[str, Value]) -> Value | None:
    if function in COMPARISONS and any(v.is_constant and v.kind != "number" for v in values):
        return None  # as in `a == None`
    if function in (np.real, np.imag) and values and values[0].kind in ("array", "either"):
        if function is np.real or values[0].leaves[-1].dtype.kind == "c":  # NumPy gives a view
            return apply(getattr, values[0], function.__name__)
    keywords = dict(named)
    out = keywords.pop("out", wrap(None))
    if isinstance(function, np.ufunc) and len(values) == function.nin + 1:
        *values, out = values
    if isinstance(function, np.ufunc) and keywords:
        raise Refusal(f"np.{function.__name__}() takes no keyword but `out` in a kernel")
    result = expressions.elementwise(
        function,
        *map(expressions.operand, values),
        **{name: expressions.operand(value) for name, value in keywords.items()},
    )
    return result if out.is_none else assignment.into(out, result)


def _attribute(value: Value, name: str) -> Value | None:
    if ("array", name) in METHODS:
        return bundle("method", [value], (name, METHODS["array", name]))
    if value.kind == "expression" and name in ("ndim", "dtype"):
        return wrap(expressions.ndim_of(value) if name == "ndim" else expressions.dtype_of(value))
    return None


@rule(WHOLE_ARRAYS)
def _dispatch(function: Any, values: list[Value], named: dict[str, Value]) -> Value | None:
    """None if the function's own rule can take them as they are."""
    given = [*values, *named.values()]
    kinds, first = {value.kind for value in given}, given[0]
    if "generator" in kinds:
        return _on_generators(function, values, named)
    has_array = any(value.is_array for value in given)
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None
    if is_ufunc or function in _LIKE_UFUNCS or (has_array and function in _OPERATORS):
        return _on_elements(function, values, named)
    if (result := collectives.on_arrays(function, values, named)) is not None or not has_array:
        return result
    if (
        function in reductions.BUILT_IN
        and (result := reductions.built_in(function, values, named)) is not None
    ):
        return result
    if function is getattr and first.kind != "array" and first.is_array:
        if (result := _attribute(first, values[1].constant("an attribute's name"))) is not None:
            return result
    if function is operator.getitem and first.is_array and values[1].is_array:
        return gathering.gather(*values)
    if isinstance(function, type) and issubclass(function, np.generic) and len(given) == 1:
        return apply(np.asarray, first, function)
    if first.kind == "either" and (
        function in _ALIASING
        or (function is np.diag and first.type.parts[1].ndim == 2)
        or any(function is METHODS["array", name] for name in _ALIASING_METHODS)
    ):
        rest = list(map(settle, values[1:]))
        return either.distribute(first, lambda half: _call(function, [half, *rest], named))
    if "expression" in kinds and function not in expressions.TAKE_EXPRESSIONS:
        return _call(function, list(map(settle, values)), {name: settle(x) for name, x in named.items()})
    return None


for _name, _function in {
    "conj": np.conjugate,
    "conjugate": np.conjugate,
    "clip": np.clip,
    "round": np.round,
}.items():
    expressions.array_rule(methods=_name)(
        lambda a, *args, function=_function, **keywords: apply(function, a, *args, **keywords)
    )
