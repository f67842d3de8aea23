"""Writes a batch as the Python source of a kernel. Sizes, steps and numbers are all its arguments."""

from __future__ import annotations

import ast
import contextlib
import functools
import keyword
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.fusion import instructions as op
from jitsycl.fusion.batching import Batch
from jitsycl.fusion.graph import Access, Graph, Node, Statement, nodes_under
from jitsycl.kernels.kernel import Kernel, for_any_size, kernel
from jitsycl.lang.groups import reduce_over_group
from jitsycl.lang.ranges import NdRange, Space

_MAX_AXES = 3  # of a range
_NAMED_FUNCTIONS = 3


class Written(NamedTuple):
    """A kernel, and its arguments in their order."""

    kernel: Kernel
    source: str
    space: Space
    integers: Sequence[int]
    arrays: Sequence[Access]
    #: By their numbers in the trace.
    scalars: Sequence[int]


@functools.lru_cache(maxsize=1024)
def _kernel(
    source: str, scope: tuple[tuple[str, object], ...], filename: str, lines: tuple[int, ...]
) -> Kernel:
    """Each `raise` is given the line of the user's that it speaks for."""
    tree, namespace = ast.parse(source), {"__name__": __name__, **dict(scope)}
    raises = sorted((node for node in ast.walk(tree) if isinstance(node, ast.Raise)), key=lambda n: n.lineno)
    for statement, line in zip(raises, lines, strict=True):
        for node in ast.walk(statement):
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    exec(compile(tree, filename, "exec"), namespace)
    return for_any_size(kernel(wraparound=False)(namespace[tree.body[0].name]))  # type: ignore[attr-defined]


