"""Compiles some kernels, and prints the compiler's regular expressions that matched nothing in them."""

import ast
import importlib
import json
import multiprocessing
import pkgutil
import re
import sys
from pathlib import Path

import numpy as np
from llvmlite import binding as llvm

import jitsycl as js
from jitsycl.abi.signature import Traits
from jitsycl.compiler.llvm import client, passes, server
from jitsycl.compiler.llvm.intervals import Intervals
from jitsycl.compiler.llvm.job import Job
from jitsycl.compiler.llvm.listing import Listing
from jitsycl.compiler.targets.ptx.backend import PTX
from jitsycl.compiler.targets.spirv.backend import SpirvBackend
from jitsycl.compiler.targets.spirv.dialect import SPIRV
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.kernel import definition_of

COMPILER = Path(js.__file__).with_name("compiler")
MATCHING = "search", "match", "fullmatch", "findall", "sub", "split", "compile"
#: (file, line, pattern)
matched = set()
pipe = js.Pipe("i4")


class Pattern:
    def __init__(self, place, compiled):
        self.place, self.compiled = place, compiled

    def __getattr__(self, method):
        def call(*args):
            finds = getattr(self.compiled, method if "match" in method else "search")
            if finds(args[-1]):
                matched.add((*self.place, self.compiled.pattern))
            return getattr(self.compiled, method)(*args)

        return call


class RecordingRe:
    """Stands in for the module `re`."""

    def __getattr__(self, name):
        def call(pattern, *args, flags=0):
            caller = sys._getframe(1)
            place = caller.f_code.co_filename, caller.f_lineno
            if name == "compile":
                return Pattern(place, re.compile(pattern, *args))
            return getattr(Pattern(place, re.compile(pattern, flags)), name)(*args)

        return call if name in MATCHING else getattr(re, name)


def places():
    for path in sorted(COMPILER.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in [f"re.{name}" for name in MATCHING]:
                yield str(path), node.func.lineno


def record():
    """Modules are run again, for the patterns that they compile as they load."""
    for file in dict.fromkeys(file for file, _ in places()):
        parts = Path(file).relative_to(COMPILER.parents[1]).with_suffix("").parts
        module = importlib.import_module(".".join(parts))
        module.re = RecordingRe()
        for node in ast.parse(Path(file).read_text()).body:
            if isinstance(node, ast.Assign) and "re.compile(" in ast.unparse(node):
                exec(compile(ast.Module([node], []), file, "exec"), vars(module))
    server.prepare()
    client.start = lambda: None
    client.server.ask = lambda fields, **_: in_a_fork(fields)


def generate(fields, answers):
    job = Job(**json.loads(json.dumps(fields)))
    answers.send((server.generate(pkgutil.resolve_name(job.backend)(job)), matched))


def in_a_fork(fields):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=generate, args=(fields, theirs))
    child.start()
    theirs.close()
    answer, found = ours.recv()
    child.join()
    matched.update(found)
    return answer


def numbers(item, a, u, x, small, z):
    i = item.get_id(0)
    a[i] = max(-a[i], a[i + 1]) + (a[i] if i < 7 else 3) // 5
    u[i] = u[i] != 0 and u[i] * u[i + 1] // u[i] != u[i + 1]
    small[i] = -small[i]
    small[i + 1], a[i + 2] = x[i].view(np.int32), np.int32(i) - small[i]
    x[i] = -np.int8(a[i] > 0)
    for k in range(np.int32(i), len(z)):
        if k > 3 and a[k] < 9:
            z[i] = z[k] * z[k] if x[k] > 0 else np.sqrt(z[k])


def narrow_stores(item, a, x, small, words):
    i = item.get_id(0)
    small[i], words[i] = a[i] * a[i] >> 33, a[i] * a[i] >> 7
    a[i] = x[i]


def groups(item, a, x, n):
    i, own, group, sub_group = (
        item.get_global_id(0),
        item.get_local_id(0),
        item.get_group(),
        item.get_sub_group(),
    )
    kept = js.PrivateArray(8, np.float32, True)
    kept[i & 7] = -x[i]
    if i // item.get_local_range(0) > n or own < 16 or js.any_of_group(sub_group, own > n):
        return
    if js.any_of_group(group, own > n) or js.select_from_group(sub_group, own, 1) > n:
        return
    assert a[i]
    js.group_barrier(group)
    x[i] = js.reduce_over_group(group, kept[n] * 2.0, "max")


