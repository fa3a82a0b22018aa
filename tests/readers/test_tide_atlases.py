"""Tidal atlases, in the layouts of their makers."""

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.faces import core_of
from oceanhalo.grid.projections import DEGREES, transformed
from oceanhalo.readers import atlas_files

START, DEPTH = "2020-03-01", 50.0
LON, LAT = np.arange(0, 360, 1.0), np.arange(40, 61, 1.0)
SPHERE = oh.Grid(x=oh.Axis(4, bounds=(-4, 4)), y=oh.Axis(4, bounds=(45, 55)), radius=oh.EARTH_RADIUS)
X, Y, TIMES = np.array([-3.3, -0.4, 0.0, 2.7, 12.5]), np.array([45.2, 50.0, 51.6, 54.9, 47.5]), np.linspace(0, 3e5, 7)


def truth(name, quantity, lon, lat):
    """amplitude * exp(-i phase). It is linear near Greenwich, and its phase passes through 0 there."""
    lon = (lon + 180) % 360 - 180
    return (
        {"M2": 1.0, "K1": 0.3j}[name] * {"h": 1, "u": 0.2j, "v": -0.1}[quantity] * (1 + 0.01 * (lat - 50) + 0.02j * lon)
    )


def polar(values, scale, units, dims, names=("amplitude", "phase")):
    phase = (dims, -np.degrees(np.angle(values)) % 360, {"units": "degrees"})
    return {names[0]: (dims, abs(values) * scale, {"units": units}), names[1]: phase}


def fes(folder, lon=LON, lat=LAT, land=False, quantities="huv"):
    for quantity, names in {"h": ("amplitude", "phase"), "u": ("Ua", "Ug"), "v": ("Va", "Vg")}.items():
        for name in ("M2", "K1") if quantity in quantities else ():
            values = np.where(land, np.nan, truth(name, quantity, lon, lat[:, None]))
            data = polar(values, 100, "cm" if quantity == "h" else "cm/s", ("lat", "lon"), names)
            (folder / quantity).mkdir(exist_ok=True)
            encoding = {each: {"_FillValue": 1.8446744e19} for each in data}
            xarray.Dataset(data, {"lon": lon, "lat": lat}).to_netcdf(
                folder / quantity / f"{name.lower()}_fes2022.nc", encoding=encoding
            )
    return [folder / quantity / "*.nc" for quantity in quantities]


def eot(folder):
    """With both 0 and 360, and here north first."""
    return fes(folder, np.arange(0, 361.0), LAT[::-1])


def region(folder):
    return fes(folder, np.concatenate([LON[:20], LON[-20:]]))


def nodes(letter):
    return LON + 1 - 0.5 * (letter == "u"), LAT - 0.5 * (letter == "v")


def tpxo_atlas(folder, land=False):
    def save(name, letters, variables):
        lines = {f"lon_{at}": ("nx", nodes(at)[0]) for at in letters} | {
            f"lat_{at}": ("ny", nodes(at)[1]) for at in letters
        }
        xarray.Dataset(lines | variables).to_netcdf(folder / f"{name}.nc")

    def parts(name, quantity, scale, units):
        lon, lat = nodes(quantity)
        values = np.where(land, 0, scale * truth(name, quantity, lon[:, None], lat))
        pairs = {"Re": values.real, "Im": values.imag}
        return {
            quantity + key: (("nx", "ny"), each.round().astype("i4"), {"units": units}) for key, each in pairs.items()
        }

    for number, name in enumerate(("M2", "K1")):
        con = {"con": ((), f"{name.lower():4}".encode())}
        save(f"h_{number}", "z", con | parts(name, "h", 1e3, "millimeter"))
        transports = [parts(name, quantity, 1e4 * DEPTH, "centimeter^2/sec") for quantity in "uv"]
        save(f"u_{number}", "uv", con | transports[0] | transports[1])
    save("grid", "zuv", {f"h{at}": (("nx", "ny"), np.full((360, 21), DEPTH), {"units": "meter"}) for at in "zuv"})
    return folder / "*.nc"


