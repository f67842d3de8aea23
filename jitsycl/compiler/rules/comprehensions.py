"""The state that a comprehension's loop carries. See `frontend/comprehensions.py`.

Its `detail` is the function that it is for, or `list` if it keeps the items. At the end, a fold is
handed to that function as a list of one item, for which the function gives that item.
"""

import math
import operator
from typing import Any

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import NOTHING, Size
from jitsycl.compiler.core.values import RULES, SETTLE, Value, apply, bundle, compilation, wrap
from jitsycl.compiler.rules import calls, messages, sequences
from jitsycl.compiler.rules.conversion import choose

_STARTS: dict[Any, Any] = {sum: Value(NOTHING), math.prod: 1, any: False, all: True}
_BEATS = {min: operator.lt, max: operator.gt}
FOLDS = (*_STARTS, *_BEATS)
_MOST_ITEMS = 256


def _state(function: Any, *parts: Any) -> Value:
    return bundle("comprehension", parts, function)


def _begin(function: Any, start: Value | None = None, *, key: Value | None = None) -> Value:
    if function in _BEATS:  # whether there is a best item, that item, its score, and what scores it
        return _state(function, False, Value(NOTHING), Value(NOTHING), key)
    if function in _STARTS:
        is_usual = start is None or (function is sum and start.type == wrap(0).type)
        return _state(function, _STARTS[function] if is_usual else start)
    return _state(list, Value(NOTHING))


def begin(consumer: Value | None = None) -> Value:
    known = consumer.type.value if consumer is not None and consumer.is_constant else None
    return _begin(next((function for function in FOLDS if function is known), list))


def _count(is_filtered: bool, iterators: tuple[Value, ...]) -> int:
    counts = [sequences.length(each.part(-1)) for each in iterators if each.kind == "iterator"]
    if (
        is_filtered
        or len(counts) < len(iterators)
        or not all(n.is_constant or isinstance(n.type, Size) for n in counts)
    ):
        raise Refusal(
            "this comprehension's length is not known while compiling",
            "Leave out its `if`, and loop over something of a fixed length. "
            "sum, min, max, any and all take a generator expression of any length.",
        )
    count = math.prod(n.constant("a length") for n in counts)
    if count > _MOST_ITEMS:
        raise Refusal(
            f"a comprehension can keep {_MOST_ITEMS} items, and this has {count:,}", "Write a loop."
        )
    return int(count)


def append(is_filtered: bool, state: Value, item: Value, *iterators: Value) -> Value:
    function, (first, *rest) = state.type.detail, state.parts
    is_first = first.type == NOTHING
    if function is list:  # a shift register, which needs no index
        count = _count(is_filtered, iterators)
        return _state(
            list, bundle("tuple", [item] * count if is_first else [*first.parts[1:], item][:count], list)
        )
    if function in (any, all):
        return _state(
            function, apply(operator.or_ if function is any else operator.and_, first, apply(bool, item))
        )
    if function in _STARTS:
        total = calls.operate(
            operator.add if function is sum else operator.mul, [wrap(0) if is_first else first, item]
        )
        return _state(function, RULES[SETTLE](total))
    best, best_score, key = rest
    score = item if key.is_none else RULES[SETTLE](calls.call(key, [item], {}))
    if best.type != NOTHING:
        wins = ~first | apply(bool, apply(_BEATS[function], score, best_score))
        item, score = choose(wins, item, best), choose(wins, score, best_score)
    return _state(function, True, item, score, key)


def is_decided(state: Value) -> Value:
    if state.type.detail not in (any, all):
        return wrap(False)
    return state.part(0) if state.type.detail is any else ~state.part(0)


def _result(state: Value) -> Value:
    function, first = state.type.detail, state.part(0)
    if function in _BEATS:
        if state.part(1).type == NOTHING:
            raise Refusal(f"{function.__name__}() needs at least one value")
        messages.fail_if(~first, ValueError, f"{function.__name__}() of an empty sequence")
        return state.part(1)
    if first.type == NOTHING:
        return bundle("tuple", [], list) if function is list else wrap(0)
    return first


def finish(state: Value) -> Value:
    if any(part.type == NOTHING for part in state.parts):  # mostly a first guess, which must not spread
        raise Refusal("this comprehension can never have an item")
    return _result(state) if state.type.detail is list else bundle("tuple", [_result(state)], list)


def run(function: Any, generator: Value, *args: Value, **keywords: Value) -> Value:
    """`function(generator, ...)`, for `list` or one of the `FOLDS`."""
    if (args and function is not sum) or keywords.keys() - {"key" if function in _BEATS else "start"}:
        raise Refusal(f"{function.__name__}() takes no such arguments beside a generator in a kernel")
    closure, iterator = generator.parts
    given = [iterator, *closure.parts, RULES[SETTLE](_begin(function, *args, **keywords))]
    return _result(compilation().call(closure.type.detail, given))
