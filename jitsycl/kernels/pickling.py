"""Pickles a decorated function: by name if another process can import it, and otherwise whole.

Pickles name `restore`, so its name and parameters must stay.
"""

from __future__ import annotations

import functools
import io
import pickle
import sys
from types import FunctionType
from typing import Protocol

from jitsycl.abi.resources import GlobalSpec, PipeSpec
from jitsycl.errors import InvalidValueError
from jitsycl.runtime.view import HasView

_PYTHON = "{}.{}".format(*sys.version_info)


class Decorated(Protocol):
    __qualname__: str


def _is_importable(decorated: Decorated) -> bool:
    import cloudpickle

    module = decorated.__module__ or "__main__"
    by_value = cloudpickle.list_registry_pickle_by_value()
    if module == "__main__" or any(f"{module}.".startswith(f"{name}.") for name in by_value):
        return False
    path = decorated.__qualname__.split(".")
    return (
        functools.reduce(lambda at, name: getattr(at, name, None), path, sys.modules.get(module)) is decorated
    )


def _settle_annotations(function: FunctionType) -> None:
    """cloudpickle evaluates them. From Python 3.14, one may name what is imported only for type checkers."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        values = get_annotations(function, format=Format.FORWARDREF)
        if undefined := [name for name, value in values.items() if "ForwardRef(" in repr(value)]:
            texts = get_annotations(function, format=Format.STRING)
            function.__annotations__ = values | {name: texts[name] for name in undefined}


def reduced(decorated: Decorated, *args: object) -> str | tuple[object, ...]:
    """What `__reduce__` gives for an object that its class makes again from `args`."""
    if _is_importable(decorated):
        return str(decorated.__qualname__)
    import cloudpickle

    # These go through the caller's own pickler, so that two kernels still share them when they arrive.
    shared: list[object] = [None]

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, thing: object) -> int | None:
            if thing is decorated:  # its function may name it
                return 0
            if not isinstance(thing, GlobalSpec | PipeSpec | HasView):
                return None
            shared.append(thing)
            return len(shared) - 1

        def reducer_override(self, thing: object) -> object:
            if isinstance(thing, FunctionType):
                _settle_annotations(thing)
            return super().reducer_override(thing)

    Pickler(stream := io.BytesIO()).dump(args)
    return restore, (_PYTHON, type(decorated), stream.getvalue(), shared)


def restore(python: str, kind: type[object], data: bytes, shared: list[object]) -> object:
    if python != _PYTHON:  # running another version's bytecode can crash the interpreter
        raise InvalidValueError(f"a kernel pickled by Python {python} cannot be loaded by Python {_PYTHON}")

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            return shared[number] if number else decorated

    decorated = kind.__new__(kind)
    kind.__init__(decorated, *Unpickler(io.BytesIO(data)).load())
    return decorated
