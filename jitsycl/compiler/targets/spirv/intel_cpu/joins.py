"""Makes what differs between items only by their paths differ by its data too.

The vectorizer of Intel's CPU runtime (2026.2) can miss the block where the paths of a divergent branch join,
if they are several blocks long. A phi of values that all items share then gives them all the first item's.
It can also lose the values of items that leave a loop from one such path, on a test that all items share.
The runtime makes such a test itself where it rotates a loop, if all items start the first turn alike.
And it makes such a phi itself, from a choice on the test of an earlier branch.
"""

from jitsycl.compiler.llvm import flow
from jitsycl.compiler.llvm.listing import Instruction, Listing
from jitsycl.compiler.llvm.uniformity import Uniformity
from jitsycl.compiler.targets.spirv.dialect import SPIRV
from jitsycl.compiler.targets.spirv.intel_cpu import opaque

_GLOBAL_ID = "@_Z13get_global_idj"
_OWN_ZERO = "%own.zero"


class _Joins(Uniformity):
    """Exact about control flow, since a loop's counter that was taken to vary would be slow."""

    def __init__(self, listing: Listing) -> None:
        graph = listing.graph()
        self._loops = listing.loops()
        self._earlier = flow.reversed_graph(graph)
        #: For each join, the blocks from which the paths enter it.
        self.entries: dict[str, set[str]] = {}
        #: The blocks that leave a loop from only one side of a divergent branch within it.
        self._exits: set[str] = set()
        #: Those whose divergent branch leaves a loop for a path of its own, as in `if ...: a = b[k]; break`.
        self._early_exits: set[str] = set()
        ending = flow.reachable(self._earlier, [label for label, after in graph.items() if not after])
        ends = [label for label, after in graph.items() if not after or label not in ending]
        super().__init__(listing, graph, ends, SPIRV, (None,) * 3, of_sub_group=False)

    def _diverge(self, label: str) -> None:
        last = self._joins[label]
        inside = flow.reachable(self._graph, self._graph[label], avoiding=[last, label])
        # Two separate paths reach a block if nothing but the branch dominates it.
        edges = {f"to {block}": [block] for block in self._graph[label]}
        region = {label: list(edges), **edges, **{block: self._graph[block] for block in inside}}
        region |= {last: []} if last in self._graph and last != label else {}
        dominators = flow.post_dominators(flow.reversed_graph(region), [label])
        for block in (block for block in self._graph.keys() & region if dominators[block] == label):
            self.entries.setdefault(block, set()).update({label, *inside}.intersection(self._earlier[block]))
            for phi in self._phis(block):
                self._vary(phi.name)
        for loop in (loop for loop in self._loops.values() if label in loop and last not in loop):
            if set(self._graph[label]) - loop - {last}:
                self._early_exits.add(label)
            for name in (instruction.name for block in loop for instruction in self._blocks[block]):
                for block, user in self._users.get(name, ()):
                    if block not in loop:  # items leave the loop at different turns
                        self._spread(block, user)
        for header, loop in self._loops.items():
            if label in loop and loop.issuperset(self._graph[label]):
                outside = [header, *(self._graph.keys() - loop)]
                first, *others = (flow.reachable(self._graph, [side], outside) for side in self._graph[label])
                self._exits |= {
                    b for b in first ^ set().union(*others) if not loop.issuperset(self._graph[b])
                }

    def uniform_exits(self) -> list[str]:
        """Those whose test all items share, or may share in the first turn."""
        exits = (self._exits - self._branches) | self._early_exits
        return [label for label in self._blocks if label in exits and len(self._graph[label]) == 2]

    def repeated_choices(self) -> list[tuple[str, Instruction, str]]:
        """Each block and choice between shared values, with its test, on which items have also branched."""
        tests = {self._blocks[label][-1].uses[0] for label in self._blocks if label in self._branches}
        return [
            (label, choice, choice.uses[0])
            for label, block in self._blocks.items()
            for choice in block
            if choice.opcode in ("select", "zext", "sext") and choice.uses and choice.uses[0] in tests
            if f"i1 {choice.uses[0]}" in choice.rest and not any(map(self._is_items_own, choice.uses[1:]))
        ]

    def _phis(self, label: str) -> list[Instruction]:
        return [instruction for instruction in self._blocks[label] if instruction.opcode == "phi"]

    def uniform_inputs(self, label: str) -> list[tuple[Instruction, str, str]]:
        """Each phi of a join, with a value and the block that it comes from."""
        found = []
        for phi in self._phis(label):
            inputs = [(value, block) for value, block in phi.incoming if block in self.entries[label]]
            inputs = [(value, block) for value, block in inputs if value not in ("poison", "undef")]
            if len({value for value, _ in inputs}) > 1:
                found += [(phi, value, block) for value, block in inputs if not self._is_items_own(value)]
        return found

    def _is_items_own(self, name: str) -> bool:
        """A phi may become one of its inputs, as when the runtime unrolls a loop."""
        return name in self._varying and self._definitions[name].opcode != "phi"


def made_visible(text: str, entry: str) -> str:
    listing = Listing(text, entry)
    joins = _Joins(listing)
    inputs = [
        found for label in listing.blocks if label in joins.entries for found in joins.uniform_inputs(label)
    ]
    exits, choices = joins.uniform_exits(), joins.repeated_choices()
    if not (inputs or exits or choices):
        return text
    for number, (label, choice, test) in enumerate(choices):
        place = listing.blocks[label].index(choice)
        listing.blocks[label][place:place] = opaque.copy(f"%own.choice.{number}", test, "i1")
        choice.rest = choice.rest.replace(test, f"%own.choice.{number}", 1)
    for number, label in enumerate(exits):
        branch = listing.blocks[label][-1]
        test = branch.rest.split()[1].removesuffix(",")
        listing.blocks[label][-1:-1] = opaque.copy(f"%own.exit.{number}", test, "i1", zero=_OWN_ZERO)
        branch.rest = branch.rest.replace(test, f"%own.exit.{number}", 1)
    zeros: dict[str, str] = {}
    for number, (phi, value, label) in enumerate(inputs):
        # With one zero for all paths, the runtime's optimizer would move it past the phi.
        zero = zeros.setdefault(label, f"{_OWN_ZERO}.{len(zeros)}")
        listing.blocks[label][-1:-1] = opaque.copy(f"%own.{number}", value, phi.phi_type, zero=zero)
        phi.rest = phi.rest.replace(f"[ {value}, {label} ]", f"[ %own.{number}, {label} ]")
    first = listing.entry
    start = 1 + max((n for n, i in enumerate(first) if i.name == opaque.ZERO), default=-1)
    first[start:start] = [
        Instruction("%own.id", "call", f"spir_func i64 {_GLOBAL_ID}(i32 0)"),
        Instruction(_OWN_ZERO, "and", f"i64 %own.id, {opaque.ZERO}"),
        *(Instruction(zero, "mul", f"i64 {_OWN_ZERO}, {2 * n + 1}") for n, zero in enumerate(zeros.values())),
    ]
    declaration = f"\ndeclare spir_func i64 {_GLOBAL_ID}(i32) nounwind memory(none)\n"
    return opaque.with_zero(listing) + declaration * (f"i64 {_GLOBAL_ID}(i32)" not in text)
