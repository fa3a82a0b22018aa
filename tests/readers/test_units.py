"""Units are converted, and what measures something else is refused for what it is."""

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.readers import units
from oceanhalo.readers.forcing import map_of
from tests.support import outside

pytestmark = pytest.mark.usefixtures("nothing_said_yet")


@pytest.mark.parametrize(
    ("kind", "factor", "spellings"),
    [
        ("length", 1.0, ["m", "M", "metres", "Meters"]),
        ("length", 0.3048, ["ft", "Feet", "international_foot"]),
        ("length", 1200 / 3937, ["US survey foot", "US_survey_feet", "us-ft"]),
        ("length", 1.8288, ["fathom", "fathoms"]),
        ("length", 0.9144, ["yard", "yd"]),
        ("time", 3600.0, ["h", "hrs", "Hours"]),
        ("stress", 1.0, ["Pa", "N m**-2", "N m-2", "N/m^2", "N m⁻²", "N.m-2", "newton meter-2", "kg/m/s2"]),
        ("stress", 100.0, ["mb", "hPa", "millibars", "hectopascals"]),
        ("stress", 0.1, ["dyn/cm2", "dyne cm-2"]),
        ("flow", 1.0, ["m3 s-1", "m³/s", "m**3 s**-1", "cumecs", "cubic meters per second", "m3/sec"]),
        ("flow", 0.3048**3, ["cfs", "ft3/s"]),
        ("flow", 1e6, ["Sv"]),
        ("flow", 0.0115740740740741, ["ML/day", "ML/Day", "Ml/DAY"]),
        ("speed", 1.0, ["m s-1", "m s**-1", "ms-1", "m/sec", "Meters per second"]),
        ("speed", 0.01, ["cm/s", "cm s^-1"]),
    ],
)
def test_spellings(kind, factor, spellings):
    assert {units.factor(each, kind) for each in spellings} == {factor}
    assert {units.kind_of(each) for each in spellings} == {kind}


@pytest.mark.parametrize(
    "word", ["", "1", "months", "nm", "dam", "point", "degrees_east", "9**9**9", "m**99", "m/", "Mm3/d"]
)
def test_what_is_no_unit_of_ours(word):
    assert units.factor(word, "length", "time", "stress", "flow") is None


def weather(path, name="tau", **attributes):
    time = xarray.DataArray([0.0, 1], dims="time", attrs={"units": "hours"})
    values = xarray.DataArray(np.ones((2, 2, 2)), {"time": time, "y": [0, 1e4], "x": [0, 1e4]}, attrs=attributes)
    values.to_dataset(name=name).to_netcdf(path / "a.nc")
    return path / "a.nc"


@pytest.mark.parametrize(
    ("attributes", "phrase"),
    [
        ({"units": "m s**-1"}, "a speed.*drag law"),
        ({"units": "knots"}, "a speed.*drag law"),
        ({"standard_name": "eastward_wind"}, "a wind's speed.*drag law"),
        ({"name": "u10", "units": "Beaufort"}, "a wind's speed.*drag law"),
        ({"units": "N m**-2 s"}, "accumulated: divide"),
        ({"units": "Pa s"}, "accumulated: divide"),
        ({"units": "m2 s-2"}, "Multiply it by the density"),
    ],
)
def test_no_refusal_advises_relabelling(tmp_path, attributes, phrase):
    with pytest.raises(oh.Error, match=phrase) as refusal:
        oh.read_forcing(weather(tmp_path, **attributes))
    assert "units=" not in str(refusal.value)


def test_a_real_wind_is_no_stress():
    with pytest.raises(oh.Error, match=r"a speed.*drag law"):
        oh.read_forcing(outside.data("records/era5_wind.nc"), "u10", start_date="2025-05-25")


@pytest.mark.parametrize(("label", "warned"), [("m s-1", True), ("N m**-2 s", True), ("Pa", False), ("none", False)])
def test_units_overrule_a_label_and_warn_where_it_has_another_dimension(tmp_path, capsys, label, warned):
    stress = oh.read_forcing(weather(tmp_path, units=label), units="hPa")
    grid = oh.Grid(x=oh.Axis(4, bounds=(0, 1e4)), y=oh.Axis(4, bounds=(0, 1e4)))
    assert oh.Domain(grid, device="cpu").field("stress", map_of(stress, 0)).gather() == pytest.approx(100)
    assert ("only relabels it" in capsys.readouterr().err) == warned


def series(path, heading, **options):
    (path / "a.csv").write_text(f"time,{heading}\n0,1\n60,2\n")
    return oh.read_series(path / "a.csv", **options)


USES = {
    "length": lambda values: oh.Driven(values),
    "flow": lambda values: oh.Inflow(x=0, rate=values),
    "stress": lambda values: oh.ShallowWater(
        oh.Domain(oh.Grid(x=oh.Axis(4), y=oh.Axis(4)), device="cpu"), bed=-1.0, wind_stress=(values, 0)
    ),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("heading", "options", "kind"),
    [
        ("level (ft)", {}, "length"),
        ("level (m MSL)", {}, "length"),
        ("Q_m3/s", {}, "flow"),
        ("p", {"units": "mb"}, "stress"),
        ("u (kt)", {"units": "kt"}, "speed"),
        ("eta at bar", {}, None),
    ],
)
def test_a_series_drives_only_what_it_measures(tmp_path, use, heading, options, kind):
    values = series(tmp_path, heading, **options)
    if kind is None:
        assert values.values.tolist() == [1, 2]
    if kind in (use, None):
        USES[use](values)
    else:
        with pytest.raises(oh.Error, match=f"must be a {use}, but .*a.csv.* a {kind}"):
            USES[use](values)


@pytest.mark.parametrize("heading", ["wind (m/s)", "u_kt", "u [cm s-1]", "wind speed", "WSPD"])
def test_a_table_of_winds_is_no_stress(tmp_path, heading):
    with pytest.raises(oh.Error, match="drag law") as refusal:
        USES["stress"](series(tmp_path, heading))
    assert "units=" not in str(refusal.value)


def test_what_only_its_name_shows_to_be_a_wind_is_still_read(tmp_path, capsys):
    assert series(tmp_path, "wind_kt").values.tolist() == [1, 2]
    oh.read_forcing(weather(tmp_path, "u10"))
    assert "has a wind's name and no unit" in capsys.readouterr().err


def test_a_level_relabelled_as_a_stress_is_warned_of(tmp_path, capsys):
    series(tmp_path, "level (ft)", units="Pa")
    assert "labelled 'ft', a length" in capsys.readouterr().err
