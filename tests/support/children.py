"""Runs a script in a process of its own, for what could crash, hang or needs a fresh start."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PRELUDE = """
import gc, os, signal, sys, threading, time
import numpy as np
import jitsycl as js

@js.kernel
def add_one(item, a):
    a[item.get_id(0)] += 1

@js.kernel
def spin(item, flag):
    while js.AtomicRef(flag, 0, js.MemoryOrder.ACQUIRE, js.MemoryScope.SYSTEM).load() == 0:
        pass

def blocked(queue=None):
    'A running kernel, and the view in which to set a 1 to end it.'
    flag = js.zeros(1, "i4", usm="shared", queue=queue)
    view = flag.host_view()
    return spin[1](flag), view

def raises(kind, function, *args, **keywords):
    try:
        function(*args, **keywords)
    except kind as error:
        return error
    raise SystemExit(f"{function} did not raise {kind}")

def interrupt_soon():
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


def python_path():
    return os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])


def start(script, prelude=PRELUDE, python=sys.executable, **environment):
    env = {
        **os.environ,
        "PYTHONPATH": python_path(),
        **{name: str(value) for name, value in environment.items()},
    }
    return subprocess.Popen(
        [python, "-c", prelude + textwrap.dedent(script)],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(child, status=0, seconds=120):
    try:
        out, err = child.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        child.kill()
        raise AssertionError(f"the child hung: {child.communicate()}") from None
    assert child.returncode == status, f"exit status {child.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(child.args, child.returncode, out, err)


def run(script, prelude=PRELUDE, status=0, **environment):
    return finish(start(script, prelude, **environment), status)
