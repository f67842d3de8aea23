import ctypes
import re

import pytest
from llvmlite import binding as llvm

from jitsycl.compiler.targets.spirv import aggregates

PAIR = "{ i32, [2 x i32] }"
MODULE = f"""
define i32 @pick(i1 %first, i32 %x, i32 %swaps) {{
start:
  %1 = insertvalue {PAIR} zeroinitializer, i32 %x, 1, 1
  %2 = select i1 %first, {PAIR} {{ i32 1, [2 x i32] [i32 2, i32 3] }}, {PAIR} %1
  br label %loop
loop:
  %one = phi {PAIR} [ %2, %start ], [ %other, %loop ]
  %other = phi {PAIR} [ {{ i32 4, [2 x i32] zeroinitializer }}, %start ], [ %one, %loop ]
  %left = phi i32 [ %swaps, %start ], [ %fewer, %loop ]
  %fewer = sub i32 %left, 1
  %done = icmp eq i32 %left, 0
  br i1 %done, label %end, label %loop
end:
  %3 = freeze {PAIR} %one
  %a = extractvalue {PAIR} %3, 0
  %b = extractvalue {PAIR} %3, 1, 1
  %tens = mul i32 %a, 10
  %sum = add i32 %tens, %b
  ret i32 %sum
}}
"""


@pytest.mark.parametrize("first, swaps, expected", [(True, 0, 13), (False, 2, 7), (True, 1, 40)])
def test_the_members_are_chosen_as_the_whole_was(first, swaps, expected):
    text = aggregates.split(MODULE, "pick")
    assert re.findall(r"= (?:phi|select i1 %first,|freeze) (\S+)", text) == ["i32"] * 13
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    with llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine) as engine:
        engine.finalize_object()
        pick = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_bool, ctypes.c_int, ctypes.c_int)(
            engine.get_function_address("pick")
        )
        assert pick(first, 7, swaps) == expected
