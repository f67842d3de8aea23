"""Objects as arguments and as values, kernels that are methods, and captured device arrays."""

import dataclasses
import functools
import pickle
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse

import jitsycl as js
from tests.support.kernels import each


@dataclass(frozen=True)
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __abs__(self):
        return self.squared**0.5

    @property
    def squared(self):
        return self.x**2 + self.y**2

    @classmethod
    def diagonal(cls, size):
        return cls(size, size)


class Wall(NamedTuple):
    normal: np.ndarray
    wind: Vector


@dataclass
class Fluid:
    position: js.Array
    force: js.Array
    box: float
    wall: Wall = None
    history: list = field(default_factory=list)
    STIFFNESS = 2

    def separation(self, i, j):
        d = self.position[i] - self.position[j]
        return d - self.box * np.rint(d / self.box)

    @js.kernel
    def push(self, item, scale=1.0):
        i, total = item.get_id(0), np.zeros(3)
        for j in range(len(self.position)):
            total += self.STIFFNESS * self.separation(i, j)
        self.force[i] = scale * total

    @js.kernel
    def blow(self, item):
        self.force += abs(self.wall.wind) * self.wall.normal


def fluid(count=4, **more):
    position = np.random.default_rng(count).uniform(0, 5, (count, 3)).astype("f4")
    return Fluid(js.asarray(position), js.zeros((count, 3), "f4"), 5.0, **more)


def pushed(state):
    d = state.position.numpy()[:, None] - state.position.numpy()
    return 2 * (d - state.box * np.rint(d / state.box)).sum(1)


def test_a_kernel_that_is_a_method():
    state = fluid()
    launches = [
        lambda: state.push[4](),
        lambda: state.push[4](scale=1.0),
        lambda: Fluid.push[4](state),
        lambda: js.call_kernel(state.push, 4, 1.0),
        lambda: state.push[4].on(js.current_queue()).bind()(),
    ]
    for launch in launches:
        state.force[...] = 0
        launch()
        np.testing.assert_allclose(state.force.numpy(), pushed(state), atol=1e-5)
    with pytest.raises(js.LaunchError, match="needs a range"):
        state.push()


def test_new_numbers_and_arrays_compile_nothing():
    fluid().push[4]()
    before, state = js.cache_info().compiles, fluid(7, history=[{}], wall=threading.Lock())
    for state.box in (3.0, 4.5):
        state.push[7]()
        np.testing.assert_allclose(state.force.numpy(), pushed(state), atol=1e-5)
    assert js.cache_info().compiles == before


def test_a_launch_with_an_object_is_found_again(monkeypatch):
    state = fluid()
    state.push[4]()
    monkeypatch.setattr("jitsycl.kernels.launch.launch", None)
    for state.box in (3.0, 4.5):
        state.push[4]()
    np.testing.assert_allclose(state.force.numpy(), pushed(state), atol=1e-5)


def test_nested_objects_and_host_arrays():
    state = fluid(wall=Wall(np.array([1, 2, 3], "f4"), Vector(3.0, 4.0)))
    state.force = np.ones((4, 3), "f4")
    state.blow[1]()
    assert state.force.tolist() == [[6, 11, 16]] * 4


def test_a_kernel_makes_and_returns_dataclass_values():
    def walk(item, start, out):
        i, place = item.get_id(0), start
        for _ in range(i):
            place += 0.5 * Vector.diagonal(2) + Vector(x=1)
        match dataclasses.replace(place, y=-place.y):
            case Vector(x, y):
                out[i] = x, y, place == start, isinstance(place, Vector)

    js.kernel(walk)[3](Vector(1.0, 2.0), out := np.zeros((3, 4), "f4"))
    assert out.tolist() == [[1, -2, 1, 1], [3, -3, 0, 1], [5, -4, 0, 1]]


@dataclass
class Body:
    velocity: np.ndarray
    mass: float = 2.0
    impulses: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def __post_init__(self):
        self.energy = self.mass * (self.velocity @ self.velocity) / 2


class Charged(Body):
    def __init__(self, velocity, charge):
        super().__init__(velocity)
        self.charge = abs(charge)
        if charge < 0:
            self.charge += 10


