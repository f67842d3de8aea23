"""Python runs this at the start of every process in the rig, so children and notebooks get it too."""

import ctypes
import importlib.machinery
import os
import sys


class ShadowInstaller:
    """Waits for the SYCL driver to be imported, so that a process loads nothing sooner than it would."""

    def find_spec(self, name, path, target=None):
        if name != "jitsycl.drivers.sycl.driver":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_shadow(module):
            execute(module)
            importlib.import_module("tests.intel_gpu.shadow").install()

        spec.loader.exec_module = execute_and_shadow
        return spec


if os.environ.get("RIG_SHADOW"):
    sys.meta_path.insert(0, ShadowInstaller())
# SYCL's allocator only looks among the libraries that are loaded already.
ctypes.CDLL(os.environ["UMF_ZE_LOADER_LIB_NAME"])
