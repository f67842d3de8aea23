"""Random functions of NumPy statements, compared with what NumPy makes of them.

Every value that a statement can read is a small multiple of 1/8. Sums then do not depend on their order, nor
on whether the device has fp64, so the comparison is exact. What must round is only returned.
"""

from tests.support.statements.comparison import check
from tests.support.statements.program import Program

__all__ = ["Program", "check"]
