"""numba-dpex's own tests of `dpjit`, read from its wheel, with the imports pointed at `jitsycl.compat`."""

import numpy as np
import pytest

from tests.support.numba_dpex_wheel import Loader, dpnp_compares_with_numpy  # noqa: F401

LOADER = Loader("jitsycl.compat")
#: It extends Numba's target for the host, which we do not have.
NOT_LOADED = "test_dpex_target_overload_isolation.py"
FILES = sorted(
    path for path in (LOADER.root / "tests/dpjit_tests").rglob("test_*.py") if path.name != NOT_LOADED
)
_OWN_ERROR = pytest.mark.xfail(strict=True, reason="it wants Numba's TypingError, and its wording")
_LIFTED = pytest.mark.xfail(strict=True, reason="it wants an error where NumPy's function gives an array")
MAKERS = "empty", "zeros", "ones", "full"
MARKS = {
    **{f"test_dpnp_{name}{like}_exceptions": _OWN_ERROR for name in MAKERS for like in ("", "_like")},
    **{f"test_dpnp_{name}_like_from_numpy": _LIFTED for name in MAKERS},
    "test_dpnp_empty_like_from_scalar": _LIFTED,
}
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*encountered in cast")]

# These would give up without trying. The others in that set have two results, which the tests cannot compare.
LOADER.ufunc_names._unsupported &= {"divmod", "frexp", "modf"}
globals().update(
    {f"Test_{path.stem[5:]}": LOADER.test_class(path.relative_to(LOADER.root), MARKS) for path in FILES}
)


@pytest.fixture(autouse=True)
def without_what_numpy_refuses(request):
    given = getattr(request.node, "callspec", None) and request.node.callspec.params
    if given and repr(given.get("fill_value")) == "4294967295" and given.get("dtype") is np.int32:
        pytest.xfail("NumPy 2, which is the test's own reference, raises OverflowError")
