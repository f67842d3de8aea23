"""PTX for NVIDIA GPUs, through LLVM's NVPTX back end and libdevice."""
