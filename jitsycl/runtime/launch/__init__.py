"""Runs a compiled kernel on a queue."""
