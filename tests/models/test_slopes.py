"""Inundation's flow down slopes, against Manning's formula and its kin, and MacDonald's channels."""

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.validation import channels, exact
from benchmarks.validation.slopes import CELLS, OUTLETS, error_of_sheet, hillside, lower_half, manning_speed
from tests.support.checks import assert_same_bits

G, run = exact.G, exact.run


def assert_uniform(model, depth, speed):
    assert abs(lower_half(model) / [[depth], [speed]] - 1).max() < 0.005


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("slope", "depth", "dx", "outlet", "dtype", "start"),
    [
        (0.1, 0.02, 30, "east", "float64", "exact"),
        (0.3, 0.001, 100, "east", "float64", "dry"),
        (0.3, 2.0, 100, "east", "float64", "still"),
        (0.03, 0.005, 0.3, "east", "float64", "still"),
        slow(1e-4, 0.001, 100, "east", "float64", "exact"),
        slow(1e-4, 0.2, 100, "east", "float64", "dry"),
        slow(0.01, 0.5, 20, "west", "float64", "dry"),
        slow(0.2, 0.01, 2, "north", "float64", "still"),
        slow(0.3, 0.001, 99.7, "south", "float32", "dry"),
    ],
)
def test_a_steady_sheet_follows_mannings_formula(slope, depth, dx, outlet, dtype, start):
    assert error_of_sheet(slope, depth, dx, outlet, dtype, start) < 0.005


@pytest.mark.parametrize(
    ("friction", "speed"),
    [
        slow({"drag": 0.004}, np.sqrt(G * 0.01 * 0.1 / 0.004)),
        slow({"linear_drag": 0.005}, G * 0.01 * 0.1 / 0.005),
        slow({"manning": lambda x: np.where(x < 200, 0.2, 0.05)}, manning_speed(0.01, 0.1)),
    ],
    ids=["quadratic", "linear", "map"],
)
def test_other_frictions_balance_the_slope(friction, speed):
    model = hillside(lambda distance: 0.1 * distance, 30, 0.01 * speed, **friction)
    run(model, 4 * CELLS * 30 / speed)
    assert_uniform(model, 0.01, speed)


