"""Values in a kernel, and the table of rules that say what each operation does to them.

A rule is written once, as code that emits LLVM IR. To learn its result type, inference runs it
on a scratch function, so typing and lowering cannot disagree.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import operator
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from llvmlite import ir

from jitsycl.abi.classes import FORMATTING, MISSING, SPECIAL_METHODS
from jitsycl.abi.source import Helper
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Array, Compound, Constant, Scalar, Size, Type, has_data

if TYPE_CHECKING:
    from jitsycl.compiler.codegen.compilation import Compilation

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[Any, Callable[..., Any]] = {}
ATTRIBUTES: dict[tuple[str, str], Callable[..., Any]] = {}
METHODS: dict[tuple[str, str], Callable[..., Any]] = {}
#: Functions that Python itself evaluates when all their arguments are Python constants.
FOLDED: set[Any] = set()
#: Keys in `RULES`: what applies any function to whole arrays, stores one, and works out a deferred value.
WHOLE_ARRAYS, ASSIGN, SETTLE = object(), object(), object()
_LIKE_ARRAYS = frozenset(["expression", "either"])
_MAY_HOLD_ARRAYS = _LIKE_ARRAYS | {"tuple", "generator", "object"}
#: Values in one tuple, at all depths together.
MAX_TUPLE = 16_384


def rule(*functions: Any, fold: bool = False) -> Callable[[Rule], Rule]:
    """Make the decorated function the meaning of `functions` in a kernel."""

    def register(implementation: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, implementation))
        FOLDED.update(functions if fold else ())
        return implementation

    return register


def _member(table: dict[Any, Any], kinds: str, names: tuple[str, ...]) -> Callable[[Rule], Rule]:
    def register(implementation: Rule) -> Rule:
        table.update({(kind, name): implementation for kind in kinds.split() for name in names})
        return implementation

    return register


def attribute(kinds: str, *names: str) -> Callable[[Rule], Rule]:
    return _member(ATTRIBUTES, kinds, names)


def method(kinds: str, *names: str) -> Callable[[Rule], Rule]:
    return _member(METHODS, kinds, names)


@dataclasses.dataclass
class Frame:
    """Where code is being emitted."""

    compilation: Compilation
    builder: ir.IRBuilder
    table: ir.Value
    #: The code is thrown away, so it must leave no mark on the compilation.
    scratch: bool = False
    code: CodeType | None = None
    offset: int = 0
    #: The `@njit` function that this code is in or is called from.
    numba: Helper | None = None
    caller: Frame | None = None

    @contextlib.contextmanager
    def entered(self) -> Iterator[Frame]:
        self.caller = _frames[-1] if _frames else None
        _frames.append(self)
        try:
            yield self
        finally:
            _frames.pop()


_frames: list[Frame] = []  # guarded by Numba's compiler lock


def frame() -> Frame:
    return _frames[-1]


def builder() -> ir.IRBuilder:
    return _frames[-1].builder


def compilation() -> Compilation:
    return _frames[-1].compilation


def llvm_type(type_: Type) -> ir.Type:
    return compilation().context.get_value_type(type_)


def _operator(function: Any, reflected: bool = False) -> Callable[..., Value]:
    def emit(self: Value, *others: Any) -> Value:
        if others and type(others[0]) is float and self.dtype.kind == "f":
            others = (self.dtype.type(others[0]),)  # a rule's literals never widen its operands
        return apply(function, *others, self) if reflected else apply(function, self, *others)

    return emit


def _is_array_or(type_: Type, kinds: frozenset[str]) -> bool:
    """Every operation asks, and `isinstance` is slow for Numba's types."""
    return bool(type_.ndim if type(type_) is Array else type(type_) is Compound and type_.kind in kinds)


