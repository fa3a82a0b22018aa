import tracemalloc

import h5py
import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.readers import samples
from tests.support import outside
from tests.support.checks import assert_same_bits, noise

LON, LAT = np.arange(170.5, 190), np.arange(10.5, 30)
SEAMOUNT = np.round(-4000 + 3000 * np.exp(-((LON - 186) ** 2 + (LAT[:, None] - 25) ** 2) / 9))
PACKED = {"z": {"dtype": "i2", "scale_factor": 0.5, "add_offset": -3000, "_FillValue": -32768}}


def array(values=SEAMOUNT, name="z", **attributes):
    return xarray.DataArray(values, {"lat": LAT, "lon": LON}, name=name, attrs=attributes)


def on(sea, x, y, radius=None):
    return oh.Domain(oh.Grid(x=x, y=y, radius=radius), device="cpu").field("bed", sea).gather()


def geotiff(path, values=SEAMOUNT, **options):
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 170, 0, -1, 30)}
    with rasterio.open(
        path, "w", driver="GTiff", width=20, height=20, count=1, dtype="int16", **place, **options
    ) as file:
        file.write(values[::-1].astype("i2"), 1)


def text_grid(path, header):
    path.write_text(header + "\n".join(" ".join(map(str, row)) for row in SEAMOUNT[::-1]))


def xyz(path, header, columns):
    rows = np.column_stack([each.ravel() for each in np.broadcast_arrays(*columns)])
    np.savetxt(path, np.random.default_rng(0).permutation(rows), delimiter=",", header=header, comments="")


def old_gmt(path):
    ranges = {"x_range": ("side", [170, 190], {"units": "degrees"}), "y_range": ("side", [10, 30])}
    z = ("xysize", SEAMOUNT[::-1].ravel(), {"node_offset": 1})
    xarray.Dataset(ranges | {"dimension": ("side", [20, 20]), "z": z}).to_netcdf(path, engine="scipy")


