"""Avoids the faults of Intel's CPU runtime (2026.2). `workarounds` applies the rest."""
