"""A pytest plugin with the tests that fail because of PoCL itself."""

from tests.support import suite

REASONS = {
    "PoCL takes abs() of the lowest integer to be undefined, where OpenCL defines it": [
        "test_numbers.py::test_negating_the_lowest_integer_wraps*-i[48]"
    ],
    "PoCL crashes or goes wrong where only some sub-groups make a sub-group operation": [
        "test_gpu_algorithms.py::",  # which a CPU is never given
        "test_vectorizer.py::test_also_where_sub_groups_take_different_paths",
        "test_vectorizer.py::test_random_uses_of_private_arrays*-[135]",
    ],
    "PoCL shares a private array between items if they reach it after a barrier through a chosen pointer": [
        "test_vectorizer.py::test_private_arrays_are_carried_past_a_loop_of_votes",
        "test_generated.py::test_shapes_together*-[167]",
        "test_generated.py::test_private_records_that_are_swapped",
    ],
}


def pytest_collection_modifyitems(items):
    suite.skip(items, REASONS)
