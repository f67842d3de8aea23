import getpass
import socket
from pathlib import Path

import jitsycl as js
from tests.report import parts, plan
from tests.support import children


def part(title, script, seconds=60):
    return parts.Part(title, ["-c", f"import os, time\nprint('before the {title}')\n{script}"], seconds)


def test_it_goes_on_after_a_failure_a_crash_and_a_hang_and_is_on_disk_meanwhile(tmp_path):
    path = tmp_path / "report.txt"
    planned = [
        part("failure", "1 / 0"),
        part("crash", "os.kill(os.getpid(), 9)"),
        part("hang", "time.sleep(600)", 2),
        part("look", f"print(open({str(path)!r}).read().upper())"),
    ]
    assert not parts.report(planned, path)
    text = path.read_text()
    for words in ("failure: FAILED", "crash: CRASHED (Killed)", "hang: HUNG", "look: passed"):
        assert words in text
    assert "ZeroDivisionError" in text and "before the crash" in text and "before the hang" in text
    assert "LOOK: STARTED, AND NEVER ENDED" in text and "BEFORE THE HANG" in text


def test_the_suite_goes_on_after_a_test_that_crashes_and_one_that_hangs_with_the_gil(tmp_path):
    (tmp_path / "test_rough.py").write_text(
        "import ctypes, os\n"
        "def test_crash(): os.kill(os.getpid(), 9)\n"
        "def test_hang(): ctypes.PyDLL(None).sleep(600)\n"
        "def test_fine(): pass\n"
    )
    arguments = [*plan.PYTEST, "-p", "tests.conftest", "-o", "faulthandler_timeout=3", str(tmp_path)]
    outcome, text = parts.run(parts.Part("tests", arguments, 120))
    assert outcome == "FAILED" and "2 failed, 1 passed" in text and "in test_hang" in text


def test_ctrl_c_keeps_what_there_is(tmp_path):
    script = """
        from pathlib import Path
        from tests.report.parts import Part, report
        stop = "import os, time; print('so far'); time.sleep(1); os.kill(os.getppid(), 2); time.sleep(600)"
        report([Part("first", ["-c", stop], 60), Part("second", ["-c", ""], 60)], Path(os.environ["TO"]))
    """
    children.run(script, TO=tmp_path / "report.txt")
    text = (tmp_path / "report.txt").read_text()
    assert "first: INTERRUPTED" in text and "second: not run" in text and "so far" in text


def test_it_holds_nothing_private(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2hunter2")
    monkeypatch.setenv("JITSYCL_DEVICE", "level_zero:gpu")
    private = ["hunter2hunter2", f"{Path.home()}/", f" {socket.gethostname()} ", f" {getpass.getuser()} "]
    private += ["tcp://10.1.2.3:80", "8680d50b-0700-0000-0000-000000000001", "environ({'A': 'cut sho..."]
    assert parts.report([part("leak", f"print('level_zero:gpu', *{private})")], tmp_path / "report.txt")
    text = (tmp_path / "report.txt").read_text()
    assert [secret for secret in private if secret in text] == [] and "level_zero:gpu $SOME_TOKEN" in text


def test_the_command(tmp_path):
    arguments = ["-m", "tests.report", "--without=tests", "--without=benchmarks", f"--output={tmp_path}/r"]
    assert parts.run(parts.Part("report", arguments, 200))[0] == "passed"
    text = (tmp_path / "r").read_text()
    assert js.current_device().name in text and "Everything works" in text and "dpctl 0." in text
