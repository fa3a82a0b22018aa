"""Nests: what enters and leaves them, how they start, and what is refused."""

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks import nests
from benchmarks.validation.exact import run
from oceanhalo.faces import core_of
from oceanhalo.grid.projections import north_in, transformed

both = pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
C = np.sqrt(9.81 * 10)


def plane(x, y, cell, **options):
    axes = (oh.Axis(round((high - low) / cell), bounds=(low, high)) for low, high in (x, y))
    return oh.Domain(oh.Grid(**dict(zip("xy", axes, strict=True)), **options))


def channel(kind, bounds, cell, **options):
    x = oh.Axis(round((bounds[1] - bounds[0]) / cell), bounds=bounds)
    return kind(oh.Domain(oh.Grid(x=x, y=oh.Axis(1, bounds=(0, 1e4), periodic=True))), **{"bed": -10.0} | options)


def wave(x):
    return 1e-3 * np.exp(-(((x - 2500) / 700) ** 2))


def travelling(kind):
    ocean = channel(kind, (0, 1e4), 50, edges="open")
    ocean.set(eta=wave, u=lambda x: wave(x) * C / 10)
    return ocean


def coast(x, y):
    return -10 + x / 120 + 2 * np.sin(y / 170)


def rough(x, y):
    return coast(x, y) + 1.5 * np.sin(x / 23) * np.cos(y / 31)


@both
@pytest.mark.slow
def test_a_wave_passes_through_two_nests_and_leaves_them(kind):
    ocean = travelling(kind)
    bay = channel(oh.Inundation, (5000, 9000), 25, edges=oh.Nest(ocean))
    harbour = channel(oh.Inundation, (6010, 8010), 5, edges=oh.Nest(bay))
    run(harbour, 4500 / C)
    assert ocean.time == bay.time == harbour.time and ocean.steps < harbour.steps
    assert abs(harbour.eta.gather() - wave(harbour.domain.grid.x.centres - 4500)).max() < 0.01 * 1e-3
    run(harbour, 7400 / C)
    assert abs(harbour.eta.gather()).max() < 0.005 * 1e-3


def test_a_stretched_line_in_float32_nests_in_a_line():
    ocean = oh.Inundation(oh.Domain(oh.Grid(x=oh.Axis(200, bounds=(0, 1e4)))), bed=-10.0, edges="open")
    ocean.set(eta=wave, u=lambda x: wave(x) * C / 10)
    line = oh.Grid(x=oh.Axis(faces=5000 * 1.6 ** np.linspace(0, 1, 151)))
    nest = oh.Inundation(oh.Domain(line, dtype="float32"), bed=-10.0, edges=oh.Nest(ocean))
    run(nest, 4000 / C)
    assert abs(nest.eta.gather() - wave(line.x.centres - 4000)).max() < 0.01 * 1e-3


@pytest.mark.parametrize(("kind", "in_parent"), [(oh.ShallowWater, True), (oh.Inundation, False)])
@pytest.mark.slow
def test_little_comes_back_of_a_pulse_that_leaves(kind, in_parent):
    assert nests.comes_back(kind, 3, ring=False, in_parent=in_parent) < 0.006


@both
@pytest.mark.parametrize(("level", "tide"), [(0.0, 0.0), (300.0, 0.0), (0.0, 1.25)])
@pytest.mark.slow
def test_a_lake_stays_at_rest_where_the_beds_differ(kind, level, tide):
    ocean = kind(plane((0, 1600), (0, 1200), 100), bed=lambda x, y: level + coast(x, y), sea_level=level)
    ocean.set(eta=level + tide)
    fine = plane((350, 1450), (250, 950), 20)
    nest = oh.Inundation(fine, bed=lambda x, y: level + rough(x, y), sea_level=level, edges=oh.Nest(ocean))
    run(nest, 200.0)
    shown, bed = nest.eta.gather(), fine["bed"].gather()
    assert abs(shown - np.maximum(level + tide, bed)).max() < 1e-12 and (bed[0] > level + tide).any()
    assert max(abs(nest.u.gather()).max(), abs(nest.v.gather()).max()) < 1e-10


