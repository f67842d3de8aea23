"""A function's LLVM text as blocks of instructions, since llvmlite can read a module but not change it."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator

NAME = r"%[-\w.$]+"
_INSTRUCTION = re.compile(rf"^ +(?:({NAME}) = )?(?:tail )?(\w+) ?((?:.*\[\n(?:    .*\n)*  \])?.*)$", re.M)
_SIZES = {"half": 2, "float": 4, "double": 8, "i8": 1, "i16": 2, "i32": 4, "i64": 8}


@dataclasses.dataclass(eq=False)
class Instruction:
    name: str  # with its %, or empty
    opcode: str
    rest: str

    def __str__(self) -> str:
        return f"  {self.name}{' = ' * bool(self.name)}{self.opcode} {self.rest}"

    @property
    def uses(self) -> list[str]:
        """The values and the blocks that it names."""
        return re.findall(NAME, self.rest)

    @property
    def callee(self) -> str | None:
        found = self.opcode == "call" and re.search(r"@([-\w.$]+)\(", self.rest)
        return found[1] if found else None

    @property
    def incoming(self) -> list[tuple[str, str]]:
        """A phi's values, each with its block."""
        return re.findall(rf"\[ (\S+), ({NAME}) \]", self.rest)


def parse(text: str) -> list[Instruction]:
    assert not _INSTRUCTION.sub("", text).strip(), f"cannot read all of:\n{text}"
    return [Instruction(*found) for found in _INSTRUCTION.findall(text)]


def size_of(type_: str) -> int:
    """In bytes, for a number or an array of them."""
    *counts, scalar = re.findall(r"\d+(?= x)|[a-z]\w+", type_)
    return math.prod(map(int, counts)) * _SIZES[scalar]


class Listing:
    """One function of a module. `str()` gives the whole module again."""

    def __init__(self, module: str, function: str) -> None:
        found = re.search(rf"^(define .*@{re.escape(function)}\(.*\n)((?s:.*?))^}}", module, flags=re.M)
        assert found is not None, f"there is no function {function}"
        self._before, self.header, self._after = module[: found.start()], found[1], module[found.end(2) :]
        # Names beyond ASCII are quoted. Numbered values must be defined in order, and named ones need not.
        body = re.sub(r'(?:(?<=%)|^)"(.*?)"', lambda name: f"q{name[1].encode().hex()}", found[2], flags=re.M)
        stem = "n" + max(re.findall(r"%(n+)\d", body), default="")  # an earlier listing may have named some
        body = re.sub(r"^(?=\d+:)", stem, re.sub(r"%(?=\d)", f"%{stem}", body), flags=re.M)
        unlabelled, *pieces = re.split(r"^([-\w.$]+):.*\n", body, flags=re.M)
        assert not unlabelled, "the entry block has no label"
        #: By label, with its %. The entry is first.
        self.blocks = {
            f"%{label}": parse(text) for label, text in zip(pieces[::2], pieces[1::2], strict=True)
        }

    def __iter__(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks.values() for instruction in block)

    def successors(self, label: str) -> list[str]:
        return re.findall(rf"label ({NAME})", self.blocks[label][-1].rest)

    def predecessors(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {label: [] for label in self.blocks}
        for label in self.blocks:
            for successor in self.successors(label):
                found[successor].append(label)
        return found

    def loops(self) -> dict[str, set[str]]:
        """The blocks of each loop, by its header, with outer loops first."""
        entry = next(iter(self.blocks))
        path, seen, pending = {entry: iter(self.successors(entry))}, {entry}, []
        while path:
            label, successors = next(reversed(path.items()))
            successor = next(successors, None)
            if successor is None:
                del path[label]
            elif successor in path:
                pending.append((successor, label))
            elif successor not in seen:
                seen.add(successor)
                path[successor] = iter(self.successors(successor))
        bodies, predecessors = {header: {header} for header, _ in pending}, self.predecessors()
        while pending:
            header, label = pending.pop()
            if label not in bodies[header]:
                bodies[header].add(label)
                pending += [(header, earlier) for earlier in predecessors[label]]
        return dict(sorted(bodies.items(), key=lambda loop: -len(loop[1])))

    def __str__(self) -> str:
        lines = [line for label, block in self.blocks.items() for line in (f"{label[1:]}:", *map(str, block))]
        return self._before + self.header + "\n".join(lines) + "\n" + self._after
