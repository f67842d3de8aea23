"""Allocations, the pool that reuses them, and the layout of an array in one."""