def test_a_parents_rain_on_a_hill_is_no_lake_in_the_nests_valley():
    hill = oh.Inundation(plane((0, 800), (0, 800), 100), bed=lambda x: 5 + x / 20, manning=0.03, rain=1e-5)
    run(hill, 120.0)
    valley = lambda x, y: 5 + x / 20 - 3 * np.exp(-(((y - 400) / 40) ** 2))
    nest = oh.Inundation(plane((200, 600), (200, 600), 20), bed=valley, manning=0.03, edges=oh.Nest(hill))
    run(nest, 600.0)
    assert 0 < nest.volume() < 1e-5 * 600 * 600 * 400  # all the rain that fell uphill of its lower side


def test_a_dry_nest_is_flooded_as_one_fine_grid_is():
    def dam(model):
        model.set(h=lambda x: np.where(x < 300, 2.0, 0.0))
        return model

    ocean, fine = (dam(channel(oh.Inundation, (0, 1000), cell, bed=1.0)) for cell in (2.5, 0.5))
    street = channel(oh.Inundation, (400, 600), 0.5, bed=1.0, edges=oh.Nest(ocean))
    run(street, 50.0), run(fine, 50.0)
    truth = fine.h.gather()[:, 800:1200]
    assert truth.min() > 0.05 and abs(street.h.gather() - truth).max() < 0.01 * truth.max()


def test_a_nest_on_a_projection_turns_the_currents_of_a_sphere():
    sphere = oh.Grid(x=oh.Axis(20, bounds=(11.0, 13.0)), y=oh.Axis(20, bounds=(69.5, 70.5)), radius=oh.EARTH_RADIUS)
    ocean = oh.ShallowWater(oh.Domain(sphere), bed=-50.0, coriolis=0.0, edges="open")
    ocean.set(v=0.1)
    x, y = (float(each) for each in transformed("EPSG:4326", "EPSG:32632", 12.0, 70.0))
    fine = plane((x - 2e3, x + 2e3), (y - 2e3, y + 2e3), 500, crs="EPSG:32632")
    nest = oh.Inundation(fine, bed=-50.0, edges=oh.Nest(ocean, name="fjord"))
    run(nest, 400.0)  # twice across the nest, and not yet from the ocean's sides
    convergence = np.arctan(np.tan(np.radians(3)) * np.sin(np.radians(70)))
    assert north_in("EPSG:32632", x, y) == pytest.approx(convergence, rel=1e-3)
    np.testing.assert_allclose(np.arctan2(-nest.u.gather(), nest.v.gather()), convergence, rtol=0.03)
    (outline,) = core_of(ocean).watchers.outlines()
    assert outline["name"] == "fjord" and np.mean(outline["x"]) == pytest.approx(12, abs=0.01)


def test_a_nest_may_lie_across_the_seam_of_a_globe():
    def sphere(x, y, cells, periodic=False):
        axes = {"x": oh.Axis(cells[0], bounds=x, periodic=periodic), "y": oh.Axis(cells[1], bounds=y)}
        return oh.Domain(oh.Grid(**axes, radius=oh.EARTH_RADIUS))

    def swell(x):
        return 0.1 * np.sin(np.radians(2 * x))

    ocean = oh.ShallowWater(sphere((0, 360), (-20, 20), (120, 10), True), bed=-4000.0, coriolis=0.0)
    ocean.set(eta=swell)
    nest = oh.Inundation(sphere((-10, 10), (-4, 4), (20, 8)), bed=-4000.0, coriolis=0.0, edges=oh.Nest(ocean))
    run(nest, 12000.0)
    expected = swell(nest.domain.grid.x.centres) * np.cos(2 * np.sqrt(9.81 * 4000) / oh.EARTH_RADIUS * 12000)
    assert abs(nest.eta.gather() - expected).max() < 0.05 * expected.max()


def test_a_side_on_the_parents_wall_is_a_wall():
    ocean, plain = (channel(oh.Inundation, (0, 5000), cell) for cell in (50, 25))
    nest = channel(oh.Inundation, (3000, 5000), 25, edges=oh.Nest(ocean))
    for model in (ocean, plain):
        model.set(eta=wave)
    run(nest, 400.0), run(plain, 400.0)
    assert abs(nest.eta.gather() - plain.eta.gather()[:, 120:]).max() < 0.01 * 1e-3


def sinking(x):
    return -0.2 - x / 4000


def sink_array(model):
    model.displace(np.broadcast_to(sinking(model.domain.grid.x.centres), model.domain.grid.shape))


