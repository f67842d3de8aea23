"""PyTorch's XPU tensors, with a stand-in for PyTorch."""

import pytest

from tests.intel_gpu import rig
from tests.support import children

TORCH = children.PRELUDE + "from tests.support import torch_xpu\n"


@pytest.mark.parametrize("family", ["dg2", "bmg"])
def test_tensors_pass_both_ways_on_their_own_card(family):
    script = """
        cards, torch = js.cards(), torch_xpu.install()
        early = torch.from_dlpack(js.ones(2, "f4", queue=cards[1].default_queue))  # before it has started
        assert early.device.index == 1 and early.tolist() == [1, 1]
        for index, card in enumerate(cards):
            theirs = torch.tensor([1, 2, 3], index)
            add_one[3](theirs)
            ours = js.asarray(theirs)
            assert ours.device is card and ours.context is card.context and ours.usm == "device"
            assert torch.from_dlpack(ours[1:]).data_ptr() == theirs.data_ptr() + 4
            assert theirs.tolist() == [2, 3, 4]
            assert js.from_dlpack(torch.tensor([], index)).device is card
            ours = js.zeros(3, "f4", queue=card.default_queue)
            torch.from_dlpack(ours).copy_(theirs)
            del theirs
            assert ours.tolist() == [2, 3, 4]
        early.requires_grad = True
        raises(BufferError, add_one[2], early)
    """
    rig.run(family, script, prelude=TORCH, CreateMultipleRootDevices=2)


@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_any_dlpack_array_is_placed_by_its_pointer(backend):
    script = """
        import ctypes
        from jitsycl.runtime.interop import dlpack

        class Miscounted:
            def __init__(self, export, number):
                self.__dlpack__, self.__dlpack_device__ = export, lambda: (14, number)

        for card in js.cards():
            for usm in ("device", "shared"):
                a = js.ones(2, "f4", usm=usm, queue=card.default_queue)
                assert all(js.from_dlpack(Miscounted(a.__dlpack__, n)).device is card for n in (0, 1, 2, 99))
        error = raises(js.InvalidValueError, js.from_dlpack, Miscounted(np.ones(2).__dlpack__, 0))
        assert "default SYCL context" in str(error)
    """
    rig.run("dg2", script, backend, CreateMultipleRootDevices=2)


@pytest.mark.parametrize("made_by", ["torch.tensor([0])", "js.zeros(1, 'f4')"])
def test_work_is_ordered_with_the_current_stream(made_by):
    """On the CPU, since nothing overlaps in the rig."""
    script = f"""
        from ctypes import byref, c_int, c_uint, c_void_p as P
        from jitsycl.drivers.sycl import opencl

        def hold(queue):
            'Gives what lets it go on. A spinning kernel would keep the CPU from other queues too.'
            create = opencl.function("clCreateUserEvent", P, P, P)
            gate = P(create(opencl.handle(queue.sycl_context, "context"), None))
            wait = opencl.function("clEnqueueBarrierWithWaitList", c_int, P, c_uint, P, P)
            assert wait(opencl.handle(queue, "queue"), 1, byref(gate), None) == 0
            return lambda: opencl.function("clSetUserEventStatus", c_int, P, c_int)(gate, 0)

        js.select_device("cpu")
        torch = torch_xpu.install("opencl")
        made = {made_by}
        ours, theirs = (js.asarray(made), made) if hasattr(made, "copy_") else (made, torch.from_dlpack(made))
        add_one[1](ours).wait()
        seven, seen = torch.tensor([7]), torch.tensor([0])
        for stream in (torch.xpu.current_stream(), torch.xpu.Stream()):
            with torch.xpu.stream(stream):
                release = hold(stream.queue)
                theirs.copy_(seven)
                event = add_one[1](ours)
                time.sleep(0.2)
                early = event.done
                release()
                assert not early and ours.tolist() == [8]

                release = hold(js.current_queue().to_dpctl())
                add_one[1](ours)
                seen.copy_(theirs)
                threading.Timer(0.2, release).start()
                assert seen.tolist() == [9]
    """
    children.run(script, TORCH, OCL_ICD_VENDORS="/nonexistent")


def test_a_pytorch_with_another_sycl_runtime_is_refused(tmp_path):
    script = f"""
        import mmap
        torch = torch_xpu.install("opencl")
        with open("{tmp_path}/libsycl.so.8", "w+b", buffering=0) as file:
            file.write(b"as if it were loaded")
            mapped = mmap.mmap(file.fileno(), 0)
        assert "two SYCL runtimes" in str(raises(js.UnsupportedError, js.asarray, torch.tensor([1])))
        ours = js.zeros(1, "f4", queue=js.Queue("cpu"))
        ours.__dlpack__()
        add_one[1](ours)
    """
    assert "not ordered with PyTorch's" in children.run(script, TORCH).stderr
