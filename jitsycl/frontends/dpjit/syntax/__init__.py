"""Reads a function's source, and rewrites it for the host."""
