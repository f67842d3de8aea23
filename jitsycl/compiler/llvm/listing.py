"""A function's LLVM text as blocks of instructions, since llvmlite can read a module but not change it."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator, Mapping

from jitsycl.compiler.llvm import flow

NAME = r"%[-\w.$]+"
FLAGS = r"(?:(?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc) )*"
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

    def substitute(self, values: Mapping[str, str]) -> None:
        """Put those in the place of the names that it uses."""
        self.rest = re.sub(NAME, lambda use: values.get(use[0], use[0]), self.rest)

    @property
    def callee(self) -> str | None:
        found = self.opcode == "call" and re.search(r"@([-\w.$]+)\(", self.rest)
        return found[1] if found else None

    @property
    def arguments(self) -> list[tuple[str, str]]:
        """A call's numbers, each with its type."""
        plain = re.sub(r"\b(?:range|nofpclass)\(.*?\)", "", self.rest)
        listed = plain.partition("@")[2].partition("(")[2].partition(")")[0]
        return [(argument.split()[0], argument.split()[-1]) for argument in listed.split(",")]

    @property
    def phi_type(self) -> str:
        return re.sub(f"^{FLAGS}", "", self.rest.partition(" [ ")[0])

    @property
    def incoming(self) -> list[tuple[str, str]]:
        """A phi's values, each with its block."""
        return re.findall(rf"\[ (.*?), ({NAME}) \]", self.rest)  # a constant aggregate has spaces


def parse(text: str) -> list[Instruction]:
    assert not _INSTRUCTION.sub("", text).strip(), f"cannot read all of:\n{text}"
    return [Instruction(*found) for found in _INSTRUCTION.findall(text)]


def instructions(*lines: str) -> list[Instruction]:
    return parse("".join(f"  {line}\n" for line in lines))


def size_of(type_: str) -> int:
    """In bytes, for a number or an array of them."""
    *counts, scalar = re.findall(r"\d+(?= x)|[a-z]\w+", type_)
    return math.prod(map(int, counts)) * _SIZES[scalar]


def split_outside(text: str, separator: str) -> list[str]:
    """At the separators that are outside all brackets."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "[{(<") - (character in "]})>")
        if character == separator and not depth:
            pieces.append("")
        else:
            pieces[-1] += character
    return [piece.strip() for piece in pieces]


def members(type_: str, path: str = "") -> Iterator[tuple[str, str]]:
    """The type of each scalar in it, with its indices as `extractvalue` takes them."""
    if array := re.fullmatch(r"\[(\d+) x (.*)\]", type_):
        types = [array[2]] * int(array[1])
    elif type_.startswith("{"):
        types = [member for member in split_outside(type_[1:-1], ",") if member]
    else:
        yield type_, path
        return
    for number, member in enumerate(types):
        yield from members(member, f"{path}, {number}")


class Listing:
    """One function of a module. `str()` gives the whole module again."""

    def __init__(self, module: str, function: str) -> None:
        found = re.search(
            rf"^(define .*@{re.escape(function)}\()(.*{NAME}|)(\).*) {{\n((?s:.*?))^}}", module, flags=re.M
        )
        assert found is not None, f"there is no function {function}"
        self._before, self._after = module[: found.start()], module[found.end(4) :]
        #: Its first line, ahead of its parameters and after them, and the type of each by its name.
        self.opening, self.attributes = found[1], found[3]
        self.parameters = {name: type_ for type_, name in re.findall(rf" ?(.*?) ({NAME}),?", found[2])}
        # Names beyond ASCII are quoted. Numbered values must be defined in order, and named ones need not.
        body = re.sub(r'(?:(?<=%)|^)"(.*?)"', lambda name: f"q{name[1].encode().hex()}", found[4], flags=re.M)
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

    @property
    def entry(self) -> list[Instruction]:
        return next(iter(self.blocks.values()))

    def users(self) -> dict[str, list[Instruction]]:
        found = collections.defaultdict(list)
        for instruction in self:
            for name in instruction.uses:
                found[name].append(instruction)
        return found

    def substitute(self, values: Mapping[str, str]) -> None:
        for instruction in self:
            instruction.substitute(values)

    def graph(self) -> dict[str, list[str]]:
        return {label: self.successors(label) for label in self.blocks}

    def split(self, labels: Mapping[Instruction, str]) -> None:
        """Start a block with the given label at each of these instructions. There must be no phis."""
        blocks: dict[str, list[Instruction]] = {}
        for label, block in self.blocks.items():
            blocks[label] = current = list[Instruction]()
            for instruction in block:
                if instruction in labels:
                    current.append(Instruction("", "br", f"label {labels[instruction]}"))
                    blocks[labels[instruction]] = current = []
                current.append(instruction)
        self.blocks = blocks

    def successors(self, label: str) -> list[str]:
        return re.findall(rf"label ({NAME})", self.blocks[label][-1].rest)

    def predecessors(self) -> dict[str, list[str]]:
        return flow.reversed_graph(self.graph())

    def loops(self) -> dict[str, set[str]]:
        """The blocks of each loop, by its header, with outer loops first."""
        entry = next(iter(self.blocks))
        path, seen, latches = {entry: iter(self.successors(entry))}, {entry}, []
        while path:
            label, successors = next(reversed(path.items()))
            successor = next(successors, None)
            if successor is None:
                del path[label]
            elif successor in path:
                latches.append((successor, label))
            elif successor not in seen:
                seen.add(successor)
                path[successor] = iter(self.successors(successor))
        bodies, predecessors = {header: {header} for header, _ in latches}, self.predecessors()
        for header, latch in latches:
            bodies[header] |= flow.reachable(predecessors, [latch], avoiding=bodies[header])
        return dict(sorted(bodies.items(), key=lambda loop: -len(loop[1])))

    def __str__(self) -> str:
        lines = [line for label, block in self.blocks.items() for line in (f"{label[1:]}:", *map(str, block))]
        parameters = ", ".join(f"{type_} {name}" for name, type_ in self.parameters.items())
        header = f"{self.opening}{parameters}{self.attributes} {{"
        return "\n".join([self._before + header, *lines, self._after])
