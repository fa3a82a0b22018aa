"""oh.advection: its order, its integral, its bounds, coasts, and the same bits everywhere."""

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.stencils.advection import SCHEMES
from tests.support.checks import assert_same_bits, grid, layouts, noise

EACH_SCHEME = pytest.mark.parametrize("scheme", SCHEMES)
TURN = 2 * np.pi


def rough_axis(cells, seed=1, start=0.0, **options):
    """Each cell is from a third to three times as wide as the next."""
    return oh.Axis(faces=start + np.cumsum([0, *(1 + noise(cells, seed) / 2)]), **options)


def along_x(values, speed, scheme, axis=None, wet=None, dtype="float64"):
    domain = oh.Domain(oh.Grid(x=axis or oh.Axis(len(values), periodic=True)), dtype=dtype, device="cpu")
    domain.field("c", values)
    if wet is not None:
        domain.field("wet", wet)
    return domain.derived(lambda c, u, wet=None: oh.advection(c, u, scheme=scheme, wet=wet), u=speed).gather()


def stirred(domain, scheme, land=True):
    """Fills the domain with noise, and gives the stencil of one step. Land and its coasts hold NaN."""
    axes, shape = domain.grid.axes, domain.grid.shape
    wet = noise(shape, 9) > (-0.8 if land else -1)
    domain.field("wet", wet, constant=True)
    domain.field("c", np.where(wet, noise(shape), np.nan))
    for seed, axis in enumerate(axes, 1):
        speed = domain.field(f"along_{axis}", stagger=axis, walls={} if axes[axis].periodic else {axis: "no-flow"})
        speed.set(noise(speed.shape, seed))
        coast = lambda speed, wet, axis=axis: oh.where(oh.average(wet, axis) < 1, np.nan, speed)
        speed.set(domain.derived(coast, speed=speed))

    def step(c, wet, along_x, along_y=None, along_z=None):
        velocity = (along_x, along_y, along_z)[: len(axes)]
        return {"c": c - 0.05 * oh.advection(c, *velocity, scheme=scheme, wet=wet if land else None)}

    return step


@pytest.mark.parametrize("speed", [1, -1])
@pytest.mark.parametrize("stretch", [0, 0.5])
@pytest.mark.parametrize(("scheme", "order"), [("upwind", 1), ("weno5", 5)])
def test_the_order_of_a_wave_with_its_crests(scheme, order, stretch, speed):
    def error(cells):
        faces = np.linspace(0, 1, cells + 1)
        faces += stretch * np.sin(TURN * faces) / TURN
        axis = oh.Axis(faces=faces, periodic=True) if stretch else oh.Axis(cells, bounds=(0, 1), periodic=True)
        means, exact = (np.diff(f(TURN * faces)) / np.diff(faces) for f in (lambda x: -np.cos(x) / TURN, np.sin))
        return abs(along_x(means, speed, scheme, axis) - speed * exact).max()

    assert np.log2(error(128) / error(256)) == pytest.approx(order, abs=0.2)


@pytest.mark.parametrize("speed", [1, -1])
@pytest.mark.parametrize("scheme", ["koren", "weno5"])
def test_a_parabola_is_exact_on_cells_of_any_widths(scheme, speed):
    axis = rough_axis(30, start=20.0)
    got = along_x(np.diff(axis.faces**3) / 3 / axis.widths, speed, scheme, axis)
    np.testing.assert_allclose(got[3:-3], speed * 2 * axis.centres[3:-3], rtol=1e-12)


def test_weno5_is_the_published_scheme():
    c = noise(40)
    a, b, d, e = (np.roll(c, n) for n in (2, 1, -1, -2))
    values = np.array([2 * a - 7 * b + 11 * c, -b + 5 * c + 2 * d, 2 * c + 5 * d - e]) / 6
    rough = 13 / 12 * np.array([a - 2 * b + c, b - 2 * c + d, c - 2 * d + e]) ** 2
    rough += np.array([a - 4 * b + 3 * c, b - d, 3 * c - 4 * d + e]) ** 2 / 4
    weights = np.array([[0.1], [0.6], [0.3]]) * (1 + ((rough[0] - rough[2]) / rough) ** 2)
    faces = np.average(values, axis=0, weights=weights)
    np.testing.assert_allclose(along_x(c, 1, "weno5"), faces - np.roll(faces, 1), atol=1e-4)
    np.testing.assert_array_equal(along_x(c[::-1], -1, "weno5")[::-1], along_x(c, 1, "weno5"))


@pytest.mark.parametrize(("dtype", "units"), [("float32", [1e-30, 1e-9, 1e30]), ("float64", [1e-290, 1e-9, 1e300])])
def test_weno5_takes_no_notice_of_unit_or_offset(dtype, units):
    c = np.concatenate([noise(20), np.zeros(8), np.ones(8), np.sin(np.arange(20) / 3)])
    expected, close = along_x(c, 1, "weno5"), 20 * np.finfo(dtype).eps
    for unit in units:
        np.testing.assert_allclose(along_x(c * unit, 1, "weno5", dtype=dtype) / unit, expected, atol=close)
    np.testing.assert_allclose(along_x(35 + c, 1, "weno5", dtype=dtype), expected, atol=35 * close)