class _Writer:
    def __init__(self, graph: Graph, batch: Batch, totals: dict[Access, Access]) -> None:
        self._graph = graph
        self._batch, self._geometry, self._totals = batch, batch.geometry, totals
        self._axes, self._operands = batch.geometry.axes, list(batch.operands)
        self._lines: list[str] = []
        self._depth = 1
        self._scope: dict[str, object] = {}
        self._integers: dict[str, int] = {}
        self._arrays: dict[Access, str] = {}
        self._values = {node: f"v{n}" for n, node in enumerate(batch.nodes)}
        self._scalars = {self._values[n]: n.detail for n in batch.nodes if n.kind == op.SCALAR}
        self._errors = [node for node in batch.nodes if node.kind == op.REQUIRE]
        self._error_lines: list[int] = []
        self._hoisted: set[Node] = set()

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def _block(self, header: str) -> Iterator[None]:
        self._line(header)
        self._depth += 1
        yield
        self._depth -= 1

    def _global(self, thing: object) -> str:
        name = re.sub(r"\W", "", getattr(thing, "__name__", "function"))
        is_own = getattr(np, name, None) is thing or str(getattr(thing, "__module__", "")).startswith(
            "jitsycl"
        )
        name = name if is_own and not keyword.iskeyword(name) else f"call_{name}"
        while self._scope.setdefault(name, thing) is not thing:
            name += "_"
        return name

    def _integer(self, name: str, value: int) -> str:
        self._integers[name] = value
        return name

    def _array(self, access: Access) -> str:
        return self._arrays.setdefault(access, f"a{len(self._arrays)}")

    def _moving(self, operand: Access | Node) -> list[tuple[int, int, int]]:
        """The number, size and step of each axis along which it moves."""
        at = self._operands.index(operand)
        return [(n, axis.size, axis.steps[at]) for n, axis in enumerate(self._axes) if axis.steps[at]]

    def _indexed(self, access: Access, indices: Sequence[tuple[str, int, int]]) -> str:
        names, shape, steps = zip(*indices, strict=True) if indices else (("()",), (), ())
        return f"{self._array(access._replace(shape=shape, steps=steps))}[{', '.join(names)}]"

    def _element(self, access: Access) -> str:
        return self._indexed(access, [(f"i{n}", size, step) for n, size, step in self._moving(access)])

    def _total(self, target: Access) -> str:
        """Where this part's result goes. The parts are the last axis for groups, and the first for items."""
        parts, is_last = self._geometry.parts, self._geometry.width is not None
        indices = [
            (f"i{n}", size, step * (parts if is_last else 1)) for n, size, step in self._moving(target)
        ]
        part = "part", parts, 1 if is_last else math.prod(target.shape)
        return self._indexed(self._totals[target], [*indices, part] if is_last else [part, *indices])

    def _as(self, node: Node, dtype: np.dtype) -> str:
        name = self._values[node]
        return name if node.dtype == dtype else f"{self._global(dtype.type)}({name})"

    def _raise(self, node: Node) -> None:
        exception, message, _, line = node.detail
        self._line(f"raise {exception.__name__}({message!r})")
        self._error_lines.append(line)

    def _expression(self, node: Node) -> str:
        if node in self._batch.forwarded:
            reduction, place = self._batch.forwarded[node]
            return self._name_of(reduction) + f"[{place}]" * (len(reduction.targets) > 1)
        if node.kind == op.LOAD:
            return self._element(node.detail)
        if node.kind == op.GATHER:
            return f"{self._array(node.detail)}[{self._values[node.args[0]]}]"
        if node.kind == op.POSITION:
            terms = [
                f"i{n}" if step == 1 else f"i{n} * {self._integer(f'{self._values[node]}_step{n}', step)}"
                for n, _, step in self._moving(node)
            ]
            return f"{self._global(np.int64)}({' + '.join(terms) or 0})"
        loop = node.detail
        text = ", ".join(map(self._as, node.args, loop.inputs))
        if loop.function is not None:
            text = f"{self._global(loop.function)}({text})" + f"[{loop.pick}]" * (loop.pick is not None)
        return text if loop.result.names else f"{self._global(loop.result.type)}({text})"

    def _node(self, node: Node) -> None:
        name = self._values[node]
        if node.kind == op.REQUIRE:
            self._line(f"{name} = {self._values[node.args[1]]}")
            with self._block(f"if not {self._values[node.args[0]]}:"):
                if self._geometry.width is None:
                    self._raise(node)
                else:  # leaving early would slow the group's reduction
                    zero = f"{self._global(node.dtype.type)}(0)"
                    self._line(f"failed, {name} = {self._errors.index(node) + 1}, {zero}")
        elif node.kind != op.SCALAR:
            self._line(f"{name} = {self._expression(node)}")

    def _name_of(self, reduction: Statement) -> str:
        return f"total{self._batch.reductions.index(reduction)}"

    def _listed(self, nodes: Sequence[Node], targets: Sequence[Access]) -> str:
        text = ", ".join(self._as(node, target.dtype) for node, target in zip(nodes, targets, strict=True))
        return text if len(nodes) == 1 else f"({text})"

    def _statement(self, statement: Statement) -> None:
        target, args, function = statement.targets[0], statement.args, statement.function
        if statement.kind == op.REDUCE:
            total = self._name_of(statement)
            self._line(
                f"{total} = {self._global(function)}({total}, {self._listed(args, statement.targets)})"
            )
        elif statement.kind != op.SCATTER:
            self._line(f"{self._element(target)} = {self._as(args[0], target.dtype)}")
        else:
            array, at, value = self._array(target), self._values[args[0]], self._as(args[1], target.dtype)
            text = (
                f"{self._global(function)}({array}, {at}, {value})"
                if function
                else f"{array}[{at}] = {value}"
            )
            self._line(f"if {self._values[args[2]]}: {text}" if args[2:] else text)

    def _can_lead(self, step: Node | Statement, phase: list[Statement]) -> bool:
        """Loads go first, so that a GPU waits for all of them at once. No compiler moves one past a store."""
        if isinstance(step, Statement) or step.kind != op.LOAD or step in self._batch.forwarded:
            return False
        written = (target for each in phase if each.position < step.position for target in each.targets)
        return not any(self._graph.overlap(step.detail, target) for target in written)

    def _body(self, phase: list[Statement]) -> None:
        steps: list[Node | Statement] = [*nodes_under(arg for each in phase for arg in each.args), *phase]
        for step in sorted(steps, key=lambda step: (not self._can_lead(step, phase), step.position)):
            if isinstance(step, Statement):
                self._statement(step)
            elif step not in self._hoisted:
                self._node(step)

    def _hoist(self) -> None:
        """Numbers are worked out ahead of the loops. The compiler cannot tell that no store changes them."""
        for node in self._batch.nodes if math.prod(self._batch.shape) > 1 else ():
            is_plain = node.kind in (op.SCALAR, op.LOAD, op.APPLY) and node not in self._batch.forwarded
            if is_plain and not node.shape and self._hoisted.issuperset(node.args):
                self._node(node)
                self._hoisted.add(node)

    def _unravel(self, flat: str, axes: Sequence[int]) -> None:
        for n in axes[:0:-1]:
            self._line(f"rest, i{n} = divmod({flat}, {self._integer(f'n{n}', self._axes[n].size)})")
            flat = "rest"
        for n in axes[:1]:
            self._line(f"i{n} = {flat}")

    def _elementwise(self) -> Space:
        sizes = [axis.size for axis in self._axes]
        if math.prod(sizes) >= INDEX_LIMIT:
            size = self._integer("size", math.prod(sizes))
            with self._block(f"for flat in range(item.get_id(0), {size}, item.get_range(0)):"):
                self._unravel("flat", range(len(sizes)))
                self._body(self._batch.phases[0])
            return INDEX_LIMIT // 2
        outer = max(1, len(sizes) - _MAX_AXES + 1)
        self._unravel("item.get_id(0)", range(outer))
        for n in range(outer, len(sizes)):
            self._line(f"i{n} = item.get_id({n - outer + 1})")
        self._body(self._batch.phases[0])
        return math.prod(sizes[:outer]), *sizes[outer:]

    def _outer(self, is_reduced: bool) -> list[int]:
        return [n for n, axis in enumerate(self._axes[:-1]) if axis.is_reduced == is_reduced]

    @contextlib.contextmanager
    def _rows(self, part: str) -> Iterator[None]:
        """A loop over this part's share of the reduced axes, other than the last axis."""
        with contextlib.ExitStack() as blocks:
            if outer := self._outer(True):
                rows = self._integer("rows", self._geometry.rows)
                count = self._integer("all_rows", self._geometry.size(True, but_last=True))
                loop = f"for row in range({part} * {rows}, min({count}, ({part} + 1) * {rows})):"
                blocks.enter_context(self._block(loop))
                self._unravel("row", outer)
            yield

    def _start(self, phase: list[Statement]) -> list[Statement]:
        reductions = [statement for statement in phase if statement.kind == op.REDUCE]
        for each in reductions:
            self._line(f"{self._name_of(each)} = {self._listed(each.starts, each.targets)}")
        return reductions

    def _store(self, reduction: Statement) -> None:
        self._line(f"{', '.join(map(self._total, reduction.targets))} = {self._name_of(reduction)}")

    def _by_items(self) -> Space:
        outer, last = self._outer(False), len(self._axes) - 1
        self._line(f"part, i{last} = item.get_id(0), item.get_id({1 + bool(outer)})")
        self._unravel("item.get_id(1)", outer)
        for phase in self._batch.phases:
            reductions = self._start(phase)
            with self._rows("part"):
                self._body(phase)
            for each in reductions:
                self._store(each)
        middle = [self._geometry.size(False, but_last=True)] * bool(outer)
        return self._geometry.parts, *middle, self._axes[-1].size

    def _by_groups(self, width: int) -> Space:
        """Every item of a group makes the same number of whole rounds, which lets a CPU vectorize them."""
        geometry, last = self._geometry, len(self._axes) - 1
        self._line("group, member, width = item.get_group(), item.get_local_id(0), item.get_local_range(0)")
        self._line(f"result, part = divmod(group.get_group_id(0), {self._integer('parts', geometry.parts)})")
        self._line(f"band, piece = divmod(part, {self._integer('pieces', geometry.column_parts)})")
        self._line(f"first = piece * {self._integer('columns', geometry.columns)}")
        self._line(f"count = min(columns, {self._integer('length', self._axes[-1].size)} - first)")
        self._line("rounds, failed = count // width, 0")
        self._unravel("result", self._outer(False))
        for phase in self._batch.phases:
            reductions = self._start(phase)
            with self._rows("band"):
                for header, step in (
                    ("for step in range(rounds):", "step"),
                    ("if rounds * width + member < count:", "rounds"),
                ):
                    with self._block(header):
                        self._line(f"i{last} = first + {step} * width + member")
                        self._body(phase)
            for each in reductions:
                total, combine = self._name_of(each), self._global(each.function)
                self._line(f"{total} = {self._global(reduce_over_group)}(group, {total}, {combine})")
                with self._block("if member == 0:"):
                    self._store(each)
        for number, node in enumerate(self._errors, 1):
            with self._block(f"if failed == {number}:"):
                self._raise(node)
        return NdRange(geometry.size(False) * geometry.parts * width, width)

    def _name(self) -> str:
        """For profiles: its last few functions, as in `exp_multiply_reduce`."""
        functions = [node.detail.function for node in self._batch.nodes if node.kind == op.APPLY]
        words = [self._global(f).removeprefix("call_").strip("_") for f in functions if f is not None]
        kinds = [each.kind for each in self._batch.statements if each.kind in (op.REDUCE, op.SCATTER)]
        return "_".join(["fused", *([*dict.fromkeys(words + kinds)][-_NAMED_FUNCTIONS:] or ["copy"])])

    def written(self) -> Written:
        self._hoist()
        if (width := self._geometry.width) is not None:
            space = self._by_groups(width)
        else:
            space = self._by_items() if self._batch.reductions else self._elementwise()
        parameters = ", ".join(["item", *self._integers, *self._arrays.values(), *self._scalars])
        source = "\n".join([f"def {self._name()}({parameters}):", *self._lines, ""])
        filename = self._errors[0].detail[2] if self._errors else "<jitsycl array statement>"
        made = _kernel(source, tuple(self._scope.items()), filename, tuple(self._error_lines))
        integers, scalars = list(self._integers.values()), list(self._scalars.values())
        return Written(made, source, space, integers, list(self._arrays), scalars)


def write(graph: Graph, batch: Batch, totals: dict[Access, Access]) -> Written:
    """`totals` has, for each target of a reduction, the array that takes the results of its parts."""
    return _Writer(graph, batch, totals).written()
