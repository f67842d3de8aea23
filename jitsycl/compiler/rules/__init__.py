"""The kernel language: one rule for each operation, the same for every target."""

import importlib
import pkgutil


def load() -> None:
    """Import every module of this package, which registers its rules."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
