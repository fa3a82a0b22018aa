import itertools

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.devices.cpu.sweeps import Job
from oceanhalo.domain.halo import passes
from tests.support.checks import assert_same_bits, grid, layouts, noise, on
from tests.support.reference import Reference, padded


def assert_ghosts(job, field, values, halo, walls=None):
    whole = padded(values, field._oh_core.context.grid, halo, field.stagger, walls)
    assert_same_bits(
        job.host(field.data), whole[tuple(slice(part.start, part.stop + 2 * halo) for part in field.region)]
    )


@pytest.mark.parametrize("layout", layouts("1", "2", "1x1", "2x1", "2x2", "2x3", "1x2x1", "2x2x2"))
def test_each_padded_tile_is_its_slice_of_the_padded_grid(job, layout):
    axes = "xyz"[: layout.count("x") + 1]
    for count in range(len(axes) + 1):
        for periodic in map("".join, itertools.combinations(axes, count)):
            domain = job.domain(grid(*(13, 10, 7)[: len(axes)], periodic=periodic), layout=layout)
            sides = [("no-flow", oh.Gradient(2.0)), (oh.Gradient(-1.0), oh.Value(3.0)), (oh.Value(1.0), "no-flow")]
            walls = {name: pair for name, pair in zip(axes, sides, strict=False) if name not in periodic}
            cases = {"a": (1, "", None), "b": (3, axes[-1], walls), "c": (2, "x", walls), "d": (2, axes, None)}
            for name, (halo, stagger, conditions) in cases.items():
                field = domain.field(name, halo=halo, stagger=stagger, walls=conditions)
                field.interior[...] = job.device(noise(field.shape, halo)[field.region])
            domain.exchange(*cases)
            for name, (halo, _, conditions) in cases.items():
                assert_ghosts(job, domain[name], noise(domain[name].shape, halo), halo, conditions)


@pytest.mark.ranks(2)
def test_two_exchanges_can_be_in_flight_while_the_body_writes(job):
    domain = job.domain(grid(12, periodic="x"))
    a, b = (domain.field(name, np.arange(12) + start, halo=2) for name, start in (("a", 0), ("b", 100)))
    with domain.exchanging("a"), domain.exchanging(b):
        a.interior[...] = -1.0
    ghosts = [[10, 11, 6, 7], [4, 5, 0, 1]][job.rank]
    assert job.host(a.data).tolist() == [*ghosts[:2], *[-1] * 6, *ghosts[2:]]
    assert (job.host(b.data)[[0, 1, -2, -1]] - 100).tolist() == ghosts


def nine_point(T):
    return {"T": sum(T.at(x=i, y=j) * (3 + i + 2 * j + 1) for i in (-2, 0, 2) for j in (-1, 0, 1)) / 36 + 1}


@pytest.mark.parametrize("layout", layouts("3x1", "2x2"))
@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.slow
def test_tiles_barely_wider_than_the_halo(job, layout, overlap):
    for width, periodic in itertools.product((2, 3, 4, 5), ("", "xy")):
        cells = (width * int(layout[0]), (width - 1) * int(layout[2]))
        domain = job.domain(grid(*cells, periodic=periodic), layout=layout, overlap=overlap)
        reference = Reference(domain.grid)
        for each in (domain, reference):
            each.field("T", noise(cells[::-1]))
            each.apply([nine_point], steps=5)
        assert_same_bits(domain["T"], reference.values["T"])
        count = domain.field("count")
        domain.apply(lambda count, T: {"count": count + 1 + 0 * T.at(x=2, y=-1)}, steps=5)
        assert (count.min(), count.max()) == (5, 5)


@pytest.mark.ranks(4)
def test_a_tile_thinner_than_its_halo_is_refused_on_all_ranks(job):
    domain = job.domain(grid(10))
    domain.field("T")
    for attempt in (lambda: domain.apply(lambda T: {"T": T.at(x=3)}), lambda: domain.field("S", halo=3)):
        with pytest.raises(oh.Error, match=r"halo of 3 along x.*At most 3 rank"):
            attempt()
    domain = job.domain(grid(12, periodic="x"))
    domain.field("T", np.arange(12))
    domain.apply(lambda T: {"T": T.at(x=3)}, steps=3)
    assert_same_bits(domain["T"], np.roll(np.arange(12.0), -9))


@pytest.mark.parametrize("layout", layouts("2x2", "5x1"))
@pytest.mark.slow
def test_edits_between_steps_reach_the_ghosts(job, layout):
    stencils = [
        lambda T, G, k, f: {"G": (k + k.at(x=-1)) * (T - T.at(x=-1)) * f.at(y=1)},
        lambda T, G, k, f: {"T": T + 0.1 * (G.at(x=1) - G) + 0.01 * k.at(y=-1)},
    ]
    domain = job.domain(grid(37, 23, periodic="y"), layout=layout)
    reference = Reference(domain.grid)
    for each in (domain, reference):
        each.field("G", np.zeros((23, 38)), stagger="x")
    domain.field("T"), domain.field("k", constant=True), domain.field("f", along="y")
    for seed in range(3):
        T, k, f = noise((23, 37), seed), noise((23, 37), seed + 5), noise(23, seed)
        domain["k"].set(k), domain["f"].set(f)
        domain["T"].interior[...] = job.device(T[domain["T"].region])
        reference.field("T", T), reference.field("k", k), reference.field("f", np.tile(f, (37, 1)).T)
        for each in (domain, reference):
            each.apply(stencils, steps=3 + 4 * seed)
        assert_same_bits(domain["T"], reference.values["T"])


