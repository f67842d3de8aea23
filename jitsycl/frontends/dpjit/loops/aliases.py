"""Finds which shared array an expression in a loop's body is part of, through variables and helpers."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Hashable, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from jitsycl.abi.classes import MISSING, package_of
from jitsycl.abi.source import is_of_host_library, python_function
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES
from jitsycl.frontends.dpjit.loops.inlining import ROW, inlined, row_of
from jitsycl.frontends.dpjit.loops.scope import FREE, Scope, ndim_of
from jitsycl.frontends.dpjit.syntax import names, source

#: Stands in an index for what cannot be compared, such as `.T`.
UNKNOWN = ast.Slice(ast.Constant("?"))
_VIEWS = frozenset("asarray diagonal imag ravel real reshape squeeze swapaxes transpose view".split())
_ARRAY_LIBRARIES = frozenset("builtins cmath dpnp math numpy scipy".split())
_MAX_HELPERS = 64
#: A variable with more places in one array, as after `v = v[1:]`, may be anywhere in it.
_MAX_PLACES = 4
#: These end the growth of `pair = pair, x` and of `node = node.next`.
_MAX_NESTING, _LONGEST_PATH = 3, 8


class Place(NamedTuple):
    #: The array's path, as `Scope.find` takes it.
    array: str
    #: The parts of its index.
    parts: tuple[ast.expr, ...] = ()
    #: Whether each part of the index is for the axis of its position, as it is not in `a[1:][i]`.
    is_direct: bool = True
    #: Whether it may as well be a number or a copy.
    is_guessed: bool = False
    #: False if it came through a variable that may also be something else.
    is_certain: bool = True

    def indexed(self, parts: Sequence[ast.expr]) -> Place:
        is_direct = self.is_direct and not any(map(keeps_an_axis, self.parts))
        return self._replace(parts=(*self.parts, *parts), is_direct=is_direct)


class Inlined(NamedTuple):
    name: str
    #: It starts by assigning the arguments to the parameters.
    body: list[ast.stmt]


#: A place, the path of any other thing from outside, or for a new tuple what each member may be.
_Meaning = Place | str | list[list[Any]]


def parts_of(index: ast.expr) -> tuple[ast.expr, ...]:
    return tuple(index.elts) if isinstance(index, ast.Tuple) else (index,)


def keeps_an_axis(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) or (isinstance(part, ast.Constant) and type(part.value) is not int)


def _function_of(thing: object) -> FunctionType | None:
    function = python_function(thing.__func__ if isinstance(thing, MethodType) else thing)
    is_users = function and not is_of_host_library(function)
    return function if is_users and not (function.__module__ or "").startswith("jitsycl.") else None


def _holds_objects(thing: object) -> bool:
    return isinstance(thing, tuple | list) and not NUMBER_TYPES.issuperset(map(type, thing))


def _outline(thing: Any) -> Hashable:
    """All that the analysis of a loop uses of it."""
    if _holds_objects(thing):
        return tuple, len(thing)
    return function.__code__ if (function := _function_of(thing)) else ndim_of(thing)


def _key(meaning: _Meaning, depth: int = 0) -> Hashable:
    if isinstance(meaning, Place):
        return meaning.array, *map(ast.dump, meaning.parts), meaning.is_direct, meaning.is_guessed
    if isinstance(meaning, str):
        return meaning
    members = meaning if depth < _MAX_NESTING else []
    return tuple(frozenset(_key(each, depth + 1) for each in member) for member in members)


def still_hold(assumed: dict[str, Hashable], scope: Scope) -> bool:
    return all(_outline(scope.find(path)) == outline for path, outline in assumed.items())


class Aliases:
    def __init__(self, scope: Scope, body: list[ast.stmt]) -> None:
        self._scope = scope
        #: The `_outline` of each thing that may differ at the next launch, by its path.
        self.assumed: dict[str, Hashable] = {}
        #: What each variable of the body and its helpers is assigned, with None if it is no expression.
        self.definitions: dict[str, list[ast.expr | None]] = {}
        self.inlined: dict[ast.AST, Inlined] = {}
        #: The paths of the helpers' globals.
        self._free: dict[str, str] = {}
        #: What each variable may be, or None if that has to be worked out again.
        self._variables: dict[str, dict[Hashable, _Meaning]] | None = None
        #: Whether every helper with a source was followed.
        self.is_complete = True
        blocks = [body]
        for block in blocks:
            self._define(block)
            for node in names.walk(block):
                if (
                    isinstance(node, ast.Call)
                    and node not in self.inlined
                    and (helper := self._inlined(node))
                ):
                    self.is_complete &= len(blocks) < _MAX_HELPERS
                    if self.is_complete:
                        self.inlined[node] = helper
                        blocks.append(helper.body)
        self.statements = list(itertools.chain(*blocks))

    def find(self, path: str) -> Any:
        found, owner = self._scope.find(path), path.rpartition(".")[0]
        is_fixed = found is MISSING or isinstance(found, ModuleType | BuiltinFunctionType | type)
        if not (is_fixed or type(found) in NUMBER_TYPES or self._scope.roles.get(path, -1) >= 0):
            if _outline(found) is not None or not isinstance(self._scope.find(owner), ModuleType):
                self.assumed[path] = _outline(found)
        return found

    def paths(self, node: ast.expr) -> list[str]:
        """Of the things from outside the loop that it may be, other than arrays."""
        return [each for each in self._meanings(node) if isinstance(each, str)]

    def _inlined(self, call: ast.Call) -> Inlined | None:
        args, path, prefix = list(call.args), next(iter(self.paths(call.func)), ""), f"_{len(self.inlined)}_"
        if (inner := self._scope.loop.inner_functions.get(path)) is not None:
            return Inlined(path, inlined(getattr(inner, "value", inner), call, args, prefix, ()))
        function = _function_of(found := self.find(path))
        if function is None or (tree := source.tree_of(function.__code__)) is None:
            return None
        if isinstance(found, MethodType):
            self._free[prefix] = f"{path}.__self__"
            args.insert(0, getattr(call.func, "value", ast.Name(prefix, ast.Load())))
        paths = {name: f"{path}.{FREE}{name}" for name in names.readings([tree])}
        free = [name for name in paths if self._scope.find(paths[name]) is not MISSING]
        self._free |= {prefix + name: paths[name] for name in free}
        return Inlined(tree.name, inlined(tree, call, args, prefix, free))

    def _define(self, block: list[ast.stmt]) -> None:
        whole: dict[ast.AST, ast.expr] = {}
        for node in names.walk(block):
            match node:
                case ast.Assign(targets, value):
                    whole |= dict.fromkeys(targets, value)
                case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) if value:
                    whole[target] = value
                case ast.For(target, iterated):
                    whole[target] = row_of(iterated)
                case ast.Tuple(targets) if node in whole and ast.Starred in map(type, targets):
                    whole |= {
                        getattr(x, "value", x): whole[node] for x in targets if isinstance(x, ast.Starred)
                    }
                    whole |= dict.fromkeys(targets, row_of(whole[node]))
                case ast.Tuple(targets) if node in whole:
                    value = whole[node]
                    members = [ast.Subscript(value, ast.Constant(n), ast.Load()) for n in range(len(targets))]
                    whole |= zip(targets, getattr(value, "elts", members), strict=False)
                case ast.Name(name, ast.Store()) if not self.is_shared(name):
                    self.definitions.setdefault(name, []).append(whole.get(node))
        self._variables = None

    def _solved(self) -> dict[str, dict[Hashable, _Meaning]]:
        """Each variable takes in what it is assigned, until none gains anything."""
        if self._variables is None:
            self._variables, grows = {name: {} for name in self.definitions}, True
            while grows:
                grows = False
                for name, known in self._variables.items():
                    for meaning in self._kept(self.definitions[name]):
                        if (
                            isinstance(meaning, Place)
                            and len(known) >= _MAX_PLACES
                            and _key(meaning) not in known
                        ):
                            meaning = Place(meaning.array, (UNKNOWN,), False, meaning.is_guessed)
                        grows |= _key(meaning) not in known
                        known[_key(meaning)] = meaning
        return self._variables

    def is_shared(self, name: str) -> bool:
        """Whether it is an array that the loop folds values into, as in `total += row`."""
        return name in self._scope.loop.folded and ndim_of(self.find(name)) is not None

    def is_view(self, place: Place) -> bool:
        """Whether it has axes left, or is a record."""
        if (ndim := ndim_of(array := self.find(place.array))) is None:
            return False
        dtype = array.dtype
        for part in place.parts:
            if isinstance(part, ast.Constant) and part.value in (getattr(dtype, "names", None) or ()):
                ndim, dtype = ndim + dtype[part.value].ndim, dtype[part.value].base
            ndim -= not keeps_an_axis(part)
        return ndim > 0 or bool(getattr(dtype, "names", None))

    def is_of_a_library(self, call: ast.Call) -> bool:
        """Whether it calls NumPy's function or the like, or an array's method. Those keep no argument."""
        functions = [self.find(path) for path in self.paths(call.func)]
        modules = [getattr(each, "__module__", None) or package_of(type(each)) for each in functions]
        return all(module.partition(".")[0] in _ARRAY_LIBRARIES for module in modules)

    def places(self, node: ast.expr) -> list[Place]:
        """Where in a shared array it may be."""
        return [each for each in self._meanings(node) if isinstance(each, Place)]

    def _at(self, path: str) -> list[_Meaning]:
        return [path if ndim_of(self.find(path)) is None else Place(path)]

    def _kept(self, values: Sequence[ast.expr | None]) -> list[_Meaning]:
        """A variable that is given a number holds a copy of it."""
        found: list[_Meaning] = []
        values = [value for value in values if value]
        for each in (each for value in values for each in self._meanings(value)):
            if not isinstance(each, Place):
                found.append(each)
            elif (is_view := self.is_view(each)) or each.is_guessed or UNKNOWN in each.parts:
                is_certain = each.is_certain and len(values) == 1
                found.append(each._replace(is_guessed=each.is_guessed or not is_view, is_certain=is_certain))
        return found

    def _indexed(self, whole: Place, index: ast.expr) -> Place:
        match self.definitions.get(getattr(index, "id", "")):
            case [ast.Tuple() as named]:
                index = named
        for part in parts_of(index):
            meanings = self._meanings(part) if isinstance(part, ast.Name | ast.Attribute | ast.Call) else []
            things = [self.find(each) if isinstance(each, str) else each for each in meanings]
            if any(type(thing) in (list, tuple, slice) for thing in things):  # it may keep any axes
                return whole.indexed([UNKNOWN])._replace(is_guessed=True)
        return whole.indexed(parts_of(index))

    def _item(self, whole: _Meaning, index: ast.expr) -> list[_Meaning]:
        if isinstance(whole, str) and not isinstance(self.find(whole), tuple | list | str):
            whole = Place(whole, is_guessed=True)  # such as a property, or a device global
        if isinstance(whole, Place):
            return [self._indexed(whole, index)]
        if isinstance(whole, str):
            count = len(found) if _holds_objects(found := self.find(whole)) else 0
            whole = [self._at(f"{whole}.{n}") for n in range(count)]
        if isinstance(index, ast.Slice):
            return [[list(itertools.chain(*whole))]]
        is_one = (number := names.integer(index)) is not None and -len(whole) <= number < len(whole)
        return whole[number] if is_one else list(itertools.chain(*whole))  # type: ignore[index]

    def _joined(self, parts: Sequence[ast.expr]) -> list[_Meaning]:
        """For a tuple that is made of others. It is given one member, which may be any of theirs."""
        wholes = [each for part in parts for each in self._meanings(part) if not isinstance(each, Place)]
        wholes = [each for each in wholes if isinstance(each, list) or _holds_objects(self.find(each))]
        members = {_key(each): each for whole in wholes for each in self._item(whole, ROW)}
        return [[list(members.values())]] if members else []

    def _result(self, call: ast.Call) -> list[_Meaning]:
        name, given = names.called_name(call), [*call.args, *(each.value for each in call.keywords)]
        if call in self.inlined:
            returns = (node for node in names.walk(self.inlined[call].body) if isinstance(node, ast.Return))
            return self._kept([node.value for node in returns])
        if name in ("enumerate", "zip", "reversed") and call.args:
            rows = [self._kept([row_of(arg)]) for arg in call.args]
            return [[rows[0] if name == "reversed" else [[[], *rows] if name == "enumerate" else rows]]]
        if name == "slice":
            return [[]]
        if name not in _VIEWS and self.is_of_a_library(call):
            return []
        viewed = [getattr(call.func, "value", None), *given[: 1 if name in _VIEWS else None]]
        places = [x.indexed([UNKNOWN]) for node in viewed for x in self._kept([node]) if isinstance(x, Place)]
        return [place._replace(is_guessed=place.is_guessed or name not in _VIEWS) for place in places]

    def _meanings(self, node: ast.expr) -> list[_Meaning]:
        match node:
            case ast.Name(name) if name in self.definitions:
                return list(self._solved()[name].values())
            case ast.Name(name):
                return self._at(self._free.get(name, name))
            case ast.NamedExpr(_, value):
                return self._meanings(value)
            case ast.IfExp(_, first, second):
                return self._meanings(first) + self._meanings(second)
            case ast.BinOp(first, ast.Add() | ast.Mult(), second):
                return self._joined([first, second])
            case ast.Tuple(members) | ast.List(members) if ast.Starred in map(type, members):
                return self._joined(
                    [x.value if isinstance(x, ast.Starred) else ast.Tuple([x]) for x in members]
                )
            case ast.Tuple(members) | ast.List(members):
                return [[self._kept([member]) for member in members]]
            case ast.Call():
                return self._result(node)
            case ast.Subscript(owner, index):
                return [each for whole in self._meanings(owner) for each in self._item(whole, index)]
            case ast.Attribute(owner, name):
                found: list[_Meaning] = []
                for whole in self._meanings(owner):
                    if isinstance(whole, str):
                        found += self._at(f"{whole}.{name}") if whole.count(".") < _LONGEST_PATH else [whole]
                    elif isinstance(whole, Place) and name not in names.METADATA:
                        found.append(whole.indexed([UNKNOWN if name == "T" else ast.Constant(name)]))
                return found
        return []
