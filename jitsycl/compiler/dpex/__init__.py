"""Finds numba-dpex, and loads the parts of it that we use."""
