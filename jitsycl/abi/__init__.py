"""Plain data and protocols that pass between the compiler, the drivers and the runtime."""
