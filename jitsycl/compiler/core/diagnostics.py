"""Turns what the compiler refuses into a short message about the user's code."""

from __future__ import annotations

import contextlib
import linecache
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from numba.core.errors import TypingError

from jitsycl.abi.source import location, position
from jitsycl.errors import CompileError, InvalidTypeError, InvalidValueError

_PACKAGE = f"{Path(__file__).parents[2]}/"
_CALLERS_SHOWN = 4


class Refusal(TypingError):
    """Something that a kernel may not say, and what to write instead."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, highlighting=False)
        self.cause, self.advice = cause, advice
        #: (code, bytecode offset), from the offending expression out to the kernel.
        self.trail: list[tuple[CodeType, int]] = []

    def at(self, code: CodeType, offset: int) -> Refusal:
        located = Refusal(self.cause, self.advice)
        located.trail = [*self.trail, (code, offset)]
        located.__cause__ = self.__cause__
        located.__suppress_context__ = True
        return located


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Whatever goes wrong in a rule is a refusal of the statement that it was applied to."""
    try:
        yield
    except Refusal:
        raise
    except (InvalidTypeError, InvalidValueError) as error:  # from a check that the host shares
        raise Refusal(str(error)) from None
    except RecursionError as error:
        raise Refusal("this nests too deeply to compile", "Use fewer levels of helpers or tuples.") from error
    except Exception as error:
        summary = (str(error).splitlines() or [""])[0][:200]
        raise Refusal(
            f"kernels cannot do this ({type(error).__name__}: {summary})",
            "Check the kinds of the operands. jitsycl's docs/language.md lists what kernels can do.",
        ) from error


class KernelTypingError(CompileError, TypingError):
    """A `CompileError` that programs written for numba-dpex catch too."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.msg, self.loc = message, None

    def __reduce__(self) -> Any:
        return CompileError, self.args  # so that another process need not import Numba


# A traceback shows the name that the docs give.
KernelTypingError.__name__ = KernelTypingError.__qualname__ = CompileError.__name__
KernelTypingError.__module__ = CompileError.__module__


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def _quote(code: CodeType, offset: int) -> list[str]:
    line, start, end = position(code, offset)
    shown = [f"  {location(code.co_filename, line)}, in {code.co_name}"]
    text = linecache.getline(code.co_filename, line).rstrip()
    if text:
        indent = len(text) - len(text.lstrip())
        # Python counts columns in bytes.
        first = max(indent, len(text.encode()[: start or 0].decode(errors="ignore")))
        last = len(text.encode()[:end].decode(errors="ignore"))
        shown += ["    " + text[indent:], "    " + " " * (first - indent) + "^" * max(1, last - first)]
    return shown


def explain(kernel: str, refusal: Refusal) -> CompileError:
    trail = [step for step in refusal.trail if not is_ours(step[0])] or refusal.trail
    lines = [f"cannot compile kernel '{kernel}': {refusal.cause}"]
    if trail:
        lines += _quote(*trail[0])
    callers = [
        f"  called from {code.co_name}, {location(code.co_filename, position(code, offset)[0])}"
        for code, offset in trail[1:]
    ]
    if len(callers) > _CALLERS_SHOWN + 1:
        callers[_CALLERS_SHOWN - 1 : -1] = [f"  ... {len(callers) - _CALLERS_SHOWN} more calls"]
    error = KernelTypingError("\n".join([*lines, *callers, refusal.advice]).rstrip())
    error.__cause__ = refusal.__cause__ or refusal
    return error
