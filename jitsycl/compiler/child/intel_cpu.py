"""Steers round faults of Intel's CPU runtime (2026.2), in ways that GPUs do not notice.

A kind of loop crashes its vectorizer, so a kernel that has one gets a hint that keeps that away.
It gives a negation the wrong sign. And it is slow after `min` and `max`.
"""

from __future__ import annotations

import re

_PHI = r"^ +(%\S+) = phi \S+ (.*)$"
_GLOBAL_OFFSET = "@_Z17get_global_offsetj"


def _recurs_uniformly(block: str, function: str) -> bool:
    """`a, b = b, a + b` from values that all items share. The vectorizer overflows its stack."""
    phis = {
        name: re.findall(r"\[ (\S+),", incoming)
        for name, incoming in re.findall(_PHI, block, flags=re.MULTILINE)
    }
    for first, sources in phis.items():
        for second in set(sources) & set(phis) - {first}:
            varying = [
                v
                for v in (*sources, *phis[second])
                if v[0] == "%" and not v.startswith("%word.") and v != second
            ]
            if len(varying) == 1 and (
                varying == [first]
                or re.search(
                    rf"^ +{re.escape(varying[0])} = .* {re.escape(first)}(,|\)|$)",
                    function,
                    flags=re.MULTILINE,
                )
            ):
                return True
    return False


def _with_vectorizer_hint(text: str, vectorize: bool) -> str:
    blocks = re.findall(r"^[\w.]+:.*\n((?: .*\n)+)", text, flags=re.MULTILINE)
    if vectorize and not any(_recurs_uniformly(block, text) for block in blocks):
        return text
    # A kernel that claims to use vectors already is left alone.
    return re.sub(
        r"^(define spir_kernel .*) \{$",
        r"\1 !vec_type_hint !{<4 x float> poison, i32 0} {",
        text,
        flags=re.MULTILINE,
    )


def _with_wrapping_negations(text: str) -> str:
    """The runtime takes the sign of `0 - x` for the opposite of x's, which the lowest integer breaks.

    So subtract from the global offset: it is always 0, but the runtime's optimizer cannot know.
    """

    def opaque(found: re.Match[str]) -> str:
        name, bits, value = found.groups()
        zero = f"%zero.{found.start()}"
        return (
            f"  {zero}.wide = call spir_func i64 {_GLOBAL_OFFSET}(i32 0)\n"
            f"  {zero} = {'bitcast' if bits == '64' else 'trunc'} i64 {zero}.wide to i{bits}\n"
            f"  {name} = sub i{bits} {zero}, {value}"
        )

    text, count = re.subn(r"^ +(%\S+) = sub i(\d+) 0, (%\S+)$", opaque, text, flags=re.MULTILINE)
    return f"{text}\ndeclare spir_func i64 {_GLOBAL_OFFSET}(i32) nounwind memory(none)\n" if count else text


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


def steered(text: str, vectorize: bool) -> str:
    return _with_vectorizer_hint(_with_wrapping_negations(_with_plain_extremes(text)), vectorize)
