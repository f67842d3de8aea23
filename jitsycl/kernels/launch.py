"""`kernel[range]`: checks a launch, finds its code and submits it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from jitsycl import config
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import INDEX_LIMIT, Arg, ArrayArg, Traits, TupleArg, word_count
from jitsycl.errors import (
    InvalidStateError,
    InvalidValueError,
    LaunchError,
    LaunchValueError,
    UnsupportedError,
    warn_caller,
)
from jitsycl.kernels import float_range
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.repeats import remember, repeat
from jitsycl.kernels.staging import Staging, shared_globals
from jitsycl.kernels.variants import Variant
from jitsycl.lang.ranges import NdRange, extents
from jitsycl.runtime import execution, pipe_launch, registry, transfer
from jitsycl.runtime.array import Array
from jitsycl.runtime.device import Device
from jitsycl.runtime.event import Event
from jitsycl.runtime.graph import Step
from jitsycl.runtime.lane import Command
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import After, Queue, as_events, as_queue, recording

if TYPE_CHECKING:
    from jitsycl.kernels.kernel import Kernel

Shape = tuple[int, ...]


def checked_range(kernel: str, space: Any) -> tuple[Shape, Shape | None]:
    """The global size, and the local size if there is one."""
    try:
        if not isinstance(space, NdRange):
            size, local = extents(space, "the range"), None
        else:
            size, local = tuple(space.global_range), tuple(space.local_range)
            if len(size) != len(local):
                raise LaunchValueError(
                    f"expected a local size with the {len(size)} dimensions of {size}, got {local}"
                )
            if 0 in local:
                raise LaunchValueError(f"expected a positive local size, got {local}")
            if any(whole % part for whole, part in zip(size, local, strict=True)):
                raise LaunchValueError(
                    f"expected a local size that divides the global size {size}, got {local}"
                )
        if math.prod(size) >= INDEX_LIMIT:
            raise LaunchValueError(
                f"expected a range of fewer than 2**31 items, which is SYCL's limit, got {size}. "
                "Launch fewer, and let each loop over several elements."
            )
    except LaunchError as error:
        raise type(error)(f"kernel '{kernel}': {error}") from None
    return size, local


def _traits(device: Device, arguments: Arguments) -> Traits:
    native = device._native
    narrow = native.prefers_narrow_indices and arguments.are_narrow
    shares = any(array._memory.foreign is not None for _, _, array in arguments.arrays)
    return Traits(native.target, device.has("fp64"), narrow, pipe_launch.suspends_on(native, shares))


class Launcher:
    """A kernel with its range. Call it with the arguments."""

    __slots__ = ("_after", "_kernel", "_local", "_queue", "_size")

    def __init__(
        self,
        kernel: Kernel,
        size: Shape,
        local: Shape | None,
        queue: Queue | None = None,
        after: Sequence[Event] = (),
    ) -> None:
        self._kernel, self._size, self._local, self._queue, self._after = kernel, size, local, queue, after

    def on(self, queue: Queue | None = None, after: After = None) -> Launcher:
        """The same launch on another queue, and behind the events `after`."""
        chosen = self._queue if queue is None else as_queue(queue)
        return Launcher(self._kernel, self._size, self._local, chosen, [*self._after, *as_events(after)])

    def __call__(self, /, *args: Any, **keywords: Any) -> Event:
        kernel = self._kernel
        if keywords or len(args) != kernel._arity:
            args = kernel._bind(args, keywords)
        if self._after:
            return self._launch(Arguments(kernel.__name__, kernel._names, kernel._constants, args), True)
        return repeat(kernel, self._size, self._local, self._queue, args) or self._launch(
            Arguments(kernel.__name__, kernel._names, kernel._constants, args), True, args
        )

    def _arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Arguments:
        kernel = self._kernel
        return Arguments(kernel.__name__, kernel._names, kernel._constants, kernel._bind(args, keywords))

    def bind(self, /, *args: Any, **keywords: Any) -> Callable[[], Event]:
        """A function that makes this launch again and again, with the arguments worked out once."""
        arguments = self._arguments(args, keywords)
        if arguments.host_arrays or any(array._memory.foreign for _, _, array in arguments.arrays):
            self._choose_queue(arguments)
            return lambda: self(*args, **keywords)
        return Bound(self, arguments).launch

    def compile(
        self, /, *args: Any, target: str | None = None, aspects: Iterable[str] | None = None, **keywords: Any
    ) -> KernelImage:
        """The image that these arguments need, without running it.

        `aspects` compiles as for a device that has only those. With `target` too, no device is opened.
        """
        arguments = self._arguments(args, keywords)
        self._check_local_memory(arguments, None)
        if aspects is not None:
            aspects = [aspects] if isinstance(aspects, str) else list(aspects)
        if target is None:
            traits = _traits(self._choose_queue(arguments).device, arguments)
        else:
            traits = Traits(
                target, True, suspends=target == "ptx" or (target != "sim" and config.forces_suspension())
            )
        if aspects is not None:
            traits = traits._replace(fp64="fp64" in aspects)
        image = self._kernel._variants.find(len(self._size), self._local, True, arguments.types, traits).image
        if aspects is not None:
            execution.require_aspects(
                image, self._kernel.__name__, aspects.__contains__, f"a device with only {aspects}"
            )
        return image

    def _choose_queue(self, arguments: Arguments) -> Queue:
        arrays, queue = arguments.arrays, self._queue
        if queue is None:
            entered = registry.entered_queues.get()
            try:
                queue = entered[-1] if entered else arrays[0][2].queue if arrays else registry.current_queue()
            except InvalidStateError as error:
                raise self._unusable(arguments, arrays[0][1], error) if arrays else error from None
        queue._check_open()
        for _, name, array in arrays:
            if array.context is not queue.context or array._memory.freed or array.device is not queue.device:
                try:
                    array._check_usable()
                except InvalidStateError as error:
                    raise self._unusable(arguments, name, error) from None
                if array.context is not queue.context or not transfer.reaches(queue, array):
                    raise arguments.problem(
                        name,
                        ValueError(
                            "expected an array of the launch's context and device "
                            f"({queue.device.name}), got one of "
                            f"another ({array.device.name}). Move it with js.asarray({name}, queue=...)."
                        ),
                    )
        return queue

    @staticmethod
    def _unusable(arguments: Arguments, name: str, error: Exception) -> Exception:
        return _UnusableArgument(f"kernel '{arguments.kernel}', argument '{name}': {error}")

    def _check_local_memory(self, arguments: Arguments, limit: int | None) -> None:
        total = 0
        for name, accessor in arguments.locals:
            total += accessor.nbytes
            if self._local is None:
                raise arguments.problem(
                    name,
                    TypeError("a LocalAccessor needs work-groups: expected an NdRange, got a plain range"),
                )
            if limit is not None and total > limit:
                raise arguments.problem(
                    name, ValueError(f"expected at most {limit} bytes of local memory in all, got {total}")
                )

    def _check_groups(self, arguments: Arguments, queue: Queue) -> None:
        info, local = queue.device.info, self._local
        self._check_local_memory(arguments, info.local_mem_size)
        if local is not None:
            limits = info.max_work_item_sizes[-len(local) :]
            if math.prod(local) > info.max_work_group_size or any(map(int.__gt__, local, limits)):
                raise LaunchValueError(
                    f"kernel '{arguments.kernel}': expected a local size of at most "
                    f"{info.max_work_group_size} items, "
                    f"and within {limits}, on {info.name}, got {local}"
                )

    def _variant(self, arguments: Arguments, takes_item: bool, traits: Traits) -> Variant:
        find, launch = (
            self._kernel._variants.find,
            (len(self._size), self._local, takes_item, arguments.types),
        )
        variant = find(*launch, traits)
        if variant.image.apart:
            arrays = {word: array for word, _, array in arguments.arrays}
            if any(transfer.may_overlap(arrays[a], arrays[b]) for a, b in variant.image.apart):
                return find(*launch, traits._replace(overlapping=True))
        return variant

    def _warn(self, variant: Variant, arguments: Arguments) -> None:
        floats = float_range.narrowed(variant, self._kernel._all_names)
        for name, value in float_range.losses(floats, arguments.words):
            float_range.warn(arguments.kernel, name, value)
        size, advice = self._size, "Use item.get_id(), or launch fewer items."
        for axis in variant.image.unread_axes:
            if size[axis] > 1 and 0 not in size:
                if len(size) == 2 and axis == 1 and self._local is None:  # CUDA's blocks and threads
                    advice = f"For groups of {size[1]}, write [js.NdRange({math.prod(size)}, {size[1]})]."
                warn_caller(
                    f"kernel '{arguments.kernel}' writes, but never reads its id along axis {axis} of the "
                    f"range {size}, so {size[axis]} items do the same work at once. {advice}"
                )

    def _prepare(
        self, arguments: Arguments, takes_item: bool, queue: Queue
    ) -> tuple[Variant, list[Memory], list[Memory]]:
        if self._local is not None or arguments.locals:
            self._check_groups(arguments, queue)
        device, lanes = queue.device, self._kernel.options.sub_group_size
        if lanes is not None and lanes not in device.info.sub_group_sizes:
            raise UnsupportedError(
                f"kernel '{arguments.kernel}' needs sub-groups of {lanes}, and {device.name} "
                f"has {device.info.sub_group_sizes}"
            )
        variant = self._variant(arguments, takes_item, _traits(device, arguments))
        self._warn(variant, arguments)
        written = variant.image.written
        reads, writes = [], []
        for word, name, array in arguments.arrays:
            if word in variant.image.atomic and not device._native.has_atomics_in(array.usm):
                raise UnsupportedError(
                    f"kernel '{arguments.kernel}', argument '{name}': {device.name} has no atomics on "
                    f'{array.usm} memory. Allocate it with usm="device".'
                )
            if word not in written:
                reads.append(array._memory)
            elif array.read_only:
                raise arguments.problem(
                    name,
                    ValueError(
                        "expected a writable array, as the kernel writes to it, got a read-only one, "
                        "such as pandas gives. Pass a copy: np.array(a) or js.asarray(a)."
                    ),
                )
            else:
                writes.append(array._memory)
        return variant, reads, writes

    def _submit(
        self, queue: Queue, variant: Variant, words: list[Any], reads: list[Memory], writes: list[Memory]
    ) -> Event:
        if 0 in self._size:
            return queue._submit(lambda native, natives: native.marker(natives), self._after)
        return execution.run(
            queue, variant.image, variant.source, self._size, self._local, words, reads, writes, self._after
        )

    def _launch(
        self, arguments: Arguments, takes_item: bool, repeatable: tuple[Any, ...] | None = None
    ) -> Event:
        queue, graph = self._choose_queue(arguments), recording.get()
        if graph is not None:
            if arguments.host_arrays:
                raise arguments.problem(
                    arguments.host_arrays[0][1],
                    TypeError("expected a device array in a js.Graph, got a NumPy array"),
                )
            bound = Bound(Launcher(self._kernel, self._size, self._local, queue), arguments, takes_item)
            return graph.add(queue, bound.step, self._after, bound.is_current)
        if arguments.host_arrays:
            return self._launch_staged(arguments, takes_item, queue)
        variant, reads, writes = self._prepare(arguments, takes_item, queue)
        event = self._submit(queue, variant, arguments.words, reads, writes)
        if repeatable is not None and self._needs_only_its_words(variant):
            launch = self._kernel, self._size, self._local
            places = {word: n for n, (word, _, _) in enumerate(arguments.arrays)}
            apart = [(places[a], places[b]) for a, b in variant.image.apart]
            remember(launch, queue, repeatable, variant, arguments.words, _written(arguments, variant), apart)
        return event

    def _needs_only_its_words(self, variant: Variant) -> bool:
        return 0 not in self._size and all(kind != "resource" for kind, _ in variant.image.hidden)

    @staticmethod
    def _stage(arguments: Arguments, queue: Queue, reached: list[Array]) -> Staging:
        """Put arrays that the device can reach in the places of the host arrays."""
        hosts = arguments.host_arrays
        staging = Staging(queue, [host for _, _, host in hosts], reached)
        staged_types = {}
        for index, (word, name, host) in enumerate(hosts):
            twin = staging.arrays[index]
            twin = twin._like(twin._address, twin.dtype, twin.shape, twin.strides, not host.flags.writeable)
            try:
                if not twin.dtype.isnative:
                    raise InvalidValueError(
                        "expected native byte order, as it shares memory with another argument"
                    )
                staged_types[word], own = twin._argument
            except InvalidValueError as error:
                raise arguments.problem(name, error) from None
            arguments.words[word : word + len(own)] = own
            arguments.arrays.append((word, name, twin))
        arguments.types = _retyped(arguments.types, staged_types, [0])
        return staging

    def _launch_staged(self, arguments: Arguments, takes_item: bool, queue: Queue) -> Event:
        hosts, passed = arguments.host_arrays, [array for _, _, array in arguments.arrays]
        staging = self._stage(arguments, queue, passed)
        variant, reads, writes = self._prepare(arguments, takes_item, queue)
        # Only the variant tells which globals the kernel uses, and an argument may be a view of one.
        if viewed := staging.viewed(shared_globals(variant.source.resources, queue)):
            del arguments.arrays[len(passed) :]
            staging = self._stage(arguments, queue, passed + viewed)
            variant, reads, writes = self._prepare(arguments, takes_item, queue)
        staging.upload()
        event = self._submit(queue, variant, arguments.words, reads, writes)
        queue._schedule.join([event])
        try:
            event.wait()
        finally:  # what it wrote before it failed is the user's too
            for index, (word, _, _) in enumerate(hosts):
                if word in variant.image.written:
                    staging.download(index)
        return event


class _UnusableArgument(LaunchError, InvalidStateError):
    """An argument has been freed, or its context closed."""


def _written(arguments: Arguments, variant: Variant) -> list[int]:
    """Positions in `arguments.arrays`."""
    return [n for n, (word, _, _) in enumerate(arguments.arrays) if word in variant.image.written]


def _retyped(types: tuple[Arg, ...], replaced: dict[int, ArrayArg], word: list[int]) -> tuple[Arg, ...]:
    """`types` with the arrays that start at the given words replaced. `word` counts along."""
    result = []
    for type_ in types:
        if isinstance(type_, TupleArg):
            result.append(type_._replace(items=_retyped(type_.items, replaced, word)))
        else:
            result.append(replaced.get(word[0], type_) if isinstance(type_, ArrayArg) else type_)  # type: ignore[arg-type]
            word[0] += word_count(type_)
    return tuple(result)


class Bound:
    """A launch with its arguments and its queue fixed. It still notices a rebound helper or constant."""

    def __init__(self, launcher: Launcher, arguments: Arguments, takes_item: bool = True) -> None:
        self._launcher, self._arguments, self._takes_item = launcher, arguments, takes_item
        self._refresh()

    def _refresh(self) -> None:
        launcher, arguments = self._launcher, self._arguments
        queue = self._queue = launcher._choose_queue(arguments)
        self._variant, self._reads, self._writes = launcher._prepare(arguments, self._takes_item, queue)
        self._arrays = [array for _, _, array in arguments.arrays]
        self._written = _written(arguments, self._variant)
        self._command: Command | None = None
        self._reporting: Callable[[], Event | None] | None = None
        if launcher._needs_only_its_words(self._variant) and not launcher._after:
            code, size = (self._variant.image, self._variant.source), launcher._size
            launch = execution.prepare(queue, *code, size, launcher._local, arguments.words)
            if (reporter := execution.reporter_for(queue, *code, len(size))) is None:
                self._command = queue._lanes[0].native.prepare(*launch)
            else:
                self._reporting = functools.partial(
                    execution.run_quickly, queue, reporter, launch, self._arrays, self._written
                )

    def is_current(self) -> bool:
        return self._variant.is_current()

    def _run(self, queue: Queue, after: Sequence[Event]) -> Event:
        launcher = self._launcher.on(queue, after) if after else self._launcher
        return launcher._submit(queue, self._variant, self._arguments.words, self._reads, self._writes)

    def step(self) -> Step:
        if not self.is_current():
            self._refresh()
        return Step(self._command, self._reads, self._writes, run=None if self._command else self._run)

    def launch(self) -> Event:
        if self._queue._closed or not self._variant.is_current():
            self._refresh()
        command = self._command
        event = command and self._queue._submit_quickly(command, self._arrays, self._written, command)
        if event is not None or (event := self._reporting and self._reporting()) is not None:
            return event
        graph = recording.get()
        return (
            self._run(self._queue, ())
            if graph is None
            else graph.add(self._queue, self.step, (), self.is_current)
        )
