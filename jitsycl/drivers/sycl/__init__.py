"""The SYCL back end, on dpctl. Importing this package loads nothing heavy."""

from jitsycl.abi.driver import Driver
from jitsycl.drivers.sycl import ze_loader
from jitsycl.errors import DeviceError


def load() -> Driver:
    ze_loader.skip_if_it_crashes()
    try:
        from jitsycl.drivers.sycl.driver import SyclDriver
    except ImportError as error:
        raise DeviceError(f"dpctl cannot be loaded ({error}). Run: pip install 'dpctl==0.22.*'") from error
    return SyclDriver()
