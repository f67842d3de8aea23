import os
import time

import pytest

from jitsycl.runtime.cache import disk
from tests.support import children

pytestmark = pytest.mark.usefixtures("fresh_cache")
SCRIPT = """
a = np.zeros(2, "f4")
add_one[2](a)
assert a.tolist() == [1, 1]
print(*js.cache_info(), int(any(name.startswith(("numba", "llvmlite")) for name in sys.modules)))
"""
COLD, WARM = "1 0 1 0 1\n", "0 1 1 1 0\n"


def test_a_hit_loads_the_native_binary_and_no_compiler_and_damage_is_rebuilt(fresh_cache):
    assert [children.run(SCRIPT).stdout for _ in range(2)] == [COLD, WARM]
    assert not (fresh_cache / "v1").stat().st_mode & 0o077
    for path in fresh_cache.rglob("*.entry"):
        data = path.read_bytes()
        path.write_bytes(data[:-40] + bytes([data[-40] ^ 1]) + data[-39:])
    assert [children.run(SCRIPT).stdout for _ in range(2)] == [COLD, WARM]


@pytest.mark.parametrize(
    "damage",
    [lambda d: b"", lambda d: d[:-1], lambda d: d + b"x", lambda d: d.replace(b"cache 1", b"cache 2")],
)
def test_only_a_whole_entry_of_this_version_is_read(damage, fresh_cache):
    disk.write("ab", b"contents")
    assert disk.read("ab") == b"contents"
    (path,) = fresh_cache.rglob("*.entry")
    path.with_name("cd.entry").write_bytes(path.read_bytes())
    path.write_bytes(damage(path.read_bytes()))
    assert disk.read("ab") is disk.read("cd") is None


def test_an_unusable_or_full_disk_only_costs_time(fresh_cache):
    assert children.run(SCRIPT, JITSYCL_CACHE_DIR="/proc/no/such/place").stdout == COLD
    script = """
        import resource
        from jitsycl.runtime.cache import disk
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        disk.write("ab", bytes(1000))
        assert disk.read("ab") is None
    """
    children.run(script)
    assert not list((fresh_cache / "v1").iterdir())


def test_a_directory_that_others_can_write_is_not_trusted(fresh_cache):
    disk.write("ab", b"contents")
    (fresh_cache / "v1").chmod(0o777)
    with pytest.warns(UserWarning, match="others can write"):
        assert disk.read("ab") is None


def test_the_least_recently_used_go_first(fresh_cache, monkeypatch):
    monkeypatch.setenv("JITSYCL_CACHE_MB", "1")
    for age, key in enumerate(["c", "b", "a"], 1):
        disk.write(key, bytes(300_000))
        os.utime(fresh_cache / "v1" / f"{key}.entry", (time.time() - age,) * 2)
    disk.read("a")
    disk.write("d", bytes(300_000))
    assert sorted(path.stem for path in fresh_cache.rglob("*.entry")) == ["a", "c", "d"]


def test_many_processes_compile_once_even_if_the_first_is_killed():
    stuck = """
        from jitsycl.runtime.cache import images
        images.compile_kernel = lambda *args: (print("compiling", flush=True), time.sleep(600))
        add_one[2](np.zeros(2, "f4"))
    """
    first = children.start(stuck)
    assert first.stdout.readline() == "compiling\n"
    others = [children.start(SCRIPT) for _ in range(3)]
    time.sleep(2)
    assert all(child.poll() is None for child in others)
    first.kill()
    first.communicate()
    assert sorted(children.finish(child).stdout[:3] for child in others) == ["0 1", "0 1", "1 0"]
