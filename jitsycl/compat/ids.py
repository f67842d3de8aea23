"""OpenCL's ids and sizes, written in the kernel language.

As in OpenCL, along an axis that the launch lacks an id is 0 and a size is 1.
"""

from jitsycl.lang.items import current_item


def get_work_dim() -> int:
    """Count the axes of the launch.

    Returns:
        1, 2 or 3.
    """
    return current_item().dimensions


def get_global_id(dim: int) -> int:
    """Find this work-item's place in the range.

    Args:
        dim: The axis, from 0.

    Returns:
        Its index along that axis.
    """
    return current_item().get_id(dim) if 0 <= dim < get_work_dim() else 0


def get_global_size(dim: int) -> int:
    """Read the size of the range.

    Args:
        dim: The axis, from 0.

    Returns:
        The number of work-items along that axis.
    """
    return current_item().get_range(dim) if 0 <= dim < get_work_dim() else 1


def get_local_id(dim: int) -> int:
    """Find this work-item's place in its work-group.

    Args:
        dim: The axis, from 0.

    Returns:
        Its index along that axis.
    """
    return current_item().get_local_id(dim) if 0 <= dim < get_work_dim() else 0


def get_local_size(dim: int) -> int:
    """Read the size of a work-group.

    Args:
        dim: The axis, from 0.

    Returns:
        The number of its items along that axis.
    """
    return current_item().get_local_range(dim) if 0 <= dim < get_work_dim() else 1


def get_group_id(dim: int) -> int:
    """Find this work-group's place among the groups.

    Args:
        dim: The axis, from 0.

    Returns:
        Its index along that axis.
    """
    return current_item().get_group().get_group_id(dim) if 0 <= dim < get_work_dim() else 0


def get_num_groups(dim: int) -> int:
    """Count the work-groups along an axis.

    Args:
        dim: The axis, from 0.

    Returns:
        The global size over the local size.
    """
    return current_item().get_group().get_group_range(dim) if 0 <= dim < get_work_dim() else 1
