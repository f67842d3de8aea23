"""Operations on whole arrays. Each element follows the simulator's number rules, and NumPy does the rest."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitsycl.drivers.sim import functions, numbers
from jitsycl.drivers.sim.arrays import METHODS, SimArray, SimDtype, is_array
from jitsycl.drivers.sim.numbers import Number, cast, common_dtype, is_number, number
from jitsycl.lang import numerics
from jitsycl.lang.dtypes import promoted_dtype

Function = Callable[..., Any]


def _is_sequence(thing: Any) -> bool:
    return is_array(thing) or issubclass(type(thing), tuple | list | Iterator | functions.Range)


def _nested(thing: Any, found: list[Number]) -> tuple[int, ...]:
    if not _is_sequence(thing):
        found.append(number(thing))
        return ()
    shapes = [_nested(item, found) for item in thing]
    return (len(shapes), *(shapes[0] if shapes else ()))


def contents(thing: Any, dtype: np.dtype | None = None) -> np.ndarray:
    """What NumPy would take it for, in the kernel's types."""
    if isinstance(thing, SimArray):
        return thing.contents().astype(dtype or thing.view_of.dtype)
    shape = _nested(thing, found := list[Number]())
    if dtype is None:
        typed = [x.astype(x.dtype) for x in found] if all(x.literal for x in found) else found
        dtype = common_dtype(typed) if found else numbers.real.get()
    return np.array([cast(x, dtype) for x in found], dtype).reshape(shape)


def _result(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_result, value))
    return SimArray.holding(value) if np.ndim(value) else Number(np.asarray(value)[()], False)


def _plain(option: Any) -> Any:
    """A shape, an axis or a dtype."""
    if isinstance(option, tuple | list):
        return tuple(map(_plain, option))
    if isinstance(option, SimDtype | type):
        return functions.as_dtype(option)
    return number(option).plain if is_number(option) else option


