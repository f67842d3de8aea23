"""Spots a kind of loop that crashes the vectorizer of Intel's CPU runtime (2026.2).

A kernel that has one is given a hint that keeps that vectorizer away. GPUs ignore it.
"""

from __future__ import annotations

import re

_PHI = r"^ +(%\S+) = phi \S+ (.*)$"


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


def avoid_vectorizer_faults(text: str) -> str:
    blocks = re.findall(r"^[\w.]+:.*\n((?: .*\n)+)", text, flags=re.MULTILINE)
    if not any(_recurs_uniformly(block, text) for block in blocks):
        return text
    # A kernel that claims to use vectors already is left alone.
    return re.sub(
        r"^(define spir_kernel .*) \{$",
        r"\1 !vec_type_hint !{<4 x float> poison, i32 0} {",
        text,
        flags=re.MULTILINE,
    )
