"""The package stays easy to find one's way in. `make lint` has the layers."""

import ast
import contextvars
import doctest
import functools
import inspect
import re

import numpy as np
import pytest

import jitsycl as js
import jitsycl.compat as dpex
from jitsycl.kernels.launch import Launcher
from tests.support import children

FILES = {
    ".".join(path.relative_to(children.ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((children.ROOT / "jitsycl").rglob("*.py"))
}


def imported_by(path):
    """Inside functions and under `TYPE_CHECKING` too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield whole if (whole := f"{node.module}.{alias.name}") in FILES else node.module


def cycles(graph):
    def reached(module):
        found, pending = set(), list(graph[module])
        while pending:
            if (other := pending.pop()) not in found:
                found.add(other)
                pending += graph[other]
        return found

    reach = {module: reached(module) for module in graph}
    return {frozenset(b for b in reach[a] if a in reach[b]) for a in graph if a in reach[a]}


def test_no_import_cycle_has_more_than_three_files():
    graph = {module: set(imported_by(path)) & FILES.keys() for module, path in FILES.items()}
    # The compiler's recursion: a rule that meets a helper has the compilation compile it.
    for module in graph:
        if module.startswith(("jitsycl.compiler.core.", "jitsycl.compiler.targets.")):
            graph[module].discard("jitsycl.compiler.codegen.compilation")
    found = cycles(graph)
    assert any("jitsycl.runtime.devices.device" in cycle for cycle in found)
    assert [sorted(cycle) for cycle in found if len(cycle) > 3] == []


def test_few_lines_reach_into_private_attributes():
    """ruff refuses any that has no such mark."""
    text = "".join(path.read_text() for path in FILES.values())
    assert 0 < len(re.findall(r"# noqa: [\w, ]*SLF001", text)) < 50


def public_things():
    named = {"Launcher": Launcher}
    for module in js, js.algorithms, js.random:
        named |= {name: getattr(module, name) for name in module.__all__}
    named |= {f"dpex.{name}": getattr(dpex, name) for name in dpex.__all__}
    named |= {
        "atomic.add": dpex.atomic.add,
        "atomic.sub": dpex.atomic.sub,
        "private.array": dpex.private.array,
    }
    for name, thing in named.items():
        if getattr(thing, "__module__", "").startswith("jitsycl"):
            yield name, thing
            for key, member in vars(thing).items() if isinstance(thing, type) else ():
                member = getattr(member, "__func__", member)
                is_code = inspect.isfunction(member) or isinstance(member, property)
                if is_code and not key.startswith("_"):
                    yield f"{name}.{key}", member


#: Only the runtime makes these, or only the runtime calls them.
INTERNAL_PARAMETERS = (
    "Array Device Event Group Kernel Launcher NdItem Pool SubGroup KernelImage DeviceInfo".split()
)


def section(text, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?)*)", text, re.MULTILINE)
    return found[1] if found else ""


def test_help_gives_every_public_names_parameters_and_result():
    things, problems = dict(public_things()), []
    assert len(things) > 250
    for name, thing in things.items():
        text = inspect.cleandoc(thing.__doc__ or "")
        is_made_by_users = isinstance(thing, type) and name not in INTERNAL_PARAMETERS
        has_own_maker = is_made_by_users and {"__init__", "__new__"} & vars(thing).keys()
        if not text:
            problems.append(f"{name} has no docstring")
        elif name.startswith("KernelImage.") or (
            isinstance(thing, type) and issubclass(thing, (tuple, Exception))
        ):
            continue
        elif inspect.isfunction(thing) or (has_own_maker and not hasattr(thing, "__members__")):
            is_numbas = type(thing).__module__.startswith("numba.")  # its metaclass hides the parameters
            signature = inspect.signature(thing.__init__ if is_numbas else thing)
            wanted = [key for key in signature.parameters if key not in ("self", "cls")]
            if sorted(re.findall(r"^    (\w+):", section(text, "Args"), re.MULTILINE)) != sorted(wanted):
                problems.append(f"{name} does not describe exactly {wanted}")
            if (
                inspect.isfunction(thing)
                and signature.return_annotation not in (None, "None")
                and not section(text, "Returns")
            ):
                problems.append(f"{name} does not describe its result")
    assert problems == []


EXAMPLES = {name: thing for name, thing in public_things() if ">>>" in (thing.__doc__ or "")}


def test_the_main_names_have_examples():
    main = "kernel autotune asarray Array NdRange LocalAccessor AtomicRef Queue Graph Pipe DeviceGlobal"
    assert set(main.split()) <= EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_is_true(name):
    scope = {"js": js, "np": np, "dpex": dpex}
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name].__doc__, scope, name, None, 0)
    run = functools.partial(doctest.DocTestRunner().run, example)
    assert contextvars.copy_context().run(run).failed == 0  # one selects a device
