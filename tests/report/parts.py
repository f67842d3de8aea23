"""Runs commands that may fail, crash or hang, and keeps a report of them up to date on disk."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tests.report.privacy import scrubbed
from tests.support.children import ROOT

_MOST_CHARACTERS = 200_000


class Part(NamedTuple):
    title: str
    arguments: list[str]  # Python's
    seconds: float
    settings: tuple[tuple[str, str], ...] = ()


def _wait(child, seconds):
    try:
        status = child.wait(seconds)
    except subprocess.TimeoutExpired:
        return "HUNG"
    except KeyboardInterrupt:
        return "INTERRUPTED"
    finally:
        # With its children. There is no waiting for them, as one that is stuck in a driver never ends.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    return f"CRASHED ({signal.strsignal(-status)})" if status < 0 else "FAILED" if status else "passed"


def run(part):
    """Its outcome, and what it printed."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, *part.arguments],
            cwd=ROOT,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", **dict(part.settings)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        outcome = _wait(child, part.seconds)
        output.seek(0)
        text = output.read().decode(errors="replace")
    return outcome, re.sub(r"(?m)^.*\r(?!\n)", "", text)  # only the last state of a progress bar


def _shortened(text):
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"


def _save(path, parts, outcomes, texts):
    summary = "".join(f"{part.title}: {outcome}\n" for part, outcome in zip(parts, outcomes, strict=True))
    unfinished = path.with_name(path.name + ".new")
    with unfinished.open("w", encoding="utf-8") as file:
        file.write("jitsycl report\n\n" + summary + "".join(texts))
        file.flush()
        os.fsync(file.fileno())  # the next part may take the machine down
    unfinished.replace(path)


def report(parts, path):
    """Whether all passed."""
    outcomes, texts = ["not run"] * len(parts), []
    for number, part in enumerate(parts):
        outcomes[number] = "started, and never ended"
        _save(path, parts, outcomes, texts)
        print(f"[{number + 1}/{len(parts)}] {part.title}: ", end="", flush=True)
        started = time.monotonic()
        outcome, text = run(part)
        outcomes[number] = f"{outcome}, {time.monotonic() - started:.0f} s"
        print(outcomes[number])
        texts.append(f"\n===== {part.title} =====\n{_shortened(scrubbed(text))}")
        if outcome == "INTERRUPTED":
            break
    _save(path, parts, outcomes, texts)
    return all(outcome.startswith("passed") for outcome in outcomes)
