"""A sea floor that moves during the run."""

from unittest import mock

import numpy as np
import pytest
from scipy.special import erf

import oceanhalo as oh
from oceanhalo.readers import motion
from oceanhalo.readers.motion import stages_of
from oceanhalo.run import loop
from tests.models.test_forcing import channel
from tests.support import outside
from tests.support.folders import shared_folder

MODELS = [oh.ShallowWater, oh.Inundation]
GRID = oh.Grid(x=oh.Axis(22, bounds=(-6e4, 6e4)), y=oh.Axis(18, bounds=(-5e4, 5e4)))
TABLE = """x (km),y (km),depth (km),length (km),width (km),strike,dip,rake,slip (m),rupture_time,rise_time
0,-15,5,30,20,0,20,90,{slip},0,90
0,15,5,30,20,0,20,90,3,100,{rise}
"""


def fault(folder, slip=2, rise=120, name="fault.csv", stages=8, **options):
    """Few stages keep a test short."""
    (path := folder / name).write_text(TABLE.format(slip=slip, rise=rise))
    with mock.patch.object(motion, "_STAGES", stages):
        return oh.read_fault(path, position="top centre", **options)


def sea(kind, *sources, domain=None):
    model = kind(domain or oh.Domain(GRID), bed=lambda x: np.minimum(x / 50 - 900, 20))
    model.displace(*sources)
    model.track()
    return model


def bits(model):
    return model.steps, {name: field.checksum() for name, field in model.domain.fields.items()}


def read_timed(path):
    return oh.read_displacement(path, timed=True)


def hump(folder, times, shares, as_table=False):
    """A dtopo file of a ridge across the channel."""
    x = np.linspace(25, 9975, 200)
    frames = [np.tile(share * 1e-3 * np.exp(-(((x - 5000) / 500) ** 2)), (2, 1)) for share in shares]
    if as_table:
        rows = [
            np.c_[[t] * 400, np.tile(x, 2), np.repeat([1e4, 0], 200), z.ravel()]
            for t, z in zip(times, frames, strict=True)
        ]
        np.savetxt(folder / "hump", np.vstack(rows))
    else:
        values = (200, 2, len(times), 25, 0, times[0], 50, 1e4, times[1] - times[0])
        keys = ("mx", "my", "mt", "xlower", "ylower", "t0", "dx", "dy", "dt")
        header = "\n".join(f"{value} {key}" for value, key in zip(values, keys, strict=True))
        np.savetxt(folder / "hump", np.vstack(frames), header=header, comments="")
    return read_timed(folder / "hump")


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.slow
def test_a_floor_that_rises_steadily_gives_linear_theorys_wave(kind, tmp_path):
    model, speed = channel(kind), np.sqrt(98.1)
    model.displace(hump(tmp_path, [20, 95, 170], [0, 0.5, 1], as_table=kind is oh.Inundation))
    oh.Simulation(model, progress=False).run(250)
    x = model.domain.grid.x.centres - 5000
    swept = sum(erf((side * x + speed * 230) / 500) - erf((side * x + speed * 80) / 500) for side in (1, -1))
    exact = 1e-3 * 500 * np.sqrt(np.pi) / 4 / (speed * 150) * swept
    assert abs(model.eta.gather()[0] - exact).max() < 0.01 * exact.max()


def test_the_bed_follows_each_subfault_and_ends_as_if_at_once(tmp_path):
    model, at_once = (
        sea(oh.Inundation, fault(tmp_path, delay=10, stages=32)),
        sea(oh.Inundation, fault(tmp_path, timed=False)),
    )
    before, volume = model.domain["bed"].gather(), model.volume()
    final = at_once.domain["bed"].gather() - before
    second = oh.Domain(GRID).field("second", fault(tmp_path, slip=0)).gather()
    for until, expected in ((10, 0 * final), (56, (final - second) / 2), (170, final - second / 2), (240, final)):
        model.advance(2.0, round((until - model.time) / 2))
        np.testing.assert_allclose(model.domain["bed"].gather() - before, expected, atol=0.03 * final.max())
    np.testing.assert_allclose(model.domain["bed"].gather() - before, final, atol=1e-11)
    assert model.volume() == pytest.approx(volume, rel=1e-13)


@pytest.mark.parametrize("kind", MODELS)
def test_water_that_only_rides_on_the_floor_has_not_been_reached(kind, tmp_path):
    (path := tmp_path / "level").write_text(
        "".join(f"{t} {x} {y} {t / 50}\n" for t in (0, 50) for y in (2e4, -1e4) for x in (-1e4, 2e4))
    )
    model = channel(kind, cells=8)
    model.track()
    model.displace(read_timed(path))
    model.advance(10.0, 8)
    assert model.highest.min() == pytest.approx(1) and np.isnan(model.arrival.gather()).all()


def test_a_cell_that_sinks_dry_becomes_land(tmp_path, capsys, nothing_said_yet):
    model = oh.ShallowWater(oh.Domain(GRID), bed=lambda x: np.where(x < 2e4, -500, -0.05))
    model.displace(fault(tmp_path))
    oh.Simulation(model, progress=False).run(300)
    assert "land from now on" in capsys.readouterr().err and model.domain["wet"].min() == 0


