"""What a program that uses `jitsycl.compat` loads, and what it finds in the disk cache."""

import pytest

from tests.support import children

PROGRAM = """
import sys
import numpy as np
import jitsycl as js
import jitsycl.compat

assert not {"numba", "dpctl"} & sys.modules.keys()

@jitsycl.compat.kernel
def number(out):
    own = jitsycl.compat.private.array(1, out.dtype)
    out[jitsycl.compat.get_global_id(0)] = jitsycl.compat.get_local_id(0) + own[0]

number[3, jitsycl.compat.DEFAULT_LOCAL_SIZE](out := np.zeros(3, "i4"))
print(out, js.cache_info().compiles, "numba" in sys.modules)
"""


@pytest.mark.slow
def test_a_second_run_needs_no_compiler(tmp_path):
    runs = [children.run(PROGRAM, prelude="", JITSYCL_CACHE_DIR=tmp_path).stdout.strip() for _ in range(2)]
    assert runs == ["[0 1 2] 1 True", "[0 1 2] 0 False"]
