"""Rewrites a helper's body as statements of its caller's. They are only analysed, and never run."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from jitsycl.frontends.dpjit.syntax import names

#: The index by which a `for` statement goes through an array or a tuple. It stands for any of them.
ROW = ast.Name("_row", ast.Load())


def row_of(whole: ast.expr) -> ast.Subscript:
    return ast.copy_location(ast.Subscript(whole, ROW, ast.Load()), whole)


def _bound(tree: Any, call: ast.Call, args: Sequence[ast.expr]) -> Iterator[tuple[str, ast.expr]]:
    """After a starred argument, a parameter may be any of the rest."""
    plain = list(itertools.takewhile(lambda arg: not isinstance(arg, ast.Starred), args))
    positional = [each.arg for each in (*tree.args.posonlyargs, *tree.args.args)]
    rest = [row_of(ast.Tuple(list(args[len(plain) :]), ast.Load()))] * (len(plain) < len(args))
    yield from zip(positional, [*plain, *rest * len(positional)], strict=False)
    if tree.args.vararg:
        yield tree.args.vararg.arg, ast.Tuple(list(args[min(len(plain), len(positional)) :]), ast.Load())
    yield from ((each.arg, each.value) for each in call.keywords if each.arg)


def inlined(
    tree: Any, call: ast.Call, args: Sequence[ast.expr], prefix: str, free: Sequence[str]
) -> list[ast.stmt]:
    """It starts by assigning the parameters. Its variables, and those in `free`, get the prefix."""
    body = copy.deepcopy(tree.body if isinstance(tree.body, list) else [ast.Return(tree.body)])
    renamed = {name: prefix + name for name in (*names.parameters(tree), *names.bindings(body), *free)}
    for number, statement in enumerate(body):
        # As in `v = v.copy()`, an assignment that always runs starts a new variable.
        targets = [each for each in getattr(statement, "targets", ()) if isinstance(each, ast.Name)]
        started = {target.id: f"{prefix}{number}_{target.id}" for target in targets}
        for node in names.walk([statement], ()):
            if isinstance(node, ast.Name):
                node.id = (started if node in targets else renamed).get(node.id, node.id)
        renamed |= started
    start = (
        names.statements(f"{prefix}{name} = X", call, X=value) for name, value in _bound(tree, call, args)
    )
    return [*itertools.chain(*start), *body]