@pytest.mark.parametrize(
    "script",
    ["parent nest", "nest parent", "nest parent own", "nest own parent", "nest step parent", "nest set parent",
     "nest run parent own", "run nest arrays", "nest parent slide"],
)  # fmt: skip
@pytest.mark.slow
def test_a_nest_has_its_parents_tide_and_its_earthquake_once(script):
    kind = oh.Inundation if "own" in script else oh.ShallowWater
    ocean, nest = kind(plane((0, 1600), (0, 1200), 200), bed=-10.0), None
    ocean.set(eta=1.5)
    calls = {
        "parent": lambda: ocean.displace(sinking),
        "own": lambda: nest.displace(lambda x: sinking(x)),
        "arrays": lambda: (sink_array(ocean), sink_array(nest)),
        "slide": lambda: nest.displace(sinking, 0.3),
        "step": lambda: nest.stable_step(),
        "set": lambda: nest.set(eta=1.5),
        "run": lambda: run(nest or ocean, 20.0),
    }
    for word in script.split():
        if word == "nest":
            nest = oh.Inundation(plane((300, 1500), (300, 900), 100), bed=-9.0, edges=oh.Nest(ocean))
        else:
            calls[word]()
    ocean.advance(1e-6)
    uplift = np.tile(sinking(nest.domain.grid.x.centres) + 0.3 * ("slide" in script), (6, 1))
    np.testing.assert_allclose(nest.domain["bed"].gather(), uplift - 9)
    np.testing.assert_allclose(nest.eta.gather(), uplift + 1.5, atol=1e-3)


def test_a_nest_of_a_displaced_file_moves_only_its_bed(tmp_path, warnings):
    ocean = oh.ShallowWater(plane((0, 1600), (0, 1200), 200), bed=-10.0)
    ocean.set(eta=1.5), ocean.displace(-0.5)
    live = oh.Inundation(plane((300, 1500), (300, 900), 100), bed=-9.0, edges=oh.Nest(ocean))
    run(ocean, 20.0, output=oh.Output(tmp_path / "o.h5", every=10))
    nest = oh.Inundation(plane((300, 1500), (300, 900), 100), bed=-9.0, edges=oh.Nest(tmp_path / "o.h5"))
    nest.displace(-0.5)
    run(nest, 20.0)
    assert (nest.eta.min(), nest.eta.max(), nest.domain["bed"].max()) == pytest.approx((1, 1, -9.5))
    ocean.displace(1.0)
    assert "a nest is not at its parent's time" in warnings()[0] and live.domain["bed"].max() == -9.5


@pytest.mark.parametrize(("slope", "shift"), [(0.0, 0), (0.3, 0), (0.3, 250), (0.3, -250)])
def test_a_high_tide_does_not_go_round_a_dike_that_the_parent_has_elsewhere(slope, shift):
    def diked(width, shift=0):
        def ground(x, y):
            inland = x + slope * (y - 1000) - 990 - shift
            return np.select([inland < 0, inland < width], [-5, 4], -2)

        return {"bed": ground, "polders": [[410, 1000]]}

    ocean = oh.Inundation(plane((0, 2000), (0, 2000), 200), **diked(400, shift))
    nest = oh.Inundation(plane((400, 1800), (400, 1600), 50), edges=oh.Nest(ocean), **diked(70))
    ocean.set(eta=1.5)
    nest.stable_step()
    before = nest.h.gather()
    run(nest, 300.0)
    assert set(before.round(9).flat) == {0, 6.5} and abs(nest.h.gather() - before).max() < 1e-9


def test_rain_on_a_parents_plain_does_not_fill_a_late_nests_hollows():
    plain = oh.Inundation(plane((0, 800), (0, 800), 100), bed=2.0, rain=1e-4)
    run(plain, 100.0)
    hummocks = lambda x, y: 2 + 0.5 * np.sin(x / 20) * np.sin(y / 20)
    nest = oh.Inundation(plane((200, 600), (200, 600), 20), bed=hummocks, edges=oh.Nest(plain))
    nest.stable_step()
    assert plain.h.min() == pytest.approx(0.01) and nest.h.max() <= 0.01


