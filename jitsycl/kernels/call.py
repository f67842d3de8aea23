"""numba-dpex's way to launch."""

from collections.abc import Callable, Sequence

from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.checks import checked_range
from jitsycl.kernels.kernel import Kernel, KernelMethod, definition_of, kernel
from jitsycl.kernels.launch import launch
from jitsycl.lang.ranges import Space
from jitsycl.runtime.devices.queue import After, as_tasks
from jitsycl.runtime.scheduling.event import Event, event_for

Function = Callable[..., object]


def _as_kernel(function: Function) -> Kernel:
    if isinstance(function, Kernel):
        return function
    made = getattr(function, "_jitsycl_kernel", None)
    if made is None or made.py_func is not getattr(function, "py_func", function):
        made = kernel(function)
        vars(function)["_jitsycl_kernel"] = made
    return made


def _launch(function: Function, space: Space, after: After, args: Sequence[object]) -> Event:
    if isinstance(function, KernelMethod):
        return function[space].on(after=after)(*args)
    definition = definition_of(chosen := _as_kernel(function))
    if len(args) == len(definition.parameters) == definition.function.__code__.co_argcount:
        if not (definition.names_an_item or definition.is_method):
            size, local = checked_range(definition.name, space)
            return event_for(
                launch(Arguments(definition, args, takes_item=False), size, local, None, as_tasks(after))
            )
    return chosen[space].on(after=after)(*args)


def call_kernel(kernel_fn: Function, index_space: Space, *kernel_args: object) -> None:
    """Launch a kernel and wait for it, as numba-dpex does.

    Args:
        kernel_fn: A kernel, or a function with no decorator. It may leave out the work-item.
        index_space: A `Range`, an `NdRange`, an integer or a tuple.
        kernel_args: The kernel's arguments.

    Raises:
        CompileError: The kernel has something that a device cannot do.
        LaunchError: The arguments or the range do not fit.
        KernelError: A work-item failed.

    Example:
        >>> def double(item, a):
        ...     a[item.get_id(0)] *= 2
        >>> js.call_kernel(double, js.Range(3), a := np.array([1, 2, 3]))
        >>> a
        array([2, 4, 6])
    """
    _launch(kernel_fn, index_space, None, kernel_args).wait()


def call_kernel_async(
    kernel_fn: Function, index_space: Space, dependent_events: After, *kernel_args: object
) -> tuple[Event, Event]:
    """Start a `call_kernel`, and do not wait.

    Args:
        kernel_fn: A kernel, or a function with no decorator.
        index_space: A `Range`, an `NdRange`, an integer or a tuple.
        dependent_events: An event, or several, that it must follow.
        kernel_args: The kernel's arguments.

    Returns:
        Its event, twice. numba-dpex gives one for the release of the arguments and one for the kernel.

    Raises:
        CompileError: The kernel has something that a device cannot do.
        LaunchError: The arguments or the range do not fit.
    """
    event = _launch(kernel_fn, index_space, dependent_events, kernel_args)
    return event, event
