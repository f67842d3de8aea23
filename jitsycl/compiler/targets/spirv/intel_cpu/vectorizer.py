"""Keeps two classes of code from the vectorizer of Intel's CPU runtime (2026.2).

It interleaves the private arrays of a vector's items, and then goes wrong after a choice between
pointers, an access of another type or a fill of a part. So only arrays that are used in the plainest
way are left to it. And it overflows its stack where one phi feeds another.

Such a kernel gets a hint that switches the vectorizer off. One that uses sub-groups cannot: the
runtime would emulate them, and hang or give wrong values where they take different paths. There
the two classes are hidden behind a zero that the runtime's optimizer cannot see through.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from jitsycl.compiler.llvm import flow
from jitsycl.compiler.llvm.listing import Instruction, Listing, size_of
from jitsycl.compiler.targets.spirv.intel_cpu import opaque

_ANY_WAIT = r"call .*@\w*(?:ControlBarrier|work_group_|sub_group_)"
_SUB_GROUP_CALL = r"call .*@(?:\w*sub_group\w*\(|\w*ControlBarrier\w*\(i32 3,)"
#: Those that pass a value on, or that the runtime's optimizer may make do so.
_COPIES: tuple[str, ...] = "phi", "select", "freeze", "bitcast", "trunc", "zext", "sext", "fpext", "fptrunc"
_COPIES += "insertvalue", "extractvalue"


def has_waits(text: str) -> bool:
    return re.search(_ANY_WAIT, text) is not None


def uses_sub_groups(text: str) -> bool:
    return re.search(_SUB_GROUP_CALL, text) is not None


def sub_groups_keep_together(text: str, entry: str) -> bool:
    """Whether each item makes each sub-group call exactly once, and no loop has a barrier.

    The runtime can emulate that.
    """
    listing = Listing(text, entry)
    graph, first, in_loops = (
        listing.graph(),
        next(iter(listing.blocks)),
        set().union(*listing.loops().values()),
    )

    def may_be_skipped(label: str) -> bool:
        return any(not graph[block] for block in flow.reachable(graph, [first], avoiding=[label]))

    calling = [
        label for label, block in listing.blocks.items() if uses_sub_groups("\n".join(map(str, block)))
    ]
    looping = "\n".join(str(instruction) for label in in_loops for instruction in listing.blocks[label])
    return not has_waits(looping) and not any(map(may_be_skipped, calling))


def _copied(instruction: Instruction | None) -> list[str]:
    """The values of which it may pass one on."""
    if instruction is None or instruction.opcode not in _COPIES:
        return []
    return instruction.uses[1:] if instruction.opcode == "select" else instruction.uses


def _feeders(header: list[Instruction], loop: dict[str, Instruction]) -> Iterator[str]:
    """The phis of a loop's header whose values become those of another, as in `a, b = b, a + b`.

    A counter that is only noted, as in `best = k`, is no recurrence.
    """
    phis = {instruction.name for instruction in header if instruction.opcode == "phi"}

    def used(name: str) -> list[str]:
        return loop[name].uses if name in loop else []

    for phi in phis:
        for feeder in flow.closure(used(phi), lambda n: [] if n in phis else _copied(loop.get(n))) & phis - {
            phi
        }:
            steps = (loop[name] for name in used(feeder) if name in loop)
            counts = any(step.opcode in ("add", "sub") and feeder in step.uses for step in steps)
            if not counts or phi in flow.closure([feeder], used):
                yield feeder


def _carried_private_pointers(header: list[Instruction], loop: dict[str, Instruction]) -> Iterator[str]:
    """The phis that one can come back to unchanged. Debian 12's GPU driver follows that cycle for ever."""
    for phi in header:
        if phi.opcode == "phi" and phi.rest.startswith("ptr ["):
            if phi.name in flow.closure(phi.uses, lambda name: _copied(loop.get(name))):
                yield phi.name


def _hide_chosen_local_arrays(listing: Listing) -> None:
    """The runtime follows a local array's uses up to the first that indexes it.

    A choice between pointers can lead it round a loop for ever, with or without its vectorizer.
    """
    chosen = {name for instruction in listing for name in _copied(instruction)}
    names = [name for name, type_ in listing.parameters.items() if name in chosen and "addrspace(3)" in type_]
    listing.parameters = {
        name + ".hidden" * (name in names): type_ for name, type_ in listing.parameters.items()
    }
    for name in names:
        listing.entry[:0] = opaque.copy(name, f"{name}.hidden", "ptr addrspace(3)")


def _is_lifetime_marker(instruction: Instruction) -> bool:
    return (instruction.callee or "").startswith("llvm.lifetime")


