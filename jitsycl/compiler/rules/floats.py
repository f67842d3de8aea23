"""The device's own floating-point functions."""

import math

from jitsycl.compiler.core.types import I32, Scalar
from jitsycl.compiler.core.values import Value, compilation
from jitsycl.compiler.rules.conversion import convert, promote, real_type


def float_flags() -> tuple[str, ...]:
    options = compilation().options
    return ("fast",) if options.fastmath else options.fastmath_flags


def allows(*flags: str) -> bool:
    """Whether all of these fast-math flags are on."""
    return all(map(compilation().options.allows, flags))


def as_floats(what: str, *values: Value, kinds: str = "biuf") -> list[Value]:
    """Operands in their common type, which is the real type if all are integers."""
    promoted = promote(what, *values, kinds=kinds)
    if promoted[0].type.kind in "fc":
        return promoted
    type_ = Scalar(real_type().dtype, promoted[0].type.python)
    return [convert(value, type_) for value in values]


def _computable(x: Value) -> Value:
    return convert(x, Scalar("f4")) if x.type.bits == 16 else x


def device_math(name: str, *values: Value | float) -> Value:
    """An OpenCL math function whose arguments and result are all of one float type."""
    typed = next(value for value in values if isinstance(value, Value))
    args = as_floats(name, *(v if isinstance(v, Value) else convert(v, typed.type) for v in values))
    wide = list(map(_computable, args))
    result = compilation().target.math(name, wide[0].ir.type, [arg.ir for arg in wide])
    return convert(Value(wide[0].type, result), args[0].type)


def accumulate(total: Value, product: Value, subtract: bool) -> Value | None:
    """`total ± product` with one rounding, if `product` is a multiplication in `total`'s type."""
    if (
        getattr(product.ir, "opname", None) != "fmul"
        or total.ir.type != product.ir.type
        or total.type.bits < 32
    ):
        return None
    a, b = (Value(product.type, operand) for operand in product.ir.operands)
    return device_math("mad", -a if subtract else a, b, total)


def scale(x: Value, exponent: Value) -> Value:
    """`x * 2 ** exponent`, for an exponent that fits 32 bits."""
    wide = _computable(x)
    args = [wide.ir, convert(exponent, Scalar("i4")).ir]
    return convert(Value(wide.type, compilation().target.math("ldexp", wide.ir.type, args)), x.type)


def binary_exponent(x: Value) -> Value:
    return Value(Scalar("i4"), compilation().target.math("ilogb", I32, [_computable(x).ir]))


def is_nan(x: Value) -> Value:
    return x.differs(x)


def is_infinite(x: Value) -> Value:
    return abs(x).equals(math.inf)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf
