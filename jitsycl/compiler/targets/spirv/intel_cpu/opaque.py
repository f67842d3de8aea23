"""Copies of a value that the optimizer of Intel's CPU runtime cannot see through."""

import re

from jitsycl.compiler.llvm.listing import Instruction, Listing, size_of

#: Always 0, but the runtime's optimizer cannot know.
GLOBAL_OFFSET = "@_Z17get_global_offsetj"
ZERO = "%opaque.zero"


def copy(name: str, source: str, type_: str, flipping: int = 0, zero: str = ZERO) -> list[Instruction]:
    """Defines `name` as `source`. A `select` would not do, as the runtime would unswitch the loop on it.

    `flipping` are bits to invert in a number.
    """
    if type_.startswith("ptr"):
        return [Instruction(name, "getelementptr", f"i8, {type_} {source}, i64 {zero}")]
    if type_ == "i1":
        return [
            Instruction(f"{name}.zero", "icmp", f"ne i64 {zero}, 0"),
            Instruction(name, "xor", f"i1 {source}, {name}.zero"),
        ]
    if not re.fullmatch(r"i(8|16|32|64)|half|float|double", type_):
        return [Instruction(name, "freeze", f"{type_} {source}")]
    bits = f"i{8 * size_of(type_)}"
    return [
        Instruction(f"{name}.zero", "bitcast" if bits == "i64" else "trunc", f"i64 {zero} to {bits}"),
        Instruction(f"{name}.mask", "or", f"{bits} {name}.zero, {flipping}"),
        Instruction(f"{name}.bits", "bitcast", f"{type_} {source} to {bits}"),
        Instruction(f"{name}.same", "xor", f"{bits} {name}.bits, {name}.mask"),
        Instruction(name, "bitcast", f"{bits} {name}.same to {type_}"),
    ]


def with_zero(listing: Listing) -> str:
    """The module, with `ZERO` defined if it is used."""
    entry = listing.entry
    if any(ZERO in i.uses for i in listing) and not any(i.name == ZERO for i in entry):
        entry.insert(0, Instruction(ZERO, "call", f"spir_func i64 {GLOBAL_OFFSET}(i32 0)"))
    # SPIR-V wants the allocas first.
    entry.sort(key=lambda instruction: (instruction.opcode != "alloca", instruction.name != ZERO))
    return str(listing)
