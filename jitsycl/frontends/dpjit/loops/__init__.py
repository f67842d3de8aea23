"""Turns loops into kernels."""
