"""python -m benchmarks [name ...]

The names are kernels, contraction, vectors, dpjit, blocks, products, arrays, overheads, ranges, pipes,
scaling, instructions and vectorizer. With none, all but `instructions`, which uses no device, and
`vectorizer`, which is for Intel's CPU.
"""

import sys

import jitsycl as js
from benchmarks import (
    arrays,
    blocks,
    contraction,
    dpjit,
    instructions,
    kernels,
    overheads,
    pipes,
    products,
    ranges,
    scaling,
    timing,
    vectorizer,
    vectors,
)

TIMED = {
    "kernels": kernels,
    "contraction": contraction,
    "vectors": vectors,
    "dpjit": dpjit,
    "blocks": blocks,
    "products": products,
    "arrays": arrays,
    "overheads": overheads,
    "ranges": ranges,
    "pipes": pipes,
    "scaling": scaling,
}
SUITES = {**TIMED, "instructions": instructions, "vectorizer": vectorizer}

chosen = sys.argv[1:] or list(TIMED)
if not set(chosen) <= set(SUITES):
    sys.exit(__doc__)
print(js.current_device(), "\n")
print("\n" + timing.table(timing.TARGETS, [row for name in chosen for row in SUITES[name].run()]))