@pytest.mark.ranks(8)
def test_diagonal_neighbours_get_a_message_only_for_corners(job):
    domain = job.domain(grid(40, 20, periodic="xy"), layout="4x2", steps_per_exchange=1)
    domain.field("T"), domain.field("S"), domain.field("k", constant=True)
    star = domain.describe(lambda T, S, k: {"T": T.at(x=1) + T.at(y=1) + S.at(x=-1) + k.at(x=1, y=1)})
    # The west gets a column of T, the east one of S, and the south a row of T.
    assert list(star.messages.values()) == [10 * 8] * 3
    assert sorted(domain.describe(lambda T: {"T": T.at(x=1, y=1)}).messages.values()) == [8, 10 * 8, 10 * 8]
    assert len(domain.describe(lambda T: {"T": T.at(x=1, y=1) + T.at(x=-1, y=-1)}).messages) == 5


D3Q19 = [step for step in itertools.product((-1, 0, 1), repeat=3) if 0 in step]


@pytest.mark.ranks(8)
@pytest.mark.backends("cpu", "staged")
def test_a_lattice_sends_only_the_populations_that_cross(job):
    domain = job.domain(grid(12, 12, 12, periodic="xyz"), layout="2x2x2", steps_per_exchange=1)
    fields = [domain.field(f"f{number}", noise((12, 12, 12), number)) for number in range(19)]

    def stream(f):
        return {
            each.name: f[n].at(z=-z, y=-y, x=-x) for n, (each, (z, y, x)) in enumerate(zip(fields, D3Q19, strict=True))
        }

    # Five cross each of the six faces, and one each of the twelve edges.
    assert sum(domain.describe(stream, f=fields).messages.values()) == (6 * 5 * 36 + 12 * 6) * 8
    domain.apply(stream, steps=5, f=fields)
    for number, (field, step) in enumerate(zip(fields, D3Q19, strict=True)):
        assert_same_bits(field, np.roll(noise((12, 12, 12), number), 5 * np.array(step), (0, 1, 2)))


@pytest.mark.ranks(2)
def test_a_one_sided_read_can_mirror_the_next_tiles_face(job):
    domain = job.domain(grid(6))
    domain.field("u", np.arange(7.0), stagger="x")
    domain.apply(lambda u: {"u": u.at(x=-3)})
    assert_same_bits(domain["u"], np.array([3.0, 2, 1, 0, 1, 2, 3]))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("layout", layouts("2x1", "2x2", "3x2"))
def test_the_interior_may_end_wherever_the_messages_arrive(job, layout):
    def smooth(T):
        return {"T": 0.25 * (T.at(x=1, y=1) + T.at(x=-1) + T.at(y=-1) + T)}

    domain = job.domain(grid(40, 300, periodic="x"), layout=layout, steps_per_exchange=3)
    reference, legs = Reference(domain.grid), []
    job.patch.setattr(passes.Pass, "_until_arrival", _arriving_after(legs))
    for each in (domain, reference):
        each.field("T", noise((300, 40)))
        each.apply([smooth], steps=24)
    assert_same_bits(domain["T"], reference.values["T"])
    assert len(set(legs)) == 4


def _arriving_after(legs, until_arrival=passes.Pass._until_arrival):
    """Each pass sees its messages one leg later than the pass before, round and round."""

    def run(self, poll):
        answers = iter([False] * (len(legs) % 4) + [True])
        job_call = Job.__call__
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Job, "__call__", lambda job, _=None: job_call(job))
            leg = until_arrival(self, lambda: next(answers))
        legs.append(self._legs.index(leg))
        return leg

    return run


@pytest.mark.parametrize(("fused", "exchanges"), [on(2, 1, 12), on(2, 4, 3), on(2, 5, 3)])
def test_fused_steps_share_one_exchange(job, fused, exchanges):
    domain = job.domain(grid(64), steps_per_exchange=fused)
    domain.field("T")
    shift = oh.stencil(lambda T, s: {"T": T.at(x=1) + s})
    for _ in range(2):  # the first call also agrees on memory
        before = domain._oh_core.context.comm.watchdog.operations
        domain.apply(shift, steps=12, s=oh.per_step(range(12)))
    assert domain._oh_core.context.comm.watchdog.operations - before == exchanges
    assert (domain["T"].min(), domain["T"].max()) == (132, 132)


@pytest.mark.ranks(1)
def test_a_channel_one_cell_wide(job):
    domain = job.domain(grid(5, 1))
    domain.field("v", 7.0, stagger="y", walls={"y": (oh.Value(1.0), oh.Value(10.0))}, halo=1)
    domain.exchange("v")
    assert job.host(domain["v"].data)[:, 2].tolist() == [-8, 1, 10, 19]


@pytest.mark.ranks(2)
def test_misuse_of_an_exchange_is_refused(job):
    domain = job.domain(grid(12))
    domain.field("bare"), domain.field("T", halo=1)
    with pytest.raises(oh.Error, match="halo=1"):
        domain.exchange("bare")
    with domain.exchanging("T"):
        for attempt in (
            lambda: domain.exchange("T"),
            lambda: domain.apply(lambda T: {"T": T}),
            lambda: domain["T"].set(1),
        ):
            with pytest.raises(oh.Error, match="being exchanged"):
                attempt()
