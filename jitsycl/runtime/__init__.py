"""Devices, contexts, queues and memory, on top of any `Driver`."""
