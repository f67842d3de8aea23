"""Other libraries that use OpenCL, ahead of jitsycl."""

import pytest

from tests.intel_gpu import rig
from tests.support import children, tools

#: Without what this process's own import has left in the environment.
FRESH = "import os, sys\nos.environ.pop('OCL_ICD_FILENAMES', None)\n"
ON_THE_CPU = """
import jitsycl as js
a = js.ones(4, "f4", queue=js.Queue("cpu"))
a += 2
assert a.tolist() == [3] * 4
"""
WHY_NOT = "\nimport jitsycl as js\ntry: js.cpu_device()\nexcept js.DeviceError as error: print(error)"
SYSTEM_LOADER = "import ctypes; ctypes.CDLL('/usr/lib/x86_64-linux-gnu/libOpenCL.so.1')\n"
NO_HOOK = "sys.meta_path.remove(sys.modules['_jitsycl_startup']._BeforeOpenCl)\n"


@pytest.mark.parametrize(
    "first",
    [
        "import dpctl; assert dpctl.get_devices(device_type='cpu')",
        "import dpnp; assert dpnp.arange(4, device='cpu').sum() == 6",
        "from mpi4py import MPI; assert MPI.COMM_WORLD.size == 1",
        "import mpi4py.MPI, dpctl; dpctl.get_devices()",
    ],
    ids=["dpctl", "dpnp", "mpi4py", "mpi4py and dpctl"],
)
def test_a_library_that_is_used_first(first):
    if "mpi4py" in first:
        tools.require("mpiexec")
    children.run(ON_THE_CPU, f"{FRESH}{first}\nassert 'jitsycl' not in sys.modules")


def test_a_pytorch_that_lists_its_devices_first(tmp_path):
    """The stand-in reaches SYCL as PyTorch does, without the package `dpctl`."""
    (tmp_path / "torch.py").write_text(
        "import ctypes, glob, sysconfig\n"
        "(path,) = glob.glob(sysconfig.get_path('platlib') + '/dpctl/libDPCTLSyclInterface.so')\n"
        "ctypes.CDLL(path).DPCTLPlatform_GetPlatforms()\n"
    )
    first = f"sys.path.insert(0, {str(tmp_path)!r})\nimport torch\n"
    children.run(ON_THE_CPU, FRESH + first)
    assert "Import jitsycl before" in children.run(WHY_NOT, FRESH + NO_HOOK + first).stdout


def test_the_hook_is_idle_until_it_is_needed_and_never_imports_jitsycl(tmp_path):
    (tmp_path / "jitsycl.py").write_text("raise SystemExit('a file of the user was run')")
    script = f"""
        import json, ctypes
        assert "OCL_ICD_FILENAMES" not in os.environ and "_jitsycl_environment" not in sys.modules
        sys.path.insert(0, {str(tmp_path)!r})
        import dpctl
        assert "libintelocl" in os.environ["OCL_ICD_FILENAMES"] and "jitsycl" not in sys.modules
    """
    children.run(script, FRESH)


def test_the_systems_loader_does_no_harm_after_the_import_and_is_named_before_it():
    tools.require("ocloc")  # whose package brings that loader
    children.run(SYSTEM_LOADER + ON_THE_CPU, FRESH + "import jitsycl\n")
    told = children.run(WHY_NOT, FRESH + SYSTEM_LOADER).stdout
    assert "/usr/lib/x86_64-linux-gnu/libOpenCL" in told and "Import jitsycl before" in told


def test_the_reason_is_given_where_a_gpu_is_still_listed():
    first = FRESH + NO_HOOK + "import dpctl; dpctl.get_devices()"
    told = rig.run("dg2", WHY_NOT, shadow=False, prelude=first).stdout
    assert "level_zero:gpu" in told and "Import jitsycl before" in told