WEST = (LON + 180) % 360 - 180
FORMS = {
    "netcdf 3": lambda path: array().to_netcdf(path, engine="scipy"),
    "north first": lambda path: array()[::-1].to_netcdf(path, engine="h5netcdf"),
    "transposed": lambda path: array().T.to_netcdf(path),
    "named by units": lambda path: (
        array()
        .assign_coords(lon=("lon", LON, {"units": "degrees_east"}), lat=("lat", LAT, {"units": "degrees_north"}))
        .T.rename(lon="j", lat="i")
        .to_netcdf(path)
    ),
    "negative longitudes": lambda path: array().assign_coords(lon=LON - 360).to_netcdf(path),
    "split at the date line": lambda path: array().assign_coords(lon=WEST).sortby("lon").to_netcdf(path),
    "packed": lambda path: array().to_netcdf(path, encoding=PACKED),
    "kilometres": lambda path: array(SEAMOUNT / 1000, units="km").to_netcdf(path),
    "positive down": lambda path: array(-SEAMOUNT, positive="down").to_netcdf(path),
    "depth": lambda path: array(-SEAMOUNT, "depth").expand_dims(time=1).to_netcdf(path),
    "with a mask": lambda path: xarray.merge([array(name="elevation"), array(name="tid") * 0]).to_netcdf(path),
    "old gmt": old_gmt,
    "geotiff": geotiff,
    "esri corner": lambda path: text_grid(path, "ncols 20\nnrows 20\nxllcorner 170\nyllcorner 10\ncellsize 1\n"),
    "esri centre": lambda path: text_grid(
        path, "NCOLS 20\r\nNROWS 20\r\nXLLCENTER 170,5\r\nYLLCENTER 10,5\r\nCELLSIZE 1\r\n"
    ),
    "geoclaw": lambda path: text_grid(path, "20 ncols\n20 nrows\n170.5 xll\n10.5 yll\n1 cellsize\n-9 nodata_value\n"),
    "xyz": lambda path: xyz(path, "", (WEST + 1e-9 * noise((20, 20)), LAT[:, None], SEAMOUNT)),
    "a row of units": lambda path: xyz(
        path, "lat,lon,depth\ndegrees_north,degrees_east,m", (LAT[:, None], LON, -SEAMOUNT)
    ),
    "latitude first": lambda path: xyz(path, "Lat,Lon,Depth (ft)", (LAT[:, None], LON, -SEAMOUNT / 0.3048)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_seamount_loads_alike_from_every_form(tmp_path, form):
    FORMS[form](tmp_path / "a")
    sea = oh.read_bathymetry(tmp_path / "a")
    np.testing.assert_allclose(sea.elevation, SEAMOUNT)
    np.testing.assert_allclose([sea.x % 360, sea.y], [LON, LAT])
    bed = on(sea, oh.Axis(20, bounds=(-190, -170)), oh.Axis(20, bounds=(10, 30)), oh.EARTH_RADIUS)
    np.testing.assert_allclose(bed, SEAMOUNT)


@pytest.mark.parametrize("cells", [3, 7, 12, 31])
@pytest.mark.parametrize("power", [1.0, 1.3])
def test_a_plane_stays_a_plane(cells, power):
    x = 5 + 110 * np.linspace(0, 1, 12) ** power
    sea, axis = oh.Bathymetry.from_arrays(x, x, 2 * x - 3 * x[:, None]), oh.Axis(cells, bounds=(3, 120))
    np.testing.assert_allclose(on(sea, axis, axis), 2 * axis.centres - 3 * axis.centres[:, None], atol=1e-11)


def test_coarsening_averages(monkeypatch):
    monkeypatch.setattr(samples, "_BLOCK", 50)
    values, axis = noise((20, 20)), oh.Axis(5, bounds=(0, 20))
    sea = oh.Bathymetry.from_arrays(np.arange(20) + 0.5, np.arange(20) + 0.5, values)
    np.testing.assert_allclose(on(sea, axis, axis), values.reshape(5, 4, 5, 4).mean(axis=(1, 3)), atol=1e-15)


@pytest.mark.parametrize("lon", [np.arange(-179.5, 180), np.arange(-180.0, 181), np.arange(360.0)], ids=len)
@pytest.mark.parametrize("bounds", [(170, -170), (-10, 10)], ids=str)
def test_a_crop_of_the_globe_has_no_gap(tmp_path, lon, bounds):
    values = np.sin(np.radians(lon)) + LAT[:, None]
    xarray.DataArray(values, {"lat": LAT, "lon": lon}, name="z").to_netcdf(tmp_path / "a.nc")
    sea = oh.read_bathymetry(tmp_path / "a.nc", x=bounds, y=(12, 15))
    assert set(np.diff(sea.x)) == {1} and sea.x[0] - 0.5 <= bounds[0] and len(sea.x) in (20, 21) and len(sea.y) == 3
    np.testing.assert_allclose(sea.elevation, np.sin(np.radians(sea.x)) + sea.y[:, None], atol=1e-12)
    whole = oh.read_bathymetry(tmp_path / "a.nc")
    assert whole.grid().x.periodic and oh.Domain(whole.grid(spacing=2)).field("bed", whole).min() > 0


def test_holes_are_counted_and_placed_or_filled(tmp_path):
    values = SEAMOUNT.copy()
    values[3, 4:6], values[9, 2] = np.nan, -9999
    array(values).to_netcdf(tmp_path / "a.nc", encoding=PACKED)
    geotiff(tmp_path / "a.tif", np.nan_to_num(values, nan=-32768), nodata=-32768)
    for path in tmp_path.iterdir():
        sea = oh.read_bathymetry(path)
        with pytest.raises(oh.Error, match=r"lacks 2 value.* x = 174.5, y = 13.5.*fill="):
            oh.Domain(sea.grid(spacing=4)).field("bed", sea)
        assert on(sea, oh.Axis(20, bounds=(170, 190)), oh.Axis(16, bounds=(14, 30)), 1.0)[5, 2] == -9999
        assert oh.read_bathymetry(path, fill=7).elevation[3, 4] == 7
        np.testing.assert_array_equal(oh.read_bathymetry(path, fill="nearest", missing=-9999).elevation, SEAMOUNT)


@pytest.mark.ranks(6)
@pytest.mark.backends("cpu")
@pytest.mark.slow
def test_resampling_and_filling_do_not_depend_on_the_layout(job):
    values = np.where(noise((150, 200), 1) > 0.5, np.nan, noise((150, 200)))
    values[20:120, 50:150] = np.nan
    sea = oh.Bathymetry.from_arrays(np.arange(200), np.arange(150), values, fill="nearest")
    grid = oh.Grid(x=oh.Axis(37, bounds=(3, 210)), y=oh.Axis(190, bounds=(0, 140)))
    assert_same_bits(job.domain(grid, layout="2x3").field("a", sea), job.alone(grid).field("a", sea).gather())


def test_a_window_of_a_7_gigabyte_file_takes_little_memory(tmp_path):
    with h5py.File(tmp_path / "globe.nc", "w") as file:
        z = file.create_dataset("elevation", (43200, 86400), "i2", chunks=(240, 240), fillvalue=-7)
        for dimension, (name, half) in zip(z.dims, (("lat", 90), ("lon", 180)), strict=True):
            file[name] = (np.arange(480 * half) + 0.5) / 240 - half
            file[name].make_scale(name)
            dimension.attach_scale(file[name])
        z[21600:24000, :2400] = -9
    sea = oh.read_bathymetry(tmp_path / "globe.nc")
    domain = oh.Domain(oh.Grid(x=oh.Axis(2, bounds=(170, 190)), y=oh.Axis(2, bounds=(-10, 10)), radius=1.0))
    field = domain.field("bed")
    tracemalloc.start()
    field.set(sea)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(field.gather(), [[-7, -7], [-7, -9]])
    assert peak < 100e6


def cut_short(path):
    array().to_netcdf(path, engine="scipy")
    path.write_bytes(path.read_bytes()[:-900])


@pytest.mark.parametrize(
    ("save", "phrase"),
    [
        (lambda path: array(name="depth").to_netcdf(path), "mostly negative.*positive="),
        (lambda path: array(-SEAMOUNT, "bathymetry").to_netcdf(path), "mostly positive.*positive="),
        (lambda path: array(units="cubits").to_netcdf(path), "units="),
        (lambda path: xarray.merge([array(name="a"), array(name="b")]).to_netcdf(path), "a, b.*variable="),
        (lambda path: array().rename(lon="j", lat="i").to_netcdf(path), "no one-dimensional coordinate"),
        (lambda path: array()[:, :15].to_netcdf(path), "covers x from 170 to 185.* 5 cell"),
        (lambda path: xyz(path, "", noise((3, 400))), "do not lie on a grid"),
        (lambda path: xyz(path, "x (m),y (m),z", (LON, LAT[:, None], SEAMOUNT)), "is in metres"),
        (lambda path: text_grid(path, "ncols 21\nnrows 20\nxllcorner 0\nyllcorner 0\ncellsize 1\n"), "promises 420"),
        (lambda path: path.write_bytes(b"PK\3\4\0\0"), "unzip"),
        (lambda path: xyz(path, "", (np.delete(LON, [5, 6]), LAT[:, None], -1.0)), "lacks 40 value"),
        (lambda path: array(valid_range=[-1e4, -1500]).to_netcdf(path), "lacks [1-9]"),
        (lambda path: array(np.full((20, 20), -32767, "i2"), scale_factor=0.1).to_netcdf(path), "lacks 400 value"),
        (cut_short, "file is whole"),
    ],
)
def test_what_a_file_leaves_open_is_asked_for(tmp_path, save, phrase):
    save(tmp_path / "a")
    with pytest.raises(oh.Error, match=phrase):
        on(oh.read_bathymetry(tmp_path / "a"), oh.Axis(20, bounds=(170, 190)), oh.Axis(20, bounds=(10, 30)), 1.0)


@pytest.mark.parametrize(
    ("pattern", "shape", "span"),
    [
        ("bathymetry/gebco_2025*", (66, 33), (-172, 23)),
        ("bathymetry/gebco_2014*", (61, 481), (-1699, 781)),
        ("bathymetry/etopo5_india*", (421, 361), (-5935, 1981)),
        ("bathymetry/etopo5_HI*", (534, 725), (-7438, 2804)),
        ("bathymetry/*.asc", (348, 607), (-3221, 1640)),
        ("bathymetry/*.xyz", (62, 89), (217, 1561)),
    ],
)
def test_downloaded_files(pattern, shape, span):
    (path,) = outside.data("").glob(pattern)
    sea = oh.read_bathymetry(path, coordinates="degrees")
    assert sea.elevation.shape == shape and (sea.elevation.min(), sea.elevation.max()) == pytest.approx(span)
    np.testing.assert_allclose(oh.Domain(sea.grid()).field("bed", sea).gather(), sea.elevation, atol=0.5)


def test_gebcos_geotiff_equals_its_netcdf_and_gmts_holes_are_found():
    folder = outside.data("bathymetry")
    tiff, netcdf = (oh.read_bathymetry(next(folder.glob(pattern))) for pattern in ("*.tif", "gebco_2014*"))
    np.testing.assert_array_equal(tiff.elevation, netcdf.elevation[1:, :480])
    np.testing.assert_allclose([*tiff.x, *tiff.y], [*netcdf.x[:480], *netcdf.y[1:]], atol=1e-6)
    with pytest.raises(oh.Error, match="lacks 171 value"):
        oh.read_bathymetry(folder / "earth_relief_20m_holes.grd").elevation.max()
