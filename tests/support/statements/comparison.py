"""Runs a program on NumPy and on the current device."""

import numpy as np

import jitsycl as js
from tests.support.generator.comparison import WrongValue
from tests.support.statements.program import Program

#: The simulator takes about a second for a kernel over this many elements.
_MOST_SIMULATED = 1200
_WITHOUT_FP64 = {"d": np.dtype("f4"), "D": np.dtype("c8")}


def program_for(seed):
    device = js.current_device()
    most = _MOST_SIMULATED if device.has("emulated") else 40_000
    return Program(seed, bool(device.has("fp64")), most)


def _compare(name, found, expected, is_rounded=False):
    found, expected = np.asarray(found), np.asarray(expected)
    dtype = expected.dtype
    if not js.current_device().has("fp64"):
        dtype = _WITHOUT_FP64.get(dtype.char, dtype)
    if (found.shape, found.dtype) != (expected.shape, dtype):
        raise WrongValue(f"{name} is {found.dtype} {found.shape}, not {dtype} {expected.shape}")
    agrees = np.isclose(found, expected, 1e-3, 1e-30) if is_rounded else found == expected
    if not agrees.all():
        at = tuple(np.argwhere(~agrees)[0].tolist())
        raise WrongValue(f"{name}{list(at)} is {found[at]}, not {expected[at]}; {(~agrees).sum()} differ")


def check(seed, decorator=None):
    """`decorator` makes the function run on the device. Every third seed passes it NumPy's arrays."""
    program = program_for(seed)
    function = program.function()
    expected_buffers, arguments = program.inputs.make()
    expected = function(*arguments.values())
    try:
        decorated = (decorator or js.dpjit)(function)
        # The second call takes the short path of plans and launches that are known.
        for _ in range(1 if js.current_device().has("emulated") else 2):
            buffers, arguments = program.inputs.make(js.asarray if seed % 3 else np.array)
            found = decorated(*arguments.values())
            for name, ours, theirs in zip(program.results, found, expected, strict=True):
                _compare(name, ours, theirs, name in program.rounded)
            for name, buffer in buffers.items():
                _compare(name, buffer, expected_buffers[name])
        js.wait()
    except Exception as error:
        error.add_note(f"seed {seed}, with {'device' if seed % 3 else 'NumPy'} arrays:\n{program}")
        raise