GRIDS = {
    "line": lambda: oh.Grid(x=rough_axis(40, periodic=True)),
    "channel": lambda: grid(21, 17, periodic="x"),
    "sphere": lambda: oh.Grid(x=oh.Axis(24, bounds=(0, 360), periodic=True), y=rough_axis(30, start=30), radius=99.0),
    "box": lambda: oh.Grid(x=oh.Axis(13), y=oh.Axis(10, periodic=True), z=rough_axis(9)),
}


@EACH_SCHEME
@pytest.mark.parametrize("land", [False, True])
@pytest.mark.parametrize("name", GRIDS)
def test_the_integral_is_kept_and_land_is_never_read(name, land, scheme):
    domain = oh.Domain(GRIDS[name](), device="cpu")
    step = stirred(domain, scheme, land)
    amounts = domain.derived(lambda c, wet, dx: oh.where(wet, c, 0) * np.prod([*map(oh.spacing, domain.grid.axes)]))
    before = amounts.gather()
    domain.apply(step, steps=10)
    after = amounts.gather()
    assert abs(after.sum() - before.sum()) < 1e-15 * abs(before).sum()
    assert abs(after - before).sum() > 0.01 * abs(before).sum()


@EACH_SCHEME
def test_a_uniform_field_gives_the_divergence(scheme):
    domain = oh.Domain(GRIDS["sphere"](), device="cpu")
    stirred(domain, scheme, land=False)
    domain["c"].set(1.0)
    velocity = {"u": domain["along_x"], "v": domain["along_y"]}
    expected = domain.derived(lambda u, v: oh.divergence(u, v), **velocity).gather()
    for carried in (lambda c, u, v: oh.advection(c, u, v, scheme=scheme), lambda u, v: oh.advection(1, u, v)):
        np.testing.assert_array_equal(domain.derived(carried, **velocity).gather(), expected)


@pytest.mark.parametrize("speed", [1, -1])
def test_the_order_falls_toward_a_coast(speed):
    c, wet = np.exp(np.arange(16) / 5), np.arange(16) < 12
    c, wet, on = (c, wet, slice(None)) if speed > 0 else (c[::-1], wet[::-1], slice(None, None, -1))

    def on_faces(scheme, wet=None):
        """The value on each cell's downwind face, less that on its upwind one."""
        return along_x(c if wet is None else np.where(wet, c, np.inf), speed, scheme, wet=wet)[on]

    fluxes = np.cumsum(on_faces("weno5", wet))
    means = c[on]
    third = (5 * means + 2 * np.roll(means, -1) - np.roll(means, 1)) / 6
    np.testing.assert_allclose(fluxes[[0, 1, 10]], [means[0], third[1], third[10]], rtol=1e-14)
    np.testing.assert_allclose(np.diff(fluxes[2:10]), on_faces("weno5")[3:10], rtol=1e-13)
    np.testing.assert_allclose(fluxes[11:], 0, atol=1e-14)


@pytest.mark.parametrize(
    ("scheme", "stepper", "excess"), [("upwind", "euler", 1e-14), ("koren", "euler", 1e-14), ("weno5", "rk3", 0.05)]
)
def test_a_patch_that_is_swirled_round_an_island_keeps_its_bounds(scheme, stepper, excess):
    """WENO5 has no strict bounds: as the patch is drawn out to a few cells, it takes it for a crest, and gains 4%."""
    cells = oh.Grid(x=oh.Axis(48, bounds=(0, 48)), y=rough_axis(48))
    domain, height = oh.Domain(cells, device="cpu"), cells.y.bounds[1]
    c = domain.field("c", lambda x, y: (abs(x - 24) < 8) & (abs(y - 8) < 5))
    domain.field(
        "psi", lambda x, y: np.minimum(15 * np.sin(np.pi * x / 48) * np.sin(np.pi * y / height), 12), stagger="xy"
    )
    domain.field("wet").set(domain.derived(lambda psi: oh.average(oh.average(psi, "x"), "y") < 12))

    def rates(c, psi, wet):
        return {"c": -oh.advection(c, oh.derivative(psi, "y"), -oh.derivative(psi, "x"), scheme=scheme, wet=wet)}

    model, start = oh.Model(domain, rates, stepper=stepper), c.gather()
    for _ in range(20):
        model.advance(0.2, 20)
        assert c.min() >= -excess and c.max() <= 1 + excess
    assert (start * c.gather()).sum() < 0.1 * start.sum() and domain["wet"].min() == 0
    assert (c.max() > 0.9) == (scheme != "upwind")


