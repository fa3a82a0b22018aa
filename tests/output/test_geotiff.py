"""Output and GeoTIFFs as GDAL reads them."""

import shutil
import subprocess
import sys

import h5py
import numpy as np
import pyproj
import pytest

import oceanhalo as oh
from oceanhalo.cli.main import main
from tests.support import launch
from tests.support.checks import layouts
from tests.support.folders import shared_folder

rasterio = pytest.importorskip("rasterio")
FOOT = 1200 / 3937


def grid(x, y, cells=(8, 6), periodic=False, **options):
    return oh.Grid(x=oh.Axis(cells[0], bounds=x, periodic=periodic), y=oh.Axis(cells[1], bounds=y), **options)


UTM = grid((583e3, 583.8e3), (2850e3, 2850.3e3), crs="EPSG:32617")
PLACED = {
    "sphere": (grid((-80.2, -80.1), (25.7, 25.76), radius=6371e3), 4326),
    "utm": (UTM, 32617),
    "north first": (grid((1750e3, 1750.8e3), (5430e3, 5430.3e3), crs="EPSG:2193"), 2193),
}


def slope(x, y):
    return x + 1000 * y


def write(path, on, start=slope, stagger="", name="a", **options):
    """The field grows by 1 in each frame."""
    domain = oh.Domain(on, device="cpu")
    domain.field(name, start, stagger=stagger)
    rates = (lambda a: {"a": 1 + 0 * a}) if name == "a" else (lambda crs: {"crs": 1 + 0 * crs})
    output = oh.Output(path, every=1, units={name: "m"}, **options)
    oh.Simulation(oh.Model(domain, rates, stepper="euler"), dt=1, output=output, progress=False).run(2)
    return path


def centres(file):
    return np.reshape(file.xy(*np.indices(file.shape).reshape(2, -1)), (2, *file.shape))


@pytest.mark.parametrize(("stride", "stagger"), [(1, ""), (2, ""), (1, "x")])
@pytest.mark.parametrize("place", PLACED)
def test_gdal_finds_each_value_at_its_place_in_the_output_and_in_a_geotiff(tmp_path, place, stride, stagger):
    on, code = PLACED[place]
    path = write(tmp_path / "a.h5", on, stagger=stagger, stride=stride)
    for name, band in ((f"netcdf:{path}:a", 3), (oh.write_geotiff(path), 1)):
        with rasterio.open(name) as file:
            assert (file.crs.to_epsg(), np.isnan(file.nodata), file.units[0]) == (code, True, "m")
            assert file.res == pytest.approx((stride * on.x.widths[0], stride * on.y.widths[0]))
            assert file.transform.e < 0
            np.testing.assert_allclose(file.read(band), slope(*centres(file)) + 2, rtol=1e-13)


def test_a_system_in_feet_puts_the_map_at_the_same_longitude_and_latitude(tmp_path):
    path = write(tmp_path / "a.h5", on := grid((300e3, 300.8e3), (60e3, 60.3e3), crs="EPSG:2263"))
    corner = pyproj.Transformer.from_crs(2263, 4269, always_xy=True).transform(300e3 / FOOT, 60.3e3 / FOOT)
    for name in (f"netcdf:{path}:a", oh.write_geotiff(path)):
        with rasterio.open(name) as file:
            to_degrees = pyproj.Transformer.from_crs(file.crs.to_wkt(), 4269, always_xy=True)
            assert to_degrees.transform(file.bounds.left, file.bounds.top) == pytest.approx(corner, abs=1e-9)
    assert file.crs.to_epsg() == 2263 and oh.read_bathymetry(name).x == pytest.approx(on.x.centres)
    with h5py.File(path) as file:
        assert file["crs"].attrs["false_easting"] == pytest.approx(300e3)


def test_another_planet_is_not_called_the_earth_and_a_plane_gets_no_system(tmp_path, capsys):
    with rasterio.open(f"netcdf:{write(tmp_path / 'mars.h5', grid((0, 8), (0, 6), radius=3389.5e3))}:a") as file:
        assert pyproj.CRS(file.crs.to_wkt()).ellipsoid.semi_major_metre == 3389.5e3
    with rasterio.open(oh.write_geotiff(write(tmp_path / "tank.h5", grid((0, 8), (0, 6))))) as file:
        assert (file.crs, tuple(file.bounds)) == (None, (0, 0, 8, 6))
    assert "has no coordinate system" in capsys.readouterr().err


def test_other_readers_and_checks_go_on_working(tmp_path):
    xarray = pytest.importorskip("xarray")
    path = write(tmp_path / "a.nc", UTM, name="crs", gauges={"pier": (583.1e3, 2850.1e3)})
    for engine in ("h5netcdf", "netcdf4"):
        with xarray.open_dataset(path, engine=engine, decode_coords="all") as data:
            assert pyproj.CRS.from_cf(data.crs.crs_.attrs).to_epsg() == 32617
    if shutil.which("ncdump"):
        assert 'crs:grid_mapping = "crs_"' in subprocess.check_output(["ncdump", path], text=True)
    assert list(oh.inspect(path)["fields"]) == ["crs"] and oh.first_difference(path, path) is None
    path.write_bytes(path.read_bytes().replace(b"UTM zone 17N", b"UTM zone 18N"))
    with pytest.raises(oh.Error, match="is damaged"):
        oh.inspect(path)


