"""What figures say and show, and the flood map against a known answer."""

import json

import h5py
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import oceanhalo as oh
from oceanhalo.applications import file_at
from oceanhalo.drawing import coast
from oceanhalo.drawing.colours import flood_classes
from oceanhalo.drawing.labels import duration
from oceanhalo.output.hdf5 import describe
from tests.support.checks import layouts

BEACH = oh.Grid(x=oh.Axis(10, bounds=(583e3, 583.1e3)), y=oh.Axis(4, bounds=(2850e3, 2850.04e3)), crs="EPSG:32617")
BED = np.tile([-3, -2, -1, 0.25, 0.5, 3, -1, -1, 3, 4], (4, 1))
"""The sea, a beach, a dike, a polder and a hill."""
NAN = np.nan


def flood(path, maxima=("depth",), lowered=0.0, later=0.0, **options):
    """After the first frame the water stands at 1 m, and the polder fills to 0.5 m. Later still it all drains."""
    model = oh.Inundation(oh.Domain(BEACH, device="cpu"), bed=BED)
    model.set(eta=np.where(np.arange(10) < 3, 0.0, BED))
    model.displace(-lowered)
    model.track(maxima=maxima)
    simulation = oh.Simulation(model, output=oh.Output(path, every=0.5, **options), progress=False)
    simulation.run(0.5)
    if later:
        model.displace(-later)
    model.set(eta=np.tile(np.where(np.arange(10) < 5, 1.0, 0.5), (4, 1)), u=0.0)
    simulation.run(1)
    model.set(eta=-1.5)
    simulation.run(1.5)
    return path


@pytest.fixture(scope="module")
def flooded(tmp_path_factory):
    return flood(tmp_path_factory.mktemp("flood") / "a.h5", gauges={"pier": (583.02e3, 2850.02e3)})


@pytest.fixture
def plot(monkeypatch, tmp_path):
    """As oh.plot, but it gives the figure."""
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    return lambda path, **options: oh.plot(path, tmp_path / "a.png", **options) and drawn.pop()


def ticks(axis):
    low, high = axis.get_view_interval()
    return [
        each.get_text()
        for each, at in zip(axis.get_ticklabels(), axis.get_ticklocs(), strict=True)
        if low <= at <= high
    ]


def legend(figure):
    return [each.get_text() for each in figure.legends[0].texts]


def colours_along_the_beach(figure):
    (canvas := FigureCanvasAgg(figure)).draw()
    places = figure.axes[0].transData.transform([(x / 1e3, 2850.005) for x in BEACH.x.centres]).astype(int)
    return np.asarray(canvas.buffer_rgba())[-places[:, 1], places[:, 0], :3] / 255


@pytest.mark.parametrize(
    ("options", "deeper"),
    [
        ({}, 0),
        ({"maxima": ()}, 0),
        ({"fields": ["max_depth"]}, 0),
        ({"lowered": 0.75}, 0.75),
        ({"lowered": 0.75, "maxima": ()}, 0.75),
        ({"later": 0.75}, 0.75),
    ],
)
@pytest.mark.slow
def test_the_flood_is_the_greatest_depth_on_what_was_dry_at_the_start(tmp_path, options, deeper):
    picture, _ = file_at(flood(tmp_path / "a.h5", **options)).picture("flood", -1, None)
    expected = np.array([NAN, NAN, NAN, 0.75, 0.5, NAN, 1.5, 1.5, NAN, NAN]) + deeper
    np.testing.assert_allclose(picture.values, np.tile(expected, (4, 1)), atol=1e-12)


def test_a_flood_that_the_file_cannot_give_is_refused(tmp_path):
    with pytest.raises(oh.Error, match=r"The bed moved .* track\(maxima"):
        oh.plot(flood(tmp_path / "a.h5", maxima=(), later=0.75), field="flood")
    with pytest.raises(oh.Error, match="needs the greatest depth"):
        oh.plot(flood(tmp_path / "b.h5", fields=["eta"]), field="flood")
    model = oh.ShallowWater(oh.Domain(BEACH, device="cpu"), bed=BED)
    oh.Simulation(model, output=oh.Output(tmp_path / "c.h5", every=1), progress=False).run(0)
    with pytest.raises(oh.Error, match="whose coasts are walls"):
        oh.plot(tmp_path / "c.h5", field="flood")


def test_a_flood_map_tells_sea_land_and_flooded_land_apart(flooded, plot):
    figure = plot(flooded, field="flood")
    assert figure.axes[0].get_title() == "Greatest flood depth, up to 1.5 s\n1,600 m² flooded, at most 1.5 m deep"
    assert legend(figure) == ["dry land", "sea", "shoreline", "gauge"]
    seen, mesh = colours_along_the_beach(figure), figure.axes[0].collections[0]
    np.testing.assert_allclose(seen[:3], [to_rgb(coast.SEA)] * 3, atol=0.01)
    np.testing.assert_allclose(seen[[3, 6]], mesh.to_rgba(np.array([0.75, 1.5]))[:, :3], atol=0.01)
    np.testing.assert_allclose(seen[[5, 8, 9]], [to_rgb(coast.LAND)] * 3, atol=0.15)
    assert ticks(figure.axes[0].xaxis)[:2] == ["583.00", "583.02"] and figure.axes[0].get_aspect() == 1
    assert figure.axes[0].get_xlabel() == "easting (km), EPSG:32617"
    assert "no land is flooded" in plot(flooded, field="flood", frame=0).axes[0].get_title()


def test_the_legend_follows_the_water(flooded, plot):
    legends = [legend(plot(flooded, field="h", frame=frame))[:-2] for frame in (0, 2, 3)]
    assert legends == [["dry land"], ["dry land", "flooded land"], ["dry land", "bare sea bed"]]


