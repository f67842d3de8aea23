import re
import xml.etree.ElementTree as xml

import numpy as np
import pytest

import jitsycl as js
from tests.support import children

HOSTILE = '<script>alert("&")</script>'


def shown(thing):
    """The text of its display, which must be well formed and hold no script."""
    tree = xml.fromstring(thing._repr_html_())
    assert tree.find(".//script") is None
    return "\n".join(tree.itertext())


def test_devices_contexts_and_the_cache(monkeypatch, tmp_path):
    device = js.current_device()
    assert device.name in shown(js.devices()) and "usm_device_allocations" in shown(device)
    with js.Context() as context:
        kept = js.malloc(3 << 20, queue=js.Queue(context=context))
        assert "3 MiB used" in shown(context)
    assert "Closed context" in shown(context) and "freed" in shown(kept)
    monkeypatch.setenv("JITSYCL_CACHE_DIR", str(tmp_path / HOSTILE))
    assert HOSTILE in shown(js.cache_info()) and "0 entries" in shown(js.cache_info())


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (200,), (201,), (7, 300), (40, 3, 50)], ids=str)
def test_an_array_shows_what_numpy_would_and_copies_no_more(shape):
    host = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    a = js.asarray(host)
    with js.profile() as timeline:
        text = shown(a.T)
    assert np.array2string(host.T, threshold=200, max_line_width=100) in text
    assert sum(record.name == "copy to host" for record in timeline.records) <= 4


def test_users_text_is_escaped():
    def function(item, a, label: js.Const):
        print(label)

    function.__name__ = HOSTILE
    kernel, dtype = js.kernel(function), np.dtype([(HOSTILE, "i4")])
    with js.profile() as timeline:
        kernel[1](js.zeros(1, dtype), HOSTILE)
    for thing in (kernel, timeline, js.zeros(1, dtype), js.Pipe(dtype), js.DeviceGlobal(dtype)):
        assert HOSTILE in shown(thing)
    assert HOSTILE in shown(js.autotune(label=[HOSTILE])(kernel))


def test_a_kernel_shows_each_signature_with_its_time_code_and_aspects():
    @js.kernel(fastmath=True)
    def scale(item, a, factor):
        a[item.get_id(0)] *= factor

    assert "first launch" in shown(scale)
    scale[2](np.ones(2, "f4"), 2.0)
    dtype, aspect = ("float64", "fp64") if js.current_device().has("fp64") else ("float16", "fp16")
    scale[js.NdRange(2, 2)](js.ones(4, dtype)[::2], np.int16(2))
    text = shown(scale)
    assert re.search(r"\[1-D\]\(a: float32\[:\], factor: float\)\n\w+\n[\d.]+ m?s\nnone", text)
    assert re.search(rf"groups of \(2,\)\]\(a: {dtype}\[:\] strided, factor: int16\)\n.*\n.*\n{aspect}", text)
    assert "fastmath=True" in text and all(image.llvm in text for _, image in scale.compiled)


def test_showing_a_pipe_or_an_array_does_not_wait_for_a_running_kernel():
    pipe, out = js.Pipe("i4"), js.zeros(1, "i4")
    assert "not been used" in shown(pipe)
    pipe.write([1, 2, 3])
    assert "values waiting\n3" in shown(pipe)

    @js.kernel
    def drain(item, out):
        for value in pipe:
            out[0] += value

    drain[1](out)
    assert "reading end\na running kernel" in shown(pipe) and "still being written" in shown(out)
    pipe.close()
    js.wait()
    assert "[6]" in shown(out) and "open\nno" in shown(pipe)


def test_a_long_profile_draws_a_small_picture():
    a = js.zeros(1, "i4")
    with js.profile() as timeline:
        for _ in range(3000):
            js.fill_async(a, 1)
    assert "3000" in shown(timeline) and len(timeline._repr_html_()) < 40_000


def test_importing_loads_nothing_of_notebooks_or_pickling():
    children.run(
        "assert not {'IPython', 'cloudpickle', 'jitsycl.notebook.displays', 'packaging'} & {*sys.modules}"
    )


def test_showing_an_array_tells_of_a_failure_and_leaves_it_to_be_raised():
    a = js.zeros(2, "i4")
    js.kernel(lambda item, a: a.fill(a[5]), check=True)[1](a)
    assert "index 5 is out of bounds" in shown(a)
    with pytest.raises(js.KernelError):
        a.numpy()
