"""LLVM in a process of its own, and the passes that all targets share. That process imports only llvmlite."""
