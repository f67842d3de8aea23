"""A script that turns LLVM IR into device code: one JSON job a line in, one answer a line out.

It imports only llvmlite, to start quickly. `backend` says why it is a process of its own.
"""

from __future__ import annotations

import base64
import itertools
import json
import os
import re
import resource
import sys
import traceback
from typing import Any

from llvmlite import binding as llvm


def _optimize(module: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # The device's own compiler vectorizes across work-items, and does it best from scalar code.
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)


def _run(module: Any, machine: Any, *names: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


_MEET = r"^ *(?:tail )?call void @jitsycl\.meet\(\).*\n"
_LEAVE = r"^ *(?:tail )?call void @jitsycl\.leave\(i32 (?:\w+ |range\(.*?\) )*(\S+)\).*\n"
_MEETING = """
meet:
  %meet.next = load i32, ptr %meet.state
  %meet.failed = icmp eq i32 %meet.next, -1
  %meet.stop = call i1 @jitsycl.any(i1 %meet.failed)
  %meet.running = icmp sgt i32 %meet.next, 0
  %meet.needed = call i1 @jitsycl.any(i1 %meet.running)
  %meet.go = select i1 %meet.stop, i1 false, i1 %meet.needed
  br i1 %meet.go, label %meet.resume, label %meet.end
meet.resume:
  switch i32 %meet.next, label %meet [{cases}]
meet.end:
  ret void
"""


def _share_one_meeting(module: Any, machine: Any, entry: str) -> Any:
    """Let an item fail without leaving the rest of its group at a barrier.

    A barrier may only be passed by all items together, so one that has ended cannot stand in for
    the others at just any. Instead every item goes to one common vote before each barrier, and
    when it ends. If any has failed they all leave from there, and otherwise each resumes.
    """
    numbers = itertools.count(1)
    _run(module, machine, "register_to_memory")  # without phis, blocks can be cut freely
    text = re.sub(
        _MEET,
        lambda _: "  br label %resume.{0}\nresume.{0}:\n".format(next(numbers)),
        str(module),
        flags=re.M,
    )
    module = llvm.parse_assembly(text)
    _run(module, machine, "register_to_memory")  # and now no value lives across a cut
    text = re.sub(
        r"br label %resume\.(\d+)\n", r"store i32 \1, ptr %meet.state\n  br label %meet\n", str(module)
    )
    exits = itertools.count()
    leaving = "  %exit.{0} = sub i32 0, {1}\n  store i32 %exit.{0}, ptr %meet.state\n  br label %meet\nexited.{0}:\n"
    text = re.sub(_LEAVE, lambda found: leaving.format(next(exits), found[1]), text, flags=re.M)
    cases = " ".join(f"i32 {n}, label %resume.{n}" for n in range(1, next(numbers)))
    text = re.sub(
        rf"(^define .*@{entry}\(.*\n.*:.*\n)((?s:.*?))^}}",
        lambda found: f"{found[1]}  %meet.state = alloca i32\n{found[2]}{_MEETING.format(cases=cases)}}}",
        text,
        flags=re.M,
    )
    module = llvm.parse_assembly(text)
    _run(module, machine, "always_inliner", "sroa", "instruction_combine")
    return module


def _drop_unused_parameters(text: str, entry: str) -> tuple[str, list[int]]:
    header = re.search(rf"^define .*?@{entry}\((.*%word\.\d+|)\).*$", text, re.MULTILINE)
    assert header is not None
    used = set(re.findall(r"%word\.(\d+)(?![\w.])", text[header.end() :]))
    declared = re.findall(r" ?(.*? %word\.(\d+)),?", header[1])
    kept = [(declaration, number) for declaration, number in declared if number in used]
    parameters = ", ".join(declaration for declaration, _ in kept)
    return text[: header.start(1)] + parameters + text[header.end(1) :], [int(n) for _, n in kept]


def _generate(job: dict[str, Any]) -> dict[str, Any]:
    for option in job["llvm_options"]:
        llvm.set_option("", option)
    target = llvm.Target.from_triple(job["triple"])
    machine = target.create_target_machine(job["cpu"], job["features"], job["opt"], codemodel="default")
    module = llvm.parse_assembly(job["llvm"])
    module.triple, module.data_layout = job["triple"], job["layout"] or str(machine.target_data)
    _optimize(module, machine)

    # Assumptions have served their purpose, and would keep unused words alive.
    text = re.sub(r"^.*call void @llvm\.assume.*\n", "", str(module), flags=re.M)
    can_fail = set(re.findall(_LEAVE, text, flags=re.M)) - {"0"}
    if can_fail and re.search(_MEET, text, flags=re.M):
        module = _share_one_meeting(llvm.parse_assembly(text), machine, job["entry"])
    else:
        module = llvm.parse_assembly(re.sub(f"{_MEET}|{_LEAVE}", "", text, flags=re.M))
    module.get_function("jitsycl.any").linkage = "internal"
    _run(module, machine, "aggressive_dce", "global_dead_code_eliminate", "strip_dead_prototype")
    text, words = _drop_unused_parameters(str(module), job["entry"])
    for pattern, replacement in job["rewrites"]:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    module.verify()
    # A driver would only fail on these when it builds, with an empty message.
    for function in module.functions:
        if function.is_declaration and not re.match(job["externals"], function.name):
            raise RuntimeError(f"the device has no function {function.name}")
    code = machine.emit_assembly(module).encode() if job["as_text"] else machine.emit_object(module)
    return {"code": base64.b64encode(code).decode(), "llvm": text, "words": words}


def _answer_from_child(job: dict[str, Any]) -> str:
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
            answer = source.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        failure = {"log": f"{log.read().decode(errors='replace')}\nexit status {status}"}
    return answer if status == 0 else json.dumps(failure)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for line in sys.stdin:
        print(_answer_from_child(json.loads(line)), flush=True)


if __name__ == "__main__":
    main()
