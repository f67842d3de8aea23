"""Finds the Python float arguments that a float32 kernel would receive as inf or 0."""

import math
from collections.abc import Iterable

from jitsycl.abi.signature import ConstArg, Leaf, ScalarArg, Values, value_count

#: Magnitudes strictly between these round to a float32 that is neither 0 nor inf.
_UNDERFLOW, _OVERFLOW = 2.0**-150, 2.0**128 - 2.0**103


def _is_lost(value: float) -> bool:
    return 0 < abs(value) <= _UNDERFLOW or _OVERFLOW <= abs(value) < math.inf


def _floats_in(constant: object) -> list[float]:
    if isinstance(constant, tuple):
        return [value for item in constant for value in _floats_in(item)]
    return [constant.real, constant.imag] if type(constant) is float or type(constant) is complex else []


class NarrowedFloats:
    """The Python floats among `leaves`, which become float32."""

    def __init__(self, leaves: Iterable[Leaf]) -> None:
        self._passed: list[tuple[str, int]] = []
        self._lost_constants: list[tuple[str, float]] = []
        for name, type_, position in leaves:
            if isinstance(type_, ScalarArg) and type_.python and type_.dtype.kind in "fc":
                self._passed += [(name, position + n) for n in range(value_count(type_))]
            elif isinstance(type_, ConstArg):
                self._lost_constants += [
                    (name, value) for value in _floats_in(type_.value) if _is_lost(value)
                ]

    def lost(self, values: Values) -> list[tuple[str, float]]:
        """Those of a launch that are out of range, with their names."""
        lost = self._lost_constants
        for name, position in self._passed:
            if not _UNDERFLOW < abs(values[position]) < _OVERFLOW and _is_lost(values[position]):
                lost = [*lost, (name, values[position])]
        return lost
