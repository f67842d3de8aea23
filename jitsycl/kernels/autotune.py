"""`@autotune`: tries a kernel's work-group sizes and constants, and keeps the fastest."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import math
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jitsycl.abi.resources import GlobalSpec, PipeSpec
from jitsycl.errors import (
    Error,
    InvalidTypeError,
    InvalidValueError,
    LaunchError,
    LaunchValueError,
    UnsupportedError,
)
from jitsycl.kernels import pickling
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.kernel import Kernel, kernel
from jitsycl.kernels.launch import Launcher, checked_range
from jitsycl.lang.ranges import NdRange, extents
from jitsycl.runtime import disk_cache, transfer
from jitsycl.runtime.event import Event
from jitsycl.runtime.queue import After, Queue, not_recording
from jitsycl.runtime.storage import array_over

Config = dict[str, Any]
_ROUNDS = 5


class TunedKernel:
    """Launch it over a plain range, and leave the tuned constants out."""

    def __init__(self, subject: Kernel, configs: list[Config]) -> None:
        functools.update_wrapper(self, subject, updated=())  # type: ignore[arg-type]
        self.kernel, self.configs = subject, configs
        #: The choice for the latest launch, and the seconds that each config took in the latest tuning.
        self.best: Config | None = None
        self.timings: list[tuple[Config, float]] = []
        self._choices: dict[Hashable, int] = {}
        self._lock = threading.RLock()

    def __getitem__(self, space: Any) -> _TunedLauncher:
        size, local = checked_range(self.kernel.__name__, space)
        if local is not None and any("local_size" in config for config in self.configs):
            raise LaunchValueError(
                f"kernel '{self.kernel.__name__}': expected a plain range, as its local size is tuned"
            )
        return _TunedLauncher(self, size, local, None, None)

    __iter__ = None

    def __reduce__(self) -> Any:
        return pickling.reduced(self, self.kernel, self.configs)

    def __repr__(self) -> str:
        return f"<autotuned {repr(self.kernel)[1:]}"


class _TunedLauncher:
    def __init__(
        self, tuned: TunedKernel, size: tuple[int, ...], local: Any, queue: Queue | None, after: After
    ) -> None:
        self._tuned, self._size, self._local, self._queue, self._after = tuned, size, local, queue, after

    def on(self, queue: Queue | None = None, after: After = None) -> _TunedLauncher:
        return _TunedLauncher(
            self._tuned, self._size, self._local, queue or self._queue, after or self._after
        )

    def _configured(self, config: Config) -> tuple[Launcher, Config]:
        constants = dict(config)
        local = constants.pop("local_size", self._local)
        launcher = self._tuned.kernel[self._size if local is None else NdRange(self._size, local)]
        return launcher.on(self._queue, self._after), constants

    def _fitting(self) -> list[int]:
        def divides(local: Sequence[int]) -> bool:
            return len(local) == len(self._size) and not any(map(int.__mod__, self._size, local))

        fitting = [
            n
            for n, config in enumerate(self._tuned.configs)
            if "local_size" not in config or divides(config["local_size"])
        ]
        if not fitting:
            raise LaunchValueError(
                f"kernel '{self._tuned.kernel.__name__}': none of the local sizes to try divides {self._size}"
            )
        return fitting

    def _chosen(self, args: tuple[Any, ...], keywords: Config) -> tuple[Launcher, Config]:
        tuned, fitting = self._tuned, self._fitting()
        launcher, constants = self._configured(tuned.configs[fitting[0]])
        arguments = launcher._arguments(args, {**keywords, **constants})
        queue = launcher._choose_queue(arguments)
        # Sizes of one order of magnitude share a choice, so that a sweep does not tune at each step.
        situation = [size.bit_length() for size in self._size], self._local, fitting, queue.device.info.name
        key = repr(situation), arguments.types
        with tuned._lock, not_recording():
            if key not in tuned._choices:
                identity = tuned.kernel._variants.identity(arguments.types)
                described = repr(
                    ("autotune", identity, situation, queue.device.info.driver_version, tuned.configs)
                )
                stored_as = hashlib.sha256(described.encode()).hexdigest()
                stored = disk_cache.read(stored_as)
                tuned._choices[key] = (
                    self._race(fitting, args, keywords, queue) if stored is None else int(stored)
                )
                if stored is None:
                    disk_cache.write(stored_as, b"%d" % tuned._choices[key])
            tuned.best = tuned.configs[tuned._choices[key]]
        return self._configured(tuned.best)

    def _race(self, numbers: list[int], args: tuple[Any, ...], keywords: Config, queue: Queue) -> int:
        configs, times = self._tuned.configs, dict.fromkeys(numbers, math.inf)
        refusal: Error | None = None
        for round_ in range(_ROUNDS + 1):  # the first builds each, and is not counted
            for number in list(times):
                launcher, constants = self._configured(configs[number])
                named = {**keywords, **constants}
                try:
                    with _restoring(launcher, launcher._arguments(args, named), queue):
                        start = time.perf_counter()
                        launcher(*args, **named).wait()
                        times[number] = (
                            min(times[number], time.perf_counter() - start) if round_ else math.inf
                        )
                except (LaunchError, UnsupportedError) as error:  # too large for this device, say
                    refusal = error
                    del times[number]
        if refusal is not None and not times:
            raise refusal
        self._tuned.timings = [(configs[number], seconds) for number, seconds in times.items()]
        return min(times, key=times.__getitem__)

    def __call__(self, /, *args: Any, **keywords: Any) -> Event:
        launcher, constants = self._chosen(args, keywords)
        return launcher(*args, **keywords, **constants)

    def bind(self, /, *args: Any, **keywords: Any) -> Callable[[], Event]:
        launcher, constants = self._chosen(args, keywords)
        return launcher.bind(*args, **keywords, **constants)


@contextlib.contextmanager
def _restoring(launcher: Launcher, arguments: Arguments, queue: Queue) -> Any:
    """Put back, afterwards, every array and device global that the launch writes."""
    variant, _, _ = launcher._prepare(arguments, True, queue)
    image, resources = variant.image, variant.source.resources
    if any(isinstance(r, PipeSpec) for r in resources) or any(site.kind == "print" for site in image.sites):
        raise InvalidValueError(
            f"kernel '{arguments.kernel}' cannot be tuned: what it prints or pipes cannot be undone"
        )
    written: list[Any] = [
        array for word, _, array in (*arguments.arrays, *arguments.host_arrays) if word in image.written
    ]
    for resource in (resources[index] for index in image.resources_written):
        if isinstance(resource, GlobalSpec):
            written.append(array_over(resource._storage(queue).memory, queue, resource.shape, resource.dtype))  # type: ignore[attr-defined]
    queue._schedule.join(launcher._after)
    saved = [
        (array, array.copy())
        for array in written
        if not getattr(array, "read_only", False)
        and getattr(getattr(array, "flags", None), "writeable", True)
    ]
    queue.context.wait()
    try:
        yield
    finally:
        for array, copy in saved:
            transfer.memcpy(array, copy)


def autotune(*configs: Config, **choices: Sequence[Any]) -> Callable[[Any], TunedKernel]:
    """Try each of `configs`, with each combination of `choices`.

    A name is "local_size" or a parameter of the kernel:
    `@js.autotune(local_size=[64, 256], unroll=[1, 4])`, or
    `@js.autotune({"local_size": (8, 8), "tile": 8}, ...)`.
    """
    if not all(isinstance(config, dict) for config in configs) or not (configs or choices):
        raise InvalidTypeError(
            "@js.autotune takes what to try, as in @js.autotune(local_size=[64, 128, 256])"
        )
    combinations = [
        dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())
    ]
    listed = [{**config, **combination} for config in configs or [{}] for combination in combinations]
    if not listed:
        raise InvalidValueError("@js.autotune was given an empty list of choices")
    for config in listed:
        if "local_size" in config:
            config["local_size"] = extents(config["local_size"], "a local size")
            if 0 in config["local_size"]:
                raise InvalidValueError("a local size must be positive")

    def decorate(function: Any) -> TunedKernel:
        subject = function if isinstance(function, Kernel) else kernel(function)
        for name in {name for config in listed for name in config} - {"local_size", *subject._names}:
            raise InvalidTypeError(f"kernel '{subject.__name__}' has no parameter {name!r} to tune")
        return TunedKernel(subject, listed)

    return decorate
