"""Random numbers for kernels: `js.random.generator(seed, item.get_linear_id()).uniform()`."""

from jitsycl.lang.random import Generator, generator, philox

__all__ = ["Generator", "generator", "philox"]
