"""A pytest plugin with the tests that fail because of PoCL itself."""

from tests.support import suite

REASONS = {}


def pytest_collection_modifyitems(items):
    suite.skip(items, REASONS)
