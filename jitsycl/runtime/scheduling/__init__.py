"""The order of work: streams of commands, their dependencies, and their errors."""
