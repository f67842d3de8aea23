"""`@autotune`: tries a kernel's work-group sizes and constants, and keeps the fastest."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from jitsycl.abi.resources import GlobalSpec, has_pipes
from jitsycl.errors import (
    InvalidTypeError,
    InvalidValueError,
    LaunchError,
    LaunchValueError,
    UnsupportedError,
)
from jitsycl.kernels import binding, checks, pickling
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.kernel import Kernel, definition_of, kernel
from jitsycl.kernels.launch import Launcher
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.ranges import NdRange, Space, extents
from jitsycl.runtime.cache import disk
from jitsycl.runtime.contexts.recording import not_recording
from jitsycl.runtime.device_global import storage_of
from jitsycl.runtime.devices.queue import After, Queue, as_queue, as_tasks, commands_of
from jitsycl.runtime.scheduling.event import Event
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, views_among

#: Values for a kernel's parameters, by name.
Config = dict[str, Any]
_ROUNDS = 5


class TunedKernel:
    """A kernel that `@js.autotune` has made. Launch it over a plain range, and leave the tuned constants out.

    Attributes:
        kernel: The `Kernel` itself.
        best: The choice for the latest launch.
        timings: Each choice with its seconds, from the latest tuning.
    """

    __qualname__: str

    def __init__(self, subject: Kernel, configs: list[Config]) -> None:
        functools.update_wrapper(self, subject, updated=())  # type: ignore[arg-type]
        self.kernel, self.configs = subject, configs
        self.best: Config | None = None
        self.timings: list[tuple[Config, float]] = []
        self._choices: dict[Hashable, int] = {}
        self._lock = threading.RLock()

    def __getitem__(self, space: Space) -> _TunedLauncher:
        """Choose the range. The result is called as a `kernel[range]` is, and has its `on` and `bind`."""
        size, local = checks.checked_range(self.kernel.__name__, space)
        if local is not None and any("local_size" in config for config in self.configs):
            raise LaunchValueError(
                f"kernel '{self.kernel.__name__}': expected a plain range, as its local size is tuned"
            )
        return _TunedLauncher(self, size, local, None, None)

    __iter__ = None

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self, self.kernel, self.configs)

    def __repr__(self) -> str:
        return f"<autotuned {repr(self.kernel)[1:]}"


class _TunedLauncher:
    def __init__(
        self, tuned: TunedKernel, size: Shape, local: Shape | None, queue: Queue | None, after: After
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

    def _arguments(self, args: Sequence[object], keywords: Config) -> Arguments:
        definition = definition_of(self._tuned.kernel)
        return Arguments(definition, definition.bind(args, keywords)).completed()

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

    def _chosen(self, args: Sequence[object], keywords: Config) -> tuple[Launcher, Config]:
        tuned, fitting = self._tuned, self._fitting()
        _, constants = self._configured(tuned.configs[fitting[0]])
        arguments = self._arguments(args, {**keywords, **constants})
        queue = checks.checked_queue(arguments, self._queue and as_queue(self._queue))
        # Sizes between the same powers of two share a choice, so that a sweep does not tune at each step.
        info, types, choices = queue.device.info, arguments.types(), tuned._choices  # noqa: SLF001
        situation = repr(([size.bit_length() for size in self._size], self._local, fitting, info.name))
        with tuned._lock, not_recording():  # noqa: SLF001
            if (situation, types) not in choices:
                identity = arguments.definition.variants.identity(types)
                key = disk.key_of("autotune", identity, situation, info.driver_version, tuned.configs)
                if (stored := disk.read(key)) is None:
                    disk.write(key, stored := b"%d" % self._race(fitting, args, keywords, queue))
                choices[situation, types] = int(stored)
            tuned.best = tuned.configs[choices[situation, types]]
            return self._configured(tuned.best)

    def _race(self, numbers: list[int], args: Sequence[object], keywords: Config, queue: Queue) -> int:
        configs, times = self._tuned.configs, dict.fromkeys(numbers, math.inf)
        refusal: Exception | None = None
        for round_ in range(_ROUNDS + 1):  # the first builds each, and is not counted
            for number in list(times):
                launcher, constants = self._configured(configs[number])
                named = {**keywords, **constants}
                try:
                    with self._restoring(configs[number], self._arguments(args, named), queue):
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

    def __call__(self, /, *args: object, **keywords: object) -> Event:
        launcher, constants = self._chosen(args, keywords)
        return launcher(*args, **keywords, **constants)

    def bind(self, /, *args: object, **keywords: object) -> Callable[[], Event]:
        launcher, constants = self._chosen(args, keywords)
        return launcher.bind(*args, **keywords, **constants)

    @contextlib.contextmanager
    def _restoring(self, config: Config, arguments: Arguments, queue: Queue) -> Iterator[None]:
        """Put back, afterwards, every array and device global that the launch writes."""
        commands = commands_of(queue)
        variant = binding.variant_for(
            arguments, self._size, config.get("local_size", self._local), commands.device
        )
        image, resources = variant.image, variant.source.resources
        if has_pipes(resources) or any(site.kind == "print" for site in image.sites):
            raise InvalidValueError(
                f"kernel '{image.name}' cannot be tuned: what it prints or pipes cannot be undone"
            )
        written = [arguments.arrays()[number] for number in variant.written]
        variables = [resources[index] for index in image.resources_written]
        written += views_among(variables)
        written += [storage_of(variable, queue) for variable in variables if isinstance(variable, GlobalSpec)]
        commands.scheduler.join(as_tasks(self._after))
        views = [array for array in written if isinstance(array, View) and not array.read_only]
        hosts = [array for array in written if isinstance(array, np.ndarray) and array.flags.writeable]
        saved = [*(copies.packed_copy(view, view.memory.kind, queue) for view in views), *map(np.copy, hosts)]
        queue.context.wait()
        try:
            yield
        finally:
            for array, copy in zip([*views, *hosts], saved, strict=True):
                copies.memcpy(array, copy)


def autotune(*configs: Config, **choices: Sequence[object]) -> Callable[[Callable[..., object]], TunedKernel]:
    """Time a kernel with several work-group sizes or constants at its first launch, and keep the fastest.

    What the trials write is put back. The choice is stored on disk, for each device, and holds for
    ranges between the same powers of two. With a tuned `local_size` the kernel has work-groups, though you
    launch it over a plain range.

    Args:
        configs: Dicts to try, such as `{"local_size": (8, 8), "tile": 8}`. A key is "local_size" or one of
            the kernel's parameters.
        choices: A list of values for each of some keys. Every combination is tried, with each of `configs`.

    Returns:
        A decorator for a function or a kernel. Its result has `.best`, `.timings` and `.kernel`.

    Raises:
        InvalidTypeError: There is nothing to try, or a key is none of the kernel's parameters.
        InvalidValueError: A list is empty, or a local size is not positive.

    Example:
        >>> @js.autotune(local_size=[16, 64])
        ... def clear(item, a):
        ...     a[item.get_global_id(0)] = 0
        >>> event = clear[1024](js.empty(1024, "float32"))
        >>> clear.best["local_size"] in [(16,), (64,)]
        True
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

    def decorate(function: Callable[..., object]) -> TunedKernel:
        subject = function if isinstance(function, Kernel) else kernel(function)
        for name in {name for config in listed for name in config} - {
            "local_size",
            *definition_of(subject).parameters[1:],
        }:
            raise InvalidTypeError(f"kernel '{subject.__name__}' has no parameter {name!r} to tune")
        return TunedKernel(subject, listed)

    return decorate
