"""Reads the brackets of `kernel[global_size, local_size]`."""

from typing import Any

from jitsycl.errors import LaunchError, LaunchTypeError
from jitsycl.lang.ranges import NdRange, Range, Space

#: As a local size, it leaves the work-groups to jitsycl.
DEFAULT_LOCAL_SIZE: list[int] = []


def space_of(kernel: str, brackets: Any) -> Space:  # noqa: ANN401 - it finds out what it has been given
    """Unlike in `jitsycl`, two numbers are a global and a local size."""
    if isinstance(brackets, Range) or not isinstance(brackets, tuple | list):
        return brackets
    if not 1 <= len(brackets) <= 2:
        raise LaunchTypeError(
            f"kernel '{kernel}': expected [global_size, local_size], got {len(brackets)} values. "
            f"For a range of several dimensions, write {kernel}[Range(x, y, z)]."
        )
    size, local = brackets[0], brackets[1] if len(brackets) == 2 else None
    if local is None or (isinstance(local, tuple | list) and not local):
        return size
    try:
        return NdRange(size, local)
    except LaunchError as error:
        raise type(error)(f"kernel '{kernel}': {error}") from None
