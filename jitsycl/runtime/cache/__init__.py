"""Compiled images and built programs, in memory and on disk."""
