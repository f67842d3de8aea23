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
