"""`@kernel` and `@device_func`, and the way from a call to a launch."""
