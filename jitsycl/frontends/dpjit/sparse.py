"""The product of a SciPy CSR matrix with a vector or a matrix, which SciPy would do on the host."""

from typing import Any

import numpy as np

from jitsycl.abi.classes import package_of
from jitsycl.errors import InvalidValueError
from jitsycl.frontends.dpjit.call import Call, is_array
from jitsycl.fusion import elementwise
from jitsycl.kernels.kernel import kernel


@kernel(wraparound=False)
def csr_product(item: Any, starts: Any, columns: Any, entries: Any, x: Any, out: Any) -> None:
    row, rest = item.get_id(0), item.get_id()[1:]
    total = out.dtype.type(0)
    for n in range(starts[row], starts[row + 1]):
        total += out.dtype.type(entries[n]) * out.dtype.type(x[(columns[n], *rest)])
    out[(row, *rest)] = total


def is_product(matrix: Any, x: Any) -> bool:
    is_csr = package_of(type(matrix)) == "scipy" and getattr(matrix, "format", None) == "csr"
    return is_csr and matrix.ndim == 2 and is_array(x) and x.ndim in (1, 2)


def product(call: Call, matrix: Any, x: Any) -> Any:
    if matrix.shape[1] != len(x):
        raise InvalidValueError(f"shapes {matrix.shape} and {x.shape} are not aligned for a matrix product")
    operands = call.ready(matrix.indptr, matrix.indices, matrix.data, x)
    out = call.empty((matrix.shape[0], *x.shape[1:]), np.dtype(elementwise.result_type(call, *operands[2:])))
    views = [call.view(each) for each in (*operands, out)]  # type: ignore[arg-type]
    call.flush()
    call.note("kernel", csr_product.__name__)
    csr_product[out.shape].on(call.queue)(*views)
    return out
