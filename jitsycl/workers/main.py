"""The script that a worker runs: `main.py SOCKET MODULE ARGS...`."""

import importlib
import json
import os
import resource
import select
import signal
import sys
import threading
import types


def _end_with_parent(channel: int) -> None:
    watch = select.poll()
    watch.register(channel, select.POLLHUP)
    watch.poll()
    os.killpg(0, signal.SIGKILL)


def _import_alone(module: str) -> types.ModuleType:
    """With bare stand-ins for its packages, whose own `__init__` would load NumPy and the runtime."""
    root, parts = os.path.dirname(os.path.dirname(__file__)), module.split(".")
    for depth in range(1, len(parts)):
        package = types.ModuleType(".".join(parts[:depth]))
        package.__path__ = [os.path.join(root, *parts[1:depth])]
        sys.modules[package.__name__] = package
    return importlib.import_module(module)


def _serve(channel: int, module: str, args: list[str]) -> None:
    # Signals that the user's process ignores or blocks stay so across `exec`.
    for number in (signal.SIGCHLD, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_blocking(channel, True)
    os.register_at_fork(after_in_child=lambda: os.close(channel))  # or our death would go unnoticed
    threading.Thread(target=_end_with_parent, args=[channel], daemon=True).start()
    sys.path += filter(None, os.environ.get("JITSYCL_WORKER_PATH", "").split(os.pathsep))
    served = _import_alone(module)
    served.prepare(*args)
    with open(channel, closefd=False) as jobs, open(channel, "w", closefd=False) as answers:
        for line in jobs:
            print(json.dumps(served.answer(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    try:
        _serve(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
    os._exit(1)  # a native library's exit handlers may hang
