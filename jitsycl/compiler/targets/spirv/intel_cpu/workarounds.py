"""Works round faults of Intel's CPU runtime (2026.2), in ways that GPUs do not notice.

Its vectorizer cannot be trusted with some code, which `vectorizer` keeps from it.
It loses a negated float at a barrier, which `negations` prevents, and other values too, which `spills` does.
It overlooks where paths join, which `joins` shows it. It solves tests of an id wrongly, unless `bounds` hides
them. It gives a negated integer the wrong sign, cannot link a product that reports its overflow, and is slow
after `min` and `max`.
"""

from __future__ import annotations

import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm.job import Job
from jitsycl.compiler.targets.spirv.intel_cpu import bounds, joins, negations, spills
from jitsycl.compiler.targets.spirv.intel_cpu.opaque import GLOBAL_OFFSET
from jitsycl.compiler.targets.spirv.intel_cpu.vectorizer import guarded, is_kept_away


def _with_wrapping_negations(text: str) -> str:
    """The runtime takes the sign of `0 - x` for the opposite of x's, which the lowest integer breaks.

    So subtract from the global offset: it is always 0, but the runtime's optimizer cannot know.
    """

    def opaque(found: re.Match[str]) -> str:
        name, bits, value = found.groups()
        zero = f"%zero.{found.start()}"
        return (
            f"  {zero}.wide = call spir_func i64 {GLOBAL_OFFSET}(i32 0)\n"
            f"  {zero} = {'bitcast' if bits == '64' else 'trunc'} i64 {zero}.wide to i{bits}\n"
            f"  {name} = sub i{bits} {zero}, {value}"
        )

    return re.sub(r"^ +(%\S+) = sub i(\d+) 0, (%\S+)$", opaque, text, flags=re.MULTILINE)


def _with_plain_extremes(text: str) -> str:
    """The vectorizer takes OpenCL's `min` and `max` to differ between items even where their operands do not.

    A loop that they bound is then masked, and what they index is gathered.
    """

    def compared(found: re.Match[str]) -> str:
        name, sign, which, type_, a, b = found.groups()
        test = f"%extreme.{found.start()}"
        return (
            f"  {test} = icmp {sign}{'lt' if which == 'min' else 'gt'} {type_} {a}, {b}\n"
            f"  {name} = select i1 {test}, {type_} {a}, {type_} {b}"
        )

    call = r"^ +(%\S+) = .*call .*@llvm\.([su])(min|max)\.(i\d+)\(.* (\S+), i\d+ (?:.* )?(\S+)\)(?: #\d+)?$"
    return re.sub(call, compared, text, flags=re.MULTILINE)


def _with_plain_products(text: str) -> str:
    """LLVM makes `a * b // a != b` a product that reports its overflow, which the runtime lacks."""

    def divided(found: re.Match[str]) -> str:
        name, type_, a, b = found.groups()
        own, pair = f"%product.{found.start()}", f"{{ {type_}, i1 }}"
        return (
            f"  {own} = mul {type_} {a}, {b}\n"
            f"  {own}.is_zero = icmp eq {type_} {a}, 0\n"
            f"  {own}.divisor = select i1 {own}.is_zero, {type_} 1, {type_} {a}\n"
            f"  {own}.factor = select i1 {own}.is_zero, {type_} 0, {type_} {b}\n"
            f"  {own}.quotient = udiv {type_} {own}, {own}.divisor\n"
            f"  {own}.wrapped = icmp ne {type_} {own}.quotient, {own}.factor\n"
            f"  {own}.low = insertvalue {pair} poison, {type_} {own}, 0\n"
            f"  {name} = insertvalue {pair} {own}.low, i1 {own}.wrapped, 1"
        )

    call = (
        r"^ +(%\S+) = .*call .*@llvm\.umul\.with\.overflow\.(i\d+)\(.* (\S+), i\d+ (?:.* )?(\S+)\)(?: #\d+)?$"
    )
    return re.sub(call, divided, text, flags=re.MULTILINE)


def applied(text: str, machine: llvm.TargetMachine, job: Job, vectorize: bool) -> str:
    entry = job.entry
    text = _with_wrapping_negations(_with_plain_extremes(_with_plain_products(text)))
    text = guarded(text, entry, vectorize, job.may_be_cpu)
    text = negations.hidden(bounds.hidden(text, entry) if job.may_be_cpu else text, entry)
    if job.may_be_cpu and not is_kept_away(text):
        text = joins.made_visible(text, entry)
    declaration = f"\ndeclare spir_func i64 {GLOBAL_OFFSET}(i32) nounwind memory(none)\n"
    text += declaration * (GLOBAL_OFFSET in text)
    return spills.spilled(text, machine, entry) if job.may_be_cpu and is_kept_away(text) else text
