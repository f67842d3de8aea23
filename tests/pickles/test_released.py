"""What users pickled with a release still opens, whole."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import jitsycl as js
from tests.pickles import samples

STORED = pickle.loads(Path(__file__).with_name("48c8b55.pickle").read_bytes())
has_its_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="Python 3.11 pickled the kernels"
)


def load(name):
    return pickle.loads(STORED[name])


def test_every_function_and_class_is_found():
    names = [name for name in STORED if name.startswith("jitsycl.")]
    assert len(names) > 100
    assert {name: load(name) for name in names}.items() <= samples.public_names().items()


def test_todays_objects_pickle_too():
    with js.Queue("sim"):
        for name, thing in samples.objects().items():
            assert type(pickle.loads(pickle.dumps(thing))) is type(thing), name


def test_arrays_globals_and_pipes():
    array, variable, pipe = load("Array"), load("DeviceGlobal"), load("Pipe")
    assert (array.tolist(), array.dtype, array.usm) == ([[0, 3], [1, 4], [2, 5]], "i4", "shared")
    assert load("records").tolist() == [(1, 2.5)]
    assert (variable.read().tolist(), variable.region, variable.host_access) == ([5, 6], "constant", "read")
    assert (pipe.dtype, pipe.capacity, pipe.try_read()) == ("f4", 7, (False, None))


@has_its_bytecode
def test_kernels_run():
    kernel, out = load("Kernel"), js.zeros(1, "i4")
    assert (kernel.options.check, kernel.options.fastmath, kernel.options.real) == (True, True, "float32")
    kernel[js.NdRange(4, 4)](out, 2)
    load("a kernel with its range")(out)
    assert out.item() == (2 * 12 + 400) + (12 + 400)
    send, pipe = load("a kernel and its pipe")
    send[1](9)
    assert pipe.read(timeout=60) == 9
    assert load("a helper")(4) == 8


@has_its_bytecode
def test_tuned_kernels_run():
    for launch in load("a tuned kernel")[4], load("a tuned kernel with its range"):
        launch(out := np.zeros(4, "i4"))
        assert out.tolist() == [0, 1, 2, 3]


def test_images():
    image, ((signature, simulated),) = load("KernelImage"), load("compiled")
    assert (image.target, image.name, image.code[:4]) == ("spirv", "fail", b"\x03\x02\x23\x07")
    assert "define spir_kernel" in image.llvm and "spirv" in repr(image)
    assert image.first_hidden == 3 and len(image.digest) == 64
    assert "out: int32[:]" in signature and simulated.target == "sim"


def test_plain_values():
    assert load("ranges") == (js.Range(2, 3), js.NdRange(8, 4))
    assert repr(load("LocalAccessor")) == "LocalAccessor((2, 3), float32)"
    assert (type(load("PrivateArray")), load("PrivateArray").tolist()) == (js.PrivateArray, [0, 0])
    assert load("enums") == (js.MemoryOrder.ACQUIRE, js.MemoryScope.DEVICE, js.AddressSpace.LOCAL)
    assert load("a generator").bits() == js.random.generator(1, 2).bits()
    assert (load("DeviceInfo").platform, load("Platform").backend) == (load("Platform"), "sim")
    assert (load("cache_info").compiles, load("program_statistics").size) == (2, 1)
    assert (load("pointer_attributes").kind, load("no devices")) == ("unknown", [])


def test_profiles():
    profile, unopened = load("Profile"), load("an unopened profile")
    assert ("total", "kernel") in [record[:2] for record in profile.records]
    assert profile.totals() == load("totals")
    with unopened:
        js.zeros(1, "i4")
    assert [record.kind for record in unopened.records] == ["fill"]


@pytest.mark.parametrize(
    ("name", "kinds", "text"),
    [
        ("KernelError", [js.KernelError], "it is zero"),
        ("LaunchTypeError", [js.LaunchError, TypeError], "expected the 1 argument"),
        ("LaunchValueError", [js.LaunchError, ValueError], "must not be negative"),
        ("a freed argument", [js.LaunchError, js.InvalidStateError], "has been freed"),
        ("no such device", [js.DeviceError, ValueError], "no device matches"),
        ("PipeTimeout", [js.PipeTimeout], "timed out"),
    ],
)
def test_errors(name, kinds, text):
    error = load(name)
    assert all(isinstance(error, kind) for kind in kinds) and text in str(error)
