"""The type of the work-item, in a signature."""

from numba.core import types

from jitsycl.errors import InvalidValueError


class _WorkItemType(types.Type):
    def __init__(self, ndim: int) -> None:
        if type(ndim) is not int or not 1 <= ndim <= 3:
            raise InvalidValueError(f"{type(self).__name__} takes 1 to 3 dimensions, got {ndim!r}")
        self.ndim = ndim
        super().__init__(f"{type(self).__name__}({ndim})")


class ItemType(_WorkItemType):
    """The type of the work-item of a launch over a `Range`.

    Args:
        ndim: The number of the range's axes.
    """


class NdItemType(_WorkItemType):
    """The type of the work-item of a launch over an `NdRange`.

    Args:
        ndim: The number of the range's axes.
    """
