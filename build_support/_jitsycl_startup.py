"""Lets jitsycl find the CPU even if dpctl, dpnp, PyTorch or MPI is imported and used before it.

OpenCL's loader lists its drivers once in a process, so it must hear of pip's CPU runtime before any of
those asks for a device. `jitsycl.pth` imports this module as Python starts. It does nothing until one of
them is imported.
"""

import sys


class _BeforeOpenCl:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        """It finds nothing, so the import goes on as usual."""
        if name in ("dpctl", "torch", "mpi4py.MPI") and "jitsycl" not in sys.modules:
            import _jitsycl_environment  # importing jitsycl itself would load NumPy

            _jitsycl_environment.announce_cpu_runtime()
            if name == "mpi4py.MPI":  # the others open pip's loader by themselves
                _jitsycl_environment.open_loader()


sys.meta_path.insert(0, _BeforeOpenCl)
