"""The kernel that calls a generalized ufunc's function once for each index of the loop dimensions."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.abi.ufuncs import Form
from jitsycl.kernels.kernel import Kernel, for_any_size, kernel
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.view import View, viewed

_MAX_AXES = 3  # of a range


class CoreLoops:
    """Only the number of loop dimensions is in the code, and never a length."""

    def __init__(
        self, body: Callable[..., object], name: str, parameters: Sequence[str], form: Form, fastmath: Any
    ) -> None:
        self._body, self._name, self._parameters = body, name, parameters
        self._form, self._fastmath = form, fastmath
        self._kernels: dict[tuple[int, tuple[bool, ...]], Kernel] = {}

    def _argument(self, number: int, index: str, is_array: bool) -> str:
        name, is_boxed = self._parameters[number], number in self._form.boxed
        if is_array:
            return f"{name}[{index}{', None' * is_boxed}]"
        return f"_array_(({name},))" if is_boxed else name

    def _kernel(self, ndim: int, are_arrays: tuple[bool, ...]) -> Kernel:
        """It has the function's name and parameters, so that errors and profiles show those."""
        ids, folded = [f"_id{axis}_" for axis in range(ndim)], max(0, ndim - _MAX_AXES)
        lines = [f"{name} = _item_.get_id({axis})" for axis, name in enumerate(ids[folded:])]
        # The range's first axis stands for all the leading ones.
        for axis in range(folded, 0, -1):
            size = f"{self._parameters[are_arrays.index(True)]}.shape[{axis}]"
            lines.append(f"{ids[axis - 1]}, {ids[axis]} = _divmod_({ids[axis]}, {size})")
        args = (self._argument(n, ", ".join(ids), is_array) for n, is_array in enumerate(are_arrays))
        text = "\n    ".join(
            [f"def loop(_item_, {', '.join(self._parameters)}):", *lines, f"_body_({', '.join(args)})"]
        )
        scope: dict[str, Any] = {
            "__name__": __name__,
            "_body_": self._body,
            "_array_": np.array,
            "_divmod_": divmod,
        }
        exec(compile(text, "<guvectorize>", "exec"), scope)
        function = scope.pop("loop")
        function.__name__ = function.__qualname__ = self._name
        function.__code__ = function.__code__.replace(co_name=self._name)
        return for_any_size(kernel(function, fastmath=self._fastmath))

    def launch(self, queue: Queue, shape: Shape, args: Sequence[object]) -> None:
        """Each array's first axes are `shape`, which has at least one."""
        if math.prod(shape) >= INDEX_LIMIT:
            axis = shape.index(max(shape))
            for half in range(shape[axis] // 2), range(shape[axis] // 2, shape[axis]):
                part = operator.itemgetter((*[slice(None)] * axis, slice(half.start, half.stop)))
                pieces = [viewed(x, part) if isinstance(x, View) else x for x in args]
                self.launch(queue, (*shape[:axis], len(half), *shape[axis + 1 :]), pieces)
            return
        key = len(shape), tuple(isinstance(x, View) for x in args)
        if key not in self._kernels:
            self._kernels[key] = self._kernel(*key)
        leading = max(1, len(shape) - _MAX_AXES + 1)
        self._kernels[key][math.prod(shape[:leading]), *shape[leading:]].on(queue)(*args)