@pytest.mark.parametrize(
    ("x", "west"), [((-20, -12), -20), ((200, 208), -160), ((176, 184), 176), ((-184, -176), 176), ((0, 360), -180)]
)
def test_longitudes_lie_where_a_gis_has_them_and_read_back(tmp_path, x, west):
    on = grid(x, (10, 16), radius=6371e3, periodic=x == (0, 360))
    bed = lambda x, y: np.sin(np.radians(x)) * 100 - y
    field = oh.Domain(on, device="cpu").field("bed", bed)
    with rasterio.open(path := oh.write_geotiff(field, tmp_path / "a.tif")) as file:
        assert file.bounds.left == pytest.approx(west)
        np.testing.assert_allclose(file.read(1), bed(*centres(file)), atol=1e-12)
    again = oh.Domain(on, device="cpu").field("bed", oh.read_bathymetry(path))
    np.testing.assert_allclose(again.gather(), field.gather(), atol=1e-9)


def test_a_stretched_axis_is_refused_or_resampled(tmp_path):
    path = write(tmp_path / "a.h5", oh.Grid(x=oh.Axis(faces=[0, 1, 2, 4, 6]), y=oh.Axis(2)), lambda x: x)
    with pytest.raises(oh.Error, match=r"x is stretched. Resample it with --spacing .*: 1 keeps"):
        oh.write_geotiff(path)
    with pytest.raises(oh.Error, match=r"gives 6e\+09 x 2e\+09 pixels"):
        oh.write_geotiff(path, spacing=1e-9)
    with rasterio.open(oh.write_geotiff(path, frame=0, spacing=1)) as file:
        assert tuple(file.bounds) == (0, 0, 6, 2)
        assert file.read(1).tolist() == [[0.5, 1.5, 3, 3, 5, 5]] * 2


def test_the_command_saves_a_frame_with_its_holes_type_and_date(tmp_path, capsys):
    path = write(tmp_path / "a.h5", UTM, lambda x: x - 583e3, dtype="float32", start_date="2030-01-01")
    with h5py.File(path, "r+") as file:
        file["a"][1, 0, 2] = np.nan
    with pytest.raises(SystemExit):
        main(["geotiff", str(path), "--field", "a", "--frame", "1"])
    with rasterio.open(capsys.readouterr().out.strip()) as file:
        assert (file.dtypes, file.descriptions, file.compression.name) == (("float32",), ("a",), "deflate")
        assert file.tags()["date"] == "2030-01-01T00:00:01Z"
        assert file.read(1, masked=True)[-1, :4].tolist() == [51, 151, None, 351]


def test_nothing_is_replaced_unasked_or_left_half_written(tmp_path, monkeypatch):
    path, lidar = write(tmp_path / "run.tif", UTM), tmp_path / "lidar.tif"
    lidar.write_text("mine")
    (stale := tmp_path / "lidar.tif.aux.xml").write_text("statistics")
    for phrase, out, options in [
        ("exists. Give another name", lidar, {}),
        ("output itself", path, {"overwrite": True}),
        ("ending", tmp_path / "a.png", {}),
        ("cannot be written", tmp_path / "none/a.tif", {}),
        ("plane of x and y", lidar, {"overwrite": True, "slice": "y=0"}),
        ("no frame 3", lidar, {"overwrite": True, "frame": 3}),
    ]:
        with pytest.raises(oh.Error, match=phrase):
            oh.write_geotiff(path, out, **options)
    with monkeypatch.context() as patch, pytest.raises(oh.Error, match="cannot be written"):
        patch.setattr(type(lidar), "replace", lambda *_: open(tmp_path))  # noqa: SIM115
        oh.write_geotiff(path, lidar, overwrite=True)
    with monkeypatch.context() as patch, pytest.raises(oh.Error, match=r"oceanhalo\[geo\]"):
        patch.setitem(sys.modules, "rasterio", None)
        oh.write_geotiff(path, lidar, overwrite=True)
    assert lidar.read_text() == "mine" and stale.exists() and not list(tmp_path.glob("*.part"))
    assert oh.read_bathymetry(oh.write_geotiff(path, lidar, overwrite=True)).x[0] == 583050 and not stale.exists()


@pytest.mark.parametrize("layout", layouts("1x1x1", "2x1x1"))
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_derived_quantity_is_saved_by_all_ranks_together(job, layout):
    domain = job.domain(oh.Grid(x=UTM.x, y=UTM.y, z=oh.Axis(3), crs=UTM.crs), layout=layout)
    domain.field("a", lambda x, y, z: slope(x, y) + z)
    with shared_folder(job) as folder:
        path = oh.write_geotiff(domain.derived(lambda a: 2 * a), folder / "a.tif", slice="z=2.5", units="K")
        with rasterio.open(path) as file:
            assert (file.descriptions, file.units, file.crs.to_epsg()) == (("derived from a",), ("K",), 32617)
            assert (file.read(1) == 2 * slope(*centres(file)) + 5).all()
        with pytest.raises(oh.Error, match="exists"):
            oh.write_geotiff(domain["a"], path)


def test_a_released_output_gives_a_geotiff(tmp_path):
    source = launch.ROOT / "tests/released/1/flood.h5"
    with rasterio.open(oh.write_geotiff(source, tmp_path / "a.tif")) as file, h5py.File(source) as old:
        np.testing.assert_array_equal(file.read(1), old["eta"][-1][::-1])
