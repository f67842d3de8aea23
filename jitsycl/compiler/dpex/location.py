"""Where our copy of numba-dpex is. `build_support/hook.py` puts it there."""

import importlib.util
from pathlib import Path

from jitsycl.errors import CompileError

VERSION = "0.23.0"


def numba_dpex_directory() -> Path:
    importlib.invalidate_caches()  # a notebook's user may have just installed it
    if bundled := importlib.util.find_spec("_jitsycl_dpex"):
        return Path(next(iter(bundled.submodule_search_locations or ())), "numba_dpex")
    # A checkout may still run in an environment that was set up before wheels had the copy.
    if (own := importlib.util.find_spec("numba_dpex")) and own.origin:
        directory = Path(own.origin).parent
        if directory.with_name(f"numba_dpex-{VERSION}.dist-info").is_dir():
            return directory
    raise CompileError(
        f"compiling a kernel needs a part of numba-dpex {VERSION}, which comes with jitsycl and is missing. "
        "Run `pip install .` in jitsycl's directory."
    )
