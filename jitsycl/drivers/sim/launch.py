"""One simulated launch: makes the arguments and the work-items, and reports what went wrong."""

from __future__ import annotations

import bdb
import collections
import contextvars
import functools
import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.abi import signature as abi
from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import DeviceArray, PipeSpec, Report, array_spec, table_dtype
from jitsycl.abi.source import item_first, kernel_error, signature_of, warn_once
from jitsycl.drivers.sim import functions, numbers, races, scheduler, surprises
from jitsycl.drivers.sim.arrays import SimArray, Space, at_address
from jitsycl.drivers.sim.kernel_api import Cancelled, PipeEnd, Place
from jitsycl.drivers.sim.mirrors import Record, instance
from jitsycl.drivers.sim.numbers import Number
from jitsycl.drivers.sim.translation import Translator
from jitsycl.lang import dtypes, items
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.memory import LocalAccessor, PrivateArray

_SUB_GROUP_SIZE = 8
_NUMPY = f"{np.__path__[0]}/"
#: Gives an argument to the running item.
Maker = Callable[[], object]


def _branch(translate: Translator, arg: abi.TupleArg, parts: Sequence[Maker]) -> Maker:
    if (fields := arg.fields) and not arg.cls:
        return lambda: Record(fields, (part() for part in parts))
    cls = translate(arg.cls or tuple)
    if arg.is_object:
        return lambda: instance(cls, {name: part() for name, part in zip(fields or (), parts, strict=True)})
    if cls is list:
        return lambda: [part() for part in parts]
    return lambda: tuple.__new__(cls, (part() for part in parts))


