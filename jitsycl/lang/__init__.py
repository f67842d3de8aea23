"""What a kernel may say. Nothing here imports Numba."""
