"""Rewrites a function so that each operation goes through `_js`, the `Runtime` of its call.

Lines and columns stay as they are, so tracebacks show the user's code. Inner functions are left alone:
each is rewritten when it is called.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from types import CodeType
from typing import Any

from jitsycl.frontends.dpjit.settings import Settings
from jitsycl.frontends.dpjit.syntax import names, source
from jitsycl.frontends.dpjit.syntax.liveness import Live, Liveness
from jitsycl.frontends.dpjit.syntax.loops import Loop, may_be_over_elements
from jitsycl.frontends.dpjit.syntax.names import expression, statements

#: By their names in the `operator` module.
_BINARY = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
#: These look at the frame that calls them.
_INTROSPECTING = frozenset("breakpoint dir eval exec locals vars".split())
_DIRECT = _INTROSPECTING | {"globals", "super"}
#: These use up a generator at once.
_CONSUMING = frozenset(
    "all any dict extend frozenset fsum join list max min prod set sorted sum tuple".split()
)
_SIMPLE = ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return
_DROP = "try: {0} = _js.dropped({0})\nexcept _js.Unbound: pass"


def _closures(body: list[ast.stmt]) -> list[ast.AST]:
    """What may read a variable at any later time."""
    nodes = list(names.walk(body))
    arguments = {arg for node in nodes if names.called_name(node) in _CONSUMING for arg in node.args}
    return [
        n
        for n in nodes
        if isinstance(n, names.SCOPES) or (isinstance(n, ast.GeneratorExp) and n not in arguments)
    ]


def _guarded(body: list[ast.stmt]) -> set[ast.AST]:
    """All that lies in a statement that catches errors."""
    found = set[ast.AST]()
    for node in names.walk(body):
        managers = [names.called_name(item.context_expr) for item in getattr(node, "items", ())]
        if getattr(node, "handlers", None) or "suppress" in managers:
            found.update(names.walk(node.body))
    return found


def _inner_functions(body: list[ast.stmt]) -> dict[str, ast.stmt]:
    found, bound = dict[str, ast.stmt](), names.bindings(body)
    for node in names.walk(body):
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda()) if bound.count(name) == 1:
                found[name] = node
    return found


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self,
        tree: ast.FunctionDef,
        code: CodeType,
        settings: Settings,
        is_parallel: Callable[[ast.AST], bool],
    ) -> None:
        self._code, self._settings, self._is_parallel = code, settings, is_parallel
        self._liveness, self._declared = Liveness(tree.body, is_parallel), names.declared(tree.body)
        self._closures = {node: set(names.readings([node])) for node in _closures(tree.body)}
        self._inner_functions, self._guarded = _inner_functions(tree.body), _guarded(tree.body)
        own = {*names.bindings(tree.body), *names.parameters(tree)} - self._declared
        is_watched = not _INTROSPECTING.isdisjoint(names.readings(tree.body))
        self._droppable = set[str]() if is_watched else own.difference(*self._closures.values())
        #: The names that the expression in hand reads for the last time.
        self._last = set[str]()
        self.loops: list[Loop] = []

    def _through(self, method: str, node: Any) -> Any:
        return (
            node
            if isinstance(node, ast.Constant)
            else expression(f"_js.{method}(X)", node, X=self.visit(node))
        )

    def _unchanged(self, node: ast.AST) -> ast.AST:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_ClassDef = _unchanged
    visit_MatchValue = visit_MatchClass = visit_MatchMapping = _unchanged

    def visit_Name(self, node: ast.Name) -> Any:
        if isinstance(node.ctx, ast.Load) and node.id in self._last:
            return expression(f"({node.id}, {node.id} := _js.dropped({node.id}))[0]", node)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        return expression(f"_js.binary({_BINARY[type(node.op)]!r}, L, R)", node, L=left, R=right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            node.operand = self._through("seen", node.operand)
            return node
        return expression(f"_js.unary({_UNARY[type(node.op)]!r}, X)", node, X=self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands, is_identity = [node.left, *node.comparators], isinstance(node.ops[0], ast.Is | ast.IsNot)
        if is_identity and ast.Constant in map(type, operands):
            return self.generic_visit(node)
        node.left, *node.comparators = (
            self._through("original" if is_identity else "seen", x) for x in operands
        )
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        node.values = [self._through("seen", value) for value in node.values]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        node.value = self._through("indexed" if isinstance(node.ctx, ast.Load) else "target", node.value)
        node.slice = self.visit(node.slice)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if not isinstance(node.ctx, ast.Load):
            node.value = self._through("owner", node.value)
            return node
        name, cls = node.attr, source.class_of(self._code)
        mangled = f"_{cls}{name}" if cls and name.startswith("__") and not name.endswith("__") else name
        return expression(f"_js.attribute(X, {mangled!r})", node, X=self.visit(node.value))

    def visit_Call(self, node: ast.Call) -> Any:
        node.func = node.func if names.dotted(node.func) in _DIRECT else self._through("callee", node.func)
        node.args = [self.visit(arg) for arg in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def _with_field(self, node: Any, field: str, method: str) -> Any:
        value = getattr(node, field)
        setattr(node, field, None)
        self.generic_visit(node)
        setattr(node, field, self._through(method, value))
        return node

    def visit_Starred(self, node: ast.Starred) -> Any:
        return (
            self._with_field(node, "value", "seen")
            if isinstance(node.ctx, ast.Load)
            else self.generic_visit(node)
        )

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self._with_field(node, "value", "shown")

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        return self._with_field(node, "iter", "seen")

    def visit_IfExp(self, node: ast.IfExp | ast.Assert) -> Any:
        return self._with_field(node, "test", "seen")

    visit_Assert = visit_IfExp

    def visit_Assign(self, node: ast.Assign) -> Any:
        is_unpacked = isinstance(node.targets[0], ast.Tuple | ast.List) and not isinstance(
            node.value, ast.Tuple
        )
        return self._with_field(node, "value", "seen") if is_unpacked else self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target: Any = copy.copy(node.target)
        steps = []
        if not isinstance(target, ast.Name):  # its parts are evaluated once
            steps = statements("_whole = X", node, X=self.visit(target.value))
            target.value = expression("_whole", target.value)
        if isinstance(target, ast.Subscript):
            index = expression("_js.index[I]", node, I=self.visit(target.slice))
            steps += statements("_part = X", node, X=index)
            target.slice = expression("_part", node)
        old = names.as_loaded(target) if isinstance(target, ast.Name) else self.visit(names.as_loaded(target))
        text = f"T = _js.binary('i{_BINARY[type(node.op)]}', L, R)" + "\n_whole = _part = None" * bool(steps)
        return steps + statements(text, node, L=old, R=self.visit(node.value), T=self.visit(target))

    def _last_uses(self, node: ast.AST, live: Live) -> set[str]:
        """Those that it reads just once, and so can give up as it reads them."""
        read = names.readings([node])
        unsure = names.readings(n for n in names.walk([node]) if isinstance(n, names.COMPREHENSIONS))
        changed = names.bindings([node])
        dead = self._droppable & set(read) - live
        return {name for name in dead if read.count(name) == 1 and name not in (*unsure, *changed)}

    def _simple(self, node: ast.stmt) -> list[ast.stmt]:
        live, bound = self._liveness.after[node], set(names.bindings([node]))
        mentioned, last = bound | set(names.readings([node])), self._last_uses(node, live)
        self._last = last
        made = self.visit(node)
        self._last = set()
        made = made if isinstance(made, list) else [made]
        for name in sorted(self._droppable & mentioned - live - (last - bound)):
            made += statements(_DROP.format(name), node)
        for name in sorted(self._declared & bound):
            made += statements(f"{name} = _js.release({name})", node)
        return made

    def _test(self, node: ast.If | ast.While) -> None:
        self._last = self._last_uses(node.test, self._liveness.after_test[node] | self._liveness.after[node])
        node.test = self._through("seen", node.test)
        self._last = set()

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for node in body:
            if isinstance(node, _SIMPLE):
                made += self._simple(node)
            elif isinstance(node, names.LOOPS):
                made += self._loop(node)
            else:
                made.append(node if isinstance(node, names.SCOPES) else self._compound(node))
        return made

    def _compound(self, node: Any) -> Any:
        blocks = {
            field: getattr(node, field) for field in ("body", "orelse", "finalbody") if hasattr(node, field)
        }
        vars(node).update(dict.fromkeys(blocks, ()))
        parts = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        if isinstance(node, ast.If | ast.While):
            self._test(node)
        elif isinstance(node, ast.Match):
            node.subject = self._through("shown", node.subject)
        elif not parts:
            self.visit(node)
        vars(node).update({field: self.block(block) for field, block in blocks.items()})
        for part in parts:
            self._compound(part)
        return node

    def _register(self, node: Any) -> Loop:
        inside = set(names.walk([node]))
        later = set[str]().union(*(read for closure, read in self._closures.items() if closure not in inside))
        pinned, name = later | self._declared, f"{self._code.co_name}_loop{len(self.loops) + 1}"
        after = self._liveness.before[node.orelse[0]] if node.orelse and self._is_parallel(node) else None
        lives = self._liveness.before[node] | pinned, (after or self._liveness.after[node]) | pinned
        known = self._code, self._settings, self._is_parallel
        self.loops.append(
            Loop(name, copy.deepcopy(node), *known, *lives, self._inner_functions, node in self._guarded)
        )
        return self.loops[-1]

    def _in_python(self, node: Any) -> list[ast.stmt]:
        """Each iteration is a trace of its own, so that all of them have one form and one plan."""
        if isinstance(node, ast.For):
            node.iter, iterated = ast.Constant(None), node.iter  # which is rewritten already
            self._compound(node).iter = iterated
        else:
            self._compound(node)
        node.body = [*statements("_js.flush()", node), *node.body]
        return [*statements("_js.flush()", node), node, *statements("_js.flush()", node)]

    def _results(self, loop: Loop, done: str) -> list[ast.stmt]:
        made = []
        for name in loop.outputs:
            value = f"_js.release({done}[{name!r}])" if name in self._declared else f"{done}.pop({name!r})"
            made += statements(f"if {name!r} in {done}: {name} = {value}", loop.node)
        for number, node in enumerate(loop.returns if not loop.nest else (), 1):
            made += statements(
                f"if {done}['_exit'] == {number}: R", node, R=[self.visit(copy.deepcopy(node))]
            )
        return made

    def _loop(self, node: Any) -> list[ast.stmt]:
        number = len(self.loops)
        done, scope = f"_done{number}", f"_loops[{number}], _js.locals(), _js.globals()"
        has_parallel = any(map(self._is_parallel, names.walk([node])))
        loop = (
            self._register(node)
            if self._is_parallel(node) or (not has_parallel and may_be_over_elements(node))
            else None
        )
        if loop is not None and loop.nest:
            ranges = ast.Tuple([self.visit(copy.deepcopy(each.iter)) for each in loop.nest], ast.Load())
            otherwise, node.orelse = self.block(node.orelse), []
            node.iter = expression(f"_ranges{number}[0]", node.iter)
            python = self._in_python(node)
            node.orelse = statements(f"{done} = {{}}", node)
            text = f"_ranges{number} = R\n{done} = _js.parallel({scope}, _ranges{number})\n"
            text += f"if {done} is None: P\nif {done} is not None:\n pass\n D"
            results = self._results(loop, done) + otherwise
            return statements(text, node, R=ast.copy_location(ranges, node.iter), P=python, D=results)
        if isinstance(node, ast.For):
            node.iter = self._through("seen", node.iter)
        if loop is None:
            return self._in_python(node)
        text = f"{done} = _js.serial({scope})\nif {done} is None: P\nelse:\n pass\n D"
        return statements(text, node, D=self._results(loop, done), P=self._in_python(node))


def rewritten(
    tree: ast.FunctionDef, code: CodeType, settings: Settings, is_parallel: Callable[[ast.AST], bool]
) -> tuple[CodeType, list[Loop]]:
    """Its code takes `_js` and `_loops` as further keywords."""
    rewriter = _Rewriter(tree, code, settings, is_parallel)
    tree.body = rewriter.block(tree.body)
    tree.args.kwonlyargs += [ast.copy_location(ast.arg(name), tree) for name in ("_js", "_loops")]
    tree.args.kw_defaults += [None, None]
    made = source.compiled(tree, code, code.co_freevars)
    return made.replace(co_qualname=code.co_qualname), rewriter.loops
