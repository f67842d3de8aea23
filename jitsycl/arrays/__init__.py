"""`Array`, and the functions that make one. It lies above the kernels, since they do its arithmetic."""
