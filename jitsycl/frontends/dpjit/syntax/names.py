"""Which names a piece of a tree reads and binds, and how to make new pieces."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
LOOPS = ast.For, ast.While
#: An array's attributes that read no element.
METADATA = frozenset("shape ndim size dtype itemsize nbytes".split())


def walk(roots: Iterable[ast.AST], skipping: tuple[type, ...] = SCOPES) -> Iterator[Any]:
    """In the order of the source. A node that is skipped is given, but not what is in it."""
    for node in roots:
        yield node
        if not isinstance(node, skipping):
            yield from walk(ast.iter_child_nodes(node), skipping)


def bindings(roots: Iterable[ast.AST]) -> list[str]:
    """Each name, once for each place that binds it."""
    found = []
    for node in walk(roots, (*SCOPES, ast.comprehension)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.append(node.id)
        elif isinstance(node, ast.alias):
            found.append((node.asname or node.name).partition(".")[0])
        elif isinstance(node, (*SCOPES, ast.MatchAs, ast.MatchStar, ast.ExceptHandler)):
            found += filter(None, [getattr(node, "name", None)])
    return found


def parameters(function: ast.FunctionDef | ast.Lambda) -> list[str]:
    return [node.arg for node in walk([function.args]) if isinstance(node, ast.arg)]


def readings(roots: Iterable[ast.AST]) -> list[str]:
    """Each name, once for each place that reads it, in inner functions and comprehensions too."""
    found = []
    for node in walk(roots, (*SCOPES, *COMPREHENSIONS)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.append(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.append(node.target.id)
        elif isinstance(node, COMPREHENSIONS):
            own = bindings(clause.target for clause in node.generators)
            inner = readings(ast.iter_child_nodes(node))
            found += [
                name for name in inner if name not in own or name in readings([node.generators[0].iter])
            ]
        elif isinstance(node, SCOPES):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = bindings(body) + (parameters(node) if hasattr(node, "args") else [])  # type: ignore[arg-type]
            outside = [child for child in ast.iter_child_nodes(node) if child not in body]
            found += [name for name in readings(body) if name not in own or name in declared(body)]
            found += readings(outside)
    return found


def declared(body: Iterable[ast.AST]) -> set[str]:
    """As global or nonlocal."""
    return {name for node in walk(body) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}


def dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def called_name(node: ast.AST) -> str | None:
    """Such as "max", for `np.max(a)`."""
    return getattr(node.func, "attr", getattr(node.func, "id", None)) if isinstance(node, ast.Call) else None


def integer(node: ast.AST) -> int | None:
    """A literal's value."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (value := integer(node.operand)) is None else -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def as_loaded(target: ast.expr) -> Any:
    loaded: Any = copy.copy(target)
    loaded.ctx = ast.Load()
    return loaded


class _Filling(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self._parts.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        part = self._parts.get(getattr(node.value, "id", ""))
        return part if isinstance(part, Sequence) else self.generic_visit(node)


def statements(text: str, at: Any, **parts: Any) -> list[Any]:
    """`text`, on the line of `at`. Each of `parts`, an expression or some statements, replaces a name."""
    tree = ast.parse(text)
    end = at.end_col_offset if at.end_lineno == at.lineno else at.col_offset
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(
                lineno=at.lineno, end_lineno=at.lineno, col_offset=at.col_offset, end_col_offset=end
            )
    return _Filling(parts).visit(tree).body


def expression(text: str, at: Any, **parts: Any) -> Any:
    return statements(text, at, **parts)[0].value
