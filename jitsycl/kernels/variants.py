"""The compiled forms of one kernel: one for each list of argument types."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from jitsycl import config
from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.signature import Arg, ConstArg, LocalArg, Options, Signature, Traits, TupleArg, leaves
from jitsycl.abi.source import location
from jitsycl.errors import CompileError
from jitsycl.kernels.fingerprint import Fingerprint
from jitsycl.lang.dtypes import float_bits
from jitsycl.runtime import program_cache
from jitsycl.runtime.once import OnceCache

_MAX_VARIANTS = 256
#: Kept beside those of the variants, for when a helper or a constant is changed back.
_RECENT_IMAGES = 16
#: Work-group and local-memory shapes that are compiled in, for each list of types. Further shapes
#: share one general variant, so that a sweep over sizes does not compile at each step.
_MAX_SHAPES = 4


class Variant:
    __slots__ = ("__weakref__", "image", "is_current", "real", "signature", "source")

    def __init__(self, image: KernelImage, signature: Signature, fingerprint: Fingerprint, real: str) -> None:
        self.image, self.signature, self.real = image, signature, real
        self.source, self.is_current = fingerprint.source(), fingerprint.guard()


def _without_local_shapes(types: tuple[Arg, ...]) -> tuple[Arg, ...]:
    return tuple(
        type_._replace(shape=None) if isinstance(type_, LocalArg)
        else type_._replace(items=_without_local_shapes(type_.items)) if isinstance(type_, TupleArg)
        else type_
        for type_ in types
    )  # fmt: skip


def _for_any_shapes(signature: Signature) -> Signature:
    return signature._replace(local_size=None, args=_without_local_shapes(signature.args))


def _constants(types: tuple[Arg, ...]) -> list[Any]:
    return [leaf.value for leaf in leaves(types) if isinstance(leaf, ConstArg)]


def _fingerprint(function: FunctionType, types: tuple[Arg, ...]) -> Fingerprint:
    try:
        return Fingerprint(function, [*_constants(types), *_classes(types)])
    except Exception as error:  # any object's own code may have run
        code = function.__code__
        raise CompileError(
            f"cannot compile kernel '{function.__name__}': examining an object that it reaches raised "
            f"{type(error).__name__}: {error}\n  {location(code.co_filename, code.co_firstlineno)}"
        ) from error


def _classes(types: tuple[Arg, ...]) -> list[type | None]:
    return [
        cls for type_ in types if isinstance(type_, TupleArg) for cls in (type_.cls, *_classes(type_.items))
    ]


def _described(type_: Arg) -> Any:
    """For the cache's key. A constant's value and a tuple's class are in the fingerprint."""
    if isinstance(type_, TupleArg):
        return [*map(_described, type_.items), type_.fields]
    return "constant" if isinstance(type_, ConstArg) else type_


class Variants:
    def __init__(self, function: FunctionType, options: Options, names: tuple[str, ...]) -> None:
        self._function, self._options, self._names = function, options, names
        #: The newest image for each signature, as people read it, and target.
        self.latest: dict[tuple[str, str], KernelImage] = {}
        self._by_launch: dict[Hashable, Variant] = {}
        self._shapes: dict[Hashable, set[Hashable]] = {}
        self._images: OnceCache[KernelImage] = OnceCache(_RECENT_IMAGES)
        self._lock = threading.Lock()

    def find(
        self,
        ndim: int,
        local_size: tuple[int, ...] | None,
        takes_item: bool,
        types: tuple[Arg, ...],
        traits: Traits,
    ) -> Variant:
        check = self._options.check or config.check()
        key = ndim, local_size, takes_item, types, traits, check
        variant = self._by_launch.get(key)
        if variant is None or not variant.is_current():
            signature = Signature(ndim, local_size is not None, local_size, takes_item, types)
            fingerprint = _fingerprint(self._function, types)
            has_pipes = any(isinstance(resource, PipeSpec) for resource in fingerprint.first_resources)
            if not has_pipes:
                traits = traits._replace(suspends=False)
            elif traits.suspends:  # which `child.narrowing` cannot see through
                traits = traits._replace(narrow=False)
            if has_pipes and _constants(types):
                # Nothing here may keep a pipe that was passed: collecting it ends a kernel left on it.
                return self._make(_for_any_shapes(signature), fingerprint, traits, check)
            variant = self._make(self._bounded(signature), fingerprint, traits, check)
            self._note(self._by_launch, key, variant)
        return variant

    def _note(self, table: dict[Any, Any], key: Hashable, value: Any) -> None:
        with self._lock:
            if len(table) >= _MAX_VARIANTS:
                del table[next(iter(table))]
            table[key] = value

    def _bounded(self, signature: Signature) -> Signature:
        if not signature.grouped:
            return signature
        general = _for_any_shapes(signature)
        with self._lock:
            if len(self._shapes) > _MAX_VARIANTS:
                self._shapes.clear()
            shapes = self._shapes.setdefault(general, set())
            if len(shapes) < _MAX_SHAPES:
                shapes.add(signature)
            return signature if signature in shapes else general

    def identity(self, types: tuple[Arg, ...]) -> str:
        """The same in every process for the same code, options and argument types."""
        fingerprint = _fingerprint(self._function, types)
        return repr((program_cache.toolchain(), fingerprint.digest, self._options, [*map(_described, types)]))

    def _image(
        self, signature: Signature, fingerprint: Fingerprint, options: Options, traits: Traits
    ) -> KernelImage:
        """An image fits if its further reads give what they gave it. Other answers lead to the next one."""
        described = signature._replace(args=tuple(map(_described, signature.args)))
        while True:
            text = repr((fingerprint.digest, described))
            fingerprint.reads.clear()
            make = functools.partial(
                program_cache.load_or_compile, text, fingerprint.source(True), signature, options, traits
            )
            image = self._images.get((text, options, traits), make)
            if not fingerprint.reads:  # or it has just been compiled from this very record
                fingerprint.repeat(image.reads)
            if fingerprint.digest == image.reads_digest:
                return image

    def _make(self, signature: Signature, fingerprint: Fingerprint, traits: Traits, check: bool) -> Variant:
        constants = _constants(signature.args)
        real = self._options.real
        if real is None:
            declared = [r.dtype for r in fingerprint.first_resources if not hasattr(r, "__array_interface__")]
            declared += [
                c.dtype
                for c in constants
                if hasattr(c, "dtype") and hasattr(c, "item") and not isinstance(c, type)
            ]
            widest = max([signature.float_bits(), *map(float_bits, declared)])
            real = "float64" if traits.fp64 and widest in (0, 64) else "float32"
        options = self._options._replace(real=real, check=check)
        image = self._image(signature, fingerprint, options, traits)
        described = signature.describe(self._names) + " with checks" * check
        self._note(self.latest, (described, traits.target), image)
        if traits.target == "sim":
            image = dataclasses.replace(image, python=(fingerprint.source(), signature, options))
        return Variant(image, signature, fingerprint, real)
