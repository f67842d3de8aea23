"""Atomics and group operations on small arrays."""

import numpy as np

import jitsycl as js
from tests.support.generator.inputs import Argument
from tests.support.generator.shapes.groups import BARRIER, GroupShape
from tests.support.generator.shapes.ndarrays.names import NamedArrays
from tests.support.generator.shapes.ndarrays.values import ArrayValues
from tests.support.generator.text import same

BINS = 3


class Atomics(ArrayValues):
    """Each total takes one operation, so the order of the items does not matter."""

    def dtype(self, kinds):
        return self.rng.choice(["int32", "uint32"])

    def statement(self, depth):
        p, rng, extents = self.p, self.rng, self.extents()
        name, host = p.name("totals"), np.full((BINS, *extents), 3, self.element)
        p.arguments[name] = p.results[name] = Argument(host, js.asarray(host))
        p.scope.insert(0, name)
        operation = rng.choice("add add sub min max or xor".split())
        update = f"js.AtomicRef({name}, {p.index(BINS)}).fetch_{operation}({{}})"
        p.say(depth, update, self.operand(extents, rng.randint(0, 2)))


class GroupArrays(NamedArrays):
    """Named arrays that live across barriers, and that group operations take and give."""

    needs_group, kinds = True, "iu"

    def operation(self):
        p, rng, value = self.p, self.rng, self.array(self.own, self.rng.randint(0, 1))
        if rng.random() < 0.25:
            return self.of(f"js.group_broadcast(group, {{}}, {rng.choice(['0', '2', 'n'])})", value)
        function = rng.choice(["reduce", "inclusive_scan", "exclusive_scan"])
        op = repr(rng.choice("add mul min max or xor".split()))
        if function != "exclusive_scan" and rng.random() < 0.3:
            op = p.name("combine")
            p.define(f"def {op}(s, t):\n    return {rng.choice(['s + t', 't if t.max() > s.max() else s'])}")
        return self.of(f"js.{function}_over_group(group, {{}}, {op})", value)

    def round(self, depth):
        p, rng, name = self.p, self.rng, self.rng.choice(self.names)
        self.step(depth)
        if rng.random() < 0.3:
            p.say(depth, BARRIER)
        else:
            p.say(depth, f"{name} {rng.choice(['=', '=', '+='])} {{}}", self.operation())
        self.step(depth)
        p.keep(depth, self.checksum(same(name, None), self.own))

    def statement(self, depth):
        flow = GroupShape(self.p)
        flow.step = self.round
        flow.statement(depth)
