"""SPIR-V for OpenCL and Level Zero, through LLVM's own back end."""
