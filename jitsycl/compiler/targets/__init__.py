"""What differs between kinds of device code. Each has a `target` for the rules, and a `backend` for LLVM."""
