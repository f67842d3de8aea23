"""A short run of the kernel generator, with each of its shapes."""

import pytest

from tests.support import generator


@pytest.mark.parametrize("shape", generator.SHAPES)
def test_each_shape_alone(shape):
    generator.check(1, shapes=(shape,))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_shapes_together(seed):
    generator.check(seed, shapes=generator.shapes_of(seed))


@pytest.mark.parametrize("seed", [1002156, 1100054])
def test_private_records_that_are_swapped_ahead_of_a_scan(seed):
    generator.check(seed, shapes=("groups", "records"))


@pytest.mark.parametrize("seed", [1001822, 1002637])
def test_local_arrays_that_are_chosen_ahead_of_a_barrier(seed):
    generator.check(seed, shapes=("groups", "local"))


@pytest.mark.parametrize(("seed", "shapes"), [(1301174, ("groups", "instances")), (1301258, ("local",))])
def test_barriers_in_kernels_that_are_not_vectorized(seed, shapes):
    generator.check(seed, shapes=shapes)
