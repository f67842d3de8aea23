import copy
import pickle
import sys

import cloudpickle
import numpy as np
import pytest

import jitsycl as js
from examples import lennard_jones


@pytest.fixture(params=[pickle, cloudpickle], ids=lambda module: module.__name__)
def sent(request):
    return lambda thing: pickle.loads(request.param.dumps(thing))


@pytest.mark.parametrize("usm", ["device", "shared", "host"])
@pytest.mark.parametrize("dtype", ["f4", "?", [("x", "i2"), ("y", "f4")]], ids=str)
def test_arrays_and_views(sent, usm, dtype):
    host = np.arange(12).reshape(3, 4).astype(dtype)
    a = js.asarray(host, usm=usm)
    for index in (..., (slice(None, None, -1), 1), (0, 0, ...), slice(0)):
        for twin in (sent(a[index]), copy.copy(a[index]), copy.deepcopy(a[index])):
            assert twin.usm == usm and twin._view.memory is not a._view.memory
            np.testing.assert_array_equal(twin.numpy(), host[index], strict=True)


def test_a_kernel_goes_whole_with_its_options_helpers_and_constants(sent):
    table, offset = np.float32([10, 20]), 0.5

    @js.device_func
    def looked_up(i):
        return table[i] + offset

    @js.kernel(check=True)
    def fill(item, a, factor: js.Const = 2):
        a[item.get_id(0)] = looked_up(item.get_id(0)) * factor

    fill[2](np.zeros(2, "f4"))
    compiles, a = js.cache_info().compiles, np.zeros(2, "f4")
    sent(fill)[2](a)
    assert a.tolist() == [21, 41] and js.cache_info().compiles == compiles
    sent(js.autotune(factor=[4])(fill))[2](a)
    assert a.tolist() == [42, 82]
    with pytest.raises(js.KernelError, match="out of bounds"):
        sent(fill[3])(a)


def test_an_importable_kernel_goes_by_name(sent):
    assert sent(lennard_jones.drift) is lennard_jones.drift


def test_a_function_that_call_kernel_has_run_still_pickles():
    def double(item, a):
        a[item.get_id(0)] *= 2

    js.call_kernel(double, 2, a := np.ones(2, "f4"))
    js.call_kernel(pickle.loads(cloudpickle.dumps(double)), 2, a)
    assert a.tolist() == [4, 4]


def test_kernels_that_share_a_global_and_a_pipe_share_copies_of_them(sent):
    total, pipe = js.DeviceGlobal("i4", init=1), js.Pipe("i4")

    @js.kernel
    def produce(item):
        pipe.write(total[()])

    @js.kernel
    def consume(item):
        total[()] += pipe.read()

    total.write(20)
    *stages, their_total = sent((produce, consume, total))
    for stage in stages:
        stage[1]().wait()
    assert (their_total.read(), total.read()) == (40, 20)
    pipe.write(1)
    with pytest.raises(js.InvalidStateError, match="has values"):
        sent(consume)


def test_what_belongs_to_a_process_says_so(sent, device):
    for thing in (device, device.context, device.default_queue, device.default_queue.barrier(), js.Graph()):
        with pytest.raises(js.InvalidTypeError, match="belongs to its process"):
            sent(thing)


def test_another_pythons_bytecode_is_refused():
    data = pickle.dumps(js.kernel(lambda item: None))
    with pytest.raises(js.InvalidValueError, match=r"pickled by Python 3\.10"):
        pickle.loads(data.replace(b"3.%d" % sys.version_info.minor, b"3.10", 1))


def test_stored_pickles_still_load():
    """In the text protocol, with the names and arguments that users' files hold."""
    values = b"cnumpy\narange\n(I3\ntR"
    array = pickle.loads(b"cjitsycl.runtime.allocation\nunpickled\n(" + values + b"Vshared\ntR.")
    arguments = b"Vi8\n(I3\nt" + values + b"Vglobal\nVread_write\nI00\n"
    variable = pickle.loads(b"cjitsycl.runtime.device_global\nDeviceGlobal\n(" + arguments + b"tR.")
    assert (array.tolist(), array.usm, variable.read().tolist()) == ([0, 1, 2], "shared", [0, 1, 2])


def test_state_that_would_be_lost_is_refused(sent):
    pipe, variable, elsewhere = js.Pipe("i4"), js.DeviceGlobal("i4"), js.Queue(context=js.Context())
    pipe.close()
    variable.write(5, queue=elsewhere)
    for thing, cause in ((pipe, "is closed"), (variable, "another context")):
        with pytest.raises(js.InvalidStateError, match=cause):
            sent(thing)
    with elsewhere:
        assert sent(variable).read() == 5


def test_a_helper_may_name_itself(sent):
    @js.device_func
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    assert sent(factorial)(4) == 24
