"""numba-dpex's way to launch."""

from __future__ import annotations

from typing import Any

from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.kernel import Kernel, kernel
from jitsycl.runtime.event import Event
from jitsycl.runtime.queue import After


def _as_kernel(function: Any) -> Kernel:
    if isinstance(function, Kernel):
        return function
    if getattr(getattr(function, "_jitsycl_kernel", None), "py_func", None) is not getattr(
        function, "py_func", function
    ):
        made = kernel(function)
        function._jitsycl_kernel = made
    return function._jitsycl_kernel


def _launch(function: Any, index_space: Any, after: After, args: tuple[Any, ...]) -> Event:
    chosen = _as_kernel(function)
    launcher = chosen[index_space].on(after=after)
    if len(args) == len(chosen._all_names) == chosen.py_func.__code__.co_argcount and not _names_an_item(
        chosen
    ):
        return launcher._launch(Arguments(chosen.__name__, chosen._all_names, chosen._constants, args), False)
    return launcher(*args)


def _names_an_item(chosen: Kernel) -> bool:
    """Whether the first parameter is plainly the work-item, so that an argument for it is one too many."""
    first = chosen._all_names[0] if chosen._all_names else ""
    annotation = chosen.py_func.__annotations__.get(first, "")
    return first.replace("_", "") in ("item", "nditem") or str(
        getattr(annotation, "__name__", annotation)
    ).endswith("Item")


def call_kernel(kernel_fn: Any, index_space: Any, *kernel_args: Any) -> None:
    """Launch and wait. The function needs no decorator, and may leave out the work-item."""
    _launch(kernel_fn, index_space, None, kernel_args).wait()


def call_kernel_async(
    kernel_fn: Any, index_space: Any, dependent_events: After, *kernel_args: Any
) -> tuple[Event, Event]:
    """Launch behind `dependent_events`.

    numba-dpex gives one event for the release of the arguments and one for the kernel.
    Here they are the same.
    """
    event = _launch(kernel_fn, index_space, dependent_events, kernel_args)
    return event, event
