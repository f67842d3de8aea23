import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from tests.support.aspects import real

#: Counter, key and result, from the known-answer tests of Random123 (D. E. Shaw Research).
VECTORS = [
    [0, 0, 0, 0, 0, 0, 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
    [*[0xFFFFFFFF] * 6, 0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
    [
        0x243F6A88,
        0x85A308D3,
        0x13198A2E,
        0x03707344,
        0xA4093822,
        0x299F31D0,
        0xD16CFE09,
        0x94FDCCEB,
        0x5001E420,
        0x24126EA1,
    ],
]


def test_philox_matches_the_published_vectors():
    @js.kernel
    def encrypt(item, rows, out):
        i = item.get_id(0)
        out[i] = js.random.philox(rows[i, :4], rows[i, 4:6])

    rows, out = np.array(VECTORS, "u4"), np.zeros((3, 4), "u4")
    encrypt[3](rows, out)
    assert_array_equal(out, rows[:, 6:])


def draws(seed, stream):
    rng = js.random.generator(seed, stream)
    return rng.uniform(), rng.normal(), rng.integers(-3, 4), rng.uniform(2, 5)


@js.kernel
def sample(item, seed, out):
    out[item.get_linear_id()] = draws(seed, item.get_linear_id())


def test_draws_do_not_depend_on_the_launch_the_precision_or_the_device():
    on_host = [draws(-7, stream) for stream in range(24)]
    for space, dtype in ((24, real()), ((2, 12), real()), (js.NdRange((4, 6), (2, 3)), "f4")):
        out = np.zeros((24, 4), dtype)
        sample[space](-7, out)
        assert_allclose(out, on_host, atol=1e-5 if dtype == "f4" else 1e-13)


def test_skipping_is_the_same_as_drawing():
    rng = js.random.generator(1, 2)
    assert [rng.bits() for _ in range(5)] == [js.random.generator(1, 2, skip).bits() for skip in range(5)]


@pytest.mark.slow
def test_the_distributions(device):
    n = 300 if device.backend == "sim" else 400_000
    out = np.zeros((n, 4), "f4")
    sample[n](1, out)
    error = 4 / np.sqrt(n)  # four standard errors
    spreads = np.array([12**-0.5, 1, 2, 3 * 12**-0.5])
    assert_allclose((out.mean(0, "f8") - [0.5, 0, 0, 3.5]) / spreads, 0, atol=error)
    assert_allclose(out.std(0, "f8") / spreads, 1, atol=error)
    assert_allclose(np.corrcoef(out.T), np.eye(4), atol=error)
    assert 0 <= out[:, 0].min() <= out[:, 0].max() < 1
    assert set(out[:, 2]) == set(range(-3, 4))
