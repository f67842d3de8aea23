"""The test that every launch makes: whether all that a fingerprint recorded still holds."""

import functools
import keyword
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from jitsycl import config
from jitsycl.abi.classes import MISSING
from jitsycl.abi.signature import constant_key


def outcome(function: Callable[..., Any], *operands: Any) -> Any:
    """MISSING if it fails, as a property may. The compiler says so if the kernel does need the answer."""
    try:
        return function(*operands)
    except Exception:
        return MISSING


def _same(now: Any, before: Any) -> bool:
    if type(now) is tuple is type(before) and len(now) == len(before) and all(map(operator.is_, now, before)):
        return True
    return bool(constant_key(now) == constant_key(before))


@functools.lru_cache(maxsize=256)
def _code(test: str) -> CodeType:
    text = f"def is_current():\n try: return {test}\n except Exception: return False"
    return compile(text, "<jitsycl guard>", "exec")


class Guards:
    def __init__(self) -> None:
        self._tests: dict[str, None] = {}
        self._names: dict[int, str] = {}
        self._scope: dict[str, Any] = {"outcome": outcome, "same": _same}
        # Switching checks on or off counts as a rebinding, so that bound launches and graphs follow.
        self.binding(*config.CHECK_SETTING)

    def _name(self, value: Any) -> str:
        name = self._names.setdefault(id(value), f"v{len(self._names)}")
        self._scope[name] = value
        return name

    def binding(self, scope: dict[Any, Any], key: Any) -> Any:
        """What `scope` has for `key`, or MISSING, which is to stay so."""
        value = scope.get(key, MISSING)
        if value is MISSING:
            self._tests[f"{key!r} not in {self._name(scope)}"] = None
        else:
            self._tests[f"{self._name(scope)}[{key!r}] is {self._name(value)}"] = None
        return value

    def answer(self, function: Callable[..., Any], operands: tuple[Any, ...], answer: Any) -> None:
        name, listed = operands[-1], ", ".join(map(self._name, operands))
        if answer is MISSING:
            asked = f"outcome({self._name(function)}, {listed})"
        elif function is getattr and name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            asked = f"{self._name(operands[0])}.{name}"
        else:
            asked = f"{self._name(function)}({listed})"
        self._tests["((now := {0}) is {1} or same(now, {1}))".format(asked, self._name(answer))] = None

    def table(self, table: np.ndarray) -> None:
        name = self._name(table)
        self._tests[f"{name}.shape == {table.shape} and {name}.dtype == {self._name(table.dtype)}"] = None

    def compiled(self) -> Callable[[], bool]:
        """Written out with no loop, for speed."""
        scope = dict(self._scope)
        exec(_code(" and ".join(self._tests)), scope)
        return scope.pop("is_current")
