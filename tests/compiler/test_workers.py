"""Kernels compile whatever the user has done to the process, and no worker outlives it."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.support import children

pytestmark = pytest.mark.usefixtures("fresh_cache")
LAUNCH = "\na = np.zeros(4, 'f4'); add_one[4](a); assert a.tolist() == [1] * 4\n"
SET_UPS = {
    "a Path in sys.path": "import sys, pathlib; sys.path += [pathlib.Path('.'), None]",
    "signals ignored or blocked": (
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPROF, signal.SIGSEGV])"
    ),
    "closed standard streams": "import os; os.closerange(0, 3)",
    "a default timeout for sockets": "import socket; socket.setdefaulttimeout(1e-3)",
    "a deleted working directory": "import os, tempfile; os.chdir(d := tempfile.mkdtemp()); os.rmdir(d)",
    "settings for Python": "import os; os.environ.update(PYTHONVERBOSE='1', PYTHONWARNINGS='error')",
}
#: Stops LLVM's worker in mid-job, and prints the ids of the workers.
STUCK = """
from jitsycl.compiler.llvm import client
from jitsycl.drivers.sycl import cpu_build
add_one[4](np.zeros(4, "f4"))
workers = [worker._process.pid for worker in (client.server, cpu_build._worker) if worker._process]
os.mkfifo(fifo := os.path.join(os.environ["JITSYCL_CACHE_DIR"], "never written"))

def emit(name, job, emit=client.emit):
    print(*workers, flush=True)
    return emit(name, job._replace(library=fifo))
"""


def members(groups):
    """The living processes of those groups."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, group = path.read_text().rpartition(")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        found += [path] * (group in groups and state != "Z")
    return found


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("name", SET_UPS)
def test_an_unusual_process(name):
    children.run(LAUNCH, SET_UPS[name] + children.PRELUDE)


def test_the_users_modules_and_hooks_stay_out_of_the_workers(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hello', end='')")
    for name in ("resource", "json", "select", "traceback", "ctypes"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')" * (name != "resource"))
    prelude = f"import json, select, traceback, ctypes, sys, os\nsys.path.insert(0, {str(tmp_path)!r})\n"
    prelude += f"os.environ['PYTHONPATH'] = {str(tmp_path)!r}"
    children.run(LAUNCH, prelude + children.PRELUDE)


def test_the_users_modules_do_not_hide_those_that_the_compiler_needs(tmp_path):
    for name in "array base64 calendar csv email glob html pprint random secrets socket tempfile".split():
        (tmp_path / f"{name}.py").write_text("mine = True")
    hide = f"""
js.zeros(1)
sys.path.insert(0, {str(tmp_path)!r})
sys.modules.pop("secrets", None), sys.modules.pop("csv", None)
import secrets
path = list(sys.path)
"""
    check = """
add_one[4](np.zeros(4, "i4"))
import csv
assert csv.mine and sys.modules["secrets"] is secrets and sys.path == path
"""
    children.run(hide + LAUNCH + check)


def test_a_forked_process_has_workers_of_its_own():
    children.run(
        """
        def compiled(dtype):
            return add_one[4].compile(np.zeros(4, dtype), target="spirv").code

        compiled("i1")
        from jitsycl.compiler.llvm import client
        before = client.server._process
        if (child := os.fork()) == 0:
            sys.exit(not compiled("i2"))
        assert compiled("i4") and os.waitpid(child, 0)[1] == 0
        assert compiled("i8") and client.server._process is before
        """
    )


def test_ctrl_c_stops_the_job_and_the_next_compile_works():
    child = children.start(
        STUCK
        + """
original, client.emit = client.emit, emit
raises(KeyboardInterrupt, add_one[4], np.zeros(4, "i4"))
client.emit = original
add_one[4](np.zeros(4, "i4"))
"""
    )
    groups = child.stdout.readline().split()
    eventually(lambda: len(members(groups[:1])) == 2)
    os.kill(child.pid, signal.SIGINT)
    children.finish(child)
    eventually(lambda: not members(groups))


def test_workers_end_with_a_process_that_is_killed():
    child = children.start(STUCK + "client.emit = emit; add_one[4](np.zeros(4, 'i4'))")
    groups = child.stdout.readline().split()
    eventually(lambda: len(members(groups[:1])) == 2)
    child.kill()
    children.finish(child, -signal.SIGKILL)
    eventually(lambda: not members(groups))


def test_no_interpreter_to_start_is_a_compile_error():
    children.run(
        """
        sys.executable = "/nowhere/python"
        assert "could not be started" in str(raises(js.CompileError, add_one[4], np.zeros(4, "f4")))
        """
    )
