"""Driven sides whose level and velocity vary along them."""

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.validation.exact import run

both = pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
C = np.sqrt(9.81 * 10)


def basin(kind, cells=40, **options):
    grid = oh.Grid(x=oh.Axis(cells, bounds=(0, 4e3)), y=oh.Axis(cells * 3 // 4, bounds=(1e3, 4e3)))
    return kind(oh.Domain(grid), bed=-10.0, **options)


def centres(model):
    return model.domain.grid.x.centres, model.domain.grid.y.centres[:, None]


def oblique(x, y, time):
    return 1e-3 * np.sin((0.8 * x + 0.6 * y - C * time) / 1000)


@both
@pytest.mark.parametrize("with_velocity", [True, False])
def test_an_oblique_wave_crosses_four_driven_sides(kind, with_velocity):
    u, v = (lambda x, y, t, share=share: share * C / 10 * oblique(x, y, t) for share in (0.8, 0.6))
    model = basin(kind, edges=oh.Driven(oblique, velocity=(u, v) if with_velocity else None))
    model.set(eta=lambda x, y: oblique(x, y, 0), u=lambda x, y: u(x, y, 0), v=lambda x, y: v(x, y, 0))
    run(model, 500.0)
    assert abs(model.eta.gather() - oblique(*centres(model), 500.0)).max() < 0.04 * 1e-3


@both
@pytest.mark.parametrize("options", [{}, {"incoming": True}, {"measured": True}])
@pytest.mark.slow
def test_a_level_that_does_not_vary_has_the_bits_of_a_function_of_time_at_the_corners_too(kind, options):
    levels = dict(zip(("west", "east", "south", "north"), (0.1, -0.2, 0.3, 0.05), strict=True))
    in_time = {side: oh.Driven(lambda time, a=a: a * time / 50, **options) for side, a in levels.items()}
    along = {side: oh.Driven(lambda y, time, a=a: a * time / 50 + 0 * y, **options) for side, a in levels.items()}
    plain, varying = (basin(kind, 8, edges=edges, pressure=lambda x: x / 10) for edges in (in_time, along))
    for model in (plain, varying):
        model.advance(5.0, 20)
    assert plain.eta.checksum() == varying.eta.checksum()


@both
def test_a_current_from_outside_flows_through_and_lets_a_hump_out(kind):
    model = basin(kind, 16, edges=oh.Driven(0.2, velocity=(0.3, oh.Series([0, 1e5], [-0.1, -0.1]))))
    model.set(eta=lambda x, y: 0.2 + 0.1 * np.exp(-((x - 2e3) ** 2 + (y - 2e3) ** 2) / 600**2), u=0.3, v=-0.1)
    run(model, 2000.0)
    for field, expected in ((model.eta, 0.2), (model.u, 0.3), (model.v, -0.1)):
        assert abs(field.gather() - expected).max() < 2e-3


def test_a_fast_stream_enters_dry_land_at_its_own_depth_and_speed():
    stream = oh.Driven(lambda x, time: 1.5 + 0 * x, velocity=(8.0, 0.0))
    model = oh.Inundation(oh.Domain(oh.Grid(x=oh.Axis(50))), bed=1.0, edges={"west": stream, "east": "open"})
    run(model, 30.0)
    np.testing.assert_allclose([model.h.gather(), model.u.gather()], np.full((50, 2), [0.5, 8]).T, rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: oh.Driven(lambda lat, time: 0), "parameter 'lat'"),
        (lambda: oh.Driven(0.0, velocity=1.0), "velocity is a pair"),
        (lambda: oh.Driven(0.0, velocity=(1.0, 0.0), incoming=True), "cannot go with incoming"),
        (lambda: oh.Driven(lambda y, time: np.where(y > 3e3, np.nan, 0)), "not finite at x = 0, y = 3250"),
        (lambda: oh.Driven(lambda y, time: 1 if y > 0 else 0), "gets arrays of coordinates"),
    ],
)
def test_a_side_that_cannot_be_driven_is_refused(make, words):
    with pytest.raises(oh.Error, match=words):
        basin(oh.ShallowWater, 8, edges={"west": make()}).advance(1.0)
