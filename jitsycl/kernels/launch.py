"""`kernel[range]`, and the choice of a launch's way to its queue."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jitsycl.abi.image import KernelImage
from jitsycl.compiler.targets.catalog import usual_traits
from jitsycl.kernels import binding, checks, recurrences, repeats, staging
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.binding import BoundLaunch
from jitsycl.kernels.definition import Definition
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.queue import After, Queue, as_queue, as_tasks, commands_of
from jitsycl.runtime.launch.prepared import require_aspects
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.scheduling.task import Task


def launch(
    arguments: Arguments, size: Shape, local: Shape | None, queue: Queue | None, after: Sequence[Task]
) -> Task:
    """The long way, which takes any launch."""
    arguments = arguments.completed()
    if arguments.hosts:
        return staging.launch(arguments, size, local, checks.checked_queue(arguments, queue), after)
    if current_recording.get() is not None:  # a replay keeps to the queue that was current now
        rebind = functools.partial(
            binding.bind_again, arguments, size, local, checks.checked_queue(arguments, queue)
        )
        return BoundLaunch(rebind).submit_or_record(after)
    bound = binding.bind(arguments, size, local, queue)
    task = bound.submit(bound.queue, after)
    if repeats.applies(arguments, after):
        repeats.remember(bound)
    return task


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Launcher:
    """A kernel with its range, as `kernel[range]` gives it. Call it with the kernel's arguments."""

    _definition: Definition
    _size: Shape
    _local: Shape | None
    _queue: Queue | None = None
    _after: Sequence[Task] = ()
    #: The object that it is a method of.
    _self: tuple[object, ...] = ()
    _recurrences: recurrences.Table = dataclasses.field(default_factory=dict)
    _repeats: int = 0

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        """As released pickles have it."""
        own = {name: getattr(self, name) for name in ("_size", "_local", "_queue", "_after", "_self")}
        return None, {"_kernel": self._definition.kernel(), **own}

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self._self, self._recurrences, self._repeats = (), {}, 0
        for name, value in state[1].items():
            setattr(self, *(("_definition", value._definition) if name == "_kernel" else (name, value)))  # noqa: SLF001

    def on(self, queue: Queue | None = None, after: After = None) -> Launcher:
        """Choose where and when the launch runs, as in `kernel[n].on(queue)(a)`.

        Args:
            queue: By default that of a `with` block, or else the first array's.
            after: An event, or several, that it must follow.

        Returns:
            A launcher with those choices.

        Raises:
            InvalidTypeError: `queue` or `after` is something else.
        """
        chosen = self._queue if queue is None else as_queue(queue)
        earlier = [*self._after, *as_tasks(after)]
        return Launcher(self._definition, self._size, self._local, chosen, earlier, self._self)

    def _of(self, instance: object) -> Launcher:
        return Launcher(self._definition, self._size, self._local, None, (), (instance,))

    def _arguments(self, args: Sequence[object], keywords: dict[str, object]) -> Arguments:
        return Arguments(self._definition, self._definition.bind((*self._self, *args), keywords)).completed()

    def __call__(self, /, *args: object, **keywords: object) -> Event:
        """Launch the kernel, after compiling it if these types are new.

        With only device arrays, this does not wait. With a NumPy array it does. That is copied to the
        device, and back if the kernel writes it, unless it is large and the device is the CPU.

        Args:
            args: For the kernel's parameters after the work-item: arrays, numbers, tuples, objects,
                functions and `LocalAccessor`s.
            keywords: The same, by name.

        Returns:
            The launch's event.

        Raises:
            CompileError: The kernel has something that a device cannot do.
            LaunchError: The arguments or the range do not fit the kernel or the device.
            UnsupportedError: The device lacks what the kernel needs, such as float64.
        """
        if self._recurrences and not keywords and (known := self._recurrences.get(tuple(map(id, args)))):
            if (task := known.submit(args, self._queue)) is not None:
                return event_for(task)
        definition, args = self._definition, self._self + args
        arguments = Arguments(
            definition,
            definition.bind(args, keywords) if keywords or len(args) != definition.arity else args,
            recalls=True,
        )
        task = None if self._after else repeats.submit(arguments, self._size, self._local, self._queue)
        if task is None:
            return event_for(launch(arguments, self._size, self._local, self._queue, self._after))
        self._repeats += 1
        if self._repeats % recurrences.PERIOD == 0 and not keywords and len(args) == definition.arity:
            recurrences.note(self._recurrences, arguments, args, self._size, self._local, self._queue)
        return event_for(task)

    def bind(self, /, *args: object, **keywords: object) -> Callable[[], Event]:
        """Work out the arguments and the queue once, for a launch that is made many times.

        With a NumPy array or another library's, nothing can be saved, and each call is an ordinary launch.

        Args:
            args: As for a launch. The arrays' contents may change later. The numbers stay as they are.
            keywords: The same, by name.

        Returns:
            A function of no arguments that launches, and gives the event.

        Raises:
            CompileError: The kernel has something that a device cannot do.
            LaunchError: The arguments or the range do not fit the kernel or the device.
        """
        arguments = self._arguments(args, keywords)
        if arguments.hosts or any(memory.foreign for memory in arguments.memories):
            checks.checked_queue(arguments, self._queue)
            return lambda: self(*args, **keywords)
        rebind = functools.partial(binding.bind_again, arguments, self._size, self._local, self._queue)
        return BoundLaunch(rebind, self._after).launch

    def compile(
        self,
        /,
        *args: object,
        target: str | None = None,
        aspects: Iterable[str] | None = None,
        **keywords: object,
    ) -> KernelImage:
        """Compile the kernel for some arguments, and do not run it.

        Args:
            args: As for a launch. Only their types count, and the values that are compiled in.
            target: "spirv" or "ptx". With this, no device is opened. By default, that of the launch's device.
            aspects: Compile as for a device that has only these, such as `[]` for one without "fp64".
            keywords: More of the kernel's arguments, by name.

        Returns:
            The `KernelImage`.

        Raises:
            CompileError: The kernel has something that a device cannot do.
            UnsupportedError: There is no such target, or the kernel needs more than `aspects`.
        """
        arguments = self._arguments(args, keywords)
        checks.check_local_memory(arguments, self._local)
        if target is None:
            traits = binding.traits_for(
                arguments, commands_of(checks.checked_queue(arguments, self._queue)).device
            )
        else:
            traits = usual_traits(target)
        if aspects is not None:
            aspects = [aspects] if isinstance(aspects, str) else list(aspects)
            traits = traits._replace(fp64="fp64" in aspects)
        image = arguments.definition.variants.find(
            len(self._size), self._local, arguments.takes_item, arguments.types(), traits, arguments.values
        ).image
        if aspects is not None:
            require_aspects(
                image, arguments.definition.name, aspects.__contains__, f"a device with only {aspects}"
            )
        return image
