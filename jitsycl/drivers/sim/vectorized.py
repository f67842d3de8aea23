"""Calls of the functions that `vectorize` and `guvectorize` make. The compiler has refused wrong ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.abi import ufuncs
from jitsycl.abi.source import Helper
from jitsycl.abi.ufuncs import Declared, Form
from jitsycl.drivers.sim import ndarrays, numbers
from jitsycl.drivers.sim.arrays import SimArray, is_array
from jitsycl.drivers.sim.numbers import Number, is_number, number
from jitsycl.errors import InvalidValueError
from jitsycl.lang.dtypes import numba_dtype


def _dtype_of(value: Any) -> np.dtype:
    return value.view_of.dtype if isinstance(value, SimArray) else number(value).dtype


def _input(value: Any) -> Any:
    """A number or an array."""
    if is_number(value):
        return number(value)
    return value if isinstance(value, SimArray) else SimArray.holding(ndarrays.contents(value))


class Ufunc:
    def __init__(self, helper: Helper, translate: Callable[[Any], Any]) -> None:
        assert helper.form is not None
        self._helper, self._translate = helper, translate
        self._form: Form = helper.form
        self.__name__ = helper.function.__name__

    def __call__(self, *args: Any, out: Any = None) -> Any:
        total = len(self._form.cores) or self._form.nin + 1
        given = [*args, *(out if isinstance(out, tuple) else [out]), *[None] * total][:total]
        # Read here, as it is switched off for each element of an array.
        widens = self._helper.is_numba or numbers.in_numba.get()
        if self._form.cores:
            return self._generalized(given, widens)
        on_each = ndarrays.on_each(lambda *inputs: self._on_numbers(list(map(number, inputs)), widens))
        return on_each(*given[:-1], out=given[-1])

    def _signature(self, inputs: Sequence[Any]) -> Declared:
        if not self._helper.signatures:
            return None, (None,) * (len(self._form.cores) or self._form.nin)
        given = [
            ufuncs.WEAK.get(x.dtype.kind, x.dtype) if isinstance(x, Number) and x.python else _dtype_of(x)
            for x in inputs
        ]
        return ufuncs.first_safe(self.__name__, self._helper.signatures, given, numbers.real.get())

    def _in_kernel(self, declared: np.dtype | None, given: np.dtype) -> np.dtype:
        if declared is None:
            return given
        return numba_dtype(declared, given, numbers.real.get()) if self._helper.is_numba else declared

    def _converted(self, value: Any, declared: np.dtype | None) -> Any:
        dtype = self._in_kernel(declared, _dtype_of(value))
        if isinstance(value, Number):
            return value if declared is None else value.astype(dtype)
        return value if dtype == _dtype_of(value) else SimArray.holding(ndarrays.contents(value, dtype))

    def _run(self, args: Sequence[Any], widens: bool) -> Any:
        token = numbers.in_numba.set(widens)
        try:
            return self._translate(self._helper.function)(*args)
        finally:
            numbers.in_numba.reset(token)

    def _on_numbers(self, inputs: list[Number], widens: bool) -> Number:
        declared, types = self._signature(inputs)
        result = number(self._run(list(map(self._converted, inputs, types)), widens))
        # As in `x if x > 0 else 0`, where compiled code gives the literal the type of the other branch.
        if declared is None and result.literal:
            return result
        return result.astype(self._in_kernel(declared, result.dtype))

    def _lengths(self, given: list[Any]) -> dict[str | int, int]:
        form = self._form
        shapes = {n: x.view_of.shape for n, x in enumerate(given) if is_array(x)}
        for n in form.boxed:
            if shapes.get(n, (1,)) != (1,):
                raise ValueError(f"{self.__name__}()'s {form.role(n)} needs a length of 1, got {shapes[n]}")
        try:
            return ufuncs.core_lengths(self.__name__, form, shapes)
        except InvalidValueError as error:
            raise ValueError(str(error)) from None

    def _generalized(self, args: list[Any], widens: bool) -> Any:
        form = self._form
        given = [x if form.is_written(n) else _input(x) for n, x in enumerate(args)]
        lengths, inputs = self._lengths(given), given[: form.nin]
        passed = []
        for n, (value, declared) in enumerate(zip(given, self._signature(inputs)[1], strict=True)):
            if not form.is_written(n):
                value = self._converted(value, declared)
                value = SimArray.holding(ndarrays.contents((value,))) if n in form.boxed else value
            elif value is None:
                samples = [
                    x if isinstance(x, Number) else Number(_dtype_of(x).type(0), False) for x in inputs
                ]
                dtype = self._in_kernel(declared, numbers.common_dtype(samples))
                shape = tuple(lengths[dimension] for dimension in form.cores[n]) or (1,)
                value = SimArray.fresh(shape, dtype, "a small array", "private", True)
            elif n in form.boxed and not is_array(value):
                value = value.select(None)
            passed.append(value)
        self._run(passed, widens)
        results = [
            passed[n][0] if given[n] is None and not form.cores[n] else passed[n]
            for n in range(form.nin, len(given))
        ]
        return tuple(results) if len(results) > 1 else results[0] if results else None
