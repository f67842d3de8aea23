"""A pytest plugin with the tests that fail because of the rig, and would not on a GPU."""

from tests.support import suite

REASONS = {
    "the rig does not repeat dpnp's and dpctl's own commands, so they have no results": [
        "test_dpnp.py::",
        "test_recurrences.py::test_a_dpnp_array",
        "test_vectorize.py::test_another_librarys_arrays",
        "test_vectorize_calls.py::test_dpnps_arrays",
        "test_numba_dpex_suite.py::",
        "test_numba_dpex_dpjit.py::",
        "test_dpjit_elsewhere.py::test_*librar",
        "test_dpjit_elsewhere.py::test_dpnps_arrays",
        "test_docs.py::test_the_examples_run?interoperability.md",
    ],
    "the shadow runs a GPU's code, which lacks the CPU's guards for these barriers, joins and bounds": [
        "test_vectorizer.py::test_*-flag_after_unlike_loops",
        "test_vectorizer.py::test_*-counter_after_a_continue",
        "test_vectorizer.py::test_*_of_the_id",
        "test_vectorizer.py::test_random_paths_to_values_that_all_items_share",
        "test_vectorizer.py::test_a_search_that_all_items_start_alike",
        "test_vectorizer.py::test_private_arrays_are_carried_past_a_loop_of_votes",
        "test_generated.py::test_private_records_that_are_swapped",
        "test_generated.py::test_local_arrays_that_are_chosen",
        "test_early_returns.py::test_items_that_have_returned_stay_out_of_a_loop_of_votes",
    ],
    "the rig's Python has no scripts beside it": ["test_cli.py::test_devices_lists_selectors_that_work"],
}


def pytest_collection_modifyitems(items):
    suite.skip(items, REASONS)
