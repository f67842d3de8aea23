"""What each form of `fastmath` compiles to."""

import pickle
import re

import numpy as np
import pytest

import jitsycl as js
from jitsycl.kernels.fastmath import FLAGS


def poly(item, a):
    a[0] = a[1] * a[2] + a[3]


def image(fastmath, target="spirv"):
    return js.kernel(poly, fastmath=fastmath)[js.NdRange(1, 1)].compile(np.zeros(4, "f4"), target=target)


def test_each_flag_is_alone_in_its_code_and_in_the_cache():
    for flag in FLAGS:
        assert re.findall(r"fmul (.*) float", image({flag}, "ptx").llvm) == [flag]


def test_only_contract_fuses():
    assert b"fma" in image({"contract"}, "ptx").code and b"fma" not in image({"nnan", "reassoc"}, "ptx").code
    assert "FP_CONTRACT" in image({"contract"}).llvm and "FP_CONTRACT" not in image({"nnan"}).llvm


def test_a_driver_is_told_of_no_more_than_was_asked():
    compiled = image({"reassoc", "contract"})
    assert "reassoc" not in compiled.llvm and not compiled.build_options


def test_equal_choices_are_equal_options():
    def options(fastmath):
        return js.kernel(poly, fastmath=fastmath).options

    assert options({"fast"}) == options(set(FLAGS)) == options(1) == options(True)
    assert options({"nnan": False}) == options(None) == options(False)
    assert options(["nsz", "afn"]) == options({"afn": 1, "nsz": 1}) != options("nsz")
    assert pickle.loads(pickle.dumps(js.kernel(poly, fastmath={"nsz"}))).options == options("nsz")


@pytest.mark.parametrize("flags", [{"contrct"}, {"contrct": False}, "contrct", [["contrct"]]])
def test_an_unknown_flag_is_refused(flags):
    with pytest.raises(js.InvalidValueError, match=r"fastmath has no flag .*contrct.*contract"):
        js.kernel(poly, fastmath=flags)
