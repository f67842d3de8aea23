"""Shares device memory with other libraries, in both directions."""
