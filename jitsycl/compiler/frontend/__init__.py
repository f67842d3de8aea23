"""Reads a function's bytecode, through Numba, into blocks in static single assignment form."""
