"""Array statements as kernels. A `Trace` records them, and runs them in as few kernels as is safe."""
