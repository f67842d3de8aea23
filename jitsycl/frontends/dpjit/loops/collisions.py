"""Looks for two iterations of a `prange` loop that use one element, by working out the indices of a few.

So a refusal comes with an example, and a sweep that never collides, such as a red-black one, needs no proof.
An index that depends on the data is not followed. A test that does is taken to hold.
"""

from __future__ import annotations

import ast
import copy
import itertools
import math
import operator
import re
from collections.abc import Hashable, Iterable, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.frontends.dpjit.loops.accesses import Access
from jitsycl.frontends.dpjit.loops.aliases import Aliases, keeps_an_axis, parts_of
from jitsycl.frontends.dpjit.loops.indices import Indices
from jitsycl.frontends.dpjit.loops.inlining import ROW
from jitsycl.frontends.dpjit.loops.scope import Scope, ndim_of
from jitsycl.frontends.dpjit.syntax import names
from jitsycl.frontends.dpjit.syntax.loops import exits

_FUNCTIONS: dict[str, Any] = {
    **{function.__name__: function for function in (abs, divmod, int, len, max, min, range, slice)},
    **{"prange": range, "reversed": lambda values: values[::-1], "_size": math.prod},
    **{"mod": operator.mod, "remainder": operator.mod, "minimum": min, "maximum": max},
}
_OF_A_SHAPE = {"shape": "{}", "size": "_size({})", "ndim": "len({})", "len": "{}[0]"}
_OPERATIONS = (
    ast.BinOp,
    ast.BoolOp,
    ast.Compare,
    ast.Constant,
    ast.IfExp,
    ast.Subscript,
    ast.Tuple,
    ast.UnaryOp,
)
_MAX_SAMPLES, _LONGEST_SETTING = 2048, 16
#: After this many, as when a range changes at each step, searches get ever rarer.
_ALL_SEARCHED = 16
#: An index, or the text of one that is the same in all iterations.
Element = tuple[int | str, ...]
Iteration = tuple[int, ...]


class _Unknown(Exception):
    """An expression depends on the data."""


def _setting(thing: Any) -> Hashable:
    """What an index can use of it. Of an array that is the shape."""
    if isinstance(thing, int | float | range | np.integer | np.floating | np.bool_):
        return thing
    if (
        isinstance(thing, tuple | list)
        and len(thing) <= _LONGEST_SETTING
        and all(ndim_of(each) is None for each in thing)
    ):
        return tuple(map(_setting, thing))
    if ndim_of(thing) is None:
        raise _Unknown
    return tuple(thing.shape)


class _Writer(ast.NodeTransformer):
    """Rewrites an expression to use only `counters` and `_given`, which has the settings at `paths`."""

    def __init__(self, aliases: Aliases, indices: Indices, paths: list[str]) -> None:
        self._aliases, self._indices, self._paths = aliases, indices, paths
        self.counters, self.is_sure = set(indices.variables), True

    def text(self, node: ast.expr) -> str:
        return ast.unparse(self.visit(copy.deepcopy(self._indices.expanded(node))))

    def given(self, path: str) -> str:
        _setting(self._aliases.find(path))
        self._paths += [path] * (path not in self._paths)
        return f"_given[{self._paths.index(path)}]"

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Name) and node.id in self.counters and self._indices.is_counter(node.id):
            return node
        if isinstance(node, ast.Slice):
            bounds = [bound or ast.Constant(None) for bound in (node.lower, node.upper, node.step)]
            return ast.Call(ast.Name("slice"), list(map(self.visit, bounds)), [])
        if isinstance(node, _OPERATIONS) or not isinstance(node, ast.expr):
            return self.generic_visit(node)
        name, args = names.called_name(node) or getattr(node, "attr", None), getattr(node, "args", [])
        whole = args[0] if name == "len" and args else getattr(node, "value", None)
        if name in _OF_A_SHAPE and whole is not None:
            match self._aliases.places(whole):
                case [place] if not any(map(keeps_an_axis, place.parts)):
                    shape = f"{self.given(place.array)}[{len(place.parts)}:]"
                    return ast.parse(_OF_A_SHAPE[name].format(shape), mode="eval").body
        if isinstance(node, ast.Call) and name in _FUNCTIONS and not node.keywords:
            return ast.Call(ast.Name(name), list(map(self.visit, node.args)), [])
        if not self._indices.changing(node) and len(paths := self._aliases.paths(node)) == 1:
            return ast.parse(self.given(paths[0]), mode="eval").body
        raise _Unknown

    def possible(self, test: ast.expr, holds: bool = True) -> str:
        """Whether the test may come out that way."""
        match self._indices.expanded(test):
            case ast.UnaryOp(ast.Not(), operand):
                return self.possible(operand, not holds)
            case ast.BoolOp(joint, values):
                word = " and " if isinstance(joint, ast.And) == holds else " or "
                return f"({word.join(self.possible(value, holds) for value in values)})"
        try:
            return f"({'' if holds else 'not '}({self.text(test)}))"
        except _Unknown:
            self.is_sure = False
            return "True"

    def part(self, node: ast.expr) -> str:
        try:
            return "slice(None)" if ast.unparse(node) == ROW.id else self.text(node)
        except _Unknown:
            if not self._indices.is_common(node):
                raise
            return repr(ast.unparse(node))


class _Site(NamedTuple):
    access: Access
    #: It gives pairs of an iteration and an index.
    code: CodeType
    #: Of its array's shape, among the settings.
    shape: int
    #: Whether the data have no say in whether it is reached.
    is_sure: bool


