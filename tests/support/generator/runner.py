"""Runs seeds in worker processes, so that a crash or a hang costs only its own seed."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import shutil
import signal
import time
from typing import NamedTuple

import jitsycl as js
from tests.support import tools
from tests.support.generator.comparison import WrongValue, check


class Job(NamedTuple):
    seed: int
    shapes: tuple
    waits: bool


def examine(job):
    image = check(job.seed, waits=job.waits, shapes=job.shapes)
    if image.target == "spirv" and shutil.which("spirv-val"):
        tools.validate(image.code)
        if job.seed % 25 == 0 and shutil.which("ocloc"):
            tools.build_for_gpu(
                image.code, "pvc" if "fp64" in image.aspects else ("tgllp", "dg2")[job.seed % 2]
            )


def serve(connection, work):
    os.setsid()  # so that the compiler's child processes can be ended with this one
    with contextlib.suppress(EOFError):
        while True:
            job = connection.recv()
            try:
                work(job)
            except Exception as error:
                text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
                # After an error at run time, a kernel may still be running or the device may be lost.
                sound = isinstance(error, js.CompileError | WrongValue)
                connection.send((text, sound))
            else:
                connection.send((None, True))


class Worker:
    def __init__(self, work):
        context = multiprocessing.get_context("spawn")  # drivers do not survive a fork
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, work))
        self.process.start()
        theirs.close()

    def begin(self, job, limit):
        self.job, self.limit, self.deadline = job, limit, time.monotonic() + limit
        with contextlib.suppress(ConnectionError):  # `outcome` reports a worker that has died
            self.connection.send(job)

    def outcome(self):
        """The failure or None, and whether the worker can go on. Nothing while the job is under way."""
        if self.connection.poll():
            with contextlib.suppress(EOFError, ConnectionError):
                return self.connection.recv()
            self.process.join(5)
        if (status := self.process.exitcode) is not None:
            return f"crashed: {signal.strsignal(-status) if status < 0 else f'exit status {status}'}", False
        if time.monotonic() > self.deadline:
            return f"hung: no result in {self.limit:g} s", False
        return None

    def end(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()  # if it has no group yet
        self.process.join()
        self.connection.close()


def run(jobs, processes, limit, work=examine):
    """Yields each job as it ends, with the text of its failure or None."""
    waiting, busy = list(reversed(jobs)), []
    try:
        while waiting or busy:
            while waiting and len(busy) < processes:
                busy.append(Worker(work))
                busy[-1].begin(waiting.pop(), limit)
            multiprocessing.connection.wait([worker.connection for worker in busy], timeout=0.5)
            for worker in busy[:]:
                if outcome := worker.outcome():
                    job, (failure, sound) = worker.job, outcome
                    if sound and waiting:
                        worker.begin(waiting.pop(), limit)
                    else:
                        worker.end()
                        busy.remove(worker)
                    yield job, failure
    finally:
        for worker in busy:
            worker.end()
