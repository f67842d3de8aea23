"""NumPy's functions, as a `dpjit` function finds them."""
