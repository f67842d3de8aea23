"""The options of `@js.dpjit` that have an effect."""

from typing import NamedTuple


class Settings(NamedTuple):
    """They apply to the kernels that loops become."""

    fastmath: bool | tuple[str, ...] = False
    check: bool = False
