"""Tracers, and the depth and the surface in added stencils."""

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import noise, on
from tests.support.taylor import assert_second_order, weighted

both = pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
GRID = oh.Grid(x=oh.Axis(24, bounds=(0, 24)), y=oh.Axis(16, bounds=(0, 16)))
SPHERE = oh.Grid(
    x=oh.Axis(24, bounds=(0, 4e-4)),
    y=oh.Axis(faces=60 + 1.5e-4 * np.linspace(0, 1, 17) ** 1.2),
    radius=oh.EARTH_RADIUS,
)
X, Y = np.meshgrid(GRID.x.centres, GRID.y.centres)
BED = 0.1 * (X - 14) + 0.15 * np.sin(0.6 * Y + 0.3 * X) + 0.03 * noise(X.shape)
WAVE = 0.8 * np.exp(-((X - 6) ** 2 + (Y - 6) ** 2) / 20)
LINE = oh.Grid(x=oh.Axis(40, bounds=(0, 400)), y=oh.Axis(1, bounds=(0, 10), periodic=True))


def beach(domain, **options):
    model = oh.Inundation(domain, bed=BED, **options)
    model.set(eta=WAVE)
    return model


def run(model, until):
    oh.Simulation(model, progress=False).run(until)


def amount(model, name="dye"):
    def in_cell(c, eta, bed, dx, dy):
        return c * (eta - bed) * dx * dy

    return model.domain.derived(in_cell, c=model.domain[name]).sum()


@pytest.mark.parametrize(("grid", "dtype"), [(GRID, "float64"), (SPHERE, "float64"), (GRID, "float32")])
@pytest.mark.slow
def test_on_a_beach_a_dye_keeps_its_bounds_and_its_total_and_leaves_the_water_alone(grid, dtype):
    model, plain = (beach(oh.Domain(grid, dtype=dtype)) for _ in range(2))
    was_wet, eps = model.h.gather() > 0, float(np.finfo(dtype).eps)
    one = model.add_tracer("one", 1.0)
    dye = model.add_tracer("dye", np.where(was_wet, noise(X.shape, 1) > 0, 7.0))  # the land's values must not count
    before, flooded = amount(model), 0
    for _ in range(40):
        for each in (model, plain):
            each.advance(plain.stable_step(), 5)
        wet = model.h.gather() > 1e-20
        flooded = max(flooded, (wet & ~was_wet).sum())
        assert dye.gather()[wet].min() >= -32 * eps and dye.gather()[wet].max() <= 1 + 32 * eps
    assert flooded > 20 and one.min() == one.max() == 1 and model.eta.checksum() == plain.eta.checksum()
    assert amount(model) == pytest.approx(before, rel=32 * eps)


@both
def test_a_smooth_dye_is_carried_across_the_diagonal_at_second_order(kind):
    errors = []
    for cells in (24, 48):
        axis = oh.Axis(cells, bounds=(0, 2 * np.pi), periodic=True)
        model = kind(oh.Domain(oh.Grid(x=axis, y=axis)), bed=-1.0, gravity=1.0)
        model.set(u=0.5, v=-0.5)
        dye = model.add_tracer("dye", lambda x, y: np.sin(x) * np.cos(y))
        run(model, 2.0)
        errors.append(abs(dye.gather() - np.sin(axis.centres - 1) * np.cos(axis.centres + 1)[:, None]).mean())
    assert errors[1] < errors[0] / 3.4


@both
def test_a_stream_brings_the_sea_beyond_in_at_its_own_speed(kind):
    edges = {"west": oh.Driven(0.0), "east": oh.Driven(0.0)}
    for flow in (0.5, -0.5):
        model = kind(oh.Domain(LINE), bed=np.full(LINE.shape, -2.0), edges=edges)
        model.set(u=flow)
        model.add_tracer("dye", 1.0, edges=lambda x: np.where(x < 200, 3, 5))
        same = model.add_tracer("same", 2.0)
        run(model, 300)
        entering = 3 if flow > 0 else 5
        assert amount(model) == pytest.approx(8000 + (entering - 1) * 3000, rel=1e-6)
        assert model.domain["dye"].max() == pytest.approx(entering) and same.min() == same.max() == 2


