"""The environment settings. Each is read when it is needed, so a notebook can change it."""

import os
from pathlib import Path

from jitsycl.errors import InvalidValueError

_DEFAULT_CACHE_MEGABYTES = 1024


def device_selector() -> str | None:
    return os.environ.get("JITSYCL_DEVICE", "").strip() or None


def check() -> bool:
    return os.environ.get("JITSYCL_CHECK", "").strip().lower() not in ("", "0", "false", "no", "off")


def set_check(on: bool) -> None:
    os.environ["JITSYCL_CHECK"] = str(int(on))


#: The dict and key under which that setting lies: `os.environ.get` would cost a launch too much.
CHECK_SETTING = os.environ._data, b"JITSYCL_CHECK"  # type: ignore[attr-defined]  # noqa: SLF001


def forces_suspension() -> bool:
    """Whether kernels that use pipes suspend even on a device where they could wait."""
    scheme = os.environ.get("JITSYCL_PIPES", "").strip().lower()
    if scheme not in ("", "suspend"):
        raise InvalidValueError(f"JITSYCL_PIPES must be 'suspend' or unset, got {scheme!r}")
    return bool(scheme)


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