def test_constructors_run():
    def build(n):
        body = Charged(np.array([n, 1.0]), 2 - n)
        body.impulses += n
        body.velocity[0] = 7
        return body.energy + body.charge + body.impulses[1] + body.velocity[0]

    numbers = np.arange(5, dtype="f4")
    assert each(build, numbers).tolist() == [build(n) for n in numbers]


class Slotted:
    __slots__ = "scale", "unset"


class Plain:
    offset = 100
    SHAPE = (2,)

    def __init__(self, values):
        self._values, self.mode, self.weights, self.log = values, "double", [1, 2], open

    def __getitem__(self, index):
        return self._values[index]

    def __len__(self):
        return len(self._values)

    @functools.cached_property
    def total(self):
        return int(self._values.sum())

    @js.device_func
    def weighted(self, x):
        return np.sum(np.full(self.SHAPE, x) * self.weights) * (2 if self.mode == "double" else 1)


def test_plain_objects():
    def use(item, plain, slotted, space, out):
        i = item.get_id(0)
        out[i] = (
            plain.weighted(plain[i]) * slotted.scale + len(plain) + plain.total + plain.offset + space.a.b
        )

    plain, slotted, out = Plain(np.arange(3)), Slotted(), np.zeros(3, "i8")
    slotted.scale, kernel = 10, js.kernel(use)
    kernel[3](plain, slotted, SimpleNamespace(a=SimpleNamespace(b=1000)), out)
    assert out.tolist() == [1106, 1166, 1226]
    plain.offset, plain.mode = 200, "single"
    kernel[3](plain, slotted, SimpleNamespace(a=SimpleNamespace(b=0)), out)
    assert out.tolist() == [206, 236, 266]


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
def test_a_csr_matrix(kind):
    def multiply(item, matrix, x, y):
        i = item.get_id(0)
        start, stop = matrix.indptr[i], matrix.indptr[i + 1]
        y[i] = sum(matrix.data[k] * x[matrix.indices[k]] for k in range(start, stop)) + matrix.shape[1]

    dense = np.triu(np.arange(20, dtype="f4").reshape(4, 5), 2)
    js.kernel(multiply)[4](kind(dense), x := np.arange(5, dtype="f4"), y := np.zeros(4, "f4"))
    assert y.tolist() == (dense @ x + 5).tolist()


def test_a_field_can_be_compiled_in():
    @dataclass
    class Stencil:
        width: js.Const

    def count(item, stencil, out):
        ones = np.ones(stencil.width)
        out[0] = ones.sum()

    for width in (2, 5):
        js.kernel(count)[1](Stencil(width), out := np.zeros(1, "f4"))
        assert out[0] == width


def test_bound_methods_are_helpers():
    state, out = fluid(), np.zeros((2, 3), "f4")
    separation = state.separation

    @js.kernel
    def measure(item, given, out):
        out[0], out[1] = separation(0, 1), given(1, 0)

    for state.box in (5.0, 1.0):
        measure[1](state.separation, out)
        d = np.subtract(*state.position.numpy()[:2])
        np.testing.assert_allclose(out, np.outer([1, -1], d - state.box * np.rint(d / state.box)), atol=1e-6)


def test_a_changed_helper_may_read_other_attributes():
    scope = {"helper": lambda thing: thing.a}
    exec("def kernel(item, thing, other, out): out[0] = helper(thing) + other(thing)", scope)
    kernel, thing, out = js.kernel(scope["kernel"]), SimpleNamespace(a=1, b=20, c=300), js.zeros(1, "i4")
    kernel[1](thing, lambda thing: 0, out)
    scope["helper"] = lambda thing: thing.b
    kernel[1](thing, lambda thing: 0, out)
    assert out.numpy()[0] == 20
    kernel[1](thing, lambda thing: thing.c, out)
    assert out.numpy()[0] == 320


def test_an_attribute_that_a_constant_names():
    def kernel(item, thing, name: js.Const, out):
        out[0] = getattr(thing, name)

    js.kernel(kernel)[1](SimpleNamespace(mass=5), "mass", out := np.zeros(1, "i4"))
    assert out[0] == 5


