"""The code that runs in the back end's own process. It imports only llvmlite, to start quickly."""
