"""Points to `jitsycl.compat` when `jitsycl` is asked for a name that only numba-dpex has."""

import opcode
import sys
from typing import NoReturn

NAMES = frozenset(
    """
    get_global_id get_local_id get_group_id get_global_size get_local_size get_num_groups get_work_dim
    barrier mem_fence sub_group_barrier local private atomic func experimental DEFAULT_LOCAL_SIZE
    LOCAL_MEM_FENCE GLOBAL_MEM_FENCE CLK_LOCAL_MEM_FENCE CLK_GLOBAL_MEM_FENCE
    offload_to_sycl_device usm_ndarray USMNdArray DpnpNdArray ItemType NdItemType LocalAccessorType
    void none boolean double float_ b1 i4 i8 u4 u8 f4 f8
    """.split()
)


def advice(name: str) -> str:
    return "That is numba-dpex's name, which jitsycl.compat has: import jitsycl.compat as dpex." * (
        name in NAMES
    )


def refuse(name: str) -> NoReturn:
    """The package's `__getattr__`."""
    caller = sys._getframe().f_back  # noqa: SLF001
    # `from jitsycl import name` would replace an AttributeError's message, and `hasattr` needs that class.
    if name in NAMES and caller and caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]:
        raise ImportError(f"cannot import name {name!r} from 'jitsycl'. {advice(name)}", name="jitsycl")
    raise AttributeError(f"module 'jitsycl' has no attribute {name!r}. {advice(name)}".removesuffix(". "))
