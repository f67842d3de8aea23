"""A function's arguments: views of a few buffers, which may overlap, and some numbers."""

import math

import numpy as np

DTYPES = (
    "bool int8 uint8 int16 uint32 int32 int32 int64 int64 float32 float32 float32 float32 complex64".split()
)
_EXTENTS = 1, 2, 3, 3, 4, 5, 7, 8, 17, 33, 67, 131, 257, 1031, 4099, 20011


def slice_of(random, size, length):
    """The text of a slice that takes `length` of `size` elements."""
    if not length:
        return ":0"
    if length == size and random.random() < 0.8:
        return ":"
    step = random.choice([s for s in (1, 1, 1, -1, 2, -2, 3) if (length - 1) * abs(s) < size])
    reach = (length - 1) * abs(step)
    low = random.choice([0, size - reach - 1, random.randrange(size - reach)])
    if step > 0:
        return f"{low or ''}:{low + reach + 1}" + f":{step}" * (step > 1)
    return f"{low + reach}:{low - 1 if low else ''}:{step}"


def _shape(random, most):
    shape = []
    for _ in range(random.choice([1, 1, 2, 2, 2, 3, 3, 4])):
        fitting = [n for n in _EXTENTS if n * math.prod(shape) <= most]
        shape.append(random.choice(fitting[-3:] if random.random() < 0.3 else fitting))
    random.shuffle(shape)
    if random.random() < 0.05:
        shape[random.randrange(len(shape))] = 0
    return shape


class Inputs:
    def __init__(self, random, dtypes, most):
        self._random, self._buffers, self.texts = random, {}, {}
        values, shape = np.random.default_rng(random.getrandbits(32)), _shape(random, most)
        for name in "abcd"[: random.randint(2, 4)]:
            own = shape if random.random() < 0.8 else _shape(random, most)
            if self._buffers and random.random() < 0.25:
                buffer = random.choice(list(self._buffers))
            else:
                buffer, dtype = f"buffer{len(self._buffers)}", np.dtype(random.choice(dtypes))
                size = max(math.prod(n + 2 for n in own), 2 * math.prod(own))
                data = values.integers(0 if dtype.kind in "bu" else -6, 2 if dtype.kind == "b" else 7, size)
                data = data + 1j * np.roll(data, 1) if dtype.kind == "c" else data
                self._buffers[buffer] = (data / 2 if dtype.kind in "fc" else data).astype(dtype)
            self.texts[name] = self._view(buffer, own)
        self.texts["k"] = random.choice(["2", "3", "True", "np.int32(2)", "np.int64(-1)"])
        self.texts["h"] = random.choice(["0.5", "-2.0", "np.float32(1.5)"])

    def _view(self, buffer, shape):
        random, room = self._random, self._buffers[buffer].size
        order = list(range(len(shape)))
        if random.random() < 0.3:
            random.shuffle(order)
        shape = [shape[n] for n in order]
        whole = [random.choice([n, n + 2, 2 * n]) for n in shape] if random.random() < 0.5 else shape
        whole = whole if math.prod(whole) <= room else shape
        if (size := math.prod(whole)) > room:
            return f"{buffer}[::-1]"
        start = random.randint(0, min(3, room - size))
        text = f"{buffer}[{start}:{start + size}].reshape({tuple(whole)})"
        text += f"[{', '.join(slice_of(random, *pair) for pair in zip(whole, shape, strict=True))}]"
        return text + f".transpose({np.argsort(order).tolist()})" * (order != sorted(order))

    def make(self, place=np.array):
        """Fresh buffers, and the arguments over them. `place` copies a buffer to where it should be."""
        buffers = {name: place(data) for name, data in self._buffers.items()}
        return buffers, {name: eval(text, {"np": np, **buffers}) for name, text in self.texts.items()}

    def __str__(self):
        lines = [f"{name}: {data.size} of {data.dtype}" for name, data in self._buffers.items()]
        return "".join(f"# {line}\n" for line in [*lines, *map(" = ".join, self.texts.items())])
