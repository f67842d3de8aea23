"""Finds a function's source, makes sure that it is what Python compiled, and compiles trees in its place."""

from __future__ import annotations
import __future__

import ast
import dis
import inspect
import itertools
import linecache
import sys
import tokenize
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import NamedTuple

_MEANINGFUL = frozenset([*dis.hasconst, *dis.hasname, *dis.hascompare, dis.opmap["BINARY_OP"]])
_FUTURE_FLAGS = __future__.annotations.compiler_flag


class Excerpt(NamedTuple):
    filename: str
    line: int
    text: str


#: Those of `dpjit` functions. A file may change later, and another process may not have it at all.
_kept: dict[str, dict[int, Excerpt]] = {}


def _in_file(code: CodeType, filename: str) -> CodeType:
    inner = (_in_file(each, filename) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(inner))


def keep(function: FunctionType, excerpt: Excerpt) -> None:
    if function.__code__.co_filename != excerpt.filename:  # cloudpickle has dropped it
        function.__code__ = _in_file(function.__code__, excerpt.filename)
    _kept.setdefault(excerpt.filename, {})[excerpt.line] = excerpt


def excerpt_of(code: CodeType) -> Excerpt | None:
    filename, line = code.co_filename, code.co_firstlineno
    linecache.checkcache(filename)
    lines = linecache.getlines(filename)
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        lines = sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    try:
        block = inspect.getblock(lines[line - 1 :])
    except (tokenize.TokenError, SyntaxError):
        return None
    return Excerpt(filename, line, "".join(block)) if block else None


def text_of(filename: str, line: int) -> str:
    for excerpt in _kept.get(filename, {}).values():
        if 0 <= line - excerpt.line < len(lines := excerpt.text.splitlines()):
            return lines[line - excerpt.line]
    return linecache.getline(filename, line).rstrip()


def class_of(code: CodeType) -> str:
    """The name that mangles its private names, or nothing."""
    path = code.co_qualname.split(".")
    classes = [name for name, inner in itertools.pairwise(path) if "<locals>" not in (name, inner)]
    return classes[-1].lstrip("_") if classes else ""


def compiled(tree: ast.FunctionDef, original: CodeType, free: Sequence[str]) -> CodeType:
    """As if it stood where `original` does, with `free` as the variables of the functions around it."""
    outer = ast.parse(f"def _({', '.join(free)}):\n class ___{class_of(original)}: pass")
    outer.body[0].body[0].body = [tree]  # type: ignore[attr-defined]
    code = compile(outer, original.co_filename, "exec", original.co_flags & _FUTURE_FLAGS, dont_inherit=True)
    for name in "_", "___" + class_of(original), tree.name:
        code = [each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name][-1]
    return code


def _meaning(code: CodeType) -> list[str]:
    """Without what depends on the rest of the module, such as how a method is called."""
    found = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            found += _meaning(step.argval) if step.argval.co_flags & inspect.CO_NEWLOCALS else []
        elif step.opcode in _MEANINGFUL or any(
            word in step.opname for word in ("FAST", "DEREF", "SMALL_INT")
        ):
            found.append(
                repr(sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval)
            )
    return found


def _candidates(code: CodeType) -> Iterator[ast.FunctionDef]:
    kept = [each for each in _kept.get(code.co_filename, {}).values() if each.line <= code.co_firstlineno]
    for excerpt in filter(None, [*sorted(kept, reverse=True), excerpt_of(code)]):
        is_indented = excerpt.text[:1].isspace()
        try:
            tree = ast.parse("if 1:\n" * is_indented + excerpt.text)
        except SyntaxError:
            continue
        for node in ast.walk(ast.increment_lineno(tree, excerpt.line - 1 - is_indented)):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                if min(each.lineno for each in (node, *node.decorator_list)) == code.co_firstlineno:  # type: ignore[attr-defined]
                    yield node


def tree_of(code: CodeType) -> ast.FunctionDef | None:
    """A new one, with no decorators. None if there is no source, or it has been edited since."""
    # pytest rewrites `assert`, so there the two cannot be compared.
    is_trusted = any(name.startswith("@py_") for name in code.co_varnames) or "@pytest_ar" in code.co_names
    for tree in _candidates(code):
        tree.decorator_list, tree.type_params = [], []  # type: ignore[attr-defined]
        try:
            if is_trusted or _meaning(compiled(tree, code, code.co_freevars)) == _meaning(code):
                return tree
        except SyntaxError:
            continue
    return None
