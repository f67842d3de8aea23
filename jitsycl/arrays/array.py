"""Arrays in device, shared or host memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jitsycl.abi.driver import DLPACK_CPU
from jitsycl.arrays import eager
from jitsycl.arrays.arithmetic import Arithmetic
from jitsycl.errors import InvalidIndexError, InvalidStateError, InvalidTypeError, InvalidValueError
from jitsycl.fusion import indexing
from jitsycl.fusion.views import sliced, sliced_again
from jitsycl.lang import dtypes
from jitsycl.lang.dtypes import ArrayLike, DTypeLike, Shape, ShapeLike
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue, current_queue
from jitsycl.runtime.interop import exporting
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, viewed

if TYPE_CHECKING:
    import dpctl


def _protocol(name: str) -> property:
    return property(lambda self: exporting.protocol(self._view, name))


class Array(Arithmetic):
    """An array in a device's memory. Make one with `js.asarray`, `js.empty`, `js.zeros` and their like.

    Kernels use it where it is, and work on it runs in the order in which it was started. Indexing gives
    views, as in NumPy. Assignment, arithmetic and methods such as `sum` run on the device, one by one:
    `@js.dpjit` fuses them. Comparisons, printing, NumPy's functions, and arithmetic with an array or a
    scalar of NumPy's use a copy on the host.

    Unlike in NumPy, a single element such as `a[0]` is a view too, which shows later changes. `a[0].item()`
    gives a number. So swap two elements with `a[0], a[1] = a[1].item(), a[0].item()`.

    Example:
        >>> a = js.arange(6, dtype="int32").reshape(2, 3)
        >>> a[:, 0] = 10
        >>> a += 1
        >>> a.numpy()
        array([[11,  2,  3],
               [11,  5,  6]], dtype=int32)
    """

    def __init__(self, view: View, is_element: bool = False) -> None:
        if type(view) is not View:
            raise InvalidTypeError("make an Array with js.asarray(values), js.zeros(shape) or their like")
        #: The second says that integers alone picked it, so that NumPy would have given a number.
        self._view, self._is_element = view, is_element

    @property
    def read_only(self) -> bool:
        """Whether its owner, another library, forbids writing to it."""
        return self._view.read_only

    @property
    def dtype(self) -> np.dtype:
        """The type of its elements."""
        return self._view.dtype

    @property
    def shape(self) -> Shape:
        """Its length along each axis."""
        return self._view.shape

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next, along each axis."""
        return self._view.strides

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self._view.shape)

    @property
    def size(self) -> int:
        """How many elements it has."""
        return self._view.size

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._view.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all its elements."""
        return self._view.nbytes

    @property
    def is_contiguous(self) -> bool:
        """Whether its elements lie in C order with no gaps."""
        return self._view.layout.is_contiguous

    @property
    def usm(self) -> str:
        """Its kind of memory: "device", "shared" or "host". The host can read the last two directly."""
        return self._view.memory.kind

    @property
    def device(self) -> Device:
        """The `Device` that it was allocated for."""
        return self._view.device

    @property
    def context(self) -> Context:
        """The `Context` that owns its memory."""
        return self._view.context

    @property
    def queue(self) -> Queue:
        """Where work on this array goes, unless another queue is chosen."""
        return self._view.queue

    def __getitem__(self, index: object) -> Array:
        """A view, by integers, slices, None, `...` or a field's name. It is 0-D for a single element.

        With an array of integers or a mask, it is a copy. A mask waits, to learn the result's size.
        """
        if isinstance(index, str):
            if index not in (self.dtype.names or ()):
                raise InvalidIndexError(f"no field {index!r} in dtype {self.dtype}")
            return Array(viewed(self._view, lambda array: array[index]))
        if (parts := eager.basic_index(index)) is None:
            return Array(eager.evaluate(indexing.get, self, index))
        view = sliced(self._view, parts)
        return Array(view, is_element=not view.shape and ... not in parts)

    def __setitem__(self, index: object, values: ArrayLike) -> None:
        """The values are converted and broadcast as NumPy does."""
        if isinstance(index, str):
            eager.assign(self[index]._view, values)  # noqa: SLF001
        elif (parts := eager.basic_index(index)) is not None:
            eager.assign(sliced_again(self._view, parts), values)
        else:
            eager.change(indexing.put, self._view, index, values)

    def _of(self, view: View) -> Array:
        return Array(view)

    def reshape(self, *shape: ShapeLike) -> Array:
        """View it with another shape.

        Args:
            shape: The lengths, as a tuple or one by one. One may be -1.

        Returns:
            A view of the same memory.

        Raises:
            InvalidValueError: The size differs, or NumPy would have to copy. Use `a.copy().reshape(...)`.
        """
        try:
            layout = self._view.as_numpy().reshape(*shape or [()], copy=False)
        except ValueError as error:
            raise InvalidValueError(
                f"cannot view shape {self.shape}, strides {self.strides} as {shape}: {error}"
            ) from None
        return Array(self._view.with_layout_of(layout))

    def transpose(self, *axes: ShapeLike) -> Array:
        """View it with its axes in another order.

        Args:
            axes: That order, as a tuple or one by one. By default, the reverse.

        Returns:
            A view of the same memory. `js.algorithms.transpose` makes a contiguous copy.

        Raises:
            ValueError: `axes` does not name each axis once.
        """
        return Array(viewed(self._view, lambda array: array.transpose(*axes)))

    @property
    def T(self) -> Array:
        """A view with its axes reversed."""
        return self.transpose()

    def view(self, dtype: DTypeLike | None = None) -> Array:
        """View the same bytes as another dtype.

        Args:
            dtype: By default, its own.

        Returns:
            A view of the same memory.

        Raises:
            InvalidValueError: Its last axis cannot be cut into such elements.
        """
        chosen = dtypes.as_dtype(self.dtype if dtype is None else dtype)
        try:
            return Array(viewed(self._view, lambda array: array.view(chosen)))
        except InvalidStateError:
            raise
        except ValueError as error:
            raise InvalidValueError(
                f"cannot view {self.dtype} of shape {self.shape} as {dtype}: {error}"
            ) from None

    def copy(self) -> Array:
        """Copy it on its device. This does not wait.

        Returns:
            A contiguous array in the same kind of memory.

        Raises:
            OutOfMemoryError: There is no room for it.
        """
        return Array(copies.packed_copy(self._view, self.usm, self.queue))

    def numpy(self) -> np.ndarray:
        """Copy it to the host, after earlier work on it.

        Returns:
            A new NumPy array.

        Raises:
            KernelError: That earlier work failed.
            InvalidStateError: It has been freed.
        """
        return copies.to_host(self._view)

    def host_view(self) -> np.ndarray:
        """Use shared or host memory from NumPy with no copy, after earlier work on it.

        Wait for any later work before touching the view again. While it exists, neither
        `js.free` nor closing the context takes its memory away.

        Returns:
            A NumPy array over the same memory.

        Raises:
            InvalidValueError: It is in device memory.
        """
        return self._view.on_host()

    def item(self) -> object:
        """Read an array of one element.

        Returns:
            A Python number, or a tuple for a record.

        Raises:
            ValueError: It has more elements, or none.
        """
        return self.numpy().item()

    def tolist(self) -> object:
        """Copy it to the host as Python objects.

        Returns:
            Nested lists of numbers, as NumPy gives them.
        """
        return self.numpy().tolist()

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return (
            np.asarray(self.host_view(), dtype, copy=False)
            if copy is False
            else np.asarray(self.numpy(), dtype)
        )

    __sycl_usm_array_interface__ = _protocol("__sycl_usm_array_interface__")
    __usm_ndarray__ = _protocol("__usm_ndarray__")
    __cuda_array_interface__ = _protocol("__cuda_array_interface__")

    @property
    def sycl_queue(self) -> dpctl.SyclQueue:
        """The `dpctl.SyclQueue` that dpnp's views of it use. Like taking one, this waits for earlier work."""
        return exporting.protocol(self._view, "sycl_queue")

    def __dir__(self) -> list[str]:
        """Without the protocols, so that a debugger which reads every attribute hands nothing out."""
        return [name for name in super().__dir__() if name not in exporting.PROTOCOLS]

    def __dlpack_device__(self) -> tuple[int, int]:
        return exporting.dlpack_device(self._view)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) == DLPACK_CPU:
            if self.usm == "device" and copy is False:
                raise BufferError('the host cannot read device memory without a copy: allocate usm="shared"')
            host = self.numpy() if copy or self.usm == "device" else self.host_view()
            return host.__dlpack__(max_version=max_version)
        if dl_device is not None and tuple(dl_device) != (own := self.__dlpack_device__()):
            raise BufferError(f"this array is on DLPack device {own}, and cannot be exported to {dl_device}")
        return exporting.to_dlpack((self.copy() if copy else self)._view, stream, max_version)  # noqa: SLF001

    def __reduce__(self) -> tuple[object, ...]:
        """Its values go, and arrive on the other process's current device."""
        return unpickled, (self.numpy(), self.usm)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __complex__(self) -> complex:
        return complex(self.numpy().item())

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidTypeError("a 0-D array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[n] for n in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.numpy()[()], spec) if spec else str(self)

    def __str__(self) -> str:
        return repr(self) if self._view.is_gone else str(self.numpy())

    def __repr__(self) -> str:
        return repr(self._view)


def unpickled(values: np.ndarray, usm: str) -> Array:
    """Pickles name this function, so its name and parameters must stay."""
    queue = current_queue()
    return Array(
        copies.from_host(values, usm if queue.device.has(f"usm_{usm}_allocations") else "device", queue)
    )
