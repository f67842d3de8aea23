"""Questions about a control-flow graph, which is given as the successors of each block."""

from collections.abc import Callable, Collection, Iterable, Mapping

Graph = Mapping[str, Collection[str]]
#: Stands for the one place where all paths end.
EXIT = ""


def reversed_graph(graph: Graph) -> dict[str, list[str]]:
    earlier: dict[str, list[str]] = {label: [] for label in graph}
    for label, successors in graph.items():
        for successor in successors:
            earlier[successor].append(label)
    return earlier


def closure(
    starts: Iterable[str], following: Callable[[str], Iterable[str]], avoiding: Collection[str] = ()
) -> set[str]:
    """The `starts` too, unless they are to be avoided."""
    found, pending = set[str](), list(starts)
    while pending:
        label = pending.pop()
        if label not in found and label not in avoiding:
            found.add(label)
            pending += following(label)
    return found


def reachable(graph: Graph, starts: Iterable[str], avoiding: Collection[str] = ()) -> set[str]:
    return closure(starts, graph.__getitem__, avoiding)


def post_dominators(graph: Graph, ends: Collection[str]) -> dict[str, str]:
    """The first block that every path from each block to one of the `ends` must pass, or else `EXIT`.

    It is the algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
    """
    earlier = {**reversed_graph(graph), EXIT: list(ends)}
    order: dict[str, int] = {}
    path, seen = [(EXIT, iter(earlier[EXIT]))], {EXIT}
    while path:
        label = next(path[-1][1], None)
        if label is None:
            order[path.pop()[0]] = len(order)
        elif label not in seen:
            seen.add(label)
            path.append((label, iter(earlier[label])))
    nearest, changed = {EXIT: EXIT}, True
    while changed:
        changed = False
        for label in list(reversed(order))[1:]:
            common, *others = [s for s in (*graph[label], *[EXIT] * (label in ends)) if s in nearest]
            for other in others:
                while common != other:
                    if order[common] < order[other]:
                        common = nearest[common]
                    else:
                        other = nearest[other]
            changed |= nearest.get(label) != common
            nearest[label] = common
    return nearest
