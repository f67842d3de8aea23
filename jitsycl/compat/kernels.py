"""A kernel as numba-dpex has it, which hands each launch to one of ours."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple

from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Options
from jitsycl.compat import groups, ranges
from jitsycl.errors import LaunchTypeError
from jitsycl.kernels import kernel as native
from jitsycl.kernels import pickling
from jitsycl.kernels.checks import checked_range
from jitsycl.kernels.launch import Launcher
from jitsycl.lang.ranges import NdRange, Space

if TYPE_CHECKING:
    from jitsycl.compat.signatures import Signatures


class Kernel:
    """A kernel with numba-dpex's launches and Numba's integers. Make one with `@dpex.kernel`.

    Attributes:
        py_func: The Python function.
    """

    __name__: str
    __qualname__: str
    __iter__ = None  # or Python would iterate through __getitem__ for ever

    def __init__(self, function: FunctionType, options: Options, signatures: Signatures | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.options, self._signatures = function, options, signatures
        #: Only a launch tells whether the first parameter is the work-item.
        self._kernels = {
            takes_item: native.Kernel(function, options._replace(takes_item=takes_item))
            for takes_item in (False, True)
        }
        #: What `js.call_kernel` launches, which would otherwise make a kernel with NumPy's integers.
        self._jitsycl_kernel = self._kernels[True]
        definition = native.definition_of(self._jitsycl_kernel)
        self._count = len(definition.parameters)
        self._names_an_item = definition.names_an_item or bool(signatures and signatures.take_item)
        self._uses_groups: tuple[bool, Callable[[], bool]] = False, lambda: False

    def __getitem__(self, brackets: object) -> Configured:
        """Choose the range of a launch.

        Args:
            brackets: A `Range`, an `NdRange`, or a global size and then a local one. A size is an integer,
                a tuple, a list or a `Range`. The local one may be `DEFAULT_LOCAL_SIZE`, or left out.

        Returns:
            What to call with the arguments.

        Raises:
            LaunchError: The brackets hold something else, or the work-groups do not divide the range.
        """
        space = ranges.space_of(self.__name__, brackets)
        self._jitsycl_kernel[space]  # which checks it
        return Configured(self, space)

    def __call__(self, *args: object, **keywords: object) -> None:
        name = self.__name__
        raise LaunchTypeError(
            f"kernel '{name}' needs a range: use call_kernel, or write {name}[Range(n)](...)"
        )

    def launcher(
        self, space: Space, args: Sequence[object], may_imply_item: bool = False
    ) -> tuple[Launcher, Sequence[object]]:
        """Prepare a launch in jitsycl's own terms.

        Args:
            space: The range, as `js.Kernel` takes it.
            args: The kernel's arguments.
            may_imply_item: Whether too few arguments mean that the first parameter is the work-item.

        Returns:
            The launcher, and the arguments as the signature that fits has converted them.

        Raises:
            LaunchError: The range cannot be run, or no signature fits.
        """
        takes_item = self._names_an_item or (may_imply_item and len(args) < self._count)
        if self._signatures:
            args = self._signatures.converted(*checked_range(self.__name__, space), args)
        if not isinstance(space, NdRange):
            if not self._uses_groups[1]():
                self._uses_groups = groups.uses_groups(self.py_func)
            if self._uses_groups[0]:
                space = groups.in_groups(checked_range(self.__name__, space)[0])
        return self._kernels[takes_item][space], args

    @property
    def compiled(self) -> list[native.Compiled]:
        """Pairs of a signature and its image, for all that this process has compiled or loaded."""
        return [pair for kernel in self._kernels.values() for pair in kernel.compiled]

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self, self.py_func, self.options, self._signatures)

    def __repr__(self) -> str:
        return repr(self._jitsycl_kernel)


class Configured(NamedTuple):
    """A kernel with its range, as `kernel[global_size, local_size]` gives it."""

    kernel: Kernel
    space: Space

    def __call__(self, *args: object) -> None:
        """Launch the kernel, and wait for it.

        Args:
            args: The kernel's arguments.

        Raises:
            CompileError: The kernel has something that a device cannot do.
            LaunchError: The arguments or the range do not fit.
            KernelError: A work-item failed.
        """
        launcher, given = self.kernel.launcher(self.space, args)
        launcher(*given).wait()

    def compile(
        self, *args: object, target: str | None = None, aspects: Iterable[str] | None = None
    ) -> KernelImage:
        """Compile the kernel for some arguments, and do not run it.

        Args:
            args: As for a launch.
            target: "spirv" or "ptx". By default, that of the launch's device.
            aspects: Compile as for a device that has only these.

        Returns:
            The `KernelImage`.

        Raises:
            CompileError: The kernel has something that a device cannot do.
        """
        launcher, given = self.kernel.launcher(self.space, args, may_imply_item=True)
        return launcher.compile(*given, target=target, aspects=aspects)
