"""A pytest plugin with the tests that fail because of PoCL itself."""

from tests.support import suite

REASONS = {
    "PoCL takes abs() of the lowest integer to be undefined, where OpenCL defines it": [
        "test_numbers.py::test_negating_the_lowest_integer_wraps*-i[48]"
    ],
}


def pytest_collection_modifyitems(items):
    suite.skip(items, REASONS)
