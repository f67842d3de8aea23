"""The worker that turns LLVM IR into device code."""

import base64
import json
import os
import pkgutil
import re
import sys
import traceback
from typing import Any

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import coroutine, early_exits, narrowing, passes
from jitsycl.compiler.llvm.backend import Backend
from jitsycl.compiler.llvm.job import Emitted, Job
from jitsycl.compiler.llvm.listing import Listing
from jitsycl.workers.logs import memory_file


def _drop_unused_parameters(text: str, entry: str) -> tuple[str, list[int]]:
    listing = Listing(text, entry)
    used = {name for instruction in listing for name in instruction.uses}
    listing.parameters = {name: type_ for name, type_ in listing.parameters.items() if name in used}
    return str(listing), [int(name.removeprefix("%param.")) for name in listing.parameters]


def generate(backend: Backend) -> dict[str, object]:
    job, machine = backend.job, backend.machine
    source, may_return = early_exits.prepare(backend)
    text = backend.optimized(source)
    if job.narrowing:
        text = narrowing.narrowed(text, job.entry, *job.narrowing)
    # Assumptions have served their purpose, and would keep unused parameters alive.
    text = re.sub(r"^.*call void @llvm\.assume.*\n", "", text, flags=re.M)
    frame_words = None
    if job.fuel_word is not None:
        text, frame_words = coroutine.resolve(text, job.llvm, machine, job.fuel_word)
    module, has_barrier_loop = early_exits.resolve(text, backend, may_return)
    passes.run(
        module,
        machine,
        "aggressive_dce",
        "global_dead_code_eliminate",
        "strip_dead_prototype",
        *backend.last_passes,
    )
    text, has_edge_groups = backend.tuned(str(module))
    text, parameters = _drop_unused_parameters(text, job.entry)
    text = backend.finished(text, is_state_machine=frame_words is not None or has_barrier_loop)
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    module.verify()
    # A driver would only fail on these when it builds, with an empty message.
    for function in module.functions:
        if function.is_declaration and not function.name.startswith(backend.externals):
            raise RuntimeError(f"the device has no function {function.name}")
    code = base64.b64encode(backend.emit(module)).decode()
    return Emitted(b"", text, parameters, frame_words, has_edge_groups)._asdict() | {"code": code}


def answer(fields: dict[str, Any]) -> object:
    job = Job(**fields)
    backend = pkgutil.resolve_name(job.backend)  # here, so that it is imported only once
    reading, writing = os.pipe()
    with open(memory_file(), "w+b") as log:
        child = os.fork()
        if child == 0:
            status = 1
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                with open(writing, "w") as out:
                    json.dump(generate(backend(job)), out)
                status = 0
            except Exception as error:
                print(error, traceback.format_exc(), sep="\n", file=sys.stderr, flush=True)
            finally:
                os._exit(status)
        os.close(writing)
        with open(reading) as source:
            generated = source.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        failure = {"log": f"{log.read().decode(errors='replace')}\nexit status {status}"}
    return json.loads(generated) if status == 0 else failure


def prepare() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
