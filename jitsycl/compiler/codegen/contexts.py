"""numba-dpex's typing and target contexts, fitted to our types and our kernel entry."""

import functools
import itertools
from typing import Any

from llvmlite import ir

from jitsycl.compiler.core.types import register_models
from jitsycl.compiler.dpex import parts as dpex

#: Every function is handed a table of the things that only the kernel's entry can provide:
#: device globals, pipes, local and private arrays. Inlining makes the table disappear.
TABLE = ir.IntType(64).as_pointer()


class _CallConv(dpex.CallConv):
    """Functions take a result pointer, the table and their arguments, and return a status."""

    def get_function_type(self, restype: Any, argtypes: Any) -> ir.FunctionType:
        plain = super().get_function_type(restype, argtypes)
        return ir.FunctionType(plain.return_type, [plain.args[0], TABLE, *plain.args[1:]])

    def get_arguments(self, func: ir.Function) -> Any:
        return func.args[2:]


class _TypingContext(dpex.TypingContext):
    def refresh(self) -> None:
        """Load none of Numba's registries, which hold the host's overloads and number rules."""


class _TargetContext(dpex.TargetContext):
    allow_dynamic_globals = False
    _serial = itertools.count()

    def init(self) -> None:
        super().init()
        register_models(self.data_model_manager)

    def refresh(self) -> None:
        """As in the typing context. `rules/` implements every operation."""

    @functools.cached_property
    def call_conv(self) -> _CallConv:
        return _CallConv(self)

    def mangler(self, name: str, types: Any, *, abi_tags: Any = (), uid: Any = None) -> str:
        return f"function{next(self._serial)}"


@functools.cache
def target_context() -> Any:
    return _TargetContext(_TypingContext())
