"""The environment settings. Each is read when it is needed, so a notebook can change it."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from jitsycl.errors import InvalidValueError

_DEFAULT_CACHE_MEGABYTES = 1024


def device_selector() -> str | None:
    return os.environ.get("JITSYCL_DEVICE", "").strip() or None


def check() -> bool:
    return os.environ.get("JITSYCL_CHECK", "").strip().lower() not in ("", "0", "false", "no", "off")


#: A cheap token that changes whenever `check()` may have: `os.environ.get` costs a launch too much.
check_token = functools.partial(os.environ._data.get, b"JITSYCL_CHECK")  # type: ignore[attr-defined]


def cache_dir() -> Path | None:
    """Where compiled kernels are kept, or None if the disk cache is switched off."""
    chosen = os.environ.get("JITSYCL_CACHE_DIR", "").strip()
    if chosen == "off":
        return None
    if chosen:
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "jitsycl"


def cache_limit_bytes() -> int:
    text = os.environ.get("JITSYCL_CACHE_MB", "").strip()
    try:
        return int(float(text or _DEFAULT_CACHE_MEGABYTES) * 2**20)
    except (ValueError, OverflowError):
        raise InvalidValueError(f"JITSYCL_CACHE_MB must be a number, got {text!r}") from None
