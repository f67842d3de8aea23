"""Makes a kernel of a loop's statements, finds the types of the numbers that it gives, and launches it."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi.image import Field
from jitsycl.compiler.targets.catalog import checking_traits
from jitsycl.errors import CompileError, LaunchError
from jitsycl.frontends.dpjit.call import Call
from jitsycl.frontends.dpjit.loops.dependences import NotAKernel
from jitsycl.frontends.dpjit.loops.scope import Role, Scope
from jitsycl.frontends.dpjit.syntax import names, source
from jitsycl.fusion.trace import Value
from jitsycl.kernels import binding, repeats
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.checks import checked_range
from jitsycl.kernels.definition import Definition
from jitsycl.kernels.fingerprint import examined
from jitsycl.kernels.kernel import definition_of, for_any_size, kernel
from jitsycl.kernels.launch import launch
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.memory import Const

_MARK = "the type of "
_PYTHON_CLASSES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_MAX_KNOWN = 256
_READS: dict[int, str] = {Role.ON_DEVICE: "{0} = {0}[()]", Role.RANGE: "{0} = range({0}[0], {0}[1], {0}[2])"}


class Number(NamedTuple):
    dtype: np.dtype
    #: Its class, if it is one of Python's.
    weak: type | None

    def marked(self, value: Value) -> Value:
        value.is_number, value.weak = True, self.weak
        return value


class _Known(NamedTuple):
    """For one list of types: the real type and the results' types, or else why there is no kernel."""

    is_current: Callable[[], bool]
    real: str | None = None
    results: Sequence[Number] = ()
    problem: str | None = None


def stored_results(results: Sequence[str], index: str, at: ast.AST) -> list[ast.stmt]:
    """With no arrays for them, it prints them. That form is only compiled, for the types that it records."""
    shown = {"real": "_item.get_id(0) * 0.5"} | {name: name for name in results}
    text = "if _results is None:\n" + "".join(
        f" print(f'{_MARK}{name} {{{x}}}')\n" for name, x in shown.items()
    )
    text += "else:\n" + "".join(f" _results[{n}][{index}] = {name}\n" for n, name in enumerate(results))
    return names.statements(text, at) if results else []


class LoopKernel:
    """Its parameters are `_results`, its own, and then the scope's."""

    def __init__(
        self,
        scope: Scope,
        own: Sequence[str],
        body: list[ast.stmt],
        results: Sequence[str],
        helpers: dict[str, object],
        check: bool,
    ) -> None:
        loop = scope.loop
        self.parameters, self._results, self._known = scope.parameters, results, dict[Hashable, _Known]()
        listed = ", ".join(["_item", "_results", *own, *self.parameters])
        reads = [_READS[role].format(name) for name, role in scope.roles.items() if role in _READS]
        start = names.statements("\n".join(reads), loop.node) + copy.deepcopy(loop.definitions)
        (tree,) = names.statements(f"def {loop.name}({listed}): B", loop.node, B=start + body)
        code = source.compiled(tree, loop.code, list(helpers))
        closure = tuple(CellType(helpers[name]) for name in code.co_freevars)
        self._function = FunctionType(code.replace(co_qualname=loop.name), scope.globals, None, None, closure)
        self._function.__annotations__ = {
            n: Const for n in self.parameters if scope.roles[n] == Role.CONSTANT
        }
        self._options: Any = {"check": check, "fastmath": loop.settings.fastmath}
        self._kernel = functools.cache(
            lambda real: for_any_size(kernel(self._function, real=real, **self._options))
        )
        self.source = ast.unparse(tree)
        self.lines = [(loop.code.co_filename, n) for n in range(loop.node.lineno, loop.node.end_lineno + 1)]

    def _definition(self, real: str | None) -> Definition:
        return definition_of(self._kernel(real))

    def _typed(self, call: Call, ndim: int, args: Sequence[object], real: str | None) -> _Known:
        arguments = Arguments(definition := self._definition(real), [None, *args]).completed()
        traits = checking_traits(call.floats.fp64)
        variant = definition.variants.find(ndim, None, True, arguments.types(), traits, arguments.values)
        printed = {site.parts[0]: site.parts[1:] for site in variant.image.sites if site.parts}
        found = []
        for name in "real", *self._results:
            fields = [part for part in printed.get(f"{_MARK}{name} ", ()) if part != "\n"]
            if len(fields) != 1 or not isinstance(field := fields[0], Field) or field.dtype == "wide":
                return _Known(
                    variant.is_current, problem=f"'{name}' is used after it, and is not a number of 64 bits"
                )
            dtype = np.dtype(field.dtype)
            found.append(Number(dtype, _PYTHON_CLASSES[dtype.kind] if field.python else None))
        real = found[0].dtype.name
        if (
            real == "float32"
            and call.floats.fp64
            and any(each.weak in (float, complex) for each in found[1:])
        ):
            return self._typed(call, ndim, args, "float64")  # as Python would keep that number
        return _Known(variant.is_current, real, found[1:])

    def _failure(self, error: Exception, constants: Sequence[object]) -> _Known:
        problem = str(error).split(f"'{self._function.__name__}'", 1)[-1].lstrip(":, ")
        try:
            return _Known(examined(self._function, constants).guard(), problem=problem)
        except CompileError:
            return _Known(lambda: False, problem=problem)

    def launch(
        self,
        call: Call,
        size: Shape,
        args: Sequence[object],
        make_results: Callable[[Sequence[Number]], Sequence[Value]],
    ) -> Sequence[Number]:
        """Raises `NotAKernel` before anything has changed."""
        try:
            probe = Arguments(self._definition(None), [None, *args])
        except LaunchError as error:
            raise NotAKernel(self._failure(error, ()).problem) from None
        key = call.queue.device, *probe.kinds
        if (known := self._known.get(key)) is not None and not known.is_current():
            known = None
        try:
            if known is None:
                if len(self._known) >= _MAX_KNOWN:
                    self._known.clear()
                known = self._typed(call, len(size), args, None) if self._results else _Known(lambda: True)
                self._known[key] = known
            if known.problem is None:
                results = tuple(map(call.view, make_results(known.results)))
                call.flush()
                arguments = Arguments(self._definition(known.real), [results, *args]) if results else probe
                _submit(call, arguments, checked_range(self._function.__name__, size)[0])
                return known.results
        except (CompileError, LaunchError) as error:
            known = self._failure(error, probe.constants)
            if not isinstance(error, LaunchError):  # which may depend on values
                self._known[key] = known
        raise NotAKernel(known.problem)


def _submit(call: Call, arguments: Arguments, size: Shape) -> None:
    if not call.mirrors.all and not arguments.hosts:
        if repeats.submit(arguments, size, None, call.queue) is not None:
            return
        if not (arguments := arguments.completed()).hosts:
            launch(arguments, size, None, call.queue, ())
            return
    arguments = arguments.completed()
    has_hosts = bool(arguments.hosts)
    if has_hosts:  # an object's attributes
        arguments = arguments.staged([call.view(call.take(host.array)) for host in arguments.hosts])
    bound = binding.bind(arguments, size, None, call.queue)
    if call.mirrors.are_stale and any(
        isinstance(each, np.ndarray) for each in bound.variant.source.resources
    ):
        call.write_back()  # a helper reads a table by name, from the host
    bound.submit(bound.queue, ())
    for number in bound.variant.written:
        call.changed(arguments.views[number])