def _site(access: Access, aliases: Aliases, indices: Indices, paths: list[str]) -> _Site | None:
    place, writer = access.place, _Writer(aliases, indices, paths)
    parts = [part for each in place.parts for part in parts_of(indices.expanded(each))]
    parts = parts[: ndim_of(aliases.find(place.array))]
    is_reshaped = any(isinstance(part, ast.Constant) and keeps_an_axis(part) for part in parts)
    if not (access.is_certain and (place.is_direct or len(parts) < len(place.parts))) or is_reshaped:
        return None
    loops = [(name, f"_ranges[{axis}]") for axis, name in enumerate(indices.variables)]
    for loop in access.context.loops:
        try:
            values = writer.text(loop.iter) + "[:1]" * (exits(loop) is not None)
        except _Unknown:
            writer.is_sure = False
        else:
            loops.append((name := ast.unparse(loop.target), values))
            writer.counters.add(name)
    try:
        index = "".join(f"{writer.part(part)}, " for part in parts)
    except _Unknown:
        return None
    text = "".join(f" if {writer.possible(test)}" for test in access.context.conditions)
    for axis, (name, values) in reversed(list(enumerate(loops))):
        matters = axis < len(indices.variables) or name in re.findall(r"\w+", index + text)
        text = f" for {name} in _some({values}){'' if matters else '[:1]'}{text}"
    code = compile(f"((({', '.join(indices.variables)},), ({index})){text})", "<indices>", "eval")
    writer.given(place.array)
    return _Site(access, code, paths.index(place.array), writer.is_sure)


class Collision(NamedTuple):
    write: Access
    other: Access
    element: Element
    #: That of the write, and that of the other.
    iterations: tuple[Iteration, Iteration]
    is_sure: bool


class _Sampling:
    """Takes the first three and the last of each loop's values, and any of the `hints`."""

    def __init__(self, ranges: Sequence[range], given: Sequence[Any], hints: Iterable[int]) -> None:
        self._given, self._hints = given, sorted(hints)
        self._globals = {**_FUNCTIONS, "_ranges": ranges, "_given": given, "_some": self._some}
        self._used: dict[int, dict[Element, set[Iteration]]] = {}

    def _some(self, values: Sequence[Any]) -> list[Any]:
        return [*values[:3], *values[3:][-1:], *(hint for hint in self._hints if hint in values)]

    def _along(self, part: Any, length: int) -> Sequence[int | str]:
        if isinstance(part, slice):
            return self._some(range(length)[part])
        if isinstance(part, str):
            return [part]
        return [operator.index(part) % length] if -length <= part < length else []

    def used(self, site: _Site) -> dict[Element, set[Iteration]]:
        if (found := self._used.get(id(site))) is None:
            found, shape = self._used.setdefault(id(site), {}), self._given[site.shape]
            try:
                for iteration, index in itertools.islice(eval(site.code, self._globals), _MAX_SAMPLES):
                    parts = itertools.chain(index, itertools.repeat(slice(None)))
                    for element in itertools.product(*map(self._along, parts, shape)):
                        found.setdefault(element, set()).add(iteration)
            except (ArithmeticError, IndexError, TypeError, ValueError):
                pass  # a test on the data may keep the loop from getting there
        return found

    def collision(self, write: _Site, other: _Site) -> Collision | None:
        theirs = self.used(other)
        for element, writers in self.used(write).items():
            for pair in itertools.product(writers, theirs.get(element, ())):
                if pair[0] != pair[1]:
                    return Collision(
                        write.access, other.access, element, pair, write.is_sure and other.is_sure
                    )
        return None

    def hints(self, write: _Site, other: _Site) -> set[int]:
        """Indices that only one of them has met. As counters, they bring `a[i]` to `a[i - k]` for any `k`."""
        found = set[Any]()
        axes = (zip(*self.used(site), strict=True) for site in (write, other))
        for first, second in zip(*axes, strict=False):
            for own in {*first} - {*second}, {*second} - {*first}:
                numbers = sorted(each for each in own if not isinstance(each, str))
                found.update(numbers[:1], numbers[-1:])
        return found


class Search:
    """It looks among pairs, each of a write and another access to the same array."""

    def __init__(self, aliases: Aliases, indices: Indices, pairs: Sequence[tuple[Access, Access]]) -> None:
        self._paths, self._pairs, self._cleared = list[str](), list[tuple[_Site, _Site]](), set[Hashable]()
        self._count, self._has_failed = 0, False
        accesses = {id(access): access for pair in pairs for access in pair}
        sites = {key: _site(access, aliases, indices, self._paths) for key, access in accesses.items()}
        for first, second in ((sites[id(write)], sites[id(other)]) for write, other in pairs):
            # A test on the data may well pick one writer, as in a search.
            if first and second and (not second.access.is_write or (first.is_sure and second.is_sure)):
                self._pairs.append((first, second))

    def first(self, scope: Scope, ranges: Sequence[range]) -> Collision | None:
        if not self._pairs:
            return None
        try:
            given = tuple(_setting(scope.find(path)) for path in self._paths)
        except _Unknown:
            return None
        if (key := (*ranges, given)) in self._cleared:
            return None
        self._count += 1
        if self._count > _ALL_SEARCHED and self._count.bit_count() > 1 and not self._has_failed:
            return None
        ends, self._has_failed = _Sampling(ranges, given, ()), True
        for pair in self._pairs:
            found = ends.collision(*pair) or _Sampling(ranges, given, ends.hints(*pair)).collision(*pair)
            if found is not None:
                return found
        self._has_failed = False
        self._cleared.add(key)
        return None
