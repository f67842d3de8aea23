"""Lets our late imports find standard modules that a user's file hides, such as a `secrets.py`.

Numba needs many that the user's own program never imports, so the fault would show only on a cache miss.
"""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Iterator
from types import ModuleType

_LIBRARY = os.path.dirname(os.__file__)
_lock = threading.RLock()


def standard_directories() -> list[str]:
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    return [entry for entry in entries if entry == _LIBRARY or os.path.basename(entry) == "lib-dynload"]


def _hidden_names() -> set[str]:
    found = set()
    for entry in itertools.takewhile(lambda entry: entry != _LIBRARY, sys.path):
        with contextlib.suppress(OSError):
            for file in os.listdir(entry or ".") if isinstance(entry, str) else ():
                if (name := file.removesuffix(".py")) in sys.stdlib_module_names:
                    if name != file or os.path.exists(os.path.join(entry, name, "__init__.py")):
                        found.add(name)
    return found


def _take(names: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}


def _is_standard(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return file is None or file.startswith(tuple(d + os.sep for d in standard_directories()))


@contextlib.contextmanager
def standard_modules() -> Iterator[None]:
    """Afterwards, those names mean the user's modules again. Where none is hidden, it does nothing."""
    names = _hidden_names() if _LIBRARY in sys.path else set()
    if not names:
        yield
        return
    with _lock:
        names = {name for name in names if name not in sys.modules or not _is_standard(sys.modules[name])}
        theirs, first = _take(names), standard_directories()
        sys.path[:0] = first
        try:
            yield
        finally:
            for entry in first:
                sys.path.remove(entry)
            _take(names)
            sys.modules.update(theirs)
