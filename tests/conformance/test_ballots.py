"""`group_ballot`."""

import numpy as np
import pytest

import jitsycl as js


def vote(item, x, places, masks):
    i, sub_group = item.get_global_linear_id(), item.get_sub_group()
    team = item.get_group().get_group_linear_id() * 1000 + sub_group.get_group_id()
    places[i] = team, sub_group.get_local_id()
    if x[i] < 0:
        return
    masks[i] = js.group_ballot(sub_group, x[i] % 3)


def check(kernel, space, x):
    places, masks = np.zeros((len(x), 2), "i8"), np.zeros(len(x), "u8")
    kernel[space](x, places, masks)
    teams = {}
    for (team, lane), value in zip(places.tolist(), x.tolist(), strict=True):
        teams[team] = teams.get(team, 0) | (value > 0 and value % 3 != 0) << lane
    assert masks.tolist() == [
        teams[team] * (value >= 0) for (team, _), value in zip(places, x.tolist(), strict=True)
    ]


@pytest.mark.parametrize(
    "space", [js.NdRange(128, 64), js.NdRange(74, 37), js.NdRange((4, 10), (2, 5))], ids=str
)
def test_each_item_that_remains_has_its_bit(space):
    kernel, rng = js.kernel(vote), np.random.default_rng(0)
    for lowest in 0, -2:
        check(kernel, space, rng.integers(lowest, 9, np.prod(space.global_range)))


def test_every_size_of_sub_group(device):
    for size in device.info.sub_group_sizes[-3:]:
        if size <= 64:
            check(js.kernel(vote, sub_group_size=size), js.NdRange(64, 64), np.arange(64)[::-1])


def test_a_wide_work_group_is_right_or_refused():
    try:
        check(js.kernel(vote), js.NdRange(128, 128), np.arange(128))
    except js.KernelError as error:
        assert "more items" in str(error) and "Portable" in js.current_device().info.platform.name


def test_between_waits_on_a_pipe(scheme):
    pipe = js.Pipe("i4", 2)

    @js.kernel
    def count(item, totals):
        votes = js.group_ballot(item.get_sub_group(), pipe.read() % 2)
        if item.get_sub_group().leader:
            js.AtomicRef(totals, 0).fetch_add(votes.bit_count())

    event = count[js.NdRange(1, 1) if scheme == "waiting" else js.NdRange(8, 8)](totals := js.zeros(1, "i4"))
    pipe.write([1] if scheme == "waiting" else [1, 3, 2, 5, 4, 6, 7, 9], timeout=60)
    event.wait(60)
    assert totals.item() == (1 if scheme == "waiting" else 5)


def test_it_needs_a_sub_group():
    with pytest.raises(js.CompileError, match="a ballot needs a sub-group"):
        js.kernel(lambda item, a: a.fill(js.group_ballot(item.get_group(), True)))[js.NdRange(1, 1)](
            np.zeros(1, "u8")
        )
