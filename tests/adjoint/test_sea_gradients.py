"""The seas with their forcing, and each option that a user may name in `wrt`."""

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.faces import core_of
from tests.support.checks import noise
from tests.support.taylor import assert_second_order, bits, weighted, whole

SHAPE = (8, 10)
PLANE = oh.Grid(x=oh.Axis(10, bounds=(0, 1e3)), y=oh.Axis(8, bounds=(0, 1e3)))
CHANNEL = oh.Grid(x=oh.Axis(10, bounds=(0, 1e3)), y=oh.Axis(1, bounds=(0, 100), periodic=True))
ISLAND = np.zeros(SHAPE, bool)
ISLAND[3:5, 4:6] = True


def terms(model):
    return [(each, noise(each.shape, 20 + n)) for n, each in enumerate((model.eta, model.u, model.v))]


def check(make, values, sizes, *, dt=2.0, steps=12, loss=terms):
    """`make` gives a model that is ready. Returns the gradient, whose bits little memory must not change."""

    def run(**given):
        model = make(**given)
        model.advance(dt, steps)
        return weighted(loss(model))

    found = []
    for memory in (None, 2000 * (20 + np.prod(make(**values).eta.shape))):
        model = make(**values)
        with oh.Tape(model.domain, memory=memory) as tape:
            model.advance(dt, steps)
        assert weighted(loss(model)) == run(**values)
        found.append(tape.gradient(loss(model), wrt=list(sizes)))
    assert bits(found[0]) == bits(found[1])
    assert_second_order(run, values, found[0], sizes)
    return found[0]


@pytest.mark.slow
def test_shallow_water_with_land_and_all_its_forcing():
    def make(eta, u, v, wind_x, wind_y, west_level, inflows, **options):
        edges = {"west": oh.Driven(west_level), "east": "open", "north": oh.Sponge(4)}
        places = [(150, 150), (850, 350), (160, 160)]  # two share a cell
        rivers = [oh.Inflow(x=x, y=y, rate=rate) for (x, y), rate in zip(places, inflows, strict=True)]
        model = oh.ShallowWater(
            oh.Domain(PLANE), wind_stress=(wind_x, wind_y), edges=edges, inflows=rivers, coasts="no-slip", **options
        )
        model.track()
        model.set(eta=eta, u=u, v=v)
        return model

    values = {"bed": np.where(ISLAND, 2, -10 + noise(SHAPE)), "eta": 0.3 * noise(SHAPE, 1), "gravity": 9.81}
    values |= {"u": 0.3 * noise((8, 11), 2), "v": 0.3 * noise((9, 10), 3), "wind_x": 0.3, "wind_y": noise(SHAPE, 4)}
    values |= {"pressure": 1e5 + 100 * noise(SHAPE, 5), "reference_pressure": 1e5, "density": 1025.0, "coriolis": 1e-3}
    values |= {"viscosity": 20.0, "biharmonic": 1e4, "drag": 0.01, "linear_drag": 0.01, "west_level": 0.1}
    values["inflows"] = np.array([30.0, 50.0, 20.0])
    sizes = {name: 1e-3 * np.max(abs(np.asarray(value))) for name, value in values.items()}
    sizes |= {"eta": 1e-5, "u": 1e-5, "v": 1e-5, "bed": 1e-4, "pressure": 0.1, "reference_pressure": 0.1}
    gradient = check(make, values, sizes, loss=lambda model: [*terms(model), (model.highest, noise(SHAPE, 9))])
    assert not whole(gradient["eta"])[ISLAND].any()


@pytest.mark.slow
def test_a_tide_and_a_storm_on_the_sphere():
    globe = oh.Grid(x=oh.Axis(10, bounds=(0, 0.01)), y=oh.Axis(8, bounds=(50, 50.01)), radius=6.371e6)

    def make(eta, bed):
        edges = {"west": oh.Driven(oh.Tide({"M2": (0.5, 20.0)}), incoming=True), "south": oh.Driven(lambda t: 0.01 * t)}
        wind = (lambda x, time: np.sin(300 * x + time), oh.Series([0, 100], [0, 2]))
        model = oh.ShallowWater(oh.Domain(globe), bed=bed, edges=edges, wind_stress=wind, stepper="rk3")
        model.set(eta=eta)
        return model

    check(make, {"eta": 0.3 * noise(SHAPE), "bed": -10.0}, {"eta": 1e-3, "bed": 1e-2})


def channel(**options):
    return oh.ShallowWater(oh.Domain(CHANNEL), **{"bed": -10.0} | options)


@pytest.mark.slow
def test_one_periodic_cell_with_beta_and_a_displacement():
    def run(lift, coriolis, beta):
        model = channel(coriolis=coriolis, beta=beta, bed=np.where(np.arange(10) > 7, 1.0, -10.0)[None])
        lift = model.domain.field("lift", lift)
        with oh.Tape(model.domain) as tape:
            model.displace(lift)
            model.advance(2.0, 12)
        return tape, terms(model)

    values = {"lift": 0.3 * noise((1, 10)), "coriolis": 0.01, "beta": 1e-5}
    tape, loss = run(**values)
    gradient = tape.gradient(loss, wrt=["lift", "coriolis"])
    with pytest.raises(oh.Error, match="beta's is the sum of that times y"):
        tape.gradient(loss, wrt=["beta"])
    gradient |= {"coriolis": gradient["coriolis"].sum()}
    assert_second_order(lambda **given: weighted(run(**given)[1]), values, gradient, {"lift": 1e-3, "coriolis": 1e-5})