def recurrence(item, x, n):
    a, b = x[0], x[1]
    for _ in range(n):
        a, b = b, a + b
        js.group_barrier(item.get_group())
    x[item.get_global_id(0)] = a


def sub_group_recurrence(item, a, n):
    i, first, b = item.get_global_id(0), a[0], a[1]
    for _ in range(n):
        first, b = b, first + b
    if (i // item.get_local_range(0)) & 1:
        return
    a[i] = js.reduce_over_group(item.get_sub_group(), first)


def joins(item, a, n):
    i, last = item.get_id(0), 9
    for k in range(n):
        if a[i + k] < 3:
            a[i] += 1
            last = k
    a[i] = last


def stencil(item, a, out, n):
    i = item.get_id(0)
    out[i] = a[(i + 1) % len(a)] + a[min(i + 1, n - 1)] + a[max(i - 1, 0)]


def piped(item, a, z):
    held = z[0]
    for k in range(len(a)):
        a[k] = pipe.read()
        if js.any_of_group(item.get_group(), k > 3):
            return
        js.group_barrier(item.get_group())
    z[1] = held


RARE = """
declare i1 @llvm.bitreverse.i1(i1)
define spir_kernel void @rare([2 x float] %pair, i1 %c, i64 %n, ptr %p, ptr %q) {
entry:
  %cell = alloca i64
  call void @llvm.lifetime.start.p0(ptr %cell)
  %equal = icmp eq ptr %p, %q
  %same = call i1 @llvm.bitreverse.i1(i1 range(i1 0, 1) %c)
  %chosen = select i1 %same, [2 x float] %pair, [2 x float] zeroinitializer
  %"größe" = and i1 %c, %same
  br i1 %"größe", label %end, label %other
other:
  br label %end
end:
  %joined = phi i64 [ %n, %entry ], [ 0, %other ]
  ret void
}
"""


def compile_them():
    a, u, x, small, words, z = (np.zeros(8, dtype) for dtype in ("i8", "u8", "f4", "i2", "i4", "c8"))
    spirv, ptx = Traits("spirv", True), Traits("ptx", True)
    narrow, suspending = spirv._replace(narrow=True), spirv._replace(suspends=True)
    for function, local, args, all_traits, options in [
        (numbers, None, (a, u, x, small, z), [spirv, narrow, ptx], {"fastmath": {"reassoc"}}),
        (narrow_stores, None, (a, np.zeros(8), small, words), [ptx], {}),
        (groups, (32,), (a, x, 1), [spirv, ptx], {}),
        (recurrence, (32,), (x, 1), [spirv], {}),
        (sub_group_recurrence, (32,), (a, 1), [spirv], {}),
        (lambda item, x, n: x.fill(n), None, (x, 1), [narrow], {}),
        (joins, None, (a, 1), [spirv, narrow], {}),
        (stencil, None, (x, x, 1), [spirv], {}),
        (piped, (32,), (a, z), [suspending], {}),
    ]:
        arguments = Arguments(definition_of(js.kernel(function, **options)), args)
        for traits in all_traits:
            find = arguments.definition.variants.find
            find(1, local, True, arguments.types(), traits, arguments.values)
            if function is sub_group_recurrence:  # the fifth size is not compiled in
                for size in 1, 2, 4, 8:
                    find(1, (size,), True, arguments.types(), traits)
    # The optimizer makes these only now and then. LLVM prints them, so that they have today's spelling.
    text = str(llvm.parse_assembly(RARE))
    backend = SpirvBackend(Job(text, "rare", "", [], [], [], False))
    assert "icmp eq ptr" not in backend.finished(text, is_state_machine=False)
    assert not any("lifetime" in i.rest for i in passes.without_registers(text, backend.machine, "rare"))
    assert [call.arguments for call in Listing(text, "rare") if call.callee][1:] == [[("i1", "%c")]]
    Intervals(Listing(text, "rare"), [])


def unmatched():
    used = {(file, line) for file, line, _ in matched}
    yield from (f"{file}:{line}" for file, line in places() if (file, line) not in used)
    for dialect in SPIRV, PTX:
        texts = [text for text in dialect if isinstance(text, str)]
        yield from (text for text in texts if not any(text in pattern for _, _, pattern in matched))


if __name__ == "__main__":
    record()
    compile_them()
    print(*unmatched(), sep="\n")