class Launch:
    def __init__(self, image: KernelImage, size: Shape, local_size: Shape | None, values: abi.Values) -> None:
        assert image.python is not None
        self._image, self._size, self._local_size, self._values = image, size, local_size, values
        self._source, self._signature, self._options = image.python
        self._global = Space("global", self._options.wraparound)
        #: Every global array as (view, whether it is written, its SimArray).
        self._arrays: list[tuple[np.ndarray, bool, SimArray]] = []
        #: A warning that a filter has made an error.
        self._raised: Warning | None = None

    def _global_array(self, view: np.ndarray, name: str, written: bool) -> SimArray:
        self._arrays.append((view, written, SimArray(view, name, self._global)))
        return self._arrays[-1][2]

    def _stop_tracking_the_unwritten(self) -> None:
        written = [byte_bounds(view) for view, is_written, _ in self._arrays if is_written]
        for view, _, array in self._arrays:
            low, high = byte_bounds(view)
            object.__setattr__(array, "_tracked", any(low < end and start < high for start, end in written))

    def _fresh(self, kind: str, shape: Any, dtype: Any, name: str = "") -> SimArray:
        sizes = dtypes.as_shape(shape)
        return SimArray.fresh(
            sizes, functions.as_dtype(dtype), name or f"a {kind} array", kind, self._options.wraparound
        )

    def _private(self, shape: Any, dtype: Any, fill_zeros: Any = False) -> SimArray:
        array = self._fresh("private", shape, dtype)
        if fill_zeros:
            array.fill(0)
        return array

    def _local(self, shape: Any, dtype: Any, name: str = "") -> SimArray:
        made, key = scheduler.current().group.arrays, name or scheduler.call_path()
        if key not in made:
            made[key] = self._fresh("local", shape, dtype, name)
        return made[key]

    def _replacements(self) -> dict[int, Any]:
        known: dict[int, Any] = {id(PrivateArray): self._private, id(LocalAccessor): self._local}
        hidden = list(
            zip(self._image.hidden, map(int, self._values[self._image.first_hidden :]), strict=True)
        )
        report = next(
            (at_address(at, numbers.INT, [Report.LOG]) for (kind, _), at in hidden if kind == "report"), None
        )
        for (kind, index), address in hidden:
            resource = self._source.resources[index] if kind == "resource" else None
            if isinstance(resource, PipeSpec):
                known[id(resource)] = PipeEnd(
                    resource, address, lambda: report is not None and bool(report[Report.CANCELLED])
                )
            elif isinstance(resource, DeviceArray):
                view = at_address(address, *array_spec(resource)[:3])
                is_written = index in self._image.resources_written
                known[id(resource)] = self._global_array(view, "a captured js.Array", is_written)
            elif resource is not None:
                name = "a captured NumPy array" if isinstance(resource, np.ndarray) else "a device global"
                view = at_address(address, table_dtype(resource.dtype, True), resource.shape)
                known[id(resource)] = self._global_array(view, name, index in self._image.resources_written)
        return known

    def _leaf(self, translate: Translator, leaf: abi.Leaf) -> Maker:
        name, arg, position = leaf
        given: Sequence[Any] = self._values[position : position + abi.value_count(arg)]
        if isinstance(arg, abi.LocalArg):
            return functools.partial(self._local, given[1:], arg.dtype, name)
        if isinstance(arg, abi.ArrayArg):
            strides = [stride * arg.dtype.itemsize for stride in given[1 + arg.ndim :]]
            view = at_address(given[0], arg.dtype, given[1 : 1 + arg.ndim], strides)
            value: Any = self._global_array(view, name, position in self._image.written)
        elif isinstance(arg, abi.ScalarArg):
            is_real = arg.python and arg.dtype.kind in "fc"
            dtype = dtypes.python_dtype(arg.dtype.kind, numbers.real.get()) if is_real else arg.dtype
            value = Number(dtype.type(complex(*given) if len(given) == 2 else given[0]), arg.python)
        else:
            assert isinstance(arg, abi.ConstArg)
            value = translate(arg.value)
        return lambda: value

    def _groups(self, body: Callable[[Place], None]) -> Iterator[list[scheduler.WorkItem]]:
        size, local = self._size, self._local_size or [1] * len(self._size)
        counts = [whole // part for whole, part in zip(size, local, strict=True)]
        width, count = self._options.sub_group_size or _SUB_GROUP_SIZE, int(np.prod(local))
        for group_id in np.ndindex(*counts):
            team, sub_teams = scheduler.Team(), collections.defaultdict(scheduler.Team)  # type: ignore[var-annotated]
            for position, local_id in enumerate(np.ndindex(*local)):
                ids = tuple(g * n + i for g, n, i in zip(group_id, local, local_id, strict=True))
                place = Place(items.Item(size, ids))
                if self._local_size:
                    group = items.Group(size, local, counts, group_id)
                    place = Place(
                        items.NdItem(items.Item(size, ids), items.Item(local, local_id), group),
                        get_group=Place(group, team),
                        get_sub_group=Place(
                            items.SubGroup(position, count, width), sub_teams[position // width]
                        ),
                    )
                scheduler.WorkItem(ids, team, sub_teams[position // width]).run = functools.partial(
                    body, place
                )
            yield team.members

    def _simulate(self) -> None:
        translate, function = Translator(self._replacements()), self._source.function
        kernel, signature = translate(function), signature_of(function)
        takes_item = self._signature.takes_item
        leaf, branch = functools.partial(self._leaf, translate), functools.partial(_branch, translate)
        makers = abi.rebuild(
            self._signature.args, leaf, branch, item_first(function, list(signature.parameters))[takes_item:]
        )
        self._stop_tracking_the_unwritten()

        def body(place: Place) -> None:
            scheduler.current().item = place
            values = item_first(function, [place] * takes_item + [make() for make in makers])
            bound = inspect.BoundArguments(signature, dict(zip(signature.parameters, values, strict=True)))
            kernel(*bound.args, **bound.kwargs)

        scheduler.run(self._groups(body))

    def _warn(self, message: str, filename: str, line: int) -> None:
        name = self._source.function.__name__
        self._raised = warn_once(self._image.warned, name, message, filename, line) or self._raised

    def run(self) -> None:
        contextvars.copy_context().run(self._run)
        if self._raised:
            raise self._raised

    def _run(self) -> None:
        numbers.real.set(np.dtype(self._options.real))
        numbers.in_numba.set(self._options.numba_integers)
        surprises.warn.set(self._warn)
        try:
            with np.errstate(all="ignore"):
                self._simulate()
        except scheduler.ItemFailed as failure:
            error = failure.__cause__
            assert error is not None
            if isinstance(error, bdb.BdbQuit):
                raise error from None
            if not isinstance(error, Cancelled):
                frames = [
                    f
                    for f in traceback.extract_tb(error.__traceback__)
                    if not (races.is_ours(f.filename) or f.filename.startswith(_NUMPY))
                ]
                filename, line = (frames[-1].filename, frames[-1].lineno or 0) if frames else failure.place
                kind = error.kind if isinstance(error, races.Fault) else type(error).__name__
                raise kernel_error(
                    self._source.function.__name__, kind, str(error), filename, line, failure.ids
                ) from error
