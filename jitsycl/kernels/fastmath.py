"""The `fastmath` option, in the forms that Numba takes."""

from collections.abc import Iterable, Mapping

from jitsycl.errors import InvalidValueError

#: LLVM's fast-math flags. "fast" stands for all of them.
FLAGS = ("afn", "arcp", "contract", "ninf", "nnan", "nsz", "reassoc")


def parse(given: object) -> tuple[bool, tuple[str, ...]]:
    """Whether all flags are on, or else those that are, in an order that suits a cache key."""
    given = getattr(given, "flags", given) if type(given).__name__ == "FastMathOptions" else given
    if isinstance(given, str):
        given = [given] if given else []
    if not isinstance(given, Iterable):
        return bool(given), ()
    named = list(given)
    for flag in named:
        if not isinstance(flag, str) or flag not in (*FLAGS, "fast"):
            raise InvalidValueError(f"fastmath has no flag {flag!r}. Its flags are fast, {', '.join(FLAGS)}.")
    chosen = {flag for flag in named if not isinstance(given, Mapping) or given[flag]}
    if "fast" in chosen or chosen == set(FLAGS):
        return True, ()
    return False, tuple(flag for flag in FLAGS if flag in chosen)