def test_a_nest_that_is_made_late_starts_from_its_parents_time_and_state():
    ocean = travelling(oh.ShallowWater)
    run(ocean, 3500 / C)
    nest = channel(oh.Inundation, (5000, 9000), 25, edges=oh.Nest(ocean))
    assert nest.time == ocean.time
    nest.advance(nest.stable_step(), 80)  # which brings the parent along too
    assert ocean.time == pytest.approx(nest.time) and nest.time > 4200 / C
    assert abs(nest.eta.gather() - wave(nest.domain.grid.x.centres - C * nest.time)).max() < 0.01 * 1e-3


def test_nests_side_by_side_have_the_same_bits_in_turn_as_together():
    def family():
        ocean = travelling(oh.ShallowWater)
        return ocean, [channel(oh.Inundation, at, 25, edges=oh.Nest(ocean)) for at in ((3000, 4000), (4500, 6000))]

    (ocean, together), (_, in_turn) = family(), family()
    runs = [oh.Simulation(each, progress=False) for each in together]
    assert oh.Simulation(ocean, nests=runs, progress=False).run(250.0)
    assert max(len(each.times) for each in core_of(ocean).watchers) < ocean.steps  # it keeps only what is needed
    for one, other in zip(together, in_turn, strict=True):
        run(other, 250.0)
        assert one.time == 250 and one.eta.max() > 1e-5 and one.eta.checksum() == other.eta.checksum()


def test_a_parent_keeps_its_bits_and_forgets_a_nest_that_was_dropped():
    ocean, alone = travelling(oh.ShallowWater), travelling(oh.ShallowWater)
    nest = channel(oh.Inundation, (3000, 4000), 25, edges=oh.Nest(ocean))
    run(nest, 100.0), run(alone, 100.0)
    assert ocean.eta.checksum() == alone.eta.checksum()
    nest = channel(oh.Inundation, (3000, 4000), 25, edges=oh.Nest(ocean))
    del nest
    ocean.advance(1.0)
    assert not core_of(ocean).watchers


def test_a_gradient_in_a_nest_holds_its_parent_fixed():
    nest = channel(oh.Inundation, (2000, 3000), 25, manning=0.5, edges=oh.Nest(travelling(oh.Inundation)))

    def loss():
        nest.advance(1.0, 20)
        return nest.domain.derived(lambda u: 1e6 * u * u)

    with pytest.raises(oh.Error, match=r"stable_step\(\) before the tape"):
        oh.Objective(nest, loss, wrt=["manning"])(np.array([0.5]))
    nest.stable_step()
    assert oh.taylor_test(nest, loss, wrt=["manning"])


SPHERE = oh.Grid(x=oh.Axis(8, bounds=(0, 8)), y=oh.Axis(8, bounds=(0, 8)), radius=oh.EARTH_RADIUS)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda sea: oh.Inundation(plane((500, 900), (0, 400), 50), bed=-1.0, edges=oh.Nest(sea)), "x from 500 to 900"),
        (lambda sea: oh.Inundation(plane((0, 400), (-1, 399), 50), bed=-1.0, edges=oh.Nest(sea)), "reaches outside"),
        (lambda sea: oh.Inundation(plane((0, 800), (0, 800), 50), bed=-1.0, edges=oh.Nest(sea)), "nothing can enter"),
        (lambda sea: oh.Inundation(oh.Domain(SPHERE), bed=-1.0, edges=oh.Nest(sea)), "not placed on the Earth"),
        (lambda sea: oh.ShallowWater(plane((0, 400), (0, 400), 50), bed=-1.0, edges=oh.Nest(sea)), "is an Inundation"),
        (lambda sea: channel(oh.Inundation, (100, 300), 50, edges=oh.Nest(sea)), "periodic along y"),
        (lambda sea: oh.Nest(sea.domain), "parent is a ShallowWater"),
        (lambda sea: oh.Simulation(sea, nests=[oh.Simulation(sea)]), "with edges=oh.Nest of this one"),
    ],
)
def test_what_cannot_be_nested_is_refused(make, words):
    sea = oh.ShallowWater(plane((0, 800), (0, 800), 100), bed=-10.0)
    with pytest.raises(oh.Error, match=words):
        make(sea)
    assert not core_of(sea).watchers


def test_clocks_that_part_are_refused():
    ocean = travelling(oh.Inundation)
    nest = channel(oh.Inundation, (3000, 4000), 25, edges=oh.Nest(ocean))
    nest.time = 50.0
    with pytest.raises(oh.Error, match="starts at its parent's time"):
        run(nest, 60.0)
    nest.time = ocean.time = 40.0
    run(nest, 60.0)
    ocean.time = 0.0
    with pytest.raises(oh.Error, match="its nest has followed it to 60"):
        ocean.advance(1.0)