def tpxo(folder):
    data = {"con": ("nc", np.array([b"m2  ", b"k1  "]))}
    for quantity, letter in zip("huv", "zuv", strict=True):
        lon, lat = np.meshgrid(*nodes(letter), indexing="ij")
        values = np.array([truth(name, quantity, lon, lat) for name in ("M2", "K1")])
        scale, units = (1, "meter") if quantity == "h" else (100, "centimeter/sec")
        data |= {f"lon_{letter}": (("nx", "ny"), lon), f"lat_{letter}": (("nx", "ny"), lat)}
        data |= polar(values, scale, units, ("nc", "nx", "ny"), (f"{quantity}a", f"{quantity}p"))
    xarray.Dataset(data).to_netcdf(folder / "tpxo.nc", format="NETCDF3_64BIT")
    return folder / "tpxo.nc"


def own(folder, names=("M2", "K1"), units="m"):
    lon = np.arange(-20, 20.0)
    values = np.array([truth(name, "h", lon, LAT[:, None]) for name in ("M2", "K1")])
    data = polar(values, 1, units, ("constituent", "latitude", "longitude"))
    xarray.Dataset(data, {"constituent": list(names), "longitude": lon, "latitude": LAT}).to_netcdf(folder / "own.nc")
    return folder / "own.nc"


def by_variable(folder):
    data = {}
    for name in ("M2", "K1"):
        data |= polar(truth(name, "h", LON, LAT[:, None]), 1, "m", ("y", "x"), (f"{name}_amp", f"{name}_phase"))
    xarray.Dataset(data, {"x": LON, "y": LAT}).to_netcdf(folder / "own.nc")
    return folder / "own.nc"


def expected(quantity, lon=X, lat=Y, **options):
    """As [time, point], from a Tide at each point."""
    values = [{name: truth(name, quantity, *place) for name in ("M2", "K1")} for place in zip(lon, lat, strict=True)]
    pairs = [{name: (abs(z), -np.degrees(np.angle(z))) for name, z in each.items()} for each in values]
    tides = [oh.Tide(each, start_date=START, **options) for each in pairs]
    return np.array([[tide(time) for tide in tides] for time in TIMES])


def along(paths, x=X, y=Y, wet=True, grid=SPHERE, **options):
    atlas = oh.read_tides(paths, start_date=START, **options)
    return core_of(atlas).along(grid, np.array(x), np.array(y), np.broadcast_to(wet, len(x)))


@pytest.mark.parametrize("layout", [fes, eot, region, tpxo_atlas, tpxo, own, by_variable])
def test_each_layout_gives_the_same_tide(layout, tmp_path):
    tide = along(layout(tmp_path), ramp=8e4)
    level, u, v = tide(TIMES)
    np.testing.assert_allclose(level, expected("h", ramp=8e4), atol=1e-3 if layout is tpxo_atlas else 1e-9)
    assert level.max() < 1.4
    if layout in (own, by_variable):
        assert u is None and v is None
    else:
        np.testing.assert_allclose([u, v], [expected(each, ramp=8e4) for each in "uv"], atol=2e-6)


def test_no_value_depends_on_the_other_times_or_points(tmp_path):
    paths, times = tpxo(tmp_path), np.linspace(0, 9e5, 41)
    tide = along(paths)
    whole = np.array(tide(times))
    np.testing.assert_array_equal(np.concatenate([tide(times[at : at + 1]) for at in range(41)], axis=1), whole)
    np.testing.assert_array_equal(along(paths, X[1:2], Y[1:2])(times), whole[:, :, 1:2])


def test_currents_turn_to_a_projections_axes(tmp_path):
    grid = oh.Grid(x=oh.Axis(4, bounds=(6e5, 8e5)), y=oh.Axis(4, bounds=(5.5e6, 5.7e6)), crs="EPSG:32630")
    lon, lat = np.array([0.5]), np.array([51.0])
    level, *currents = along(tpxo(tmp_path), *transformed(DEGREES, grid.crs, lon, lat), grid=grid)(TIMES)
    np.testing.assert_allclose(level, expected("h", lon, lat), atol=1e-8)
    turn = np.radians(3.5) * np.sin(np.radians(51))  # east of the central meridian, north leans to the left
    flow = (expected("u", lon, lat) + 1j * expected("v", lon, lat)) * np.exp(1j * turn)
    np.testing.assert_allclose(currents, [flow.real, flow.imag], atol=1e-5)


