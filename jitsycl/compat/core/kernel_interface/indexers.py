"""The ranges, under the path that older programs import them from."""

from jitsycl.lang.ranges import NdRange, Range

__all__ = ["NdRange", "Range"]
