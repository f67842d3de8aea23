"""python -m benchmarks [kernels] [blocks] [overheads]"""

import sys

import jitsycl as js
from benchmarks import blocks, kernels, overheads, timing

SUITES = {"kernels": kernels.run, "blocks": blocks.run, "overheads": overheads.run}

chosen = sys.argv[1:] or list(SUITES)
if not set(chosen) <= set(SUITES):
    sys.exit(__doc__)
print(js.current_device(), "\n")
print("\n" + timing.table(timing.TARGETS, [row for name in chosen for row in SUITES[name]()]))
