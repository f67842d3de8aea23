"""`Device`, `Context` and `Queue`, and how devices are found and chosen."""
