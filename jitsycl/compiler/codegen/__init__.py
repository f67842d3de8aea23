"""Turns a typed function into LLVM IR, wraps it in a kernel's entry, and makes the image."""
