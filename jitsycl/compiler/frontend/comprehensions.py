"""Turns a comprehension or a generator expression into a loop that carries a state.

The state is a sum, an extreme or the items so far, as suits the function that is given the result.
`rules/comprehensions.py` defines it. A generator expression is a function, and up to Python 3.11 so is a
list comprehension. Those take the state as their last argument, and return it.
"""

from typing import Any

from numba.core import ir

from jitsycl.compiler.frontend import ssa
from jitsycl.compiler.frontend.loops import Blocks, back_edges, stepping

COMPREHENSIONS = "<genexpr>", "<listcomp>"


def _is(statement: Any, op: str) -> bool:
    return (
        isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr) and statement.value.op == op
    )


def _reaches(blocks: Blocks, start: int, end: int, avoiding: set[int]) -> bool:
    seen, pending = set(avoiding), [start]
    while pending:
        if (label := pending.pop()) not in seen:
            if label == end:
                return True
            seen.add(label)
            pending += blocks[label].terminator.get_targets()
    return False


def _describe_loops(blocks: Blocks, label: int, append: Any) -> None:
    """Give it the iterators of its `for` clauses, and say whether it has an `if`."""
    around = sorted(header for header, ends in back_edges(blocks).items() if header <= label <= ends[-1])
    headers = [stepping(blocks, header) for header in around[-append.depth :]]
    append.iterators = [
        s.value.value for header in headers for s in blocks[header].body if _is(s, "iternext")
    ]
    append.is_filtered = any(
        _reaches(blocks, blocks[header].terminator.truebr, header, {inner})
        for header, inner in zip(headers, [*headers[1:], label], strict=True)
    )


def _copies_of(blocks: Blocks, name: str) -> set[str]:
    """The temporaries that hold nothing but this one. Numba makes them for the stack, between blocks."""
    sources: dict[str, set[str | None]] = {}
    for statement in (
        s for block in blocks.values() for s in block.find_insts(ir.Assign) if s.target.is_temp
    ):
        source = statement.value.name if isinstance(statement.value, ir.Var) else None
        sources.setdefault(statement.target.name, set()).add(source)
    found = {name}
    while more := {copy for copy, given in sources.items() if given & found} - found:
        found |= more
    while mixed := {copy for copy in found - {name} if sources[copy] - found}:
        found -= mixed
    return found


def _source_of(statements: list[Any], variable: ir.Var) -> ir.Var | None:
    """The temporary that this one is a copy of, and which was there before the comprehension began."""
    seen, pending, found = set(), [variable], list[ir.Var]()
    while pending:
        if (variable := pending.pop()).name not in seen:
            seen.add(variable.name)
            for statement in statements:
                if isinstance(statement, ir.Assign) and statement.target.name == variable.name:
                    is_copy = isinstance(statement.value, ir.Var) and statement.value.is_temp
                    (pending if is_copy else found).append(statement.value if is_copy else variable)
    return found[0] if len(found) == 1 else None


def _rewrite_inline(blocks: Blocks, append: Any, state: ir.Var) -> None:
    placed = [(block, statement) for block in blocks.values() for statement in block.body]
    home, made = next(pair for pair in placed if getattr(pair[1], "value", None) is append.made)
    copies, consumer = _copies_of(blocks, made.target.name), None
    for number, (block, statement) in enumerate(placed):
        is_copy = isinstance(statement, ir.Assign) and statement.target.name in copies
        if not is_copy and copies.intersection(ssa.operands(statement)):
            call, loc = statement.value if _is(statement, "call") else None, statement.loc
            if call and [arg.name in copies for arg in call.args] == [True] and not (call.kws or call.vararg):
                consumer = _source_of([statement for _, statement in placed], call.func)
            done = ir.Var(block.scope, f"${state.name}_{number}", loc)
            ssa.replace_operands(statement, lambda given, done=done: done if given.name in copies else given)  # type: ignore[misc]
            block.body.insert(
                _index(block, statement), ir.Assign(ir.Expr("finish", loc, state=state), done, loc)
            )
    begin = ir.Assign(ir.Expr("begin", made.loc, consumer=consumer), state, made.loc)
    home.body.insert(_index(home, made), begin)
    made.value = ir.Const(None, made.loc)


def _index(block: Any, statement: Any) -> int:
    """Numba's statements compare by their contents."""
    return next(n for n, other in enumerate(block.body) if other is statement)


def _rewrite_function(function_ir: Any, label: int, statement: Any, state: ir.Var) -> None:
    blocks, code, loc = function_ir.blocks, function_ir.func_id.code, statement.loc
    given = ir.Arg(state.name, function_ir.arg_count + len(code.co_freevars), loc)
    blocks[min(blocks)].body.insert(0, ir.Assign(given, state, loc))
    for block in blocks.values():
        if isinstance(block.terminator, ir.Return):
            block.terminator.value = state
    if statement.value.made is not None:
        statement.value.made.op = "null"
        return
    # `any` and `all` take no more from a generator once they know.
    block, at = blocks[label], _index(blocks[label], statement) + 1
    rest, leave, decided = (
        ir.Block(block.scope, loc),
        ir.Block(block.scope, loc),
        ir.Var(block.scope, "$decided", loc),
    )
    rest.body, leave.body, end = block.body[at:], [ir.Return(state, loc)], max(blocks) + 2
    test = ir.Assign(ir.Expr("is_decided", loc, state=state), decided, loc)
    block.body[at:] = [test, ir.Branch(decided, end, label + 1, loc)]
    blocks.update({label + 1: rest, end: leave})


def rewrite(function_ir: Any) -> None:
    blocks = function_ir.blocks
    appends = [(label, s) for label in sorted(blocks) for s in blocks[label].body if _is(s, "append")]
    for label, statement in appends:
        _describe_loops(blocks, label, statement.value)
    for label, statement in appends:
        append = statement.value
        state = append.state = statement.target = ir.Var(
            blocks[label].scope, f"comprehension{label}", statement.loc
        )
        if append.made is None or function_ir.func_id.code.co_name == "<listcomp>":
            _rewrite_function(function_ir, label, statement, state)
        else:
            _rewrite_inline(blocks, append, state)
        append.made = None
