"""What LLVM's process needs from a target."""

import abc

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import passes
from jitsycl.compiler.llvm.dialect import Dialect
from jitsycl.compiler.llvm.job import Job


class Backend(abc.ABC):
    triple: str
    cpu = features = layout = ""
    codegen_level: int
    dialect: Dialect
    last_passes: tuple[str, ...] = ()
    #: How the names of the functions that a device provides begin.
    externals: tuple[str, ...]

    def __init__(self, job: Job) -> None:
        for option in job.llvm_options:
            llvm.set_option("", option)
        target, self.job = llvm.Target.from_triple(self.triple), job
        self.machine = target.create_target_machine(
            self.cpu, self.features, self.codegen_level, codemodel="default"
        )

    def optimized(self, source: str, context: llvm.ContextRef | None = None) -> str:
        module = llvm.parse_assembly(source, context)
        module.triple, module.data_layout = self.triple, self.layout or str(self.machine.target_data)
        if self.job.library:
            with open(self.job.library, "rb") as file:
                passes.link(module, llvm.parse_bitcode(file.read()))
        passes.optimize(module, self.machine, self.job.unroll)
        return str(module)

    def tuned(self, text: str) -> tuple[str, bool]:
        """The optimized module, made faster for its device, and the image's `has_edge_groups`."""
        return text, False

    def finished(self, text: str, is_state_machine: bool) -> str:
        """The module after its last pass, in a form that the code generator and the drivers get right."""
        return text

    @abc.abstractmethod
    def emit(self, module: llvm.ModuleRef) -> bytes: ...