@pytest.mark.parametrize(("kind", "error"), [(oh.ShallowWater, 1e-5), (oh.Inundation, 1e-13)])
def test_an_inflow_dilutes_or_brings_what_it_is_given(kind, error):
    model = kind(oh.Domain(LINE), bed=lambda x: x / 100 - 3, inflows=[oh.Inflow(x=55, y=5, rate=2.0)])
    model.add_tracer("salt", 35.0)
    model.add_tracer("dye", inflows=oh.Series([0, 100], [0, 10]))
    same, before = model.add_tracer("same", 2.0, inflows=None), amount(model, "salt")
    model.advance(0.25, 400)
    assert amount(model, "salt") == pytest.approx(before, rel=error) and model.domain["salt"].min() < 30
    assert amount(model) == pytest.approx(1000, rel=error) and same.min() == same.max() == 2
    with pytest.raises(oh.Error, match="100"):
        model.advance(0.25)


def test_sources_and_sinks_add_just_what_they_say_as_the_shore_moves():
    model = beach(oh.Domain(GRID))
    model.add_tracer("dye", noise(X.shape) ** 2)
    model.add_tracer("spill")
    model.add(lambda dye, decay: {"dye": -decay * dye}, decay=0.5)
    model.add(lambda h, x: {"spill": oh.where((x < 2) | (x > 23), 0.25, 0) / h})  # by area; the last column is dry
    before = amount(model)
    model.advance(0.05, 100)
    assert amount(model) == pytest.approx(before * 0.975**100, rel=1e-5) and model.domain["dye"].min() >= 0
    assert amount(model, "spill") == pytest.approx(0.25 * 32 * 5, rel=1e-13)


@both
def test_added_stencils_get_the_depth_and_the_surface_unless_the_names_are_the_users(kind):
    model = kind(oh.Domain(LINE), bed=lambda x: x / 100 - 3, sea_level=0.5)
    a, b, c = (model.domain.field(name) for name in "abc")
    model.add(lambda h=7.0: {"c": h})
    model.add(lambda h, eta: {"a": h, "b": eta})
    model.advance(0.25, 8)
    np.testing.assert_allclose([a.gather(), b.gather()], [2 * model.h.gather(), 2 * model.eta.gather()], rtol=1e-14)
    assert c.max() == pytest.approx(14) and model.h.min() == 0
    other = kind(oh.Domain(LINE), bed=-1.0)
    other.domain.field("a")
    other.add(lambda h: {"a": h}, h=3.0)
    other.advance(0.5, 2)
    assert other.domain["a"].max() == pytest.approx(3)


def test_advection_by_hand_points_to_add_tracer(warnings):
    def carry(dye, u, v):
        return {"dye": -oh.advection(dye, oh.average(u, "x"), oh.average(v, "y"))}

    model = beach(oh.Domain(GRID))
    for name in ("dye", "path"):
        model.domain.field(name, 1.0)
    model.add(lambda path, u: {"path": abs(u)})
    assert not warnings()
    model.add(carry)
    assert "add_tracer('dye'" in warnings()[0]
    (model := beach(oh.Domain(GRID))).add_tracer("dye")
    model.add(carry)
    assert "already carries dye" in warnings()[0]


@both
def test_a_wrong_tracer_is_refused_and_leaves_nothing_behind(kind):
    model = kind(oh.Domain(LINE), bed=-1.0, edges="open")
    fields = set(model.domain.fields)
    for name, options, phrase in (
        ("u", {}, "already has"),
        ("h", {}, "own use"),
        ("my dye", {}, "is a word"),
        ("dye", {"values": np.nan}, "NaN"),
        ("dye", {"edges": np.inf}, "finite"),
        ("dye", {"edges": {"west": 1}}, "function of place"),
        ("dye", {"edges": lambda x, time: x}, "not of both"),
    ):
        with pytest.raises(oh.Error, match=phrase):
            model.add_tracer(name, **options)
    assert set(model.domain.fields) == fields
    model.add_tracer("dye")
    with pytest.raises(oh.Error, match="dye holds NaN"):
        model.set(dye=np.nan)


def test_a_tracer_is_written_and_resumes_only_as_it_was(tmp_path):
    def resumed(name, until, edges=2.0):
        model = beach(oh.Domain(GRID), edges={"west": "open"})
        model.add_tracer("dye", X / 24, edges=edges)
        output = oh.Output(tmp_path / name, every=2, resume=True, gauges={"a": (3, 3)})
        oh.Simulation(model, output=output, progress=False).run(until)
        return model

    resumed("parts.h5", 2)
    for other, phrase in ((3.0, "dye_at_edges"), (None, "the tracers")):
        with pytest.raises(oh.Error, match=f"cannot resume: {phrase}"):
            resumed("parts.h5", 4, other)
    model = resumed("parts.h5", 4)
    assert model.domain["dye"].checksum() == resumed("whole.h5", 4).domain["dye"].checksum()
    with h5py.File(tmp_path / "parts.h5") as file:
        expected = np.where(model.h.gather() > 1e-6, model.domain["dye"].gather(), np.nan)
        np.testing.assert_array_equal(file["dye"][-1], expected)


