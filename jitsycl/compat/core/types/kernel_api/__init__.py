"""The types of the kernel API's objects, in a signature."""
