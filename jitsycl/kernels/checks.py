"""What a launch is refused for before anything runs, and what it is warned of."""

from __future__ import annotations

import math

from jitsycl import errors
from jitsycl.abi import driver
from jitsycl.abi.signature import INDEX_LIMIT, LocalArg, Values
from jitsycl.errors import LaunchError, LaunchValueError, UnsupportedError, warn_caller
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.variants import Variant
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.ranges import NdRange, extents
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.view import View, default_queue


def checked_range(kernel: str, space: object) -> tuple[Shape, Shape | None]:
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


def checked_queue(arguments: Arguments, chosen: Queue | None) -> Queue:
    """Where the launch goes, if all of its arrays can be used there."""

    def name_of(view: object) -> str:
        return arguments.name_of([array is view for array in arguments.arrays()].index(True))

    def check_usable(view: View) -> None:
        try:
            view.check_usable()
        except errors.InvalidStateError as error:
            kernel = arguments.definition.name
            raise errors.LaunchStateError(f"kernel '{kernel}', argument '{name_of(view)}': {error}") from None

    try:
        queue = default_queue(arguments.views, chosen)
    except errors.InvalidStateError:  # the first array's context is closed, so it can have no queue
        for view in arguments.views:
            check_usable(view)
        raise
    commands_of(queue).check_open()
    for view in arguments.views:
        check_usable(view)
        if not view.is_reached_by(queue):
            problem = (
                f"expected an array of the launch's context and device ({queue.device.name}), got one of "
                f"another ({view.device.name}). Move it with js.asarray({name_of(view)}, queue=...)."
            )
            raise arguments.definition.refusal(name_of(view), ValueError(problem))
    return queue


def check_local_memory(arguments: Arguments, local: Shape | None, limit: float = math.inf) -> None:
    total, refusal = 0, arguments.definition.refusal
    for name, _, position in arguments.leaves(LocalArg) if LocalArg in map(type, arguments.kinds) else ():
        total += int(arguments.values[position])
        if local is None:
            raise refusal(
                name, TypeError("a LocalAccessor needs work-groups: expected an NdRange, got a plain range")
            )
        if total > limit:
            raise refusal(
                name, ValueError(f"expected at most {limit} bytes of local memory in all, got {total}")
            )


def check_groups(arguments: Arguments, local: Shape | None, info: driver.DeviceInfo) -> None:
    check_local_memory(arguments, local, info.local_mem_size)
    kernel, width = arguments.definition.name, arguments.definition.options.sub_group_size
    if local is not None:
        limits = info.max_work_item_sizes[-len(local) :]
        if math.prod(local) > info.max_work_group_size or any(map(int.__gt__, local, limits)):
            raise LaunchValueError(
                f"kernel '{kernel}': expected a local size of at most {info.max_work_group_size} items, "
                f"and within {limits}, on {info.name}, got {local}"
            )
    if width is not None and width not in info.sub_group_sizes:
        raise UnsupportedError(
            f"kernel '{kernel}' needs sub-groups of {width}, and {info.name} has {info.sub_group_sizes}"
        )


def check_accesses(arguments: Arguments, variant: Variant, device: driver.Device) -> None:
    for number in variant.atomic:
        if not device.has_atomics_in(kind := arguments.memories[number].kind):
            raise UnsupportedError(
                f"kernel '{arguments.definition.name}', argument '{arguments.name_of(number)}': "
                f'{device.info.name} has no atomics on {kind} memory. Allocate it with usm="device".'
            )
    for number in variant.written:
        if arguments.views[number].read_only:
            problem = (
                "expected a writable array, as the kernel writes to it, got a read-only one, "
                "such as pandas gives. Pass a copy: np.array(a) or js.asarray(a)."
            )
            raise arguments.refusal(number, ValueError(problem))


def warn(variant: Variant, values: Values, size: Shape, local: Shape | None) -> None:
    kernel, advice = variant.source.function.__name__, "Use item.get_id(), or launch fewer items."
    for name, value in variant.floats.lost(values):
        becomes = "0" if abs(value) < 1 else math.copysign(math.inf, value)
        warn_caller(
            f"kernel '{kernel}', argument '{name}': {value!r} becomes {becomes} in float32, the type of this "
            'kernel\'s Python floats. Rescale it, or on a device with fp64 use @js.kernel(real="float64").'
        )
    for axis in variant.image.unread_axes:
        if size[axis] > 1 and 0 not in size:
            if len(size) == 2 and axis == 1 and local is None:  # CUDA's blocks and threads
                advice = f"For groups of {size[1]}, write [js.NdRange({math.prod(size)}, {size[1]})]."
            warn_caller(
                f"kernel '{kernel}' writes, but never reads its id along axis {axis} of the "
                f"range {size}, so {size[axis]} items do the same work at once. {advice}"
            )
