"""`print`, `raise` and f-strings.

The device formats nothing. It records which message it is and the numbers in it, and the host
puts the text together with Python's own `format`.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from jitsycl.abi.classes import FORMATTING, MISSING, Record
from jitsycl.abi.image import Field, Site
from jitsycl.abi.resources import Report
from jitsycl.abi.signature import is_value
from jitsycl.compiler.core.control import when
from jitsycl.compiler.core.diagnostics import Refusal, is_ours
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import BOOL, I32, I64, INT, Scalar
from jitsycl.compiler.core.values import Value, apply, builder, bundle, compilation, frame, rule, wrap
from jitsycl.compiler.frontend.bytecode import format_field
from jitsycl.compiler.rules import counters
from jitsycl.compiler.rules.conversion import (
    as_int,
    complex_parts,
    convert,
    number,
    reinterpret,
    scalar_type,
)
from jitsycl.compiler.rules.conversion import words as wide_words
from jitsycl.compiler.targets import suspension
from jitsycl.compiler.targets.base import call_external
from jitsycl.lang.memory import AddressSpace

_BUFFER, _FLAG = (Slot("report", n, I64.as_pointer(int(AddressSpace.GLOBAL))) for n in range(2))
_CONVERSIONS = {"": lambda value: value, "s": str, "r": repr, "a": ascii}


def is_text(value: Value) -> bool:
    return value.kind == "text" or (value.is_constant and isinstance(value.type.value, str))


def join(pieces: Sequence[Any]) -> Value:
    """One message, from strings, numbers, tuples and other messages."""
    template: list[str | Field] = []
    numbers: list[Value] = []
    for piece in map(_formatted, map(wrap, pieces)):
        template += [piece.type.value] if piece.is_constant else piece.type.detail
        numbers += [] if piece.is_constant else piece.parts
    return bundle("text", numbers, tuple(template)) if numbers else wrap("".join(map(str, template)))


def _formatted(value: Value, conversion: str = "", spec: str = "") -> Value:
    own = compilation().objects.overridden(value) & FORMATTING
    if conversion and own:
        return _formatted(apply(str if conversion == "s" else repr, value), "", spec)
    if own and (value.is_constant or "__format__" in own):
        return apply(format, value, spec)
    if own and not spec:
        return apply(str, value)
    return _plainly(value, conversion, spec)


def _plainly(value: Value, conversion: str, spec: str = "") -> Value:
    if value.kind == "array" and scalar_type(value.type):
        value = number(value, "print()")
    if value.kind == "tuple" and not spec:
        cls, objects = value.type.detail, compilation().objects
        fields = objects.member(cls, "_fields") if cls and not issubclass(cls, Record) else MISSING
        labels = [""] * len(value.type.parts) if fields is MISSING else [f"{name}=" for name in fields]
        name = "" if fields is MISSING else objects.read(getattr, cls, "__name__")
        pieces: list[Any] = [name, "[" if cls is list else "("]
        for n, (label, part) in enumerate(zip(labels, value.parts, strict=True)):
            pieces += [", " * (n > 0) + label, _formatted(part, "r")]
        return join([*pieces, "]" if cls is list else ",)" if labels == [""] else ")"])
    if value.kind == "text" and not spec:
        return value
    if not value.is_constant and not isinstance(value.type, Scalar):
        raise Refusal(
            f"kernels cannot print or format {value.describe()}", "Print its elements one at a time."
        )
    sample = value.type.value if value.is_constant else value.dtype.type(1)
    try:
        if conversion and not is_value(sample):
            sample = compilation().objects.read(_CONVERSIONS[conversion], sample)
        elif conversion:
            sample = _CONVERSIONS[conversion](sample)
        is_fixed = is_value(sample) or sample is MISSING
        text = format(sample, spec) if is_fixed else compilation().objects.read(format, sample, spec)
    except (TypeError, ValueError) as error:
        raise Refusal(f"cannot format {value.describe()} with '{spec}': {error}") from None
    if text is MISSING or sample is MISSING:
        raise Refusal(f"cannot format {value.describe()} with '{spec}'")
    if value.is_constant:
        return wrap(text)
    return bundle(
        "text",
        [value],
        (Field("wide" if value.type.wide else value.dtype.str, value.type.python, conversion, spec),),
    )


@rule(format_field)
def _format_field(value: Value, conversion: Value, spec: Value | None = None) -> Value:
    return _formatted(value, conversion.type.value, "" if spec is None else spec.constant("a format spec"))


rule(str)(lambda value: _plainly(value, "s"))
rule(repr)(lambda value: _plainly(value, "r"))
rule(format)(
    lambda value, format_spec=None: _plainly(
        value, "", format_spec.constant("a format spec") if format_spec is not None else ""
    )
)


def report_word(offset: Value | int) -> ir.Value:
    return builder().gep(compilation().provided(_BUFFER), [as_int(offset).ir])


def _raise_flag() -> None:
    """A plain store to host memory, which spares the host a look at the report of every other launch."""
    builder().store(I64(1), compilation().provided(_FLAG))


def _count(name: str, offset: int, amount: int, half: int = 0) -> Value:
    """An atomic on half a word, so that reporting needs no 64-bit atomics."""
    pointer = builder().bitcast(report_word(offset), I32.as_pointer(int(AddressSpace.GLOBAL)))
    return as_int(counters.update(name, builder().gep(pointer, [I32(half)]), amount))


def _words(value: Value) -> list[Value]:
    if value.type.kind == "c":
        return [word for part in complex_parts(value) for word in _words(part)]
    if value.type.kind == "f":
        return [as_int(reinterpret(value, f"u{value.dtype.itemsize}"))]
    return list(map(as_int, wide_words(value) if value.type.wide else [value]))


def _record(kind: str, text: Value) -> list[Value]:
    """The site's number, then a word for each real number in the message."""
    words = [word for value in ([] if text.is_constant else text.parts) for word in _words(value)]
    if len(words) > Report.MAX_VALUES:
        raise Refusal(f"a message can hold {Report.MAX_VALUES} numbers, and this one has {len(words)}")
    sites = compilation().sites
    if not frame().scratch:
        sites.append(_site(kind, text))
    return [as_int(len(sites) - 1), *words]


