"""A device that runs kernels as plain Python, one item at a time, and reports their mistakes."""

import functools

from jitsycl.abi.driver import Driver


@functools.cache
def load() -> Driver:
    from jitsycl.drivers.sim.driver import SimDriver

    return SimDriver()