def run(model, path, until):
    oh.Simulation(model, output=oh.Output(path, every=70, resume=True), progress=False).run(until)
    return bits(model)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.slow
def test_where_batches_end_changes_no_bit(kind, tmp_path, monkeypatch):
    source = fault(tmp_path)
    whole = run(sea(kind, source), tmp_path / "a.h5", 280)
    monkeypatch.setattr(loop, "_ROUND_STEPS", 1)
    monkeypatch.setattr(loop, "_SECONDS_PER_BATCH", 0.0)
    assert run(sea(kind, source), tmp_path / "b.h5", 280) == whole


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_restart_in_mid_rupture_on_another_layout_has_one_ranks_bits(job):
    kind, dtype = (oh.Inundation, "float64") if job.alone(GRID).device == "cpu" else (oh.ShallowWater, "float32")
    with shared_folder(job) as folder:
        source = fault(folder, name=f"{job.rank}.csv")
        whole = run(sea(kind, source, domain=job.alone(GRID, dtype=dtype)), folder / f"{job.rank}.h5", 280)
        for layout, until in (("2x1", 140), ("1x2", 280)):
            model = sea(kind, source, domain=job.domain(GRID, layout=layout, dtype=dtype))
            resumed = run(model, folder / "a.h5", until)
    assert resumed == whole


def test_a_run_resumes_only_with_its_rupture(tmp_path):
    run(sea(oh.ShallowWater, fault(tmp_path)), tmp_path / "a.h5", 70)
    for others in ([fault(tmp_path, rise=121)], [fault(tmp_path, delay=1)], [fault(tmp_path)] * 2, []):
        with pytest.raises(oh.Error, match="cannot resume: its ruptures"):
            run(model := sea(oh.ShallowWater, *others), tmp_path / "a.h5", 140)
        assert model.time == 0


def test_what_is_refused_changes_nothing(tmp_path):
    model, source = sea(oh.ShallowWater), fault(tmp_path)
    with pytest.raises(oh.Error, match="NaN"):
        model.displace(source, np.nan)
    model.advance(5.0, 3)
    assert model.energy() == 0
    model.displace(source)
    with oh.Tape(model.domain), pytest.raises(oh.Error, match="timed=False"):
        model.advance(5.0, 8)
    model.scalars["gravity"] = oh.per_step([9.8] * 8)
    with pytest.raises(oh.Error, match="per_step"):
        model.advance(5.0, 8)
    assert model.steps == 3


def test_stages_leave_out_a_pause():
    stages = stages_of(np.array([0.0, 3600.0, 10.0]), np.array([32.0, 3632.0, 10.0]))
    assert len(stages) < 68 and (np.minimum(abs(stages - 16), abs(stages - 3616)) < 17).all()
    assert stages_of(np.array([5.0, 5.0]), np.array([5.0, 5.0])).tolist() == [5]


def test_a_dtopo_file_that_comes_back_to_rest_still_makes_a_wave(tmp_path):
    model = channel(oh.ShallowWater)
    volume = model.volume()
    model.displace(hump(tmp_path, [0, 40, 40], [0, 1, 0], as_table=True))
    model.advance(1.0, 60)
    assert model.volume() == pytest.approx(volume, rel=1e-13) and model.eta.max() > 1e-4


def test_geoclaws_tohoku_file_ends_at_its_last_time():
    path = outside.data("records/tohoku_test_data.tt3")
    grid = oh.Grid(x=oh.Axis(12, bounds=(140, 146)), y=oh.Axis(12, bounds=(35, 41)), radius=oh.EARTH_RADIUS)
    model = oh.Inundation(oh.Domain(grid), bed=-4000.0)
    model.displace(read_timed(path))
    model.advance(20.0, 11)
    expected = oh.Domain(grid).field("last", oh.read_displacement(path)).gather()
    np.testing.assert_allclose(model.domain["bed"].gather() + 4000, expected, atol=1e-10)


def test_a_map_with_no_times_is_refused(tmp_path):
    (path := tmp_path / "map.xyz").write_text("0 0 1\n1 0 1\n0 1 1\n1 1 1\n")
    with pytest.raises(oh.Error, match="has no times"):
        read_timed(path)


@pytest.mark.parametrize("made_at", [0, 140])
def test_a_nest_goes_on_with_its_parents_rupture(made_at, tmp_path):
    source, parent = fault(tmp_path), oh.ShallowWater(oh.Domain(GRID), bed=-500.0)
    parent.displace(source)
    parent.advance(10.0, made_at // 10)
    grid = oh.Grid(x=oh.Axis(8, bounds=(-1e4, 1e4)), y=oh.Axis(12, bounds=(-2e4, 2e4)))
    nest = oh.Inundation(oh.Domain(grid), bed=-500.0, edges=oh.Nest(parent))
    oh.Simulation(nest, progress=False).run(290)
    final = oh.Domain(grid).field("final", source).gather()
    np.testing.assert_allclose(nest.domain["bed"].gather() + 500, final, atol=1e-11)