def test_beta_follows_from_the_gradient_along_y():
    def make(beta):
        model = oh.ShallowWater(oh.Domain(PLANE), bed=-10.0, coriolis=0.01, beta=beta)
        model.set(eta=noise(SHAPE))
        return model

    def run(beta):
        model = make(beta)
        model.advance(2.0, 9)
        return weighted(terms(model))

    model = make(1e-5)
    with oh.Tape(model.domain) as tape:
        model.advance(2.0, 9)
    along = tape.gradient(terms(model), wrt=["coriolis"])["coriolis"].gather()
    assert_second_order(run, {"beta": 1e-5}, {"beta": along @ PLANE.y.faces}, {"beta": 1e-8})


@pytest.mark.slow
def test_inundation_with_its_forcing():
    line = oh.Grid(x=oh.Axis(16, bounds=(0, 16)))

    def make(eta, wind_x, west_level, inflows, **options):
        river, edges = oh.Inflow(x=14.2, rate=inflows[0]), {"west": oh.Driven(west_level)}
        model = oh.Inundation(oh.Domain(line), wind_stress=(wind_x, 0.5), edges=edges, inflows=[river], **options)
        model.set(eta=eta)
        model.track()
        return model

    values = {"bed": 0.1 * (np.arange(16) - 10.3) + 0.01 * noise(16), "eta": 0.1 + 0.02 * noise(16, 1), "wind_x": 3.0}
    values |= {"pressure": 20 * noise(16, 2), "west_level": 0.11, "inflows": np.array([0.05]), "coriolis": 0.1}
    values |= {"drag": 0.01, "linear_drag": 0.02, "density": 1025.0}
    sizes = dict.fromkeys(values, 2e-6) | {"wind_x": 1e-2, "pressure": 1e-2, "density": 0.25, "coriolis": 1e-3}
    check(make, values, sizes, dt=0.08, steps=20, loss=lambda model: [*terms(model), (model.highest, noise(16, 9))])


def storm(path, seed=0):
    values, places = noise((41, 2, 3), seed), {"time": 4.0 * np.arange(41), "y": [0, 100], "x": [0, 500, 1e3]}
    xarray.DataArray(values, places, attrs={"units": "Pa"}).to_dataset(name="taux").to_netcdf(path)
    return oh.read_forcing(path)


@pytest.mark.slow
def test_the_maps_of_a_file_are_read_again_and_not_held(tmp_path):
    wind = storm(tmp_path / "wind.nc")

    def run(memory, bed=-10.0, steps=6):
        model = channel(bed=bed, wind_stress=(wind, 0.0))
        with oh.Tape(model.domain, memory=memory) as tape:
            model.advance(2.0, steps)
        return tape, terms(model)

    tape, loss = run(None)
    gradient = tape.gradient(loss, wrt=["bed"])
    assert_second_order(lambda bed: weighted(run(None, bed)[1]), {"bed": -10.0}, gradient, {"bed": 1e-2})
    for name in ("wind_x", "wind_x_after"):
        with pytest.raises(oh.Error, match="as a number or as one map"):
            tape.gradient(loss, wrt=[name])
    array = core_of(loss[0][0]).context.storage.field_bytes
    tape, loss = run(None, steps=60)
    gradient = tape.gradient(loss, wrt=["bed"])
    tape, loss = run(55 * array, steps=60)  # fewer than the 60 maps that were set
    assert tape.gradient(loss, wrt=["bed"]) == gradient
    storm(tmp_path / "wind.nc", seed=1)
    with pytest.raises(oh.Error, match="has changed since the tape ran"):
        tape.gradient(loss, wrt=["bed"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sea_level", "measured from it"),
        ("bed", "Give the bed as a map"),
        ("wet", "coasts fixed"),
        ("h", "Name eta or bed"),
        ("wind_stress", "Name wind_x and wind_y"),
        ("pressure", "as a number or as one map"),
        ("density", "only through wind and pressure"),
        ("drag", "tiny value"),
        ("biharmonic", "tiny value"),
        ("viscosity", "viscosity was 0 on the tape"),
        ("edges", "west_level"),
        ("inflows", "no step with an inflow"),
        ("dt", "steps fixed"),
    ],
)
@pytest.mark.slow
def test_an_option_with_no_whole_gradient_is_refused_with_what_to_name(name, words):
    model = channel()
    model.set(eta=np.where(np.arange(10) > 7, -20.0, 0.0)[None])
    model.domain.field("c", noise((1, 10)))
    model.add(lambda c, viscosity: {"c": -viscosity * c})
    with oh.Tape(model.domain) as tape:
        model.advance(2.0, 2)
    with pytest.raises(oh.Error, match=words):
        tape.gradient(model.eta, wrt=[name])
