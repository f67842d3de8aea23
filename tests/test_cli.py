import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import jitsycl as js
from jitsycl import cli
from tests.support import children


def command(*words, status=0, program=(sys.executable, "-m", "jitsycl"), **settings):
    done = subprocess.run(
        [*program, *words],
        env=os.environ | settings,
        cwd=children.ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done
    return done.stdout + done.stderr


def test_devices_lists_selectors_that_work():
    script = Path(sysconfig.get_path("scripts"), "jitsycl")
    _, *rows = command("devices", program=[script]).splitlines()
    assert [js.Queue(row.split()[1]).device for row in rows] == js.devices()


def test_devices_as_json(capsys):
    assert cli.main(["devices", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert [(d["id"], d["name"], d["backend"], d["global_mem_size"], d["aspects"]) for d in listed] == [
        (d.id, d.name, d.backend, d.total_memory, d.aspects) for d in js.devices()
    ]


def test_cache_info_and_clear(fresh_cache, capsys, monkeypatch):
    js.kernel(lambda item, a: a.fill(31337))[1].compile(np.zeros(1))
    (fresh_cache / "notes.txt").write_text("mine")
    assert [cli.main(["cache", action]) for action in ("info", "clear", "info")] == [0, 0, 0]
    before, after = capsys.readouterr().out.split("Removed 1 entries")
    assert "entries    1\n" in before and "entries    0\n" in after and (fresh_cache / "notes.txt").exists()
    monkeypatch.setenv("JITSYCL_CACHE_DIR", "off")
    assert cli.main(["cache", "clear"]) == 0 and "is off" in capsys.readouterr().out


@pytest.mark.parametrize("words", [[], ["cache", "fill"], ["devices", "--xml"]])
def test_a_wrong_command_shows_the_usage(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(words)
    assert "usage: jitsycl" in capsys.readouterr().err


def test_a_bad_setting_is_one_line():
    assert command("devices", status=1, JITSYCL_DEVICE="abacus").startswith(
        "jitsycl: JITSYCL_DEVICE=abacus: no"
    )


def test_the_doctor_runs_a_kernel_on_each_device():
    report = command("doctor")
    assert report.count("compiled and ran a kernel") == js.device_count() and "Everything works" in report


def test_the_doctor_explains_hidden_devices():
    report = command("doctor", status=1, ONEAPI_DEVICE_SELECTOR="!*:*", CUDA_VISIBLE_DEVICES="")
    assert "ONEAPI_DEVICE_SELECTOR=!*:* may be hiding it" in report
