"""Decorators that write kernels for the user."""