def _options(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return _plain(args), {name: _plain(value) for name, value in keywords.items()}


def elementwise(function: Function, *operands: Any, **keywords: Any) -> Any:
    given = [contents(x) if _is_sequence(x) else x for x in (*operands, *keywords.values())]
    shapes = [x.shape for x in given if type(x) is np.ndarray]
    if not shapes:
        return function(*operands, **keywords)
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None

    def at(element: Callable[[np.ndarray], Any]) -> Any:
        args = [Number(element(x), False) if type(x) is np.ndarray else x for x in given]
        return function(*args[: len(operands)], **dict(zip(keywords, args[len(operands) :], strict=True)))

    def gathered(results: list[Any]) -> Any:
        if isinstance(results[0], tuple):
            return tuple(map(gathered, map(list, zip(*results, strict=True))))
        dtype = common_dtype([number(x).astype(number(x).dtype) for x in results])
        return SimArray.holding(np.resize(np.array([cast(x, dtype) for x in results], dtype), shape))

    token = numbers.in_numba.set(False)  # which widens numbers, and not arrays
    try:
        results = [at(lambda x, index=index: np.broadcast_to(x, shape)[index]) for index in np.ndindex(shape)]  # type: ignore[misc]
        return gathered(results or [at(lambda x: x.dtype.type(1))])
    finally:
        numbers.in_numba.reset(token)


def on_each(function: Function, count: int | None = None) -> Function:
    """A function of `count` numbers, for arrays too."""

    def call(*args: Any, out: Any = None, **keywords: Any) -> Any:
        if count is not None and len(args) > count:
            args, out = args[:count], args[count]
        result = elementwise(function, *args, **keywords)
        if out is not None:
            out.fill(result)
        return result if out is None else out

    return call


def _inexact(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.kind in "fc" else array.astype(numbers.real.get())


def _by_numpy(function: Function, count: int = 1, needs_floats: bool = False) -> Function:
    """Its first `count` arguments are arrays, which get one type."""

    def call(*args: Any, **keywords: Any) -> Any:
        named = [keywords.pop(name) for name in ("a", "x", "v", "b") if name in keywords]
        arrays = list(map(contents, (*args[:count], *named)))
        dtype = functools.reduce(promoted_dtype, (array.dtype for array in arrays))
        arrays = [_inexact(array.astype(dtype)) if needs_floats else array.astype(dtype) for array in arrays]
        options, named_options = _options(args[count:], keywords)
        return _result(function(*arrays, *options, **named_options))

    return call


def _viewing(function: Function) -> Function:
    def call(a: Any, *args: Any, **keywords: Any) -> Any:
        a = a if isinstance(a, SimArray) else SimArray.holding(contents(a))
        options, named = _options(args, keywords)
        view = function(a.view_of, *options, **named)
        if np.may_share_memory(view, a.view_of):
            return a.like(view)
        return SimArray.holding(function(a.contents(), *options, **named))

    return call


def _dtype(dtype: Any, otherwise: np.dtype | None = None) -> Any:
    return otherwise if dtype is None else functions.as_dtype(dtype)


def _array(object: Any, dtype: Any = None) -> SimArray:
    return SimArray.holding(contents(object, _dtype(dtype)))


def _as_array(a: Any, dtype: Any = None) -> Any:
    is_kept = isinstance(a, SimArray) and _dtype(dtype, a.view_of.dtype) == a.view_of.dtype
    return a if is_kept else _array(a, dtype)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> SimArray:
    value = contents(fill_value, None if dtype is None or _dtype(dtype).names else _dtype(dtype))
    return SimArray.holding(np.full(_plain(shape), value, _dtype(dtype)))


def _empty(shape: Any, dtype: Any = None) -> SimArray:
    return SimArray.fresh(_plain(shape), _dtype(dtype, numbers.real.get()), "a small array", "private", True)


def _like(make: Function) -> Function:
    def call(a: Any, *args: Any, **keywords: Any) -> Any:
        model = a.view_of if isinstance(a, SimArray) else contents(a)
        if len(args) + len(keywords) < 1 + (make is _full):
            keywords["dtype"] = model.dtype
        return make(model.shape, *args, **keywords)

    return call


def _zeros(shape: Any, dtype: Any = None) -> SimArray:
    return _full(shape, 0, _dtype(dtype, numbers.real.get()))


def _ones(shape: Any, dtype: Any = None) -> SimArray:
    return _full(shape, 1, _dtype(dtype, numbers.real.get()))


def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return _result(np.eye(_plain(N), _plain(M), _plain(k), _dtype(dtype, numbers.real.get())))


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    bounds = [number(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    if not bounds[2]:
        raise ValueError("np.arange() needs a step other than 0")
    common = common_dtype(bounds)
    return _result(
        np.arange(*_plain(bounds), dtype=_dtype(dtype, common if common.kind == "f" else numbers.INT))
    )


def _sort_in_place(a: SimArray, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    a.fill(_result(np.sort(a.contents(), _plain(axis))))


def _argsort(a: np.ndarray, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> np.ndarray:
    return np.argsort(a, axis, kind="stable")


def _gathered(a: SimArray, indices: SimArray) -> SimArray:
    picks = indices.contents()
    rows = np.empty((*picks.shape, *a.view_of.shape[1:]), a.view_of.dtype)
    for place in np.ndindex(picks.shape):
        rows[place] = a.select(picks[place]).contents()
    return SimArray.holding(rows)


def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = list(map(contents, arrays))
    dtype = functools.reduce(promoted_dtype, (part.dtype for part in parts))
    return _result(np.concatenate([part.astype(dtype) for part in parts], _plain(axis)))


def _matmul(a: Any, b: Any, out: Any = None) -> Any:
    product = _by_numpy(np.matmul, 2)(a, b)
    if out is not None:
        out.fill(product)
    return product if out is None else out


def _part(name: str) -> Function:
    on_numbers = on_each(functions.REPLACED[getattr(np, name)])
    return lambda val: (
        getattr(val, name)
        if is_array(val) and (name == "real" or val.view_of.dtype.kind == "c")
        else on_numbers(val)
    )


def special(function: Function) -> Function:
    """For a translated function of `lang.special`, which takes floats of one type."""

    def call(*args: Any) -> Number:
        dtype = common_dtype(list(map(number, args)))
        dtype = np.promote_types(dtype if dtype.kind == "f" else numbers.real.get(), "f4")
        return number(function(*(number(x).astype(dtype) for x in args))).astype(dtype)

    return on_each(call)


def numerical(function: Function, names: tuple[str, ...], varying: str) -> Function:
    """For a translated function of `lang.numerics`, of which the parameter `varying` may be an array."""

    def call(*args: Any, **keywords: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | keywords
        return elementwise(
            lambda x: function(**given | {varying: number(x).astype(number(x).dtype)}), given[varying]
        )

    return call


#: Each has the function that stands for it, and the parameter that may be an array.
NUMERICAL: dict[Any, tuple[Function, str]] = {
    np.interp: (numerics.interp, "x"),
    np.polyval: (numerics.polyval, "x"),
    np.searchsorted: (numerics.searchsorted, "v"),
}
_REDUCTIONS = "sum prod min max amin amax argmin argmax any all cumsum trace sort".split()
_OF_ONE_MATRIX = "norm det inv cholesky eigh eigvalsh svd".split()
REPLACED: dict[Any, Function] = {
    **{
        function: on_each(functions.REPLACED[function])
        for function in (np.where, np.clip, np.round, np.around, np.angle)
    },
    **{getattr(np, name): _part(name) for name in ("real", "imag")},
    **{getattr(np, name): _by_numpy(getattr(np, name)) for name in _REDUCTIONS},
    **{function: _by_numpy(function, needs_floats=True) for function in (np.mean, np.median)},
    **{function: _by_numpy(function, 2) for function in (np.dot, np.cross, np.outer)},
    **{np.linalg.cross: _by_numpy(np.cross, 2), np.linalg.outer: _by_numpy(np.outer, 2)},
    **{
        getattr(np.linalg, name): _by_numpy(getattr(np.linalg, name), needs_floats=True)
        for name in _OF_ONE_MATRIX
    },
    **{function: _viewing(function) for function in (np.reshape, np.ravel, np.transpose, np.diag)},
    **{np.empty: _empty, np.zeros: _zeros, np.ones: _ones, np.full: _full},
    **{np.empty_like: _like(_empty), np.zeros_like: _like(_zeros), np.ones_like: _like(_ones)},
    np.full_like: _like(_full),
    np.linalg.solve: _by_numpy(np.linalg.solve, 2, needs_floats=True),
    np.argsort: _by_numpy(_argsort),
    np.matmul: _matmul,
    np.concatenate: _concatenate,
    np.array: _array,
    np.asarray: _as_array,
    np.copy: _array,
    np.astype: lambda x, dtype: _array(x, dtype) if _is_sequence(x) else number(x).astype(_dtype(dtype)),
    np.eye: _eye,
    np.identity: lambda n, dtype=None: _eye(n, dtype=dtype),
    np.arange: _arange,
}

_COPYING = "mean argsort dot clip round copy astype ravel".split()
for _name in "sum prod min max argmin argmax any all cumsum trace".split() + _COPYING:
    METHODS[_name] = REPLACED[getattr(np, _name)]
METHODS["reshape"], METHODS["transpose"] = _viewing(np.ndarray.reshape), _viewing(np.ndarray.transpose)
METHODS["flatten"], METHODS["sort"] = _by_numpy(np.ndarray.flatten), _sort_in_place
METHODS["conj"] = METHODS["conjugate"] = on_each(lambda x: x.conjugate())
METHODS["take"] = _gathered
METHODS["searchsorted"] = _by_numpy(lambda a, v, side="left": np.searchsorted(a, v, side), 2)


def _operator(function: Function, order: int = 1) -> Function:
    def apply(*operands: Any) -> Any:
        if not all(is_number(x) or _is_sequence(x) for x in operands):
            return NotImplemented
        is_product = function is operator.matmul
        return (
            REPLACED[np.matmul](*operands[::order])
            if is_product
            else elementwise(function, *operands[::order])
        )

    return apply


def _in_place(function: Function) -> Function:
    def apply(target: SimArray, operand: Any) -> SimArray:
        target.fill(_operator(function)(target, operand))
        return target

    return apply


for _name in "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift divmod".split():
    _function = getattr(operator, f"__{_name}__", divmod)
    METHODS[f"__{_name}__"], METHODS[f"__r{_name}__"] = _operator(_function), _operator(_function, -1)
    METHODS[f"__i{_name}__"] = _in_place(_function)
for _name in "lt le gt ge eq ne neg pos abs invert".split():
    METHODS[f"__{_name}__"] = _operator(getattr(operator, _name))
