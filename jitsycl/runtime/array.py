"""Arrays in device, shared or host memory. They are storage, not a second NumPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from jitsycl.abi.signature import ArrayArg
from jitsycl.errors import InvalidIndexError, InvalidStateError, InvalidTypeError, InvalidValueError
from jitsycl.lang import dtypes
from jitsycl.runtime import sharing
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.layout import WIDEST_ALIGNMENT, layout_of
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import Queue, refuse_while_recording


def address_of(array: np.ndarray[Any, Any]) -> int:
    return int(array.__array_interface__["data"][0])


class _Described:
    """Lets NumPy look at an address. It keeps `owner` alive for as long as NumPy needs it."""

    def __init__(self, array: Array, owner: Any = None) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (array._address or 64, array.read_only),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"V{array.itemsize}",
        }


def _protocol(name: str) -> property:
    return property(lambda array: sharing.protocol(array, name))


def _absent(name: str, alternative: str, arguments: str = "") -> property:
    """An `AttributeError` also sends `np.sum(a)` and its like on to a host copy."""

    def refuse(array: Array) -> None:
        raise AttributeError(
            f"an Array has no .{name}(): use .numpy().{name}({arguments}) for a host copy, or {alternative}"
        )

    return property(refuse)


def _in_place(ufunc: np.ufunc, symbol: str) -> Callable[[Array, Any], Any]:
    def operator(array: Array, other: Any) -> Any:
        if array._is_element:  # as in NumPy, `x = a[0]` and `x += 1` leave `a` alone
            return ufunc(array.numpy(), other)
        Array._update(ufunc, symbol, array, other)
        return array

    return operator


class Array:
    """Make one with `js.asarray`, `js.empty`, `js.zeros` and their like."""

    #: Set once another library has asked for it, and lends the memory for as long as this array lives.
    _described: Any = None
    #: Whether integers alone picked it, so that NumPy would have given a number.
    _is_element = False
    #: The in-place operators and converting assignment need kernels, so `kernels.updates` supplies them.
    _update: ClassVar[Callable[[np.ufunc, str, Array, Any], None]]
    _convert: ClassVar[Callable[[Array, Array], None]]

    def __init__(
        self,
        memory: Memory,
        context: Context,
        device: Device,
        queue: Queue | None,
        address: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        read_only: bool = False,
    ) -> None:
        self._memory, self._address = memory, address
        self._queue = queue  # None: whichever is the device's default at the time
        self.context, self.device, self._read_only = context, device, read_only
        self._layout = layout = layout_of(dtype, shape, strides, address % WIDEST_ALIGNMENT, read_only)
        self._dtype, self._shape, self._strides = dtype, shape, layout.strides
        #: Equal for arrays that a launch takes alike, and quick to hash.
        self._identity = f"{layout.key}@{address}"

    @property
    def read_only(self) -> bool:
        return self._read_only

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._strides

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def usm(self) -> str:
        """ "device", "shared" or "host"."""
        return self._memory.kind

    @property
    def queue(self) -> Queue:
        """Where work on this array goes, unless another queue is chosen."""
        queue = self._queue
        if queue is None or queue._closed:
            queue = self.device.default_queue
            if queue.context is not self.context:
                queue = self._queue = Queue(self.device, self.context)
        return queue

    @property
    def is_contiguous(self) -> bool:
        return self._layout.is_contiguous

    @functools.cached_property
    def _argument(self) -> tuple[ArrayArg, tuple[int, ...]]:
        """Its type and its words in a launch."""
        if self._layout.argument is None:
            raise InvalidValueError(
                f"a kernel needs aligned elements at whole strides, got strides {self._strides}"
            )
        return self._layout.argument, (self._address, *self._layout.words)

    def _check_usable(self) -> None:
        self.context._state.schedule.check_open()
        if self._memory.freed:
            raise InvalidStateError("this array's memory has been freed")

    def _as_numpy(self, owner: Any = None) -> np.ndarray[Any, Any]:
        """The same addresses as a NumPy array. For device memory, only its layout may be used."""
        return np.asarray(_Described(self, owner)).view(self._dtype)

    def _like(
        self,
        address: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        strides: Any = None,
        frozen: bool = False,
    ) -> Array:
        self._check_usable()
        home = self._memory, self.context, self.device, self._queue
        return Array(*home, address, dtype, shape, strides, self._read_only or frozen)

    def _with_layout_of(self, view: np.ndarray[Any, Any]) -> Array:
        return self._like(address_of(view), view.dtype, view.shape, view.strides)

    def __getitem__(self, index: Any) -> Array:
        """A view, which is 0-D for a single element."""
        if isinstance(index, str):
            if index not in (self._dtype.names or ()):
                raise InvalidIndexError(f"no field {index!r} in dtype {self._dtype}")
            return self._with_layout_of(self._as_numpy()[index])
        parts = []
        for part in index if isinstance(index, tuple) else (index,):
            is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
            if not (is_integer or part is None or part is ... or isinstance(part, slice)):
                raise InvalidTypeError(
                    "an Array takes integers, slices, None and ... as indices, got "
                    f"{type(part).__name__}: use .numpy() first"
                )
            parts.append(part)
        try:
            # The ellipsis keeps NumPy from reading a single element.
            view = self._with_layout_of(self._as_numpy()[(*parts, *([] if ... in parts else [...]))])
        except IndexError as error:
            raise InvalidIndexError(str(error)) from None
        view._is_element = not view._shape and ... not in parts
        return view

    def __setitem__(self, index: Any, values: Any) -> None:
        from jitsycl.runtime import transfer

        transfer.assign(self[index], values)

    def reshape(self, *shape: Any) -> Array:
        """A view with another shape. Raises where NumPy would have to copy."""
        try:
            view = np.reshape(self._as_numpy(), shape[0] if len(shape) == 1 else shape, copy=False)
        except ValueError as error:
            raise InvalidValueError(
                f"cannot view shape {self._shape}, strides {self._strides} as {shape}: {error}"
            ) from None
        return self._with_layout_of(view)

    def transpose(self, *axes: Any) -> Array:
        return self._with_layout_of(self._as_numpy().transpose(*axes))

    @property
    def T(self) -> Array:
        return self.transpose()

    def view(self, dtype: Any = None) -> Array:
        """The same bytes as another dtype."""
        try:
            return self._with_layout_of(
                self._as_numpy().view(dtypes.as_dtype(self._dtype if dtype is None else dtype))
            )
        except InvalidStateError:
            raise
        except ValueError as error:
            raise InvalidValueError(
                f"cannot view {self._dtype} of shape {self._shape} as {dtype}: {error}"
            ) from None

    def copy(self) -> Array:
        """A contiguous copy on the same device."""
        from jitsycl.runtime import allocation, transfer

        duplicate = allocation.empty(self._shape, self._dtype, usm=self.usm, queue=self.queue)
        transfer.memcpy_async(duplicate, self)
        return duplicate

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host, after earlier work on this array."""
        from jitsycl.runtime import transfer

        result = np.empty(self._shape, self._dtype)
        transfer.memcpy(result, self)
        return result

    def host_view(self) -> np.ndarray[Any, Any]:
        """Shared or host memory as a NumPy array, with no copy, after earlier work on it.

        Wait for any later work before touching the view again. While it exists, neither
        `js.free` nor closing the context takes its memory away.
        """
        self._check_usable()
        refuse_while_recording()
        if self.usm == "device":
            raise InvalidValueError('the host cannot read device memory: use .numpy(), or usm="shared"')
        self._wait(writing=True)
        return self._as_numpy(owner=self._memory.lend())

    def _wait(self, writing: bool) -> None:
        """Until the host could read, or write, its memory."""
        schedule, memory = self.context._state.schedule, self._memory
        with schedule.lock:
            pending = memory.hazards(writing)
        for event in memory.foreign.pending() if memory.foreign else ():
            event.wait()
        schedule.wait(pending, lanes=[memory.writer._lane] if memory.writer else ())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(
            self.host_view() if copy is False else self.numpy(),
            dtype=dtype,
            copy=False if copy is False else None,
        )

    __sycl_usm_array_interface__ = _protocol("__sycl_usm_array_interface__")
    __usm_ndarray__ = _protocol("__usm_ndarray__")
    __cuda_array_interface__ = _protocol("__cuda_array_interface__")

    def __dir__(self) -> list[str]:
        """Without the protocols, so that a debugger which reads every attribute hands nothing out."""
        return [name for name in super().__dir__() if name not in sharing.PROTOCOLS]

    def __dlpack_device__(self) -> tuple[int, int]:
        return sharing.dlpack_device(self)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return sharing.to_dlpack(self, stream, max_version, dl_device, copy)

    @property
    def sycl_queue(self) -> Any:
        """The `dpctl.SyclQueue` that dpnp's views of it use. Like taking one, this waits for earlier work."""
        return sharing.protocol(self, "sycl_queue")

    def __reduce__(self) -> tuple[Any, ...]:
        """Its values go, and arrive on the other process's current device."""
        from jitsycl.runtime import allocation

        return allocation.unpickled, (self.numpy(), self.usm)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Array:
        return self.copy()

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __eq__(self, other: object) -> Any:
        """On the host, element by element. Comparing identities would make `a[0] == 1` quietly false."""
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    def __lt__(self, other: object) -> Any:
        return self.numpy() < other

    def __le__(self, other: object) -> Any:
        return self.numpy() <= other

    def __gt__(self, other: object) -> Any:
        return self.numpy() > other

    def __ge__(self, other: object) -> Any:
        return self.numpy() >= other

    __iadd__ = _in_place(np.add, "+=")
    __isub__ = _in_place(np.subtract, "-=")
    __imul__ = _in_place(np.multiply, "*=")
    __itruediv__ = _in_place(np.divide, "/=")
    __ifloordiv__ = _in_place(np.floor_divide, "//=")
    __imod__ = _in_place(np.remainder, "%=")
    __ipow__ = _in_place(np.power, "**=")
    __imatmul__ = _in_place(np.matmul, "@=")
    __ilshift__ = _in_place(np.left_shift, "<<=")
    __irshift__ = _in_place(np.right_shift, ">>=")
    __ixor__ = _in_place(np.bitwise_xor, "^=")
    __iand__ = _in_place(np.bitwise_and, "&=")
    __ior__ = _in_place(np.bitwise_or, "|=")

    sum = _absent("sum", "js.algorithms.sum(a)")
    min = _absent("min", "js.algorithms.min(a)")
    max = _absent("max", "js.algorithms.max(a)")
    mean = _absent("mean", "js.algorithms.sum(a) / a.size")
    astype = _absent("astype", "js.asarray(a, dtype)", "dtype")

    __hash__ = None  # type: ignore[assignment]

    def __len__(self) -> int:
        if not self._shape:
            raise InvalidTypeError("a 0-D array has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[n] for n in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.numpy()[()], spec) if spec else str(self)

    def __str__(self) -> str:
        return repr(self) if self._memory.freed or self.context.closed else str(self.numpy())

    def __repr__(self) -> str:
        state = "freed " * (self._memory.freed or self.context.closed)
        return f"<{state}Array {self._shape} {self._dtype} in {self.usm} memory of {self.device.name}>"
