"""Reconciles barriers with work-items that fail. The front end marks both with calls."""

from __future__ import annotations

import itertools
import re
from typing import Any

from llvmlite import binding as llvm

from jitsycl.compiler.child import passes

_MEET = r"^ *(?:tail )?call void @jitsycl\.meet\(\).*\n"
_LEAVE = r"^ *(?:tail )?call void @jitsycl\.leave\(i32 (?:\w+ |range\(.*?\) )*(\S+)\).*\n"
_FAIL = r"^ *(?:tail )?call void @jitsycl\.fail\(\).*\n"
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
    passes.run(module, machine, "register_to_memory")  # without phis, blocks can be cut freely
    text = re.sub(
        _MEET,
        lambda _: "  br label %resume.{0}\nresume.{0}:\n".format(next(numbers)),
        str(module),
        flags=re.M,
    )
    module = llvm.parse_assembly(text)
    passes.run(module, machine, "register_to_memory")  # and now no value lives across a cut
    text = re.sub(
        r"br label %resume\.(\d+)\n", r"store i32 \1, ptr %meet.state\n  br label %meet\n", str(module)
    )
    exits = itertools.count()
    leaving = (
        "  %exit.{0} = sub i32 0, {1}\n  store i32 %exit.{0}, ptr %meet.state\n"
        "  br label %meet\nexited.{0}:\n"
    )
    text = re.sub(_LEAVE, lambda found: leaving.format(next(exits), found[1]), text, flags=re.M)
    cases = " ".join(f"i32 {n}, label %resume.{n}" for n in range(1, next(numbers)))
    text = re.sub(
        rf"(^define .*@{entry}\(.*\n.*:.*\n)((?s:.*?))^}}",
        lambda found: f"{found[1]}  %meet.state = alloca i32\n{found[2]}{_MEETING.format(cases=cases)}}}",
        text,
        flags=re.M,
    )
    module = llvm.parse_assembly(text)
    passes.run(module, machine, "always_inliner", "sroa", "instruction_combine")
    return module


def _leading_to(goals: set[str], following: dict[str, set[str]]) -> set[str]:
    found = set(goals)
    while more := {block for block, after in following.items() if block not in found and after & found}:
        found |= more
    return found


def _can_fail_before_a_meeting(text: str, entry: str) -> bool:
    """Whether a meeting lies ahead of any branch at which an item may turn towards a failure."""
    if not (re.search(_MEET, text, flags=re.M) and re.search(_FAIL, text, flags=re.M)):
        return False
    function = re.search(rf"^define .*@{entry}\(.*\n((?s:.*?))^}}", text, flags=re.M)
    assert function is not None
    if any(len(re.findall(m, text, re.M)) != len(re.findall(m, function[1], re.M)) for m in (_MEET, _FAIL)):
        return True  # some are in a function that was not inlined
    pieces = re.split(r"^(\S+):.*\n", function[1], flags=re.M)
    bodies = dict(zip(["", *pieces[1::2]], pieces[::2], strict=True))
    following = {name: set(re.findall(r"label %([^\s,]+)", body)) for name, body in bodies.items()}

    def marked(mark: str) -> set[str]:
        return {name for name, body in bodies.items() if re.search(mark, body, flags=re.M)}

    failing = marked(_FAIL)
    sound = {block: after for block, after in following.items() if block not in failing}
    doomed = set(bodies) - _leading_to(marked(r"^ *ret ") - failing, sound)
    meeting = _leading_to(marked(_MEET), following)
    return any(after & doomed and after & meeting for after in following.values())


def resolve(text: str, machine: Any, entry: str) -> Any:
    """The optimized module without its marks. A kernel pays only if it can fail before a barrier."""
    must_vote = _can_fail_before_a_meeting(text, entry)
    text = re.sub(_FAIL, "", text, flags=re.M)
    if must_vote:
        module = _share_one_meeting(llvm.parse_assembly(text), machine, entry)
    else:
        module = llvm.parse_assembly(re.sub(f"{_MEET}|{_LEAVE}", "", text, flags=re.M))
    for function in module.functions:
        if function.name == "jitsycl.any":
            function.linkage = "internal"
    return module
