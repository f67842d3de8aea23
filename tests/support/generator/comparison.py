"""Compares one kernel with its twin."""

import warnings

import numpy as np

import jitsycl as js
from tests.support.generator import twin
from tests.support.generator.program import Program

WAIT = 60


class WrongValue(AssertionError):
    """The kernel ran to its end, and its result is not the twin's."""


class GeneratorError(Exception):
    """The twin failed, so the fault is not the compiler's."""


def check(seed, target=None, waits=False, shapes=()):
    """Compare one kernel on the current device with its twin, and give its image for `target`."""
    program = Program(seed, waits, shapes)
    try:
        writes = twin.run(program)
    except Exception as error:
        raise GeneratorError(f"{error!r} in the twin of seed {seed}:\n{program.text('twin')}") from error
    try:
        with warnings.catch_warnings():
            # The kernels wrap their integers on purpose, which a checked launch and the simulator report.
            warnings.simplefilter("ignore", RuntimeWarning)
            return compare(program, writes, target, checked=seed % 8 == 0)
    except Exception as error:
        error.add_note(f"The kernel of seed {seed}:\n{program.text('kernel')}")
        raise


def compare(program, writes, target, checked):
    kernel, args = program.instantiate("kernel", js.kernel(check=checked), js=js, pipe=program.pipe)
    size = js.NdRange(program.items, program.group) if program.group else program.items
    launch = kernel[size]
    event = launch(*args)
    assert sorted(program.pipe.read(len(writes), WAIT) if writes else ()) == writes, (
        "wrong values in the pipe"
    )
    event.wait(WAIT)
    for name, (wanted, got) in program.results.items():
        got = got if isinstance(got, np.ndarray) else got.numpy()
        agree = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        if tolerance := program.tolerances.get(name):
            agree = np.isclose(got, wanted, tolerance, tolerance)
        wrong = np.argwhere(~agree)
        if len(wrong):
            at = tuple(wrong[0].tolist())
            raise WrongValue(
                f"{name}{list(at)} is {got[at]}, not {wanted[at]} ({len(wrong)} of {got.size} differ)"
            )
    image = launch.compile(*args, target=target)
    assert image.target != "spirv" or program.real == "float64" or "fp64" not in image.aspects, (
        "a float32 kernel holds a double"
    )
    return image
