"""Runs a program's twin in CPython. It shares no code with the simulator, so that it can judge that too."""

import copy
import functools
import math
import operator
import sys
from types import SimpleNamespace

import numpy as np
from greenlet import getcurrent, greenlet

from tests.support.generator.text import cast

OPERATIONS = {
    "add": operator.add,
    "mul": operator.mul,
    "min": np.minimum,
    "max": np.maximum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class Item:
    """A work-item, which stands for its group as well."""

    def __init__(self, index, lid, memory):
        self.index, self.lid, self.memory = index, lid, memory

    def get_id(self, axis=None):
        return (self.index,) if axis is None else self.index

    def get_local_id(self, _):
        return self.lid

    def get_group(self):
        return self

    def local(self, name, shape, dtype):
        return self.memory.setdefault(name, np.zeros(shape, dtype))


def gather(value):
    """Waits for the rest of the group, and gives the value of each item that has not returned, by its id."""
    frame, lines = sys._getframe(1), []
    while frame:
        lines.append(frame.f_lineno)
        frame = frame.f_back
    return getcurrent().parent.switch((lines, copy.copy(value)))


def combined(values, op, stop=math.inf, init=None):
    earlier = [value for lid, value in values.items() if lid < stop]
    return copy.copy(functools.reduce(OPERATIONS.get(op, op), earlier if init is None else [init, *earlier]))


def exclusive_scan(group, x, op="add", init=None):
    if init is None:
        limits = np.iinfo(x.dtype)
        init = cast({"mul": 1, "min": limits.max, "max": limits.min, "and": -1}.get(op, 0), x.dtype)
    return combined(gather(x), op, group.lid, np.full_like(x, init)[()])


def atomic_ref(array, index):
    def update(operation, value):
        array[index] = operation(array[index], value)

    operations = OPERATIONS | {"sub": operator.sub}
    return SimpleNamespace(
        **{f"fetch_{name}": functools.partial(update, op) for name, op in operations.items()}
    )


LANGUAGE = SimpleNamespace(
    PrivateArray=lambda shape, dtype, fill_zeros=False: np.zeros(shape, dtype),
    AtomicRef=atomic_ref,
    group_barrier=lambda group: gather(None) and None,
    any_of_group=lambda group, x: np.bool_(any(gather(x).values())),
    all_of_group=lambda group, x: np.bool_(all(gather(x).values())),
    none_of_group=lambda group, x: np.bool_(not any(gather(x).values())),
    group_broadcast=lambda group, x, source=0: copy.copy(gather(x).get(source, x)),
    reduce_over_group=lambda group, x, op="add": combined(gather(x), op),
    inclusive_scan_over_group=lambda group, x, op="add": combined(gather(x), op, group.lid + 1),
    exclusive_scan_over_group=exclusive_scan,
)


def run(program):
    """Fills in the twin's side of the results, and gives what the kernel should write to its pipe."""
    writes = []
    function, args = program.instantiate("twin", js=LANGUAGE, cast=cast, writes=writes)

    def work(item):
        with np.errstate(all="ignore"):  # each greenlet has its own
            function(item, *args)

    size = program.group or 1
    for first in range(0, program.items, size):
        memory = {}
        items = [greenlet(work) for _ in range(size)]
        stops = [item.switch(Item(first + lid, lid, memory)) for lid, item in enumerate(items)]
        while any(stops):
            assert len({tuple(stop[0]) for stop in stops if stop}) == 1, "a group's items part ways"
            values = {lid: stop[1] for lid, stop in enumerate(stops) if stop}
            stops = [stop and item.switch(values) for item, stop in zip(items, stops, strict=True)]
    assert program.results["typed"].twin.all(), "a variable has the wrong type"
    return sorted(writes)
