"""A mistake in a kernel is shown with the user's own lines, and none of ours or IPython's."""

import traceback
from pathlib import Path

from jitsycl.abi.source import location

_HIDDEN = f"{Path(__file__).parent.parent}/", "/IPython/"


def render(error: BaseException) -> list[str]:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [
        f"{location(frame.filename, frame.lineno or 0)}\n    {frame.line}"
        for frame in frames
        if not any(part in frame.filename for part in _HIDDEN)
    ]
    name = next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "jitsycl.errors")
    return [*lines, "", f"\x1b[31m{name}\x1b[0m: {error}", *getattr(error, "__notes__", ())]
