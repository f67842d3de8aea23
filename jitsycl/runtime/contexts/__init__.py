"""What stands behind a `Context` and a `Queue`. Nothing here refers to those handles."""
