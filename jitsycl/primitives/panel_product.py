"""Matrix products on a CPU, in tiles that stay in its registers.

A group's items are the lanes of a vector, and each has one column of it. The right matrix is first copied
into panels one vector wide, so that it is read in order whatever its strides.
"""

import math
from typing import Any

import numpy as np

from jitsycl.kernels.autotune import Config, autotune
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.memory import Const
from jitsycl.lang.numerics import fma
from jitsycl.lang.ranges import NdRange
from jitsycl.primitives import cutting
from jitsycl.runtime.contexts.recording import not_recording
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.transfers import fills
from jitsycl.runtime.view import View, allocate

_LANES = cutting.VECTOR_WIDTH
#: A group's block of the result, in rows and in vectors. Every tile divides it.
_ROWS, _VECTORS = 24, 4
#: Which fits best depends on the number and the width of the registers. All give the same bits.
_TILES = [{"rows": rows, "vectors": vectors} for rows, vectors in ((6, 4), (6, 2), (6, 1))]
#: Of one column, in one launch. A group's panels then stay in the second-level cache for the next group.
_DEPTH_BYTES = 4096
#: The side of the matrices on which the tiles are timed.
_TRIAL = 384

_tiles: dict[tuple[str, np.dtype], Config] = {}


def suits(shape: Shape, depth: int) -> bool:
    """A smaller or thinner product would leave most of each tile idle."""
    return shape[-2] >= 6 and shape[-1] >= _LANES and math.prod(shape) >= 4096 and depth >= 16


@kernel(wraparound=False)
def _pack(item: Any, b: Any, panels: Any) -> None:
    """The last panels are filled up with zeros."""
    batch, start, lane = item.get_global_id(0), item.get_global_id(1) * _LANES, item.get_global_id(2)
    for panel in range(panels.shape[1]):
        column = panel * _LANES + lane
        for k in range(start, min(start + _LANES, b.shape[1])):
            panels[batch, panel, k * _LANES + lane] = b[batch, k, column] if column < b.shape[2] else 0


@kernel(wraparound=False)
def _multiply(
    item: Any, a: Any, panels: Any, out: Any, start: int, stop: int, rows: Const, vectors: Const
) -> None:
    """Add the terms from `start` to `stop`. Rows beyond the last repeat it, and are not stored."""
    batch, lane, (_, height, width) = item.get_global_id(0), item.get_local_id(2), out.shape
    left, right = a[batch], panels[batch if len(panels) > 1 else 0]
    first_row, first_panel = item.get_group().get_group_id(2) * _ROWS, item.get_global_id(1) * _VECTORS
    for panel in range(first_panel, min(first_panel + _VECTORS, -(-width // _LANES)), vectors):
        for top in range(first_row, min(first_row + _ROWS, height), rows):
            tile = np.zeros((rows, vectors), out.dtype)
            for k in range(start, stop):
                for r in range(rows):
                    factor = left[min(top + r, height - 1), k]
                    for v in range(vectors):
                        tile[r, v] = fma(factor, right[panel + v, k * _LANES + lane], tile[r, v])
            for r in range(rows):
                for v in range(vectors):
                    column = (panel + v) * _LANES + lane
                    if top + r < height and column < width:
                        out[batch, top + r, column] = tile[r, v] + (
                            out[batch, top + r, column] if start else 0
                        )


def _space(shape: Shape) -> NdRange:
    count, height, width = shape
    return NdRange((count, -(-width // (_VECTORS * _LANES)), -(-height // _ROWS) * _LANES), (1, 1, _LANES))


def _best_tile(device: Device, dtype: np.dtype) -> Config:
    """Trials on the user's own product could take minutes, and in their context would wait for its work."""
    if (key := (device.name, dtype)) not in _tiles:
        with not_recording(), Queue(device, Context(device)) as queue:
            a, out = (allocate((1, _TRIAL, _TRIAL), dtype, "device", queue) for _ in range(2))
            fills.fill(a, 1, queue=queue)
            panels = a.at(a.address, dtype, (1, _TRIAL // _LANES, _TRIAL * _LANES))
            tuned = autotune(*_TILES)(_multiply)
            tuned[_space(out.shape)].on(queue)(a, panels, out, 0, _TRIAL)
        _tiles[key] = dict(tuned.best or {})
    return _tiles[key]


def multiply(a: View, b: View, out: View, queue: Queue) -> None:
    depth = a.shape[2]
    vectors = -(-b.shape[2] // (_VECTORS * _LANES)) * _VECTORS
    panels = allocate((b.shape[0], vectors, depth * _LANES), b.dtype, "device", queue)
    _pack[NdRange((b.shape[0], -(-depth // _LANES), _LANES), (1, 1, _LANES))].on(queue)(b, panels)
    launch, tile = _multiply[_space(out.shape)].on(queue), _best_tile(queue.device, out.dtype)
    step = _DEPTH_BYTES // out.dtype.itemsize
    for start in range(0, depth, step):
        launch(a, panels, out, start, min(start + step, depth), tile["rows"], tile["vectors"])