@pytest.mark.slow
def test_a_sheet_is_not_dammed_by_the_curves_of_a_hillside():
    wave, discharge = 2 * np.pi / (20 * 30), 1e-4
    model = hillside(lambda to_go: 0.1 * (to_go + np.sin(wave * to_go) / (2 * wave)), 30, discharge, manning=0.05)
    run(model, 6e4)
    slope = 0.1 * (1 + np.cos(wave * model.domain.grid.x.centres[::-1]) / 2)[CELLS // 2 :]
    depth = (discharge * 0.05 / np.sqrt(slope)) ** 0.6
    assert abs(lower_half(model) / [depth, discharge / depth] - 1)[:, :-2].max() < 0.02


@pytest.mark.parametrize("depth", [0.001, 1.0])
def test_a_sheet_on_a_smooth_slope_falls_freely(depth):
    axis = oh.Axis(400, bounds=(0, 400))
    model = oh.Inundation(oh.Domain(oh.Grid(x=axis)), bed=lambda x: 200 - 0.3 * x)
    model.set(h=depth)
    run(model, 8.0)
    assert model.u.gather()[200:300] == pytest.approx(G * 0.3 * 8, rel=1e-9)


@pytest.mark.slow
def test_a_gale_over_shallows_is_held_by_friction_alone():
    axis = oh.Axis(8, bounds=(0, 4e4), periodic=True)
    model = oh.Inundation(oh.Domain(oh.Grid(x=axis)), bed=-0.1, manning=0.02, wind_stress=(2.0, 0.0))
    run(model, 1e5)
    assert model.u.max() == pytest.approx(np.sqrt(2 / 1025 * 0.1 ** (1 / 3) / G) / 0.02, rel=1e-4)


@pytest.mark.slow
def test_a_stream_is_drawn_down_at_a_brink_and_backs_up_behind_a_held_level():
    depth, slope = 0.2, 1e-3
    speed, last = manning_speed(depth, slope), {}
    for level in (-1.0, depth, 2 * depth):
        edges = {"east": oh.Driven(10 + level)}
        model = hillside(lambda distance: slope * distance, 20, depth * speed, manning=0.05, edges=edges)
        run(model, 1e4)
        last[level] = lower_half(model)[0, -1] / depth
    assert last[-1.0] < 0.8 and last[depth] == pytest.approx(1, rel=0.005)
    assert last[2 * depth] == pytest.approx(2 - 10 * slope / depth, rel=0.005)


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu")
@pytest.mark.slow
def test_a_diagonal_sheet_follows_mannings_formula_with_the_same_bits_on_any_layout(job):
    axis, depth = oh.Axis(16, bounds=(0, 480)), 0.01
    u, v = np.array([0.6, -0.8]) * manning_speed(depth, 0.1)
    sources = [oh.Inflow(x=15, y=y, rate=depth * u * 30) for y in axis.centres]
    sources += [oh.Inflow(x=x, y=465, rate=-depth * v * 30) for x in axis.centres]

    def settled(domain):
        edges = {"east": "open", "south": "open"}
        model = oh.Inundation(
            domain, bed=lambda x, y: 50 - 0.06 * x + 0.08 * y, manning=0.05, edges=edges, inflows=sources
        )
        run(model, 8000.0)
        return [field.gather() for field in (model.h, model.u, model.v)]

    grid = oh.Grid(x=axis, y=axis)
    ours = settled(job.domain(grid, layout="2x2"))
    if job.rank == 0:
        for values, alone, truth in zip(ours, settled(job.alone(grid)), (depth, u, v), strict=True):
            assert_same_bits(values, alone)
            for beside in (values[:4, 2:5], values[7:11, 13:]):  # the wake of the corner, where the sources meet
                assert abs(beside / truth - 1).max() < 0.01


@pytest.mark.parametrize(
    ("name", "cells", "limit", "order"),
    [
        ("subcritical", 100, 1e-4, 1.8),
        ("supercritical", 100, 1.5e-4, 1.8),
        ("transcritical", 100, 5e-5, 1.8),
        ("jump", 200, 4e-4, 0.8),
    ],
)
@pytest.mark.slow
def test_macdonalds_channels_converge(name, cells, limit, order):
    coarse, fine = (exact.relative_l1(*channels.macdonald(name, each, 2000.0)[1:]) for each in (cells // 2, cells))
    assert fine < limit and np.log2(coarse / fine) > order


@pytest.mark.parametrize(
    ("name", "depth", "fall"),
    [
        ("subcritical", 0.8779846, 6.951672 - 2.378835),
        ("supercritical", 0.7258873, 34.71589 - 6.855431),
        ("transcritical", 0.8985052, 5.617826 - 2.32423),
        ("jump", 0.6219228, 5.703193 - 0.324025),
    ],
)
def test_the_channels_are_those_of_swashes(name, depth, fall):
    """The figures are SWASHES's on 10,000 cells. It sums the bed's slope at first order."""
    channel = channels.CHANNELS[name]
    assert channel.depth(250.05) == pytest.approx(depth, abs=1e-6)
    assert np.subtract(*channel.bed(np.array([0.05, 750.05]))) == pytest.approx(fall, abs=2e-3)


@pytest.mark.parametrize("outlet", ["east", slow("south")])
def test_a_sheet_follows_mannings_formula_over_uneven_cells(outlet):
    faces = np.cumsum([0, *np.random.default_rng(0).uniform(15, 45, CELLS)])
    (name, sign), along, speed = OUTLETS[outlet], oh.Axis(faces=faces), manning_speed(0.1, 0.01)
    grid = oh.Grid(x=along) if name == "x" else oh.Grid(x=oh.Axis(1, bounds=(0, 1), periodic=True), y=along)
    source = oh.Inflow(**{"x": 0.5, name: along.centres[::sign][0]}, rate=0.1 * speed)
    options = {"manning": 0.05, "edges": {outlet: "open"}, "inflows": [source]}
    model = oh.Inundation(oh.Domain(grid), bed=lambda **at: 50 - sign * 0.01 * at[name], **options)
    run(model, 4 * faces[-1] / speed)
    assert abs(lower_half(model, outlet) / [[0.1], [speed]] - 1).max() < 0.005


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_sheet_over_uneven_cells_has_the_same_bits_on_any_layout_and_device(job):
    axis = oh.Axis(faces=np.cumsum([0, *np.random.default_rng(0).uniform(15, 45, 12)]))
    grid, options = oh.Grid(x=axis, y=axis), {"bed": lambda x, y: 50 - 0.06 * x + 0.08 * y, "manning": 0.05}
    split, whole = (oh.Inundation(each, edges="open", **options) for each in (job.domain(grid), job.alone(grid)))
    for model in (split, whole):
        model.set(h=0.01)
        run(model, 300.0)
    assert whole.u.max() > 0.1
    for name in ("h", "u", "v"):
        assert_same_bits(getattr(split, name), getattr(whole, name).gather())
