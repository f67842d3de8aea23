"""Shapes that use NumPy's operations on whole arrays."""
