"""Runs LLVM's optimizer and code generator outside this process.

LLVM's SPIR-V back end keeps state that corrupts the second module of a process, and aborts on
what it cannot express. The options that it needs are process-wide, so setting them here would
change the user's `@njit` code. `child.server` therefore forks one child for each module.
"""

from __future__ import annotations

import atexit
import base64
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, NamedTuple

from jitsycl.errors import CompileError


class Emitted(NamedTuple):
    code: bytes
    llvm: str
    words: list[int]  # the entry's parameters that remain
    frame_words: int | None = None  # of a kernel that suspends


# A bare stand-in for the package, whose own __init__ would load NumPy and the runtime.
_SERVE = """
import sys, types
sys.modules["jitsycl"] = types.ModuleType("jitsycl")
sys.modules["jitsycl.compiler"] = compiler = types.ModuleType("jitsycl.compiler")
compiler.__path__ = [sys.argv[1] + "/compiler"]
from jitsycl.compiler.child.server import main
main()
"""
_lock = threading.RLock()
_server: subprocess.Popen[str] | None = None


def start() -> subprocess.Popen[str]:
    global _server
    with _lock:
        if _server is None or _server.poll() is not None:
            stop()
            _server = subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVE, str(Path(__file__).parent.parent)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # Ctrl-C at the terminal is for the user's process
            )
        return _server


@atexit.register
def stop() -> None:
    global _server
    server, _server = _server, None
    if server is not None:
        server.kill()
        server.communicate()


def _forget_in_child() -> None:
    global _server, _lock
    _server, _lock = None, threading.RLock()


os.register_at_fork(after_in_child=_forget_in_child)


def emit(kernel: str, job: dict[str, Any]) -> Emitted:
    with _lock:
        server = start()
        assert server.stdin is not None and server.stdout is not None
        line = ""
        try:
            print(json.dumps(job), file=server.stdin, flush=True)
            line = server.stdout.readline()
        except BrokenPipeError:
            pass
        finally:
            if not line.endswith("\n"):  # A late answer must not be taken for the next kernel's.
                stop()
    answer: Any = json.loads(line) if line.endswith("\n") else {"log": "its process was killed"}
    if "log" in answer:
        summary = (answer["log"].strip().splitlines() or ["no message"])[0][:200]
        error = CompileError(
            f"cannot compile kernel '{kernel}': LLVM's back end failed: {summary}\n"
            "This is a fault in the compiler, not in the kernel. The error's .log has the details."
        )
        error.log = answer["log"]
        raise error
    return Emitted(base64.b64decode(answer["code"]), answer["llvm"], answer["words"], answer["frame_words"])