class Value:
    """A typed LLVM value. Python's operators on it emit code that follows the number rules."""

    __slots__ = ("_ir", "_parts", "type")

    def __init__(self, type_: Type, value: ir.Value | None = None, parts: list[Value] | None = None) -> None:
        """A bundle stays as its `parts` where it can, since LLVM spells out its whole type at each use."""
        self.type, self._ir, self._parts = type_, value, parts

    @property
    def ir(self) -> ir.Value:
        whole = llvm_type(self.type)(None) if self._ir is None else self._ir
        if self._parts is not None:
            for n, at in self.type.stored.items():
                whole = builder().insert_value(whole, self._parts[n].ir, at)
        return whole

    @property
    def is_constant(self) -> bool:
        return type(self.type) is Constant

    @property
    def is_none(self) -> bool:
        return self.is_constant and self.type.value is None

    @property
    def is_array(self) -> bool:
        """Whether it has axes. It may not be worked out yet, or be either of two arrays."""
        return _is_array_or(self.type, _LIKE_ARRAYS)

    @property
    def kind(self) -> str:
        """What methods and attributes are looked up under."""
        if type(self.type) is Compound:
            return self.type.kind
        if isinstance(self.type, Scalar) or (self.is_constant and is_number(self.type.value)):
            return "number"
        return type(self.type).__name__.lower().removesuffix("type")

    @property
    def dtype(self) -> np.dtype:
        if isinstance(self.type, Array):
            return self.type.element
        return self.type.dtype if isinstance(self.type, Scalar) else np.dtype(type(self.type.value))

    def part(self, number: int) -> Value:
        if self._parts is not None:
            return self._parts[number]
        at = None if self._ir is None else self.type.stored.get(number % len(self.type.parts))
        return Value(self.type.parts[number], None if at is None else builder().extract_value(self._ir, at))

    @property
    def parts(self) -> list[Value]:
        return list(map(self.part, range(len(self.type.parts))))

    @property
    def leaves(self) -> list[Value]:
        """The numbers and arrays that it is made of at run time."""
        if type(self.type) is Compound:
            return [leaf for n in self.type.stored for leaf in self.part(n).leaves]
        return [] if self.is_constant else [self]

    def constant(self, what: str) -> Any:
        """The Python object that this value is known to be. Using it runs none of the user's methods."""
        if self.is_constant:
            known, objects = self.type.value, compilation().objects
            own = set() if isinstance(known, type) else objects.overridden(self) - FORMATTING
            if "__index__" in own and (index := objects.read(operator.index, known)) is not MISSING:
                return index
            if own and not isinstance(known, enum.Enum):
                raise Refusal(f"{what} cannot be this {self.describe()}, which has operators of its own")
            return known
        if isinstance(self.type, Size):
            return compilation().resolve(self.type.extent)
        if self.kind == "tuple":
            return tuple(part.constant(what) for part in self.parts)
        raise Refusal(
            f"{what} must be known when the kernel is compiled",
            "Use a literal, a captured constant, or a parameter annotated js.Const.",
        )

    def describe(self) -> str:
        if self.kind in _LIKE_ARRAYS:
            return "an array" if self.kind == "expression" else self.part(1).describe()
        if not self.is_constant:
            return str(self.type)
        known = self.type.value
        return "None" if known is None else type(known).__name__

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value has no truth while compiling")

    def equals(self, other: Any) -> Value:
        return _operator(operator.eq)(self, other)

    def differs(self, other: Any) -> Value:
        return _operator(operator.ne)(self, other)

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __mod__ = _operator(operator.floordiv), _operator(operator.mod)
    __and__, __or__ = _operator(operator.and_), _operator(operator.or_)
    __xor__ = _operator(operator.xor)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __neg__, __abs__ = _operator(operator.neg), _operator(abs)
    __invert__ = _operator(operator.not_)


def is_number(thing: Any) -> bool:
    return isinstance(thing, int | float | complex | np.number | np.bool_)


def bundle(kind: str, parts: Sequence[Any], detail: Any = None) -> Value:
    values = [wrap(part) for part in parts]
    type_ = Compound(kind, tuple(value.type for value in values), detail)
    if type_.size > MAX_TUPLE:
        raise Refusal(
            f"a tuple can hold {MAX_TUPLE:,} values in a kernel, and this one has {type_.size:,}",
            "Use a NumPy array, captured or as an argument.",
        )
    return Value(type_, parts=values)


def assembled(type_: Type, leaves: Iterator[ir.Value]) -> Value:
    """The inverse of `Value.leaves`."""
    if not has_data(type_):
        return Value(type_)
    if isinstance(type_, Compound):
        return Value(type_, parts=[assembled(part, leaves) for part in type_.parts])
    return Value(type_, next(leaves))


def wrap(thing: Any) -> Value:
    """A Python object as a value in the kernel."""
    if isinstance(thing, Value):
        return thing
    if type(thing) in (int, float, bool, str) or thing is None:
        return Value(Constant(thing))
    return RULES[object](thing)


def is_plain(value: Value) -> bool:
    """Whether this is a constant on which Python's operators give the same, whatever else has changed."""
    return value.is_constant and not compilation().objects.overridden(value) - FORMATTING


def _fold(function: Any, args: Sequence[Value]) -> Value | None:
    if not all(arg.is_constant and not isinstance(arg.type.value, np.generic) for arg in args):
        return None
    known = [arg.type.value for arg in args]
    if function in (operator.pow, pow, operator.lshift) and len(known) == 2:
        if isinstance(known[0], int) and isinstance(known[1], int) and known[1] > 4096 and abs(known[0]) > 1:
            raise Refusal("this integer is too large for a kernel")
    if function in (operator.is_, operator.is_not) or all(map(compilation().objects.is_inert, known)):
        try:
            return wrap(function(*known))
        except (ArithmeticError, ValueError, TypeError, LookupError):
            return None  # the rule gives NumPy's answer, or explains
    answer = compilation().objects.read(function, *known)
    return None if answer is MISSING else wrap(answer)


def apply(function: Any, *args: Any, **keywords: Any) -> Value:
    """Emit the special method that stands for `function`, if an operand's class has one, or else its rule."""
    values = [wrap(arg) for arg in args]
    named = {name: wrap(value) for name, value in keywords.items()}
    if any(map(compilation().objects.overridden, (*values, *named.values()))):
        if (result := RULES[SPECIAL_METHODS](function, values, named)) is not None:
            return result
    if any(_is_array_or(value.type, _MAY_HOLD_ARRAYS) for value in (*values, *named.values())):
        if (result := RULES[WHOLE_ARRAYS](function, values, named)) is not None:
            return result
    folded = _fold(function, values) if function in FOLDED and not keywords else None
    return wrap(RULES[function](*values, **named)) if folded is None else folded