@pytest.mark.slow
def test_the_gradient_of_a_tracer():
    line = oh.Grid(x=LINE.x)
    shape = line.shape
    values = {"dye": noise(shape), "eta": 0.2 * noise(shape, 1), "dye_at_edges": 2.0}

    def made(dye, eta, dye_at_edges):
        model = oh.Inundation(oh.Domain(line), bed=-2.0, edges="open")
        model.set(eta=eta, u=0.5)
        return model, [(model.add_tracer("dye", dye, edges=dye_at_edges), noise(shape, 2))]

    def loss(**values):
        model, terms = made(**values)
        model.advance(0.4, 10)
        return weighted(terms)

    model, terms = made(**values)
    with oh.Tape(model.domain) as tape:
        model.advance(0.4, 10)
    assert_second_order(loss, values, tape.gradient(terms, wrt=list(values)), dict.fromkeys(values, 1e-5))


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("kind", ["ShallowWater", "Inundation"])
@pytest.mark.parametrize("layout", [on(2, "2x1")])
@pytest.mark.slow
def test_tracers_friction_and_maxima_have_the_same_bits_on_any_layout(job, layout, kind):
    found, options = [], {"manning": 0.02 + Y / 1e3, "drag": X / 1e4, "edges": {"west": "open", "north": "open"}}
    for domain in (job.domain(GRID, layout=layout, dtype="float32"), job.alone(GRID, dtype="float32")):
        model = getattr(oh, kind)(domain, bed=BED if kind == "Inundation" else np.where(BED > 0, 1, BED - 2), **options)
        model.set(eta=WAVE)
        model.add_tracer("dye", noise(X.shape) * (BED < 0), edges=2.0)
        model.track(maxima=["depth", "speed", "momentum_flux"])
        model.advance(0.03, 40)
        found.append({name: field.checksum() for name, field in domain.fields.items()})
    assert found[0] == found[1]


@pytest.mark.parametrize(("kind", "error"), [(oh.ShallowWater, 1e-7), (oh.Inundation, 1e-13)])
def test_rain_dilutes_and_brings_what_it_is_given(kind, error):
    model = kind(oh.Domain(LINE), bed=np.full(LINE.shape, -0.1), rain=5e-4)
    salt, acid = model.add_tracer("salt", 35.0), model.add_tracer("acid", rain=3.0)
    model.advance(0.5, 200)
    assert (salt.min(), acid.max()) == pytest.approx((35 / 1.5, 1), rel=error)


def test_rain_on_a_dry_hillside_keeps_its_concentration_as_it_runs_off_and_soaks_away():
    model = oh.Inundation(oh.Domain(LINE), bed=lambda x: 1 + x / 100, manning=0.03, rain=1e-4, infiltration=4e-5)
    dye = model.add_tracer("dye", 9.0, rain=2.0)
    run(model, 300)
    assert model.u.min() < -0.1 and model.budgets()["infiltration"] > 40
    assert (dye.min(), dye.max()) == pytest.approx((2, 2), rel=1e-14)


def test_the_total_has_the_gradient_that_it_had_at_the_start_where_water_rests_and_where_it_floods():
    model = oh.Inundation(oh.Domain(oh.Grid(x=LINE.x)), bed=lambda x: x / 100 - 3)
    model.set(eta=lambda x: 0.5 * (abs(x - 280) < 20))
    depth, start = model.h.gather(), noise(40)
    model.add_tracer("dye", start)
    with oh.Tape(model.domain) as tape:
        model.advance(1.0, 10)
    gradient = tape.gradient([(model.domain.derived(lambda dye, h: dye * h), np.ones(40))], wrt=["dye", "eta"])
    assert model.u.gather()[0] == 0 and model.h.gather()[depth == 0].any()
    np.testing.assert_allclose(gradient["dye"].gather(), depth, atol=1e-13)
    np.testing.assert_allclose(gradient["eta"].gather(), start * (depth > 0), atol=1e-13)


@pytest.mark.parametrize("bed", [-2.0, lambda x: np.where(x < 5, -4.0, 1.0)])
def test_a_tracers_mass_can_be_summed_over_the_depth_of_a_sea_with_fixed_coasts(bed):
    domain = oh.Domain(oh.Grid(x=oh.Axis(4, bounds=(0, 10)), y=oh.Axis(2, bounds=(0, 10))))
    oh.ShallowWater(domain, bed=bed).add_tracer("spill", 3.0)
    assert domain.derived(lambda spill, h, dx, dy: spill * h * dx * dy).sum() == 600