def _site(kind: str, text: Value) -> Site:
    here = frame()
    while here.caller and here.caller.code and here.code and is_ours(here.code):
        here = here.caller
    known = [code is here.code for code in compilation().source.codes]
    parts = (text.type.value,) if text.is_constant else text.type.detail
    return Site(kind, *((known.index(True), here.offset) if any(known) else (0, 0)), parts)


def warn_if(condition: Value, message: str) -> None:
    """The item goes on. Each site has a bit, so that none can crowd out another."""
    state, site = compilation(), _site("warning", wrap(message))
    if (condition.is_constant and not condition.type.value) or len(state.warnings) == Report.MAX_WARNINGS:
        return
    state.sites.append(site)
    half, bit = divmod(len(state.warnings), 32)
    state.warnings.append(site)
    with when(convert(condition, BOOL)):
        is_first = _count("or", Report.WARNED, 1 << bit, half).equals(0)
        with when(is_first):
            _raise_flag()


def fail(kind: type[BaseException], *message: Any) -> None:
    """End the work-item. Code emitted after this cannot be reached."""
    emit = builder()
    site, *words = _record(kind.__name__, join(message))
    with when(_count("exchange", Report.FAILED, 1).equals(0)):
        _raise_flag()
        emit.store(site.ir, report_word(Report.SITE))
        for n, axis in enumerate(reversed(range(compilation().signature.ndim))):
            emit.store(compilation().target.index("global_id", axis), report_word(Report.ITEM + n))
        for n, word in enumerate(words):
            emit.store(word.ir, report_word(Report.VALUES + n))
    call_external("jitsycl.fail", ir.VoidType(), [], ["nounwind"])  # a mark for `llvm.early_exits`
    emit.ret(I32(1))
    emit.position_at_end(emit.append_basic_block())


def fail_if(condition: Value, kind: type[BaseException], *message: Any) -> None:
    if not condition.is_constant:
        with when(condition):
            fail(kind, *message)
    elif condition.type.value:
        fail(kind, *message)


def exception(kind: type[BaseException], args: list[Value]) -> Value:
    return bundle("exception", [join([args[0] if len(args) == 1 else tuple(args)] if args else [])], kind)


def raise_(error: Value) -> Value:
    if (
        error.is_constant
        and isinstance(error.type.value, type)
        and issubclass(error.type.value, BaseException)
    ):
        error = exception(error.type.value, [])
    if error.kind != "exception":
        raise Refusal(f"cannot raise {error.describe()}", 'Write it as raise ValueError("...").')
    fail(error.type.detail, *error.parts)
    return wrap(None)


@rule(print)
def _print(*values: Value, sep: Any = " ", end: Any = "\n", flush: Any = None) -> None:
    pieces = [piece for value in values for piece in (sep, value)][1:]
    site, *words = _record("print", join([*pieces, end]))
    emit = builder()
    suspension.note_effect()
    # Stop counting once the log is full, so that the counter cannot wrap round to its start.
    with when(_count("or", Report.LOG_USED, 0) <= Report.LOG_WORDS):
        start = _count("add", Report.LOG_USED, 1 + len(words))
        with when(start.equals(0)):
            _raise_flag()
        with when(start + len(words) < Report.LOG_WORDS):
            for n, word in enumerate([site + 1, *words]):
                emit.store(convert(word, INT).ir, report_word(start + Report.LOG + n))
