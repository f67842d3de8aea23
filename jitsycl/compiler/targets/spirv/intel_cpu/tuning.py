"""What makes a kernel faster on Intel's CPU runtime, within what its options allow."""

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import passes
from jitsycl.compiler.llvm.intervals import INT32, Intervals, within
from jitsycl.compiler.llvm.job import Job
from jitsycl.compiler.llvm.listing import Instruction, Listing, instructions
from jitsycl.compiler.targets.spirv.intel_cpu import edges, gathers, vectorizer

_MAD = {"float": "@_Z3madfff", "double": "@_Z3madddd"}


def with_plain_choices(text: str, entry: str) -> str:
    """The vectorizer takes OpenCL's `abs` and `sub_sat` to differ between items, and gathers what they index.

    LLVM makes the second of `max(i - 1, 0)`.
    """
    if "@llvm.abs." not in text and "@llvm.usub.sat." not in text:
        return text
    listing = Listing(text, entry)
    for block in listing.blocks.values():
        for call in [i for i in block if (i.callee or "").startswith(("llvm.abs.", "llvm.usub.sat."))]:
            (type_, a), (_, b) = call.arguments
            test, other = f"{call.name}.test", f"{call.name}.other"
            if call.callee == f"llvm.abs.{type_}":
                lines = f"{test} = icmp slt {type_} {a}, 0", f"{other} = sub {type_} 0, {a}"
                call.opcode, call.rest = "select", f"i1 {test}, {type_} {other}, {type_} {a}"
            else:
                lines = f"{test} = icmp ugt {type_} {a}, {b}", f"{other} = sub {type_} {a}, {b}"
                call.opcode, call.rest = "select", f"i1 {test}, {type_} {other}, {type_} 0"
            block[(at := block.index(call)) : at] = instructions(*lines)
    return str(listing)


def with_short_conversions(text: str, entry: str) -> str:
    """The runtime calls a function to make a float of an int64, and has an instruction for an int32."""
    if "itofp " not in text:
        return text
    listing = Listing(text, entry)
    intervals = Intervals(listing, [])
    for block in listing.blocks.values():
        for conversion in [i for i in block if i.opcode.endswith("itofp") and i.name in intervals.operations]:
            _, (value,), real = intervals.operations[conversion.name]
            if within(intervals[value], INT32 if conversion.opcode == "sitofp" else (0, INT32[1])):
                short = Instruction(f"{conversion.name}.short", "trunc", f"i64 {value} to i32")
                block.insert(block.index(conversion), short)
                conversion.opcode, conversion.rest = "sitofp", f"i32 {short.name} to {real}"
    return str(listing)


def with_fused_products(text: str, entry: str) -> str:
    """The runtime takes no notice of the flag "contract" by itself."""
    if " contract " not in text:
        return text
    listing = Listing(text, entry)
    users, flagged = listing.users(), {}
    for instruction in listing:
        head, _, second = instruction.rest.partition(", ")
        if instruction.opcode in ("fmul", "fadd", "fsub") and "contract" in (words := head.split()):
            flagged[instruction.name] = instruction.opcode, words[-2], [words[-1], second.partition(",")[0]]
    products = {
        name: parts for name, (kind, _, parts) in flagged.items() if kind == "fmul" and len(users[name]) == 1
    }
    for block in listing.blocks.values():
        for total in [i for i in block if i.name in flagged and i.opcode != "fmul"]:
            _, real, terms = flagged[total.name]
            if real in _MAD and (sides := [n for n, term in enumerate(terms) if term in products]):
                operands = [*products[terms[sides[0]]], terms[1 - sides[0]]]
                if total.opcode == "fsub":
                    negated = Instruction(
                        f"{total.name}.negated", "fneg", f"{real} {operands[n := 0 if sides[0] else 2]}"
                    )
                    block.insert(block.index(total), negated)
                    operands[n] = negated.name
                listed = ", ".join(f"{real} {operand}" for operand in operands)
                total.opcode, total.rest = "call", f"spir_func {real} {_MAD[real]}({listed})"
    fused = str(listing)
    missing = [(real, name) for real, name in _MAD.items() if name in fused and name not in text]
    return fused + "".join(
        f"\ndeclare spir_func {t} {name}({t}, {t}, {t}) nounwind memory(none)\n" for t, name in missing
    )


def for_the_vectorizer(text: str, machine: llvm.TargetMachine, job: Job) -> tuple[str, bool]:
    """The module, and whether its rows need groups for their edges."""
    if vectorizer.has_waits(text) or "reqd_sub_group_size" in text or job.work_group_extents[0] == 1:
        return text, False
    copies = edges.split(text, job.entry, job.range_sizes) if job.range_sizes else None
    if gathers.outweigh_the_rest(copies[1] if copies else text, job.entry):
        return vectorizer.kept_away(text, job.entry), False
    if copies is None:
        return text, False
    module = llvm.parse_assembly(copies[0])
    passes.run(
        module, machine, "sccp", "simplify_cfg", "aggressive_dce", "lower_switch", "strip_dead_prototype"
    )
    return str(module), True
