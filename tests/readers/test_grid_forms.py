"""Surfer's and GeoClaw's grids, and forms that are not known."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import outside

X, Y = 20 + 0.5 * np.arange(12), 35 + 0.25 * np.arange(5)
Z = -1.5 - np.arange(12) - 15 * np.arange(5)[:, None]
TOPO = "12 ncols\n5 nrows\n20.0 xlower\n35.0 ylower\n0.5 0.25 cellsize\n-9999 nodata_value\n"
DTOPO = "12 mx\n5 my\n2 mt\n20.0 xlower\n35.0 ylower\n0.0 t0\n0.5 dx\n0.25 dy\n1.0 dt\n"


def rows(values, width=12, form="{}"):
    flat = np.ravel(values)
    return "".join(" ".join(map(form.format, flat[at : at + width])) + "\n" for at in range(0, len(flat), width))


def points(values, *time):
    return rows(np.stack(np.broadcast_arrays(*time, X, Y[::-1, None], values[::-1]), axis=-1), 3 + len(time))


def unlabelled(header):
    return "".join(line.rpartition(" ")[0] + "\n" for line in header.splitlines())


def saved(folder, text):
    (folder / "a").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "a"


def uplift(path, x=X, y=Y):
    x, y = (oh.Axis(len(at), bounds=(1.5 * at[0] - 0.5 * at[1], 1.5 * at[-1] - 0.5 * at[-2])) for at in (x, y))
    return oh.Domain(oh.Grid(x=x, y=y), device="cpu").field("a", oh.read_displacement(path)).gather()


SURFER = "DSAA\n12 5\n20 25.5\n35 36\n-72.5 -1.5\n"
BEDS = {
    "surfer": SURFER + "\n".join(rows(row, 10) for row in Z),
    "surfer, with decimal commas": (SURFER + rows(Z)).replace(".", ","),
    "surfer, from the north": SURFER.replace("35 36", "36 35") + rows(Z[::-1]),
    "topo 1": points(Z),
    "topo 1, with its size in a comment": "# ncols: 12\n# nrows: 5\n" + points(Z),
    "topo 2": TOPO + rows(Z[::-1], 1),
    "topo 3": TOPO + rows(Z[::-1]),
    "corners": TOPO.replace("20.0 xlower", "19.75 xllcorner").replace("35.0 ylower", "34.875 yllcorner")
    + rows(Z[::-1]),
    "dx and dy": "ncols 12\nnrows 5\nxllcenter 20\nyllcenter 35\ndx 0.5\ndy 0.25\n" + rows(Z[::-1]),
    "dx and dy on a line": TOPO.replace("cellsize", "dx, dy") + rows(Z[::-1]),
    "no labels": unlabelled(TOPO) + rows(Z[::-1], 1),
    "other labels": "12 nx\n5 ny\n20 xlow\n35 ylow\n0.5 0.25 delta\n-9999 no_data\n" + rows(Z[::-1]),
    "some other labels": TOPO.replace("nodata_value", "missing").replace("lower", "low") + rows(Z[::-1]),
    "fortran": (TOPO.replace("20.0", "0.2D+02") + rows(Z[::-1], form="{:.4E}")).replace("E", "D"),
}
UPLIFTS = {
    "dtopo 1": points(0 * Z, 0.0) + points(Z / 2, 1.0) + points(Z, 2.0),
    "dtopo 1, at one time": points(Z, 1.0),
    "dtopo 1, twice at the last time": points(0 * Z, 0.0) + points(Z / 2, 1.0) + points(Z, 1.0),
    "dtopo 1, with a header": "t x y dz\n" + points(0 * Z, 0.0) + points(Z, 1.0),
    "dtopo 1, in another order": "dz y x time\n"
    + "".join(" ".join(line.split()[::-1]) + "\n" for line in (points(0 * Z, 0.0) + points(Z, 1.0)).splitlines()),
    "dtopo 2": DTOPO + rows([Z[::-1] / 2, Z[::-1]], 1),
    "dtopo 3": DTOPO + rows([Z[::-1] / 2, Z[::-1]]),
    "no labels": unlabelled(DTOPO) + rows([Z[::-1] / 2, Z[::-1]], 1),
}


@pytest.mark.parametrize("form", BEDS)
def test_a_bed_reads_alike_from_every_form(tmp_path, form):
    sea = oh.read_bathymetry(saved(tmp_path, BEDS[form]))
    np.testing.assert_allclose([*sea.x, *sea.y], [*X, *Y], rtol=1e-14)
    np.testing.assert_array_equal(sea.elevation, Z)


@pytest.mark.parametrize("form", UPLIFTS)
def test_the_last_time_is_the_uplift_and_is_no_bed(tmp_path, form):
    np.testing.assert_allclose(uplift(saved(tmp_path, UPLIFTS[form])), Z)
    with pytest.raises(oh.Error, match=r"dtopo file.*read_displacement"):
        oh.read_bathymetry(tmp_path / "a")
    np.testing.assert_array_equal(oh.read_bathymetry(tmp_path / "a", positive="up").elevation, Z)


def test_a_bed_given_as_an_uplift_is_pointed_out(tmp_path, capsys):
    oh.read_displacement(saved(tmp_path, TOPO + rows(50 * Z)))
    assert "moves the sea floor by 3625 m" in capsys.readouterr().err


@pytest.mark.parametrize("driver", ["GSAG", "GSBG", "GS7BG"])
def test_surfers_grids_as_gdal_writes_them(tmp_path, driver):
    rasterio = pytest.importorskip("rasterio")
    holed, place = np.where(Z < -72, 1.70141e38, Z), rasterio.Affine(0.5, 0, 19.75, 0, -0.25, 36.125)
    with rasterio.open(tmp_path / "a.grd", "w", driver, 12, 5, 1, None, place, "float32") as file:
        file.write(holed[::-1].astype("float32"), 1)
    sea = oh.read_bathymetry(tmp_path / "a.grd", fill=7)
    np.testing.assert_allclose([*sea.x, *sea.y], [*X, *Y], rtol=1e-14)
    np.testing.assert_array_equal(sea.elevation, np.where(Z < -72, 7, Z))
    (tmp_path / "a.prj").write_text("EPSG:4326")
    assert oh.read_bathymetry(tmp_path / "a.grd").grid().radius
    for size in (30, -40):
        with pytest.raises(oh.Error, match="is a Surfer grid"):
            oh.read_bathymetry(saved(tmp_path, (tmp_path / "a.grd").read_bytes()[:size]))


@pytest.mark.parametrize(
    "text",
    [
        "@grid HEADER, GRID, 4\n15, 1e30, , 7, 1\n5, 12, 20, 25.5, 35, 36\n0.0, 0.0, 0.0\n@\n" + rows(Z, 5),
        "north: 36\nsouth: 35\neast: 26\nwest: 20\nrows: 5\ncols: 12\n" + rows(Z),
        "-996 5 0.5 0.25\n20 25.5 35 36\n12 0 20 35\n0 0 0 0 0 0 0\n" + rows(Z, 6),
        "rows 5\ncols 12\nxmin 20\nymax 36\nstep 0.5\nblank -99\n" + rows(Z),
        rows(Z),
        rows(Z, 4),
        rows(Z, 1),
        "<html><body>Not found</body></html>",
        "\n",
        b"GRIB\0\0\0\2",
    ],
    ids=["zmap", "grass", "irap", "rows first", "matrix", "four columns", "one column", "page", "blank", "binary"],
)
def test_an_unknown_form_is_called_that(tmp_path, text):
    with pytest.raises(oh.Error, match=r"unknown form.*NetCDF.*Surfer.*GeoClaw"):
        oh.read_bathymetry(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (points(Z).replace("-18.5", "-18.5x"), "line 39"),
        (UPLIFTS["dtopo 1"].removesuffix("2.0 25.5 35.0 -12.5\n"), "line 179: in a GeoClaw dtopo file"),
        (UPLIFTS["dtopo 3"].replace("2 mt", "3 mt"), "120 values, where its header promises 180"),
        (BEDS["topo 3"].replace("12 ncols", "nan ncols"), "header"),
        (BEDS["surfer"].replace("-18.5", "oops"), "line 9"),
        ("", "is empty"),
    ],
    ids=["xyz", "dtopo 1", "dtopo 3", "topo 3", "surfer", "empty"],
)
def test_a_slip_in_a_known_form_is_placed(tmp_path, text, phrase):
    with pytest.raises(oh.Error, match=phrase):
        oh.read_displacement(saved(tmp_path, text))


def test_published_files(capsys):
    folder = outside.data("records")
    surfer = oh.read_bathymetry(folder / "simple_surfer.grd")
    assert (list(surfer.x), list(surfer.y)) == (list(range(11)), [0, 10, 20])
    np.testing.assert_array_equal(surfer.elevation, np.repeat([[-1], [1], [2]], 11, axis=1))
    japan = oh.read_bathymetry(folder / "etopo1_japan.asc")
    assert (japan.x[0], japan.y[0]) == (139, 34)
    np.testing.assert_array_equal(japan.elevation, np.loadtxt(folder / "etopo1_japan.asc", skiprows=6)[::-1])
    for name, x, y in (
        ("tohoku_test_data.tt3", 140 + np.arange(25) / 4, 35 + np.arange(25) / 4),
        ("alaska1964_test_data.tt3", 203 + np.arange(45) / 4, 55 + np.arange(21) / 4),
    ):
        np.testing.assert_allclose(uplift(folder / name, x, y), np.loadtxt(folder / name, skiprows=9)[::-1][: len(y)])
    assert not uplift(folder / "dtopo3.tt1", [-0.5, 0], [-0.3, 0.3]).any()
    assert "back at rest at its last time" in capsys.readouterr().err


def test_a_small_grid_of_grass_is_an_unknown_form(tmp_path):
    with pytest.raises(oh.Error, match="unknown form"):
        oh.read_bathymetry(
            saved(tmp_path, "north: 20\nsouth: 0\neast: 30\nwest: 0\nrows: 2\ncols: 3\n" + rows(Z[0], 3))
        )
