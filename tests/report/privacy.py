"""Takes out of a text what would identify its machine or its user."""

import getpass
import os
import re
import socket
from pathlib import Path

from tests.support.children import ROOT

#: Variables that choose devices or steer their drivers. A reader needs these, and no others.
SETTINGS = re.compile(r"(JITSYCL|ONEAPI|SYCL|UR|ZE|ZES|OCL|CL_CONFIG|NEO|IGC|POCL|RIG)_|CUDA_VISIBLE_DEVICES")
_SHORTEST_SECRET = 8
_PATTERNS = {
    r"environ\(\{.*": "environ(...)",  # pytest shortens it, so its values would not be recognised
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "<uuid>",
    r"(?<=://)[^\s/'\"]+": "<address>",
}


def scrubbed(text):
    known = {
        value: f"${name}"
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET and not SETTINGS.match(name)
    }
    known |= {str(Path.home()): "~", str(ROOT): "."}
    known.pop("/", None)  # a container's user may have that for a home
    for value in sorted(known, key=len, reverse=True):
        text = text.replace(value, known[value])
    for pattern, mask in _PATTERNS.items():
        text = re.sub(pattern, mask, text)
    host = socket.gethostname()
    for name, mask in ((host, "<host>"), (host.partition(".")[0], "<host>"), (_user(), "<user>")):
        text = re.sub(rf"\b{re.escape(name)}\b", mask, text) if name else text
    return text


def _user():
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None