@both
@pytest.mark.slow
def test_one_output_file_drives_many_nests(kind, tmp_path, capsys, nothing_said_yet):
    path, sparse = tmp_path / "ocean.h5", tmp_path / "sparse.h5"
    for name, every in ((path, 5.0), (sparse, 150.0)):
        oh.Simulation(travelling(kind), output=oh.Output(name, every=every), progress=False).run(450.0)
    for bounds in ((2000, 7000), (5500, 8000)):
        nest = channel(oh.Inundation, bounds, 25, edges=oh.Nest(path))
        run(nest, 400.0)
        assert abs(nest.eta.gather() - wave(nest.domain.grid.x.centres - 400 * C)).max() < 0.01 * 1e-3
    with pytest.raises(oh.Error, match="covers 0 to 450 s"):
        run(nest, 500.0)
    assert "warning" not in capsys.readouterr().err
    channel(oh.Inundation, (5500, 8000), 25, edges=oh.Nest(sparse))
    assert "150 s apart, too far" in capsys.readouterr().err


@both
@pytest.mark.slow
def test_a_file_of_a_stretched_coast_drives_as_the_model_does(kind, tmp_path):
    grid = oh.Grid(x=oh.Axis(faces=1600 * np.linspace(0, 1, 17) ** 0.8), y=oh.Axis(12, bounds=(0, 1200)))
    ocean = kind(oh.Domain(grid), bed=lambda x, y: np.where(x > 1200, 3, coast(x / 2, y)))
    ocean.set(eta=lambda x, y: 0.05 * np.cos(x / 400 + y / 500))
    live = oh.Inundation(plane((350, 1450), (250, 950), 50), bed=rough, edges=oh.Nest(ocean))
    oh.Simulation(ocean, dt=1.0, output=oh.Output(tmp_path / "o.h5", every=1.0), progress=False).run(30.0)
    read = oh.Inundation(plane((350, 1450), (250, 950), 50), bed=rough, edges=oh.Nest(tmp_path / "o.h5"))
    for each in (live, read):
        each.advance(1.0, 30)
    assert abs(live.u.gather()).max() > 0.01
    np.testing.assert_allclose(read.eta.gather(), live.eta.gather(), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "words"), [({"fields": ["eta"]}, "has no u"), ({"mean": True}, "means"), ({"stride": 2}, "a stride")]
)
def test_a_file_that_cannot_drive_a_nest_is_refused(options, words, tmp_path):
    output = oh.Output(tmp_path / "o.h5", every=1.0, **options)
    oh.Simulation(travelling(oh.ShallowWater), output=output, progress=False).run(2.0)
    with pytest.raises(oh.Error, match=f"{words}, so it cannot drive a nest"):
        channel(oh.Inundation, (3000, 4000), 25, edges=oh.Nest(output.path))


def test_a_polder_that_crosses_a_nests_side_stays_dry_at_high_tide():
    def dike(x):
        return np.select([x < 700, x < 900], [-5, 3], -1)

    ocean = oh.Inundation(plane((0, 1600), (0, 1200), 100), bed=dike, polders="dry", edges={"west": oh.Driven(2.0)})
    nest = oh.Inundation(plane((400, 1400), (300, 900), 50), bed=dike, polders="dry", edges=oh.Nest(ocean))
    ocean.set(eta=2.0)
    run(nest, 100.0)
    np.testing.assert_allclose(nest.h.gather(), np.tile(7.0 * (np.arange(20) < 6), (12, 1)), rtol=0, atol=1e-12)


@both
def test_a_low_over_a_nest_and_its_parent_leaves_both_in_balance(kind):
    def low(x):
        return 101300 - 4000 + x / 2

    ocean = channel(kind, (0, 4000), 100, pressure=low, edges="open")
    nest = channel(oh.Inundation, (1000, 3000), 25, pressure=low, edges=oh.Nest(ocean))
    ocean.set(eta=lambda x: (101300 - low(x)) / (1025 * 9.81))
    run(nest, 2000.0)
    assert abs(nest.eta.gather() - (101300 - low(nest.domain.grid.x.centres)) / (1025 * 9.81)).max() < 0.004
