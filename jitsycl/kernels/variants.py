"""The compiled forms of one kernel: one for each list of argument types."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Hashable, Sequence
from types import FunctionType
from typing import TypeVar

import numpy as np

from jitsycl import config
from jitsycl.abi import signature as abi
from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import GlobalSpec, PipeSpec, has_pipes
from jitsycl.abi.signature import Arg, ArrayArg, ConstArg, LocalArg, Options, Signature, Traits, leaves
from jitsycl.errors import LaunchValueError
from jitsycl.kernels.fingerprint import Fingerprint, examined
from jitsycl.kernels.float_range import NarrowedFloats
from jitsycl.lang.dtypes import float_bits
from jitsycl.runtime.cache import images
from jitsycl.runtime.cache.once import OnceCache
from jitsycl.runtime.view import View

Key = TypeVar("Key")
Kept = TypeVar("Kept")
_MAX_VARIANTS = 256
#: Kept beside those of the variants, for when a helper or a constant is changed back.
_RECENT_IMAGES = 16
#: Work-group and local-memory shapes that are compiled in, for each list of types. Further shapes
#: share one general variant, so that a sweep over sizes does not compile at each step.
_MAX_SHAPES = 4
#: Sets of extents that small arrays may need compiled in, for each list of types.
_MAX_EXTENTS = 32


class Variant:
    """An image, with what a launch needs to know of it. Arrays go by their place in `Arguments.arrays`."""

    def __init__(
        self, image: KernelImage, signature: Signature, fingerprint: Fingerprint, names: abi.Names, real: str
    ) -> None:
        self.image, self.signature = image, signature
        self.source, self.is_current = fingerprint.source(), fingerprint.guard()
        flat = leaves(signature.args, names[signature.takes_item :])
        arrays = [leaf.position for leaf in flat if isinstance(leaf.type, ArrayArg)]
        self.written = [n for n, position in enumerate(arrays) if position in image.written]
        self.atomic = [n for n, position in enumerate(arrays) if position in image.atomic]
        #: Whether it serves a launch with these values, and whether it serves any.
        self.fits, self.is_general = fingerprint.specialization.fits, fingerprint.specialization.is_general
        #: The pairs that it takes not to overlap.
        self.apart = [(arrays.index(first), arrays.index(second)) for first, second in image.apart]
        self.floats = NarrowedFloats(flat if real == "float32" else ())

    def overlaps(self, views: Sequence[View]) -> bool:
        """True if they are not given."""
        return not views or any(views[first].may_overlap(views[second]) for first, second in self.apart)


def _for_any_shapes(signature: Signature) -> Signature:
    def general(leaf: abi.Leaf) -> Arg:
        return leaf.type._replace(shape=None) if isinstance(leaf.type, LocalArg) else leaf.type

    args = abi.rebuild(signature.args, general, lambda branch, items: branch._replace(items=items))
    return signature._replace(local_size=None, args=args)


def _constants(types: tuple[Arg, ...]) -> list[object]:
    return [type_.value for _, type_, _ in leaves(types) if isinstance(type_, ConstArg)]


def _fingerprint(
    function: FunctionType, types: tuple[Arg, ...], values: abi.Values = (), variants: int = 0
) -> Fingerprint:
    classes: list[type | None] = []
    abi.rebuild(types, lambda leaf: None, lambda branch, _: classes.append(branch.cls))
    return examined(function, [*_constants(types), *classes], values, variants)


def _described(types: tuple[Arg, ...]) -> tuple[object, ...]:
    """For the cache's key. A constant's value and a tuple's class are in the fingerprint."""

    def described(leaf: abi.Leaf) -> object:
        return "constant" if isinstance(leaf.type, ConstArg) else leaf.type

    return abi.rebuild(types, described, lambda branch, items: [*items, branch.fields])


class Variants:
    def __init__(self, function: FunctionType, options: Options, names: abi.Names) -> None:
        self._function, self._options, self._names = function, options, names
        #: The newest image for each signature, as people read it, and target.
        self.latest: dict[tuple[str, str], KernelImage] = {}
        self._by_launch: dict[Hashable, list[Variant]] = {}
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
        values: abi.Values = (),
    ) -> Variant:
        check = self._options.check or config.check()
        key = ndim, local_size, takes_item, types, traits, check
        known = self._by_launch.get(key, [])
        variant = next((variant for variant in known if variant.fits(values)), None)
        if variant is None or not variant.is_current():
            others = [other for other in known if other is not variant and other.is_current()]
            if len(others) >= _MAX_EXTENTS:
                raise LaunchValueError(
                    f"kernel '{self._function.__name__}' has been compiled for {_MAX_EXTENTS} shapes of its "
                    "small arrays, which is the limit. An expression that is stored or reduced in the same "
                    "statement takes any length."
                )
            signature = Signature(ndim, local_size is not None, local_size, takes_item, types)
            fingerprint = _fingerprint(self._function, types, values, len(others))
            uses_pipes = has_pipes(fingerprint.first_resources)
            traits = traits._replace(suspends=traits.suspends and uses_pipes)
            if uses_pipes and _constants(types):
                # Nothing here may keep a pipe that was passed: collecting it ends a kernel left on it.
                return self._make(_for_any_shapes(signature), fingerprint, traits, check)
            variant = self._make(self._bounded(signature), fingerprint, traits, check)
            self._note(self._by_launch, key, [*others, variant])
        return variant

    def _note(self, table: dict[Key, Kept], key: Key, value: Kept) -> None:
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
        return repr((images.toolchain(), fingerprint.digest, self._options, _described(types)))

    def _image(
        self, signature: Signature, fingerprint: Fingerprint, options: Options, traits: Traits
    ) -> KernelImage:
        """An image fits if its further reads give what they gave it. Other answers lead to the next one."""
        described = signature._replace(args=()), _described(signature.args)
        while True:
            text = repr((fingerprint.digest, described))
            fingerprint.reads.clear()
            make = functools.partial(
                images.load_or_compile, text, fingerprint.source(True), signature, options, traits
            )
            image = self._images.get((text, options, traits), make)
            if not fingerprint.reads:  # or it has just been compiled from this very record
                fingerprint.repeat(image.reads)
            if fingerprint.digest == image.reads_digest:
                return image

    def _make(self, signature: Signature, fingerprint: Fingerprint, traits: Traits, check: bool) -> Variant:
        real = self._options.real
        if real is None:
            declared = [r.dtype for r in fingerprint.first_resources if isinstance(r, GlobalSpec | PipeSpec)]
            declared += [array.dtype for array in fingerprint.named_arrays]
            declared += [c.dtype for c in _constants(signature.args) if isinstance(c, np.generic)]
            widest = max([signature.float_bits(), *map(float_bits, declared)])
            real = "float64" if traits.fp64 and widest in (0, 64) else "float32"
        options = self._options._replace(real=real, check=check)
        image = self._image(signature, fingerprint, options, traits)
        described = signature.describe(self._names) + " with checks" * check
        self._note(self.latest, (described, traits.target), image)
        if traits.interpreted:
            image = dataclasses.replace(image, python=(fingerprint.source(), signature, options))
        return Variant(image, signature, fingerprint, self._names, real)
