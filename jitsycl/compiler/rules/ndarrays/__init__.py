"""NumPy's operations on whole arrays. `dispatch` finds them, and `expressions` works them out."""
