"""One suite for every driver: each test here runs on the default device and on the simulator."""

import pytest

import jitsycl as js


@pytest.fixture(autouse=True, params=["default", "sim"])
def device(request):
    before = js.current_device()
    yield js.select_device(before if request.param == "default" else "sim")
    try:
        js.wait()  # an error left unheard belongs to this test
    finally:
        js.select_device(before)


@pytest.fixture(params=["waiting", "suspending"])
def scheme(request, device, monkeypatch):
    """Each of the schemes for pipes that the device can use."""
    suspends = request.param == "suspending"
    monkeypatch.setenv("JITSYCL_PIPES", "suspend" * suspends)
    if device._native.suspends() != suspends:
        pytest.skip(f"{device.name} has only the other scheme for pipes")