@pytest.mark.parametrize(
    ("scheme", "limits", "excess"),
    [
        ("weno5", {"rk3": 0.7, "ab3": 0.2}, 1e-4),
        ("koren", {"euler": 0.5, "rk3": 0.7, "ab3": 0.15}, 1e-14),
        ("upwind", {"euler": 1, "rk3": 1, "ab3": 0.15}, 1e-14),
    ],
)
def test_a_front_does_not_ring_at_the_documented_courant_numbers(scheme, limits, excess):
    for stepper, courant in limits.items():
        domain = oh.Domain(grid(100, periodic="x"), device="cpu")
        c = domain.field("c", lambda x: x < 30)
        model = oh.Model(domain, lambda c: {"c": -oh.advection(c, 1, scheme=scheme)}, stepper=stepper)
        for _ in range(100):
            model.advance(courant)
            assert c.min() >= -excess and c.max() <= 1 + excess


@EACH_SCHEME
@pytest.mark.parametrize("speed", [2, -2])
def test_what_flows_in_through_a_wall_has_the_walls_value(scheme, speed):
    domain = oh.Domain(grid(60), device="cpu")
    sides = (oh.Value(lambda time: 1 + time), "mirror")
    c = domain.field("c", walls={"x": sides if speed > 0 else sides[::-1]})
    rates = lambda c: {"c": -oh.advection(c, speed, scheme=scheme)}
    oh.Model(domain, rates, stepper="rk3").advance(0.1, 40)
    assert c.sum() == pytest.approx(2 * (4 + 4**2 / 2), rel=1e-13)
    assert c.min() > -0.01 and c.max() < 5


@EACH_SCHEME
def test_a_field_on_faces_is_carried_between_centres(scheme):
    """Its cells run from centre to centre, so it is a field on the centres of another grid."""
    axis, values, speeds = rough_axis(24, periodic=True), noise(24), noise(24, 5)
    other = oh.Axis(faces=[axis.centres[-1] - axis.bounds[1], *axis.centres], periodic=True)
    results = []
    for each, stagger, speed in ((axis, "x", speeds), (other, "", np.roll(speeds, 1))):
        domain = oh.Domain(oh.Grid(x=each), device="cpu")
        domain.field("c", values, stagger=stagger), domain.field("wet", np.arange(24) != 7, stagger=stagger)
        domain.field("u", speed, stagger="" if stagger else "x")
        result = domain.derived(lambda c, u, wet: oh.advection(c, u, scheme=scheme, wet=wet))
        assert result.stagger == stagger
        results.append(result.gather())
    np.testing.assert_allclose(*results, atol=1e-12)


def test_an_axis_of_one_cell_or_with_no_flow_needs_no_deep_halo():
    domain = oh.Domain(grid(8, 1, 8, periodic="y"), device="cpu")
    domain.field("c")
    halos = domain.describe(lambda c: {"c": oh.advection(c, 1, 1, 0)}).halos
    assert halos["c"] == {"x": 3, "y": 1, "z": 0}


@pytest.mark.parametrize(("scheme", "divisions"), [("upwind", 0), ("koren", 0), ("weno5", 4)])
def test_a_cell_computes_one_face_for_each_axis(scheme, divisions):
    domain = oh.Domain(grid(40, 40), device="cpu")
    assert domain.describe(stirred(domain, scheme)).source.count("fdiv") == divisions


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("name", "dtype"), [("sphere", "float64"), ("box", "float32")])
@pytest.mark.parametrize("layout", layouts("3x1", "2x2"))
@pytest.mark.slow
def test_the_same_bits_on_any_layout_and_device(job, layout, name, dtype):
    cells = GRIDS[name]()
    layout = layout if name == "sphere" else layout.replace("x", "x1x")
    alone, split = job.alone(cells, dtype=dtype), job.domain(cells, dtype=dtype, layout=layout)
    for domain in (alone, split):
        domain.apply(stirred(domain, "weno5"), steps=3)
    assert_same_bits(split["c"], alone["c"].gather())


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda c, u, v: oh.advection(c, u), "one velocity for each of x, y; got 1"),
        (lambda c, u, v: oh.advection(c, v, u), "velocity along x must lie on the field's faces along x.*interpolate"),
        (lambda c, u, v: oh.advection(c, u, c), "velocity along y must lie on the field's faces along y"),
        (lambda c, u, v: oh.advection(c, u.at(x=1), v), r"\.at\(x=-1\)"),
        (lambda c, u, v: oh.advection(c, c * u, v), "mixes values from different places"),
        (lambda c, u, v: oh.advection(c, u, v, wet=u), "wet must lie on the field's centres along x"),
        (lambda c, u, v: oh.advection(c, u, v, scheme="weno"), "weno5"),
    ],
)
def test_mistakes_are_named(call, phrase):
    domain = oh.Domain(grid(8, 8), device="cpu")
    domain.field("c"), domain.field("u", stagger="x"), domain.field("v", stagger="y")
    with pytest.raises(oh.Error, match=phrase):
        domain.derived(call)
