"""Source text in two versions, one for the kernel and one for its twin, and the types of expressions."""

import ast
import re
import textwrap
from typing import NamedTuple

import numpy as np

INTS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()


class Expr(NamedTuple):
    kernel: str
    twin: str
    dtype: str


def same(text, dtype):
    return Expr(text, text, dtype)


def form(template, dtype, *parts):
    return Expr(template.format(*(p.kernel for p in parts)), template.format(*(p.twin for p in parts)), dtype)


def kind(dtype):
    return np.dtype(dtype).kind


def cast(value, dtype):
    """C's conversion, which np.T(value) refuses for some values."""
    value = np.asarray(value)
    return (value.astype("i8") if value.dtype.kind == "f" and kind(dtype) in "iu" else value).astype(dtype)[
        ()
    ]


def widened(expr, dtype):
    """In the twin only: the kernel must work this out for itself."""
    return expr._replace(twin=f"cast({expr.twin}, '{dtype}')", dtype=dtype)


def meeting(a, b):
    exact = [kind(dtype) in "biu" for dtype in (a, b)]
    if exact[0] != exact[1]:
        return b if exact[0] else a
    promoted = np.promote_types(a, b)
    return "uint64" if exact[0] and promoted.kind == "f" else promoted.name


def mentioned(names, lines):
    words = set(re.findall(r"\w+", " ".join(line.kernel + " " + line.twin for line in lines)))
    return [name for name in names if name in words]


def rebound(names, lines):
    nodes = ast.walk(ast.parse(textwrap.dedent("\n".join(line.kernel for line in lines))))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return [name for name in names if name in stored]
