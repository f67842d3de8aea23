"""`local.array(shape, dtype)`: memory that the items of a work-group share. It starts undefined."""

from jitsycl.lang.memory import LocalAccessor

array = LocalAccessor
