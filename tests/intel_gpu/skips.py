"""A pytest plugin with the tests that fail because of the rig, and would not on a GPU."""

from tests.support import suite

EVERYWHERE = {}


def pytest_collection_modifyitems(items):
    suite.skip(items, EVERYWHERE)
