"""A coastal study's run file gives what the same study gives from Python."""

import shutil

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.applications import read_experiment
from oceanhalo.cli.run import run
from oceanhalo.grid.projections import transformed
from oceanhalo.run import run_file
from oceanhalo.run.experiment import Request
from oceanhalo.run.inputs import grid_of
from tests.support import launch, outside

SEA = """
grid = { x.bounds = [-96, -94], y.bounds = [28, 29.6], spacing = 0.2, radius = 6371e3 }
run = { until = 600, start_date = 2008-09-13 }
[model]
kind = "inundation"
bed = { kind = "profile", along = "y", at = [28, 29.2, 29.6], values = [-40, 0, 8] }
"""
NESTED = f"""{SEA}manning = 0.03
inflows = [{{ x = -95.05, y = 29.25, rate = 2000 }}, {{ x = -94.1, y = 28.1, rate = 900 }}]
[[source]]
kind = "okada"
x = -95.0
y = 28.8
depth = 5e3
strike = 90
dip = 20
rake = 90
length = 6e4
width = 3e4
slip = 5
[track]
maxima = ["depth"]
[output]
path = "sea.h5"
every = 300
[nests.bay]
grid = {{ x.bounds = [-95.6, -94.4], y.bounds = [28.6, 29.4], spacing = 0.1 }}
model.edges.north = "open"
output.maps = {{ "flood.tif" = "flood" }}
"""


@pytest.fixture(autouse=True)
def loud_afterwards(monkeypatch):
    """A dry run silences its process."""
    monkeypatch.setenv("OCEANHALO_QUIET", "")


def bed(y):
    return np.interp(y, [28, 29.2, 29.6], [-40, 0, 8])


def sphere(x=(-96, -94), y=(28, 29.6), cells=(10, 8)):
    return oh.Domain(oh.Grid(x=oh.Axis(cells[0], bounds=x), y=oh.Axis(cells[1], bounds=y), radius=6371e3))


def written(tmp_path, text):
    (tmp_path / "case.toml").write_text(text)
    return tmp_path / "case.toml"


def same(tmp_path, keys, prepare=lambda model: None, **options):
    experiment = read_experiment(written(tmp_path, SEA + keys))
    grid = grid_of(experiment.case)
    assert experiment.estimate(grid, 1).steps > 0
    from_file = experiment.simulation(oh.Domain(grid), Request(tmp_path)).model
    prepare(model := oh.Inundation(sphere(), **{"bed": bed} | options))
    for each in (from_file, model):
        each.advance(100.0, 6)
    assert abs(model.v.gather()).max() > 0
    assert {n: f.checksum() for n, f in from_file.state.items()} == {n: f.checksum() for n, f in model.state.items()}


def test_wind_rain_soil_a_current_and_a_dye(tmp_path):
    (tmp_path / "rain.csv").write_text("time (s),rain (mm/h)\n0,36\n900,72\n")
    keys = """wind.kind = "velocity"
    wind.u = 3
    wind.v = { kind = "cosine", along = "x", amplitude = 20, wavelength = 3 }
    wind.drag = "wu"
    rain = { kind = "series", path = "rain.csv" }
    infiltration = { kind = "green-ampt", conductivity = 1e-6, suction = 0.1, deficit = 0.3 }
    edges.south = { kind = "level", level = 0.5, velocity = [0.1, 0.2] }
    [tracers.dye]
    edges = 2.0"""
    options = {"wind": oh.Wind(3, lambda x: 20 * np.cos(2 * np.pi * x / 3), drag="wu")}
    options |= {"rain": oh.read_series(tmp_path / "rain.csv"), "edges": {"south": oh.Driven(0.5, velocity=(0.1, 0.2))}}
    soil = oh.GreenAmpt(conductivity=1e-6, suction=0.1, deficit=0.3)
    same(tmp_path, keys, lambda model: model.add_tracer("dye", edges=2.0), infiltration=soil, **options)


def test_a_best_track_and_an_atlas_on_all_sides(tmp_path):
    shutil.copy(outside.data("records/atcf_ike.txt"), tmp_path / "ike.dat")
    lon, lat, axes = np.arange(260.0, 270), np.arange(25.0, 33), ("lat", "lon")
    m2 = {"amplitude": (axes, np.full((8, 10), 40.0), {"units": "cm"}), "phase": (axes, np.tile(9 * lon % 360, (8, 1)))}
    xarray.Dataset(m2, {"lon": lon, "lat": lat}).to_netcdf(tmp_path / "m2.nc")
    keys = 'wind = { kind = "track", path = "ike.dat", shape = 1.3 }\nedges = { kind = "atlas", path = "m*.nc" }'
    storm = oh.read_cyclone(tmp_path / "ike.dat", start_date="2008-09-13", shape=1.3)
    same(tmp_path, keys, wind=storm, edges=oh.Driven(oh.read_tides(tmp_path / "m2.nc", start_date="2008-09-13")))


def test_a_fault_table_and_a_dated_tide(tmp_path):
    headings = "lon,lat,depth (km),length (km),width (km),strike,dip,rake,slip (m),rupture_time,rise_time"
    (tmp_path / "fault.csv").write_text(f"{headings}\n-95,28.6,15,60,30,90,20,90,4,50,200\n")
    keys = """edges.south = { kind = "tide", constituents = { M2 = [1, 30] }, start_date = 2008-09-13 }
    [[source]]
    kind = "fault"
    path = "fault.csv"
    position = "centroid"
    """
    fault, tide = (
        oh.read_fault(tmp_path / "fault.csv", position="centroid"),
        oh.Tide({"M2": (1, 30)}, start_date="2008-09-13"),
    )
    same(tmp_path, keys, lambda model: model.displace(fault), edges={"south": oh.Driven(tide)})