def test_nests_are_outlined_and_named(tmp_path, plot):
    model = oh.ShallowWater(oh.Domain(BEACH, device="cpu"), bed=-1.0)
    oh.Simulation(model, output=oh.Output(path := tmp_path / "a.h5", every=1), progress=False).run(0)
    x, y = [583010, 583050, 583050, 583010, 583010], [2850010, 2850010, 2850030, 2850030, 2850010]
    with h5py.File(path, "r+") as file:
        describe(
            file, {"run": json.dumps(json.loads(file.attrs["run"]) | {"nests": [{"name": "port", "x": x, "y": y}]})}
        )
    axes = plot(path).axes[0]
    assert [each.get_text() for each in axes.texts] == ["port"]
    np.testing.assert_allclose(axes.lines[0].get_xydata().T * 1e3, [x, y])


@pytest.mark.parametrize(
    ("x", "shown"),
    [((-124.604, -124.6), ["124.604°W", "124.603°W"]), ((179, 181), ["179.0°E", "179.5°E", "180.0°", "179.5°W"])],
)
def test_longitudes_are_whole_and_the_aspect_is_true(x, shown):
    span = (x[1] - x[0]) / 8
    grid = oh.Grid(x=oh.Axis(4, bounds=x), y=oh.Axis(4, bounds=(60 - span, 60 + span)), radius=6371e3)
    axes = oh.Domain(grid, device="cpu").field("a", lambda x: x).plot().axes[0]
    axes.set_xlim(x[0] - 1e-9, x[1])
    assert ticks(axes.xaxis)[: len(shown)] == shown and axes.get_aspect() == pytest.approx(2)
    assert not axes.xaxis.get_major_formatter().get_offset()


def test_times_are_in_the_units_that_people_use(tmp_path, plot):
    times = (0, 0.25, 90, 1530, 5400, 86400, 518400, 90061.5, 7199.999)
    words = ["0 s", "0.25 s", "90 s", "25 min 30 s", "1 h 30 min", "1 day", "6 days", "1 day 1 h 1 min 1.5 s", "2 h"]
    assert [duration(each) for each in times] == words
    model = oh.Diffusion(oh.Domain(BEACH, device="cpu"), diffusivity=1e-6)
    output = oh.Output(path := tmp_path / "a.h5", every=259200, gauges={"pier": (583.02e3, 2850.02e3)})
    oh.Simulation(model, output=output, progress=False).run(518400)
    assert plot(path).axes[0].get_title() == "Temperature at 6 days"
    axes = plot(path, field="gauges").axes[0]
    assert (axes.get_xlabel(), axes.lines[0].get_xdata()[-1]) == ("time (days)", 6)


def test_the_classes_of_a_flood_suit_a_tank_and_a_coast():
    assert flood_classes(6.5) == [0, 0.1, 0.2, 0.5, 1, 2, 5, 10]
    assert flood_classes(0.01) == [0, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01]
    assert flood_classes(0.4, least=0.03) == [0.03, 0.05, 0.1, 0.2, 0.5] and flood_classes(1, least=1) == [1, 2]


@pytest.mark.parametrize(("fields", "wet_depth"), [(["eta", "dye"], None), (["h", "dye", "max_depth"], 0.05)])
def test_a_film_of_rain_is_land_and_a_tracer_shows_the_flood(tmp_path, plot, fields, wet_depth):
    model = oh.Inundation(oh.Domain(BEACH, device="cpu"), bed=BED, rain=1e-4)
    dye = model.add_tracer("dye", 1.0)
    if wet_depth:
        model.track(wet_depth=wet_depth, maxima=["depth"])
    output = oh.Output(path := tmp_path / "a.h5", every=0.5, fields=fields)
    (simulation := oh.Simulation(model, output=output, progress=False)).run(0.5)
    model.set(eta=np.maximum(1.0, BED + (0.03 if wet_depth else 0.005)))
    simulation.run(1)
    for figure in (plot(path, field="dye"), dye.plot()):
        assert legend(figure) == ["dry land", "flooded land", "shoreline"]
        assert figure.axes[0].collections[0].get_array().mask.tolist() == (BED > 1).tolist()
    assert not wet_depth or plot(path, field="flood").axes[0].collections[0].norm.vmin == wet_depth


def test_speed_takes_the_last_cell_of_a_periodic_axis_from_both_its_faces(tmp_path):
    model = oh.ShallowWater(oh.Domain(oh.Grid(x=oh.Axis(4, periodic=True), y=oh.Axis(2)), device="cpu"), bed=-1.0)
    model.set(u=lambda x: x)
    oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1), progress=False).run(0)
    assert file_at(tmp_path / "a.h5").picture("speed", 0, None)[0].values[0].tolist() == [0.5, 1.5, 2.5, 1.5]


@pytest.mark.parametrize("layout", layouts("2x1"))
@pytest.mark.backends("cpu")
def test_a_live_sea_is_drawn_with_its_land_and_units(job, layout):
    model = oh.Inundation(job.domain(BEACH, layout=layout), bed=BED)
    model.set(eta=1.0)
    surface, flux = model.eta.plot(), model.domain.derived(lambda u, water: u * water).plot()
    if job.rank == 0:
        assert (surface.axes[0].get_title(), surface.axes[1].get_ylabel()) == ("Surface elevation", "eta (m)")
        assert (flux.axes[0].get_title(), flux.axes[1].get_ylabel()) == ("Derived from u, water", "")
        for figure in (surface, flux):
            assert legend(figure) == ["dry land", "flooded land", "shoreline"]
            assert figure.axes[0].collections[0].get_array().mask.tolist() == (BED > 1).tolist()