def test_objects_that_refer_to_each_other():
    def kernel(item, node, out):
        out[0] = node.next.next.value

    first = SimpleNamespace(value=1)
    first.next = SimpleNamespace(value=2, next=first)
    js.kernel(kernel)[1](first, out := np.zeros(1, "i4"))
    assert out[0] == 1


def test_a_dataclass_in_a_group_operation():
    def total(item, out):
        i = item.get_global_id(0)
        whole = js.reduce_over_group(item.get_group(), Vector(float(i), 1.0))
        out[i] = whole.x, whole.y

    js.kernel(total)[js.NdRange(4, 4)](out := np.zeros((4, 2), "f4"))
    assert out.tolist() == [[6, 4]] * 4


def test_a_method_is_pickled_with_its_object():
    push = pickle.loads(pickle.dumps(fluid().push))
    push[4]()
    np.testing.assert_allclose(push.__self__.force.numpy(), pushed(fluid()), atol=1e-5)


def assigns_a_number(item, state):
    state.box = 2.0


def adds_to_a_number(item, state):
    state.box += 1


def replaces_an_array(item, state):
    state.force = state.position


def reads_a_dict(item, state):
    state.force[0, 0] = state.history


def reads_nothing(item, state):
    state.force[0, 0] = state.bocks


class Eager:
    def __init__(self, k):
        self.law = self.linear
        self.k = k

    def linear(self):
        return self.k


class Aliased:
    def __init__(self, k):
        me = self
        self.k = k
        self.twice = 2 * me.k


def keeps_a_stale_self(item, state):
    state.force[0, 0] = Eager(1).law()


def names_a_stale_self(item, state):
    state.force[0, 0] = Aliased(1).k


def changes_its_own(item, state):
    body = Body(np.zeros(2))
    body.mass = 1


@pytest.mark.parametrize(
    "function, words",
    [
        (assigns_a_number, "cannot assign to 'box' of Fluid: each work-item has a copy"),
        (adds_to_a_number, "cannot assign to 'box' of Fluid"),
        (replaces_an_array, r"write \.force\[\.\.\.\]"),
        (reads_a_dict, "cannot read Fluid.history: .*got dict"),
        (reads_nothing, "Fluid has no attribute 'bocks'"),
        (changes_its_own, "dataclasses.replace"),
        (keeps_a_stale_self, "still being made"),
        (names_a_stale_self, "(still being made|no attribute)"),
    ],
)
def test_what_is_refused(function, words):
    with pytest.raises(js.CompileError, match=words):
        js.kernel(function)[1](fluid(history={}))


def test_a_captured_device_array():
    table, whole = js.arange(4, dtype="i4"), js.zeros((4, 2), "i4")
    column = whole[::-1, 1]

    @js.kernel
    def copy(item, factor):
        column[item.get_id(0)] += table[item.get_id(0)] * factor

    copy[4](1)
    table += 1
    copy[4](10)
    assert whole.numpy().tolist() == [[0, 43], [0, 32], [0, 21], [0, 10]]
    before, table = js.cache_info().compiles, js.ones(4, "i4")
    copy[4](100)
    assert whole.numpy()[:, 1].tolist() == [143, 132, 121, 110] and js.cache_info().compiles == before


def test_a_captured_array_that_overlaps_an_argument():
    whole = js.arange(100, dtype="i4")
    low = whole[:-1]

    def shift(item, high):
        high[:] = low

    js.kernel(shift)[1](whole[1:])
    assert whole.numpy().tolist() == [0, *range(99)]


@pytest.mark.needs("usm_shared_allocations")
def test_a_captured_array_whose_host_view_is_an_argument():
    shared = js.zeros(2, "i4", usm="shared")

    def both(item, view):
        shared[0], view[1] = 5, 7

    js.kernel(both)[1](shared.host_view())
    assert shared.numpy().tolist() == [5, 7]


def test_a_captured_array_of_another_context_is_refused():
    foreign = js.zeros(1, "i4", queue=js.Queue(js.current_device(), js.Context(js.current_device())))

    def touch(item, out):
        out[0] = foreign[0]

    with pytest.raises(js.LaunchError, match="captures an array of another context"):
        js.kernel(touch)[1](js.zeros(1, "i4"))