@pytest.mark.parametrize("layout", [fes, tpxo_atlas])
def test_the_atlass_land_takes_the_nearest_water(layout, tmp_path):
    land = (LON >= 3) & (LON < 30) if layout is fes else ((LON >= 2) & (LON < 30))[:, None]
    paths, x, y = layout(tmp_path, land=land), [2.5, 3.2, 9.0], [50.0] * 3
    level = along(paths, x, y, [True, True, False], reach=1e5, currents=False)(TIMES)[0]
    np.testing.assert_allclose(level[:, :2], expected("h", [2, 2], y[:2]), atol=1e-3)
    assert not level[:, 2].any()
    with pytest.raises(oh.Error, match=r"within 30 km of 2 point.* longitude 3\.2, latitude 50"):
        along(paths, x, y, currents=False)


def test_a_region_ends_at_its_rim(tmp_path):
    paths = region(tmp_path)
    for x, y in ((25.0, 50.0), (180.0, 50.0), (0.0, 61.0)):
        with pytest.raises(oh.Error, match="no water is within"):
            along(paths, [x], [y], currents=False)


def test_only_a_window_is_read(tmp_path, monkeypatch):
    sizes, read = [], atlas_files.Variable.read
    monkeypatch.setattr(atlas_files.Variable, "read", lambda *given: sizes.append((got := read(*given)).size) or got)
    along(tpxo(tmp_path), [-100.0, 100.0], [42.0, 58.0])
    assert 0 < max(sizes) <= 16


def test_a_place_and_a_choice_of_constituents(tmp_path):
    atlas = oh.read_tides(own(tmp_path, ["m2", "mtm"]), start_date=START, units="cm")
    assert atlas.at(0, 60) == {"M2": (pytest.approx(0.011), 0)}
    assert repr(atlas) == "TideAtlas(M2, currents=False, ramp=0.0, reach=30000.0, start_date='2020-03-01 00:00:00 UTC')"
    atlas = oh.read_tides(own(tmp_path), start_date=START, constituents=["k1"])
    assert atlas.at(360, 50) == {"K1": pytest.approx((0.3, 270))}


def test_refusals(tmp_path):
    (other := tmp_path / "other").mkdir()
    tpxo_atlas(tmp_path)
    xarray.Dataset({"z": ("x", [1.0])}).to_netcdf(other / "bed.nc")
    for paths, options, message in [
        (tmp_path / "[hu]*.nc", {}, "grid file"),
        (tmp_path / "u*.nc", {}, "no level of any"),
        ([tmp_path / "h*.nc", tmp_path / "u_0.nc"], {}, "no u of K1.* currents=False"),
        (tmp_path / "h*.nc", {"constituents": ["S2"]}, "no level of S2"),
        ([tmp_path / "h*.nc", tpxo(other)], {}, "Both"),
        (tmp_path / "none*.nc", {}, "No file"),
        (other / "bed.nc", {}, "no tidal amplitudes"),
        (own(other, units=""), {}, "states no unit"),
        (other / "tpxo.nc", {"grid": oh.Grid(x=oh.Axis(4), y=oh.Axis(4))}, "not placed on the Earth"),
    ]:
        with pytest.raises(oh.Error, match=message):
            along(paths, **options)


@pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
def test_a_small_sea_follows_the_atlas_on_its_sides(kind, tmp_path):
    grid = oh.Grid(x=oh.Axis(5, bounds=(-0.1, 0.1)), y=oh.Axis(5, bounds=(49.9, 50.1)), radius=oh.EARTH_RADIUS)
    atlas = oh.read_tides(own(tmp_path), start_date=START, ramp=5e3)
    model = kind(oh.Domain(grid), bed=-100.0, edges=oh.Driven(atlas), linear_drag=0.1)
    oh.Simulation(model, progress=False).run(2e4)
    assert model.eta.gather()[2, 2] == pytest.approx(oh.Tide(atlas.at(0, 50), start_date=START)(2e4), abs=0.005)
