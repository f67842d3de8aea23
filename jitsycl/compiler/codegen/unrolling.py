"""What LLVM must be told, so that small arrays end up in registers: every index has to become a constant."""

from numba.core import ir

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.types import Array, Compound, leaf_types
from jitsycl.compiler.core.values import Value
from jitsycl.compiler.frontend.loops import stepping
from jitsycl.compiler.frontend.ssa import is_phi
from jitsycl.compiler.inference.propagation import Inferred
from jitsycl.compiler.library import linalg, ordering
from jitsycl.compiler.rules.ndarrays.elements import SMALL

#: Elements of a matrix or a sorted row, and items of a comprehension. More would make too much code.
_MOST_ELEMENTS, _MOST_ITEMS = 16, 64


def _arrays(inferred: Inferred) -> list[Array]:
    leaves = (leaf for type_ in (*inferred.args, inferred.result) for leaf in leaf_types(type_))
    return [leaf for leaf in leaves if isinstance(leaf, Array)]


def passes_small_arrays(inferred: Inferred) -> bool:
    return any(array.is_small and any(o.name == SMALL for o in array.origins) for array in _arrays(inferred))


def _iterator(inferred: Inferred, header: int) -> str | None:
    """That of a `for` loop over a sequence."""
    blocks = inferred.function.blocks
    for statement in blocks[stepping(blocks, header)].find_insts(ir.Assign):
        if getattr(statement.value, "op", None) == "iternext":
            name = str(statement.value.value.name)
            return name if name in inferred.types and Value(inferred.types[name]).kind == "iterator" else None
    return None


def iterator_of(inferred: Inferred, header: int) -> str | None:
    """That of a `for` loop which is to be unrolled in full. One whose count is not fixed stays as it is."""
    name = _iterator(inferred, header)
    is_ready = name is not None and inferred.function.definitions[name][0] < header
    return name if is_ready and _is_wanted(inferred, header) else None


def _is_fixed(inferred: Inferred, header: int) -> bool:
    if (name := _iterator(inferred, header)) is None:
        return False
    sequence = Value(inferred.types[name]).part(-1)
    return sequence.kind == "tuple" or (
        sequence.kind == "range" and all(p.is_constant for p in sequence.parts)
    )


def would_copy_a_loop(inferred: Inferred) -> bool:
    """Whether a loop of a fixed count holds one of any count, as over the atoms of 27 cells."""
    loops = {header: last for header, last in inferred.function.loops.items() if header in inferred.order}
    others = [header for header in loops if not _is_fixed(inferred, header)]
    return any(h < other <= last for h, last in loops.items() if h not in others for other in others)


def _is_wanted(inferred: Inferred, header: int) -> bool:
    if inferred.function.code.co_filename in (linalg.__file__, ordering.__file__):
        return all(a.is_small and extents.count(a.extents) <= _MOST_ELEMENTS for a in _arrays(inferred))
    carried = (inferred.types.get(s.target.name) for s in inferred.function.blocks[header].body if is_phi(s))
    return any(
        isinstance(type_, Compound)
        and type_.kind == "comprehension"
        and type_.detail is list
        and type_.size <= _MOST_ITEMS
        for type_ in carried
    )
