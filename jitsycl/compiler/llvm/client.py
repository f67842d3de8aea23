"""Runs LLVM's optimizer and code generator outside this process.

LLVM's SPIR-V back end keeps state that corrupts the second module of a process, and aborts on
what it cannot express. The options that it needs are process-wide, so setting them here would
change the user's `@njit` code. `server` therefore forks one child for each module.
"""

import base64
import importlib.util
import os

from jitsycl.compiler.llvm.job import Emitted, Job
from jitsycl.errors import CompileError
from jitsycl.workers.worker import Worker, WorkerError

server = Worker("jitsycl.compiler.llvm.server")


def _settings() -> dict[str, str]:
    """The server has only the standard library, and after that the directory that holds llvmlite."""
    spec = importlib.util.find_spec("llvmlite")
    package = os.path.dirname(spec.origin) if spec and spec.origin else ""
    return {"JITSYCL_WORKER_PATH": os.path.dirname(package)}


def start() -> None:
    server.start_early(settings=_settings())


def emit(kernel: str, job: Job) -> Emitted:
    try:
        answer = server.ask(job._asdict(), settings=_settings())
    except WorkerError as failure:
        answer = {"log": str(failure)}
    if "log" in answer:
        summary = (answer["log"].strip().splitlines() or ["no message"])[0][:200]
        error = CompileError(
            f"cannot compile kernel '{kernel}': LLVM's back end failed: {summary}\n"
            "This is a fault in the compiler, not in the kernel. The error's .log has the details."
        )
        error.log = answer["log"]
        raise error
    return Emitted(**answer)._replace(code=base64.b64decode(answer["code"]))
