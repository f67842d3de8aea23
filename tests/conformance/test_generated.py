"""A short run of the kernel generator, with each of its shapes."""

import pytest

from tests.support import generator

# Seeds with short programs.
NDARRAY_SEEDS = {
    "operations": 13,
    "named": 4,
    "either": 21,
    "lengths": 2,
    "generators": 29,
    "atomics": 9,
    "collectives": 17,
    "linalg": 21,
    "special": 1,
    "dataclasses": 24,
}
SLOW = {"operations", "lengths", "collectives", "dataclasses"}


@pytest.mark.parametrize(
    "shape", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in generator.SHAPES]
)
def test_each_shape_alone(shape):
    generator.check(NDARRAY_SEEDS.get(shape, 1), shapes=(shape,))


@pytest.mark.parametrize("seed", [0, 2, 3])
@pytest.mark.slow
def test_small_arrays_together(seed):
    generator.check(seed, shapes=generator.shapes_of(seed, tuple(generator.NDARRAYS)))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_shapes_together(seed):
    among = [name for name in generator.SHAPES if name not in (*generator.NDARRAYS, "ballots")]
    generator.check(seed, shapes=generator.shapes_of(seed, among))


@pytest.mark.slow
def test_ballots_among_items_that_return():
    generator.check(2, shapes=("ballots", "returns"))


@pytest.mark.parametrize("seed", [1002156, 1100054])
def test_private_records_that_are_swapped_ahead_of_a_scan(seed):
    generator.check(seed, shapes=("groups", "records"))


@pytest.mark.parametrize("seed", [1001822, 1002637])
def test_local_arrays_that_are_chosen_ahead_of_a_barrier(seed):
    generator.check(seed, shapes=("groups", "local"))


@pytest.mark.parametrize(("seed", "shapes"), [(1301174, ("groups", "instances")), (1301258, ("local",))])
def test_barriers_in_kernels_that_are_not_vectorized(seed, shapes):
    generator.check(seed, shapes=shapes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "shapes"),
    [
        (2100131, ("either", "linalg")),  # structs of pointers meet in a phi
        (2100000, ("dataclasses", "generators", "lengths")),  # pointers are compared
        (2000571, ("dataclasses", "special")),  # a library's own array is in a kernel that is cut up
        (150, ("dataclasses", "linalg", "special")),  # an object holds an earlier round's array
    ],
)
def test_small_arrays_in_awkward_places(seed, shapes):
    generator.check(seed, shapes=shapes)
