"""The worker that turns LLVM IR into device code."""

from __future__ import annotations

import base64
import json
import os
import re
import sys
import traceback
from typing import Any

from llvmlite import binding as llvm

from jitsycl.compiler.child import aggregates, coroutine, intel_cpu, meetings, narrowing, passes


def _drop_unused_parameters(text: str, entry: str) -> tuple[str, list[int]]:
    header = re.search(rf"^define .*?@{entry}\((.*%word\.\d+|)\).*$", text, re.MULTILINE)
    assert header is not None
    used = set(re.findall(r"%word\.(\d+)(?![\w.])", text[header.end() :]))
    declared = re.findall(r" ?(.*? %word\.(\d+)),?", header[1])
    kept = [(declaration, number) for declaration, number in declared if number in used]
    parameters = ", ".join(declaration for declaration, _ in kept)
    return text[: header.start(1)] + parameters + text[header.end(1) :], [int(n) for _, n in kept]


def _rewritten(text: str, rewrites: list[list[str]]) -> str:
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def _link(module: Any, path: str) -> None:
    with open(path, "rb") as file:
        library = llvm.parse_bitcode(file.read())
    library.triple, library.data_layout = module.triple, module.data_layout
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"  # only those that are called come along
    module.link_in(library)


def _optimized(source: str, job: dict[str, Any], machine: Any, context: Any = None) -> str:
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = job["triple"], job["layout"] or str(machine.target_data)
    if job["library"]:
        _link(module, job["library"])
    passes.optimize(module, machine, job["unroll"])
    return str(module)


def _generate(job: dict[str, Any]) -> dict[str, Any]:
    for option in job["llvm_options"]:
        llvm.set_option("", option)
    target = llvm.Target.from_triple(job["triple"])
    machine = target.create_target_machine(job["cpu"], job["features"], job["opt"], codemodel="default")
    source, may_return = meetings.prepare(job, machine)
    text = _optimized(source, job, machine)
    if job["triple"].startswith("spirv") and " to i128" in text:
        # LLVM has recognized the upper half of a 64-bit product, and SPIR-V has no such integers.
        llvm.set_option("", "-opt-disable=aggressive-instcombine")
        text = _optimized(source, job, machine, llvm.create_context())  # the old one knows no pass is off
    if job["narrowing"]:
        text = narrowing.narrowed(text, job["entry"], **job["narrowing"])
    # Assumptions have served their purpose, and would keep unused words alive.
    text = re.sub(r"^.*call void @llvm\.assume.*\n", "", text, flags=re.M)
    frame_words, suspends = None, job["fuel_word"] is not None
    if suspends:
        text, frame_words = coroutine.resolve(text, job["llvm"], machine, job["fuel_word"])
    module, meets = meetings.resolve(text, machine, job, may_return)
    passes.run(
        module,
        machine,
        "aggressive_dce",
        "global_dead_code_eliminate",
        "strip_dead_prototype",
        *job["last_passes"],
    )
    text, words = _drop_unused_parameters(str(module), job["entry"])
    text = _rewritten(text, job["rewrites"])
    if job["triple"].startswith("spirv"):
        text = aggregates.split(text, job["entry"])
        # Intel's vectorizer confuses the values that either loop keeps from one turn to the next.
        text = intel_cpu.steered(text, machine, job, vectorize=not suspends and not meets)
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    module.verify()
    # A driver would only fail on these when it builds, with an empty message.
    for function in module.functions:
        if function.is_declaration and not re.match(job["externals"], function.name):
            raise RuntimeError(f"the device has no function {function.name}")
    if job["as_text"]:
        code = _rewritten(machine.emit_assembly(module), job["assembly_rewrites"]).encode()
    else:
        code = machine.emit_object(module)
    return {"code": base64.b64encode(code).decode(), "llvm": text, "words": words, "frame_words": frame_words}


def answer(job: dict[str, Any]) -> Any:
    reading, writing = os.pipe()
    with open(os.memfd_create("log"), "w+b") as log:
        child = os.fork()
        if child == 0:
            status = 1
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                with open(writing, "w") as out:
                    json.dump(_generate(job), out)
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