@pytest.mark.slow
def test_a_nest_has_its_parents_options_and_the_inflows_within_it(tmp_path):
    run(written(tmp_path, NESTED), overrides=["run.until=300"])
    run(tmp_path / "case.toml", resume=True)
    rivers = [oh.Inflow(x=-95.05, y=29.25, rate=2000), oh.Inflow(x=-94.1, y=28.1, rate=900)]
    ocean = oh.Inundation(sphere(), bed=bed, manning=0.03, inflows=rivers)
    ocean.displace(oh.Okada(x=-95, y=28.8, depth=5e3, strike=90, dip=20, rake=90, length=6e4, width=3e4, slip=5))
    edges = dict.fromkeys(("west", "east", "south"), oh.Nest(ocean)) | {"north": "open"}
    bay = oh.Inundation(
        sphere((-95.6, -94.4), (28.6, 29.4), (12, 8)), bed=bed, manning=0.03, inflows=rivers[:1], edges=edges
    )
    bay.track(maxima=["depth"])
    oh.Simulation(bay, output=oh.Output(tmp_path / "bay.h5", every=300), progress=False).run(600)
    assert oh.first_difference(tmp_path / "bay.h5", tmp_path / "sea_bay.h5") is None
    flood = oh.read_bathymetry(tmp_path / "flood.tif", positive="up", fill=0.0).elevation
    assert flood[6, 5] == bay.domain["max_depth"].gather()[6, 5] > 0
    case = read_experiment(tmp_path / "case.toml").case
    assert read_experiment(written(tmp_path, run_file.resolved_text(case))).case == case


def test_a_nest_on_its_own_map_and_projection_is_driven_from_a_file(tmp_path):
    run(written(tmp_path, SEA + 'edges.south = { kind = "level", level = 1 }\n[output]\npath = "sea.h5"\nevery = 30'))
    x, y = (round(float(each)) for each in transformed("EPSG:4326", "EPSG:32615", -95.0, 28.1))
    lidar = f"ncols 4\nnrows 4\nxllcorner {x}\nyllcorner {y}\ncellsize 1000\n" + "-36 -36 -36 -36\n" * 4
    (tmp_path / "lidar.asc").write_text(lidar)
    text = """run.until = 600
    output = { path = "port.h5", every = 600 }
    [model]
    kind = "inundation"
    bed = [{ kind = "bathymetry", path = "lidar.asc", crs = "EPSG:32615" }, -30]
    edges = { kind = "nest", path = "sea.h5" }"""
    run(written(tmp_path, text), dry_run=True)
    run(tmp_path / "case.toml")
    with (
        xarray.open_dataset(tmp_path / "port.h5") as port,
        xarray.open_dataset(tmp_path / "sea.h5", decode_times=False) as sea,
    ):
        assert float(port.eta[-1].mean()) == pytest.approx(float(sea.eta[-1].interp(x=-95, y=28.118)), rel=0.1)
    with pytest.raises(oh.Error, match="ends at 600 s, before the run's 900 s"):
        run(tmp_path / "case.toml", dry_run=True, overrides=["run.until=900"])


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("nests.bay.grid.x.bounds=[-96.5,-95]", "In the nest bay: The nest reaches outside its parent"),
        ("nests.bay.parent=shelf", "its parent 'shelf' is no nest above it"),
        ("nests.bay.model.maning=0.1", "no key nests.bay.model.maning. Did you mean 'manning'"),
        ("nests.bay.output.path=sea.h5", "would write .*sea.h5 twice"),
        ("track.maxima=[]", "A flood map needs the greatest depth"),
        ('output.maps={"a.jpg"="eta"}', "suffix of the map a.jpg"),
        ('output.maps={"a.png"="higest"}', "Did you mean 'highest'"),
        ('nests.bay.grid={x.bounds=[3e5,31e4],y.bounds=[32e5,321e4],spacing=1e3,crs="EPSG:32615"}', "bed is a formula"),
        ("model.bed=[1,2]", "a list holds maps by priority"),
        ("model.bed.at=[1,1,2]", "needs rising places"),
    ],
)
def test_a_bad_study_is_refused_before_any_file_is_made(override, words, dry_run, tmp_path):
    with pytest.raises(oh.Error, match=words):
        run(written(tmp_path, NESTED), overrides=[override], dry_run=dry_run)
    assert [each.name for each in tmp_path.iterdir()] == ["case.toml"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "stem", "coarser", "depths"),
    [
        ("tsunami_bay", "tsunami", {"": 0.025, "nests.shelf.": 0.0125, "nests.bay.": 0.004}, (5, 15)),
        ("hurricane_surge", "surge", {"": 0.125, "nests.bay.": 0.02}, (2, 7)),
    ],
)
def test_a_recipe_ends_in_a_flood_map(recipe, stem, coarser, depths, tmp_path):
    overrides = [f"{table}grid.spacing={spacing}" for table, spacing in coarser.items()]
    run(shutil.copy(launch.ROOT / f"examples/{recipe}.toml", tmp_path / "case.toml"), overrides=overrides)
    flood = oh.read_bathymetry(oh.write_geotiff(tmp_path / f"{stem}_bay.h5", field="flood"), positive="up", fill=0.0)
    assert depths[0] < flood.elevation.max() < depths[1] and (tmp_path / f"{stem}_flood.png").stat().st_size > 1e4
