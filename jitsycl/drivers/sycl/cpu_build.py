"""Builds for Intel's CPU runtime, in a worker: its compiler crashes on some modules and hangs on others.

This process only ever loads the native binary. The worker also gets a setting that the runtime
reads as it starts, which here may have been before jitsycl was imported.
"""

import base64
import struct
from typing import NamedTuple

from jitsycl.abi.image import KernelImage
from jitsycl.compiler.targets.spirv.intel_cpu import vectorizer
from jitsycl.drivers.sycl.environment import cpu_settings
from jitsycl.errors import CompileError
from jitsycl.workers.worker import Worker, WorkerError

#: Processor time for a build, so that a busy machine does not cost a kernel its vectorizer.
#: A typical one takes 0.05 s.
_SECONDS, _SECONDS_PER_BYTE = 10.0, 1 / 4096
#: The last attempt may take this many times as long, since there is nothing to fall back on.
_LAST_CHANCE = 10
#: For a build that is deadlocked and uses no processor: its limit on the clock over that on the processor.
_CLOCK_FACTOR = 6

_CRASHED = "The runtime's compiler crashed or ran out of time. This is its fault, and not the kernel's."
_OP_ENTRY_POINT, _OP_EXECUTION_MODE, _VEC_TYPE_HINT, _FLOAT4 = 15, 16, 30, 4 << 16 | 5

_worker = Worker("jitsycl.drivers.sycl.cpu_builder")
#: The loops of our own algorithms are tested with the loop vectorizer, which triples the histogram's speed.
_loop_vectorizing_worker = Worker("jitsycl.drivers.sycl.cpu_builder")


class Built(NamedTuple):
    binary: bytes
    #: What it was built from.
    code: bytes
    options: str


def start(library: str) -> None:
    _worker.start_early(library, settings=cpu_settings())


def _with_vector_hint(code: bytes) -> bytes:
    """The vectorizer leaves alone a kernel that claims to use vectors already."""
    words, at = memoryview(code).cast("I"), 5  # after the header
    while words[at] & 0xFFFF != _OP_ENTRY_POINT:
        at += words[at] >> 16
    hint = struct.pack("4I", 4 << 16 | _OP_EXECUTION_MODE, words[at + 2], _VEC_TYPE_HINT, _FLOAT4)
    end = 4 * (at + (words[at] >> 16))
    return code if hint[:12] in code else code[:end] + hint + code[end:]


def _fallbacks(image: KernelImage, options: str) -> list[tuple[bytes, str]]:
    """A sub-group is a vector's lanes, so a kernel that uses them has fewer."""
    scalar = _with_vector_hint(image.code)
    if vectorizer.uses_sub_groups(image.llvm):  # without the optimizer, each would have one item
        may_emulate = scalar != image.code and vectorizer.sub_groups_keep_together(image.llvm, image.entry)
        return [(scalar, options)] * may_emulate
    keeps_optimizer = scalar != image.code and not vectorizer.has_waits(image.llvm)
    return [(scalar, options)] * keeps_optimizer + [(scalar, f"{options} -cl-opt-disable")]


def build(library: str, image: KernelImage, options: str, as_a_trial: bool = False) -> Built:
    """Tries it as it is, then without the vectorizer, then without the optimizer. An error has the log.

    A trial is for a build in this process, and so has the settings that this process has.
    """
    attempts, logs = [(image.code, options), *_fallbacks(image, options)], []
    if vectorizer.needs_no_optimizer(image.llvm):
        attempts = attempts[-1:]
    vectorize_loops = not as_a_trial and image.is_built_in and " = phi " in image.llvm
    worker, settings = _loop_vectorizing_worker if vectorize_loops else _worker, cpu_settings(vectorize_loops)
    for number, (code, flags) in enumerate(attempts, 1):
        limit = (_SECONDS + _SECONDS_PER_BYTE * len(code)) * (_LAST_CHANCE if number == len(attempts) else 1)
        job = {"code": base64.b64encode(code).decode(), "options": flags, "cpu_seconds": limit}
        try:
            answer = worker.ask(job, library, settings=settings, seconds=_CLOCK_FACTOR * limit)
        except WorkerError as error:
            logs += [str(error).strip(), _CRASHED]
            continue
        if "binary" in answer:
            return Built(base64.b64decode(answer["binary"]), code, flags)
        logs.append(answer["log"])
    if _CRASHED in logs and len(attempts) == 1:
        logs.append("With no group operation in a branch or a loop, it could do without the vectorizer.")
    raise CompileError("\n".join(dict.fromkeys(logs)))
