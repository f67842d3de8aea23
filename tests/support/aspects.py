"""What a test asks of the current device. See also the `needs` marker."""

import pytest

import jitsycl as js

#: For a kernel that spins until the host sets a flag. No GPU would see that, and it would run for ever.
spins = pytest.mark.needs("usm_atomic_shared_allocations")


def require(*aspects):
    device = js.current_device()
    for aspect in aspects:
        if not device.has(aspect):
            pytest.skip(f"needs {aspect}")


def fp64(*values):
    """A row of `parametrize` that needs doubles."""
    return pytest.param(*values, marks=pytest.mark.needs("fp64"))


def fp16(*values):
    return pytest.param(*values, marks=pytest.mark.needs("fp16"))


def real():
    """The widest float that the device has."""
    return "f8" if js.current_device().has("fp64") else "f4"


def complex_type():
    return {"f8": "c16", "f4": "c8"}[real()]


def tolerance(of_float64):
    """The relative error to allow in a result of the widest float."""
    return of_float64 if real() == "f8" else 1e-5
