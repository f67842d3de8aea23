"""What an image has compiled in of a launch's values: lengths, and that addresses are aligned."""

from jitsycl.abi.signature import VECTOR_ALIGNMENT, Values

#: Each begins the name of a kind of read. The positions of the values follow.
EXTENT, VECTOR, TRIP_COUNT, ALIGNED = KINDS = "#", "?", "!", "@"
#: The lengths that are compiled in only for speed.
_SHORT = {VECTOR: range(2, 5), TRIP_COUNT: range(2, 17)}
#: In how many of a kernel's first variants each is. So changing sizes cause no storm of compiles.
_MOST_VARIANTS = {VECTOR: 8, TRIP_COUNT: 2, ALIGNED: 2}


class Specialization:
    def __init__(self, values: Values, variants: int) -> None:
        """`values` are those of the launch. `variants` is how many the kernel has for these types."""
        self._values, self._variants = values, variants
        #: By their positions.
        self.extents: dict[int, int] = {}
        #: Those that would have been compiled in, had they been in these ranges.
        self._long_extents: set[tuple[int, range]] = set()
        self.aligned: list[int] = []

    def record(self, read: str) -> object:
        """Make a read, and give what tells its answer from any other."""
        kind, positions = read[0], list(map(int, read[1:].split()))
        values = [int(self._values[position]) for position in positions]
        if kind == EXTENT:
            self.extents[positions[0]] = values[0]
        elif self._variants >= _MOST_VARIANTS[kind]:
            pass
        elif kind == ALIGNED:
            self.aligned = positions * (not any(value % VECTOR_ALIGNMENT for value in values))
        elif values[0] in _SHORT[kind]:
            self.extents[positions[0]] = values[0]
        else:
            self._long_extents.add((positions[0], _SHORT[kind]))
        return read, bool(self.aligned) if kind == ALIGNED else self.extents.get(positions[0])

    @property
    def is_general(self) -> bool:
        return not (self.extents or self._long_extents or self.aligned)

    def fits(self, values: Values) -> bool:
        for position, count in self.extents.items():
            if values[position] != count:
                return False
        for position in self.aligned:
            if values[position] % VECTOR_ALIGNMENT:
                return False
        return not any(values[position] in short for position, short in self._long_extents)