def _plain_accesses(alloca: Instruction, users: dict[str, list[Instruction]]) -> list[Instruction] | None:
    """Its loads and stores, if it is only ever indexed, filled whole, and accessed as its own elements."""
    shape = re.match(r"(?:\[\d+ x )*(i8|i16|i32|i64|half|float|double)\]*(?=, align)", alloca.rest)
    if shape is None:
        return None
    access = rf"(?:load|store) {shape[1]}[ ,]"
    fill = rf"call .*@llvm\.memset.* {re.escape(alloca.name)}, i8 \S+, i64 {size_of(shape[0])},"
    pointers = flow.closure(
        [alloca.name], lambda n: [u.name for u in users[n] if u.opcode == "getelementptr"]
    )
    accesses = [
        user
        for pointer in pointers
        for user in users[pointer]
        if user.opcode != "getelementptr" and not _is_lifetime_marker(user)
    ]
    return accesses if all(re.match(f"{access}|{fill}", f"{a.opcode} {a.rest}") for a in accesses) else None


def _private_arrays_are_plain(listing: Listing) -> bool:
    """Whether there is no choice between private pointers, nor one that the runtime's optimizer may make.

    It would by merging the accesses on the two sides of a branch.
    """
    users, accesses = listing.users(), set[Instruction]()
    for alloca in (instruction for instruction in listing if instruction.opcode == "alloca"):
        if (found := _plain_accesses(alloca, users)) is None:
            return False
        accesses.update(found)
    loaded = {access.name for access in accesses}
    if any(i.opcode == "phi" and {value for value, _ in i.incoming} <= loaded for i in listing if accesses):
        return False
    sides = {
        label
        for label, block in listing.blocks.items()
        if len(listing.successors(label)) == 1 and not accesses.isdisjoint(block)
    }
    return all(len(sides.intersection(labels)) < 2 for labels in listing.predecessors().values())


def _hide_phis(listing: Listing, names: set[str]) -> None:
    for block in listing.blocks.values():
        phis = [instruction for instruction in block if instruction.opcode == "phi"]
        for phi in (phi for phi in phis if phi.name in names):
            name, phi.name = phi.name, f"{phi.name}.hidden"
            block[len(phis) : len(phis)] = opaque.copy(name, phi.name, phi.phi_type)


def _hide_private_arrays(listing: Listing) -> None:
    """An array whose address becomes an integer keeps its layout."""
    for block in listing.blocks.values():
        for alloca in [instruction for instruction in block if instruction.opcode == "alloca"]:
            name, alloca.name = alloca.name, f"{alloca.name}.hidden"
            after = block.index(alloca) + 1
            block[after:after] = [
                Instruction(f"{name}.address", "ptrtoint", f"ptr {alloca.name} to i64"),
                Instruction(f"{name}.same", "xor", f"i64 {name}.address, {opaque.ZERO}"),
                Instruction(name, "inttoptr", f"i64 {name}.same to ptr"),
            ]
        block[:] = [i for i in block if not _is_lifetime_marker(i)]  # those take only an alloca


def is_kept_away(text: str) -> bool:
    return "!vec_type_hint" in text


def kept_away(text: str, entry: str) -> str:
    """A kernel that claims to use vectors already is left alone."""
    listing = Listing(text, entry)
    listing.attributes += " !vec_type_hint !{<4 x float> poison, i32 0}" * (not is_kept_away(text))
    return str(listing)


def needs_no_optimizer(text: str) -> bool:
    """Without its vectorizer, the runtime's optimizer goes wrong at barriers in ways that have no pattern."""
    return is_kept_away(text) and has_waits(text) and not uses_sub_groups(text)


def guarded(text: str, entry: str, vectorize: bool, may_be_cpu: bool) -> str:
    listing = Listing(text, entry)
    feeders: set[str] = set()
    hidden: set[str] = set()
    for label, body in listing.loops().items():
        loop = {i.name: i for block in body for i in listing.blocks[block] if i.name}
        feeders.update(_feeders(listing.blocks[label], loop))
        hidden.update(_carried_private_pointers(listing.blocks[label], loop))
    is_plain, hides_private = _private_arrays_are_plain(listing), False
    if vectorize and uses_sub_groups(text):
        hidden, hides_private = hidden | feeders, not is_plain
    elif feeders or not is_plain:
        vectorize = False
        # Even then, it can lose an array that is reached after a barrier through a chosen pointer.
        hides_private = may_be_cpu and not is_plain and has_waits(text)
    if hides_private:
        _hide_private_arrays(listing)
    if may_be_cpu:
        _hide_chosen_local_arrays(listing)
    _hide_phis(listing, hidden)
    text = opaque.with_zero(listing)
    return text if vectorize else kept_away(text, entry)
