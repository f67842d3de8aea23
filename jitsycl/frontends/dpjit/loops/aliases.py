"""Finds which shared array an expression in a loop's body is part of, through variables and helpers."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Hashable, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from jitsycl.abi.classes import MISSING, package_of
from jitsycl.abi.source import is_of_host_library, python_function
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES
from jitsycl.frontends.dpjit.loops.scope import FREE, Scope, ndim_of
from jitsycl.frontends.dpjit.syntax import names, source

#: Stands in an index for what cannot be compared, such as `.T`.
UNKNOWN = ast.Slice(ast.Constant("?"))
#: The index by which a `for` statement goes through an array.
ROW = ast.Name("_row", ast.Load())
_VIEWS = frozenset("asarray diagonal imag ravel real reshape squeeze swapaxes transpose view".split())
_ARRAY_LIBRARIES = frozenset("builtins cmath dpnp math numpy scipy".split())
_MAX_HELPERS = 64


class Place(NamedTuple):
    #: The array's path, as `Scope.find` takes it.
    array: str
    #: Of its index.
    parts: tuple[ast.expr, ...] = ()
    #: Whether each part of the index is for the axis of its position, as it is not in `a[1:][i]`.
    is_direct: bool = True
    #: Whether it may as well be a number or a copy.
    is_guessed: bool = False

    def indexed(self, parts: Sequence[ast.expr]) -> Place:
        is_direct = self.is_direct and not any(map(keeps_an_axis, self.parts))
        return Place(self.array, (*self.parts, *parts), is_direct, self.is_guessed)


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
        blocks = [body]
        for block in blocks:
            self._define(block)
            for node in names.walk(block):
                if isinstance(node, ast.Call) and node not in self.inlined and len(blocks) < _MAX_HELPERS:
                    if (inlined := self._inlined(node)) is not None:
                        self.inlined[node] = inlined
                        blocks.append(inlined.body)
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
        args, path = list(itertools.takewhile(lambda arg: not isinstance(arg, ast.Starred), call.args)), None
        if (inner := self._scope.loop.inner_functions.get(names.dotted(call.func) or "")) is not None:
            tree: Any = getattr(inner, "value", inner)
        else:
            path = next(iter(self.paths(call.func)), "")
            if (function := _function_of(found := self.find(path))) is None:
                return None
            if (tree := source.tree_of(function.__code__)) is None:
                return None
            if isinstance(found, MethodType):
                self._free[owner := f"_{len(self.inlined)}"] = f"{path}.__self__"
                args.insert(0, getattr(call.func, "value", ast.Name(owner, ast.Load())))
        body = copy.deepcopy(tree.body if isinstance(tree.body, list) else [ast.Return(tree.body)])
        parameters, prefix = names.parameters(tree), f"_{len(self.inlined)}_"
        own = {*parameters, *names.bindings(body)}
        for node in names.walk(body, ()):
            if isinstance(node, ast.Name) and node.id in own:
                node.id = prefix + node.id
            elif isinstance(node, ast.Name) and path is not None:
                if self._scope.find(free := f"{path}.{FREE}{node.id}") is not MISSING:
                    node.id = prefix + node.id
                    self._free[node.id] = free
        pairs = [*zip(parameters, args, strict=False), *((each.arg, each.value) for each in call.keywords)]
        start = [names.statements(f"{prefix}{name} = X", call, X=value)[0] for name, value in pairs if name]
        return Inlined(getattr(tree, "name", None) or ast.unparse(call.func), start + body)

    def _define(self, block: list[ast.stmt]) -> None:
        whole: dict[ast.AST, ast.expr] = {}
        for node in names.walk(block):
            match node:
                case ast.Assign(targets, value):
                    whole |= dict.fromkeys(targets, value)
                case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) if value:
                    whole[target] = value
                case ast.For(target, iterated):
                    whole[target] = ast.Subscript(iterated, ROW, ast.Load())
                case ast.Tuple(targets) if node in whole and ast.Starred not in map(type, targets):
                    value = whole[node]
                    members = [ast.Subscript(value, ast.Constant(n), ast.Load()) for n in range(len(targets))]
                    whole |= zip(
                        targets, value.elts if isinstance(value, ast.Tuple) else members, strict=False
                    )
                case ast.Name(name, ast.Store()) if not self.is_shared(name):
                    self.definitions.setdefault(name, []).append(whole.get(node))

    def is_shared(self, name: str) -> bool:
        """As `total` is in `total += row`, if it is an array."""
        return name in self._scope.loop.folded and ndim_of(self.find(name)) is not None

    def is_view(self, place: Place) -> bool:
        """Whether it has axes left, or is a record."""
        array = self.find(place.array)
        ndim, dtype = len(array.shape), array.dtype
        for part in place.parts:
            if isinstance(part, ast.Constant) and part.value in (getattr(dtype, "names", None) or ()):
                ndim, dtype = ndim + dtype[part.value].ndim, dtype[part.value].base
            ndim -= not keeps_an_axis(part)
        return ndim > 0 or bool(getattr(dtype, "names", None))

    def is_of_a_library(self, call: ast.Call, seen: tuple[str, ...] = ()) -> bool:
        """Whether it calls NumPy's function or the like, or an array's method. Those keep no argument."""
        functions = [self.find(each) for each in self._meanings(call.func, seen) if isinstance(each, str)]
        modules = [getattr(each, "__module__", None) or package_of(type(each)) for each in functions]
        return all(module.partition(".")[0] in _ARRAY_LIBRARIES for module in modules)

    def places(self, node: ast.expr) -> list[Place]:
        """Where in a shared array it may be."""
        return [each for each in self._meanings(node) if isinstance(each, Place)]

    def _at(self, path: str) -> list[_Meaning]:
        return [path if ndim_of(self.find(path)) is None else Place(path)]

    def _kept(self, values: Sequence[ast.expr | None], seen: tuple[str, ...]) -> list[_Meaning]:
        """A variable that is given a number holds a copy of it."""
        found: list[_Meaning] = []
        for each in (each for value in values if value for each in self._meanings(value, seen)):
            if not isinstance(each, Place) or self.is_view(each):
                found.append(each)
            elif UNKNOWN in each.parts:
                found.append(each._replace(is_guessed=True))
        return found

    def _item(self, whole: _Meaning, index: ast.expr) -> list[_Meaning]:
        if isinstance(whole, Place):
            return [whole.indexed(parts_of(index))]
        if isinstance(index, ast.Slice):
            return [whole]
        if isinstance(whole, str):
            count = len(found) if _holds_objects(found := self.find(whole)) else 0
            whole = [self._at(f"{whole}.{n}") for n in range(count)]
        is_one = (number := names.integer(index)) is not None and -len(whole) <= number < len(whole)
        return whole[number] if is_one else list(itertools.chain(*whole))  # type: ignore[index]

    def _result(self, call: ast.Call, seen: tuple[str, ...]) -> list[_Meaning]:
        name, given = names.called_name(call), [*call.args, *(each.value for each in call.keywords)]
        if call in self.inlined:
            returns = (node for node in names.walk(self.inlined[call].body) if isinstance(node, ast.Return))
            return self._kept([node.value for node in returns], seen)
        if name in ("enumerate", "zip", "reversed") and call.args:
            rows = [self._kept([ast.Subscript(arg, ROW, ast.Load())], seen) for arg in call.args]
            return [[rows[0] if name == "reversed" else [[[], *rows] if name == "enumerate" else rows]]]
        if name not in _VIEWS and self.is_of_a_library(call, seen):
            return []
        viewed = [getattr(call.func, "value", None), *given[: 1 if name in _VIEWS else None]]
        places = [each.indexed([UNKNOWN]) for each in self._kept(viewed, seen) if isinstance(each, Place)]
        return [place._replace(is_guessed=place.is_guessed or name not in _VIEWS) for place in places]

    def _meanings(self, node: ast.expr, seen: tuple[str, ...] = ()) -> list[_Meaning]:
        match node:
            case ast.Name(name) if name in self.definitions:
                return [] if name in seen else self._kept(self.definitions[name], (*seen, name))
            case ast.Name(name):
                return self._at(self._free.get(name, name))
            case ast.IfExp(_, first, second):
                return self._meanings(first, seen) + self._meanings(second, seen)
            case ast.Tuple(members) | ast.List(members):
                return [[self._kept([member], seen) for member in members]]
            case ast.Call():
                return self._result(node, seen)
            case ast.Subscript(owner, index):
                return [each for whole in self._meanings(owner, seen) for each in self._item(whole, index)]
            case ast.Attribute(owner, name):
                found: list[_Meaning] = []
                for whole in self._meanings(owner, seen):
                    if isinstance(whole, str):
                        found += self._at(f"{whole}.{name}")
                    elif isinstance(whole, Place) and name not in names.METADATA:
                        found.append(whole.indexed([UNKNOWN if name == "T" else ast.Constant(name)]))
                return found
        return []
