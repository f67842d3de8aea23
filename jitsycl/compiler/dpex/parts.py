"""numba-dpex 0.23's kernel compiler, made to load on today's stack.

This is the only module that knows where numba-dpex keeps things. A plain `import numba_dpex`
would need a 2024 libsycl, and would patch dpnp and Numba for the whole process. So we load just
the compiler's modules, privately: they are not entered in `sys.modules`, their packages'
`__init__` files are not run, and they import inert stand-ins in place of the host side. No other
code, on any thread, can see the difference.
"""

import builtins
import importlib.util
from types import ModuleType
from typing import Any

from numba.core.types import Type

from jitsycl.compiler.dpex.location import numba_dpex_directory
from jitsycl.lang import memory

#: What the compiler's modules import but do not need: the host runtime, `dpjit`, and the
#: implementations of math, printing and the kernel API, which `rules/` replaces.
_INERT = (
    "dpctl",
    "dpnp",
    "numba_dpex.core.parfors",
    "numba_dpex.core.runtime",
    "numba_dpex.core.types.dpctl_types",
    "numba_dpex.core.types.dpnp_ndarray_type",
    "numba_dpex.core.typing",
    "numba_dpex.dpnp_iface",
    "numba_dpex.kernel_api_impl.spirv.math",
    "numba_dpex.kernel_api_impl.spirv.printimpl",
)
#: The one package whose `__init__` only gathers names.
_GATHERING_PACKAGE = "numba_dpex.core.types"


class _StandIn(ModuleType):
    """A module in which every name is an empty class, fit to be registered as a Numba type."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, type(name, (Type,), {"__init__": lambda _: None, "key": name}))
        return getattr(self, name)


class _PrivateImporter:
    def __init__(self) -> None:
        self._site = numba_dpex_directory().parent
        kernel_api = ModuleType("numba_dpex.kernel_api")
        vars(kernel_api).update(MemoryOrder=memory.MemoryOrder, MemoryScope=memory.MemoryScope)
        self._modules = {kernel_api.__name__: kernel_api}

    def load(self, name: str) -> ModuleType:
        if name in self._modules:
            return self._modules[name]
        if name.startswith(_INERT):
            return self._modules.setdefault(name, _StandIn(name))
        path = self._site.joinpath(*name.split("."))
        is_package = path.is_dir()
        file = path / "__init__.py" if is_package else path.with_suffix(".py")
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        module = self._modules[name] = importlib.util.module_from_spec(spec)
        if not is_package or name == _GATHERING_PACKAGE:
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            spec.loader.exec_module(module)
        return module

    def _import(self, name: str, scope: Any = None, _: Any = None, names: Any = (), level: int = 0) -> Any:
        if level:
            name = importlib.util.resolve_name("." * level + name, scope["__package__"])
        if not name.startswith(("numba_dpex", *_INERT)):
            return __import__(name, fromlist=names)
        module = self.load(name)
        for member in names or ():
            if not hasattr(module, member):
                setattr(module, member, self.load(f"{name}.{member}"))
        return module


_load = _PrivateImporter().load
_spirv = "numba_dpex.kernel_api_impl.spirv"
_target = _load(f"{_spirv}.target")
_models = _load("numba_dpex.core.datamodel.models")
_ids = _load("numba_dpex.core.types.kernel_api.index_space_ids")
_passes = _load("numba_dpex.core.passes.passes")
_atomics = _load(f"{_spirv}.overloads._spv_atomic_inst_helper")
_load("numba_dpex.core.passes").passes = _passes  # type: ignore[attr-defined]

KernelCompiler: Any = _load("numba_dpex.core.pipelines.kernel_compiler").KernelCompiler
LoweringPass: Any = _passes.QualNameDisambiguationLowering
BackendPass: Any = _passes.NoPythonBackend
TypingContext: Any = _target.SPIRVTypingContext
TargetContext: Any = _target.SPIRVTargetContext
CallConv: Any = _target.SPIRVCallConv
USMNdArray: Any = _load("numba_dpex.core.types").USMNdArray
ItemType: Any = _ids.ItemType
NdItemType: Any = _ids.NdItemType
GroupType: Any = _ids.GroupType
ArrayModel: Any = _models.USMArrayDeviceModel
EmptyModel: Any = _models.EmptyStructModel
spirv_scope: Any = _atomics.get_scope
spirv_semantics: Any = _atomics.get_memory_semantics_mask
