"""Our arrays, seen as other libraries'.

Memory that has been handed out is from then on treated like theirs: each use of ours is ordered
with their queue or stream, both ways.
"""

from jitsycl.runtime.contexts.recording import refuse_while_recording
from jitsycl.runtime.devices.context import state_of
from jitsycl.runtime.devices.device import native_of
from jitsycl.runtime.interop import borrowing, dlpack
from jitsycl.runtime.view import View

PROTOCOLS = "__sycl_usm_array_interface__", "__usm_ndarray__", "sycl_queue", "__cuda_array_interface__"


def _hand_out(view: View, stream: object = None) -> None:
    view.check_usable()
    refuse_while_recording()
    if borrowing.is_lent(view):
        return
    view.wait(writing=True)
    state = state_of(view.context)
    if (order := state.native.order(native_of(view.device), stream)) is not None:
        with state.scheduler.lock:
            view.memory.share(order)


def protocol(view: View, name: str) -> object:
    """The attribute by which a library takes arrays of this back end."""
    native = state_of(view.context).native
    if name not in native.protocols or view.dtype.names or view.is_gone:
        raise AttributeError(f"{view!r} has no {name}")
    _hand_out(view)
    if view.exported is None:  # these protocols never tell us that the consumer is done
        view.exported = native.describe(native_of(view.device), view.as_numpy(lend=True), view.read_only)
    return getattr(view.exported, name)


def dlpack_device(view: View) -> tuple[int, int]:
    return state_of(view.context).native.dlpack_device(native_of(view.device), view.memory.kind)


def to_dlpack(view: View, stream: object, max_version: tuple[int, int] | None) -> object:
    device = dlpack_device(view)
    _hand_out(view, stream)
    return dlpack.capsule_of(view.as_numpy(lend=True), device, max_version)
