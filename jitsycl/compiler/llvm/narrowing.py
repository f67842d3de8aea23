"""Does a kernel's index arithmetic in 32 bits, since GPUs emulate much of 64-bit arithmetic.

Two facts make that exact. The low half of a sum or a product needs only the low halves of its operands,
and an offset into an array of under 2 GiB is its own low half. And an integer that `intervals` shows to fit
32 bits can be compared, divided and converted there. Everything else keeps its 64 bits.
"""

import re

from jitsycl.compiler.llvm.addresses import Addresses, low
from jitsycl.compiler.llvm.intervals import INT32, UINT32, Intervals, within
from jitsycl.compiler.llvm.listing import Instruction, Listing, parse

_MODULAR = frozenset("add sub mul shl and or xor select phi zext sext trunc".split())
_UNSIGNED = frozenset("lshr udiv urem umin umax uitofp".split())
#: These take 64-bit integers, and give something else.
_CONSUMERS = frozenset("icmp trunc sitofp uitofp".split())


class _Narrowing:
    def __init__(self, listing: Listing, sizes: list[str], margin: int, lowest_index: int) -> None:
        self._listing, self._lowest_index = listing, lowest_index
        self._intervals = Intervals(listing, sizes)
        self._operations = self._intervals.operations
        self._addresses = Addresses(listing, self._operations, margin)
        #: Values that are computed in 32 bits, and instructions that use only such values.
        self._narrow = {name for name in self._operations if self._can_narrow(name)}
        self._keep_what_is_needed_whole()

    def _fits(self, *values: str, unsigned: bool = False) -> bool:
        return all(within(self._intervals[value], UINT32 if unsigned else INT32) for value in values)

    def _tests_an_index(self, value: str) -> bool:
        """Whether it asks if an index counts from the end. One that is in bounds has its low half's sign."""
        _, operands, predicate = self._operations[value]
        bounds = {"ugt": self._lowest_index - 1, "ult": self._lowest_index}
        return predicate in bounds and operands[1] == str(bounds[predicate])

    def _can_narrow(self, value: str) -> bool:
        name, operands, _ = self._operations[value]
        if name in ("shl", "lshr", "ashr") and not within(self._intervals[operands[1]], (0, 31)):
            return False
        if name in _MODULAR or self._tests_an_index(value):
            return True
        if name == "icmp":  # widening keeps the order of int32s, even as unsigned numbers
            return self._fits(*operands) or self._fits(*operands, unsigned=True)
        if name in ("sdiv", "srem") and self._intervals[operands[0]][0] == INT32[0]:
            return False  # dividing it by -1 would overflow
        return self._fits(*operands, unsigned=name in _UNSIGNED)

    def _keep_what_is_needed_whole(self) -> None:
        """A value with a use for all its 64 bits is computed once, in 64, unless widening gives them."""
        defined = {instruction.name: instruction for instruction in self._listing}
        pending = [
            need
            for instruction in self._listing
            if (not instruction.name or instruction.opcode == "call") and instruction.callee != "llvm.assume"
            for need in self._needs(instruction)
        ]
        seen = set()
        while pending:
            value, whole = pending.pop()
            if value in defined and (value, whole) not in seen:
                seen.add((value, whole))
                if whole and self._is_only_low_half(value):
                    self._narrow.remove(value)
                pending += self._needs(defined[value])

    def _needs(self, instruction: Instruction) -> list[tuple[str, bool]]:
        """The values that it will use, and whether it uses all their bits."""
        pointer = self._addresses.accessed_by(instruction)
        needs = [(use, instruction.name not in self._narrow) for use in instruction.uses if use != pointer]
        return needs + [(factor, False) for factor in (self._addresses.factors(pointer) if pointer else ())]

    def _is_only_low_half(self, value: str) -> bool:
        return (
            value in self._narrow
            and self._operations[value].name not in _CONSUMERS
            and not (self._fits(value) or self._fits(value, unsigned=True))
        )

    def _in_32_bits(self, instruction: Instruction) -> str:
        name, operands, detail = self._operations[instruction.name]
        lows = list(map(low, operands))
        if name == "phi":
            return "phi i32 " + ", ".join(
                f"[ {low(value)}, {block} ]" for value, block in instruction.incoming
            )
        if name == "select":
            return f"select i1 {detail}, i32 {lows[0]}, i32 {lows[1]}"
        if self._tests_an_index(instruction.name):
            return f"icmp {'slt' if detail == 'ugt' else 'sge'} i32 {lows[0]}, 0"
        if name == "icmp":
            return (
                f"icmp {detail if self._fits(*operands) else detail.replace('s', 'u')} i32 {', '.join(lows)}"
            )
        if not operands:
            return f"{'bitcast' if detail.startswith('i32 ') else name} {detail} to i32"
        if name in _CONSUMERS:
            return f"{'bitcast' if detail == 'i32' else name} i32 {lows[0]} to {detail}"
        if name[1:] in ("min", "max"):
            return f"call i32 @llvm.{name}.i32(i32 {lows[0]}, i32 {lows[1]})"
        exact = name in ("add", "sub", "mul", "shl") and self._fits(instruction.name, *operands)
        return f"{name}{' nsw' * exact} i32 {', '.join(lows)}"

    def _rewritten(self, instruction: Instruction, wanted: set[str]) -> list[Instruction]:
        value, before = instruction.name, list[Instruction]()
        if (pointer := self._addresses.accessed_by(instruction)) is not None:
            before, rebuilt = self._addresses.rebuilt(pointer)
            instruction.rest = re.sub(rf"{re.escape(pointer)}(?![-\w.$])", rebuilt, instruction.rest)
        if value not in self._narrow:
            return [*before, instruction, *_truncated([value] * (value in wanted))]
        if self._operations[value].name in _CONSUMERS:
            return parse(f"  {value} = {self._in_32_bits(instruction)}")
        half = parse(f"  {low(value)} = {self._in_32_bits(instruction)}")
        if self._is_only_low_half(value):
            return [instruction, *half]
        return [
            *half,
            *parse(f"  {value} = {'sext' if self._fits(value) else 'zext'} i32 {low(value)} to i64"),
        ]

    def run(self) -> None:
        addresses, blocks = self._addresses, self._listing.blocks
        wanted = {operand for name in self._narrow for operand in self._operations[name].operands}
        for pointer in filter(None, map(addresses.accessed_by, self._listing)):
            wanted |= addresses.factors(pointer)
        for label, block in blocks.items():
            addresses.start_block()
            rewritten = [new for old in block for new in self._rewritten(old, wanted)]
            blocks[label] = sorted(rewritten, key=lambda instruction: instruction.opcode != "phi")
        self._listing.entry[:0] = _truncated([name for name in addresses.parameters if name in wanted])


def _take_as_int32(listing: Listing, sizes: list[str]) -> None:
    listing.substitute({size: f"{size}.whole" for size in sizes})
    widened = [Instruction(f"{size}.whole", "zext", f"i32 {size} to i64") for size in sizes]
    listing.entry[:0] = widened
    listing.parameters.update(dict.fromkeys(sizes, "i32"))


def _truncated(values: list[str]) -> list[Instruction]:
    return [Instruction(low(value), "trunc", f"i64 {value} to i32") for value in values]


def narrowed(module: str, entry: str, sizes: list[str], margin: int, lowest_index: int) -> str:
    """`sizes` are parameters in [0, 2**31), and become i32s.

    Each array spans at least `margin` bytes less than 2 GiB. What has been replaced is left for
    dead-code elimination.
    """
    listing = Listing(module, entry)
    _Narrowing(listing, sizes, margin, lowest_index).run()
    _take_as_int32(listing, sizes)
    return str(listing)
