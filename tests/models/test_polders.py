"""Ground below sea level that the sea does not reach."""

import numpy as np
import pytest
from scipy import ndimage

import oceanhalo as oh
from oceanhalo.faces import core_of
from oceanhalo.ocean.host_cells import tile_of
from oceanhalo.solvers.regions import Regions
from tests.support.checks import assert_same_bits, grid, layouts, noise

pytestmark = pytest.mark.usefixtures("nothing_said_yet")

GRID = oh.Grid(x=oh.Axis(20, bounds=(0, 200)), y=oh.Axis(8, bounds=(0, 80)))
BED = np.tile(np.array([-5.0] * 6 + [2.0, 0.5] + [-1.0] * 11 + [3.0]), (8, 1))
"""The sea, a dike and its foot, a polder that is larger than the sea, and high ground."""
SEA = [(5, 5)]
BOTH = pytest.mark.parametrize("kind", [oh.Inundation, oh.ShallowWater])


def made(kind=oh.Inundation, bed=BED, **options):
    return kind(oh.Domain(GRID, device="cpu"), bed=bed, **options)


def wet_columns(model):
    return np.flatnonzero((model.h.gather() > 0).any(axis=0)).tolist()


@BOTH
def test_a_polder_stays_dry_at_rest_and_under_a_tide_and_a_wave(kind):
    model = made(kind, polders=SEA)
    model.advance(0.2, 10)
    assert model.volume() == 5 * 60 * 80 and model.u.max() == model.u.min() == 0
    model.set(eta=lambda x: 1 + 0.1 * np.cos(x / 20))
    model.advance(0.2, 30)
    assert wet_columns(model) == list(range(6)) and model.u.max() > 0


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"polders": "dry"}, range(8, 19)),
        ({"polders": "dry", "edges": {"west": "open"}}, range(6)),
        ({"polders": "dry", "edges": {"west": oh.Sponge(4)}}, range(6)),
        ({"polders": [(5, 5), (150, 80)]}, [*range(6), *range(8, 19)]),
    ],
)
def test_the_sea_is_at_the_points_or_the_open_sides_or_else_is_the_largest(options, columns):
    assert wet_columns(made(**options)) == list(columns)


def test_a_level_over_the_dike_or_a_depth_puts_water_in():
    model = made(polders=SEA)
    model.track()
    model.set(eta=2.5)
    assert wet_columns(model) == list(range(19))
    model.set(eta=1.0)
    assert wet_columns(model) == list(range(6)) and np.isnan(model.highest.gather()[:, 6:]).all()
    model.set(h=np.maximum(-0.5 - BED, 0))
    model.advance(0.2, 1)
    model.set(eta=0.0)
    assert model.volume() == (5 * 60 + 110) * 80


def test_a_driven_surge_floods_the_polder_over_its_dike():
    model = made(polders="dry", edges={"west": oh.Driven(3.0)})
    model.advance(0.1, 300)
    assert model.h.gather()[:, 9].min() > 0.01


@BOTH
def test_a_sponge_damps_the_sea_and_leaves_a_polder_dry(kind, capsys):
    edges = {"west": oh.Sponge(12), "north": oh.Sponge(4)}
    model, flooded = (made(kind, edges=edges, polders=each) for each in (SEA, "flooded"))
    assert model.energy() == 0 and "open side" not in capsys.readouterr().err
    for each in (model, flooded):
        each.set(eta=lambda x: 0.1 * (x < 30))
        each.advance(0.2, 30)
    assert wet_columns(model) == list(range(6))
    assert_same_bits(model.eta.gather()[:, :6], flooded.eta.gather()[:, :6])


def test_water_that_starts_in_a_polder_soaks_away_and_the_sea_does_not():
    model = made(polders=SEA, infiltration=1e-3)
    model.set(h=np.where(BED == -1, 0.5, np.maximum(-BED, 0)))
    model.advance(0.2, 10)
    assert model.h.gather()[0, [3, 12]] == pytest.approx([5, 0.498])


def test_a_periodic_axis_joins_the_sea_and_a_line_may_have_a_polder():
    for periodic, depths in ((True, [1, 0, 0, 0, 1, 1]), (False, [0, 0, 0, 0, 1, 1])):
        domain = oh.Domain(oh.Grid(x=oh.Axis(6, periodic=periodic)), device="cpu", dtype="float32")
        assert oh.Inundation(domain, bed=[-1, 1, -1, 1, -1, -1], polders="dry").h.gather().tolist() == depths


@pytest.mark.parametrize("layout", layouts("3x2"))
@pytest.mark.backends("cpu", "staged")
def test_regions_are_scipys_on_any_layout(job, layout):
    inside = noise((24, 30)) > -0.2
    for periodic in ("", "xy"):
        field = job.domain(grid(30, 24, periodic=periodic), layout=layout).field("a", inside)
        regions = Regions(core_of(field).context, tile_of(field) > 0)
        sizes = np.bincount(ndimage.label(inside)[0].ravel())[1:]
        found = np.sort(regions.totals(1)[0])[1:]
        assert found.sum() == inside.sum()
        assert len(found) < len(sizes) if periodic else found.tolist() == sorted(sizes)


@pytest.mark.parametrize("layout", layouts("3x2"))
@pytest.mark.backends("cpu")
@pytest.mark.slow
def test_the_same_cells_start_dry_on_any_layout(job, layout):
    bed, cells = noise((24, 30)) - 0.1, grid(30, 24, periodic="y")
    cut, whole = (
        oh.Inundation(each, bed=bed, polders="dry") for each in (job.domain(cells, layout=layout), job.alone(cells))
    )
    assert 0 < whole.volume() < 0.9 * 0.7 * np.maximum(-bed, 0).sum()
    for model in (cut, whole):
        model.set(eta=0.05)
    assert_same_bits(cut.h, whole.h.gather())
    with pytest.raises(oh.Error, match="is on land"):
        oh.Inundation(job.domain(GRID, layout=layout), bed=BED, polders=[(195, 75)])


@BOTH
def test_a_run_resumes_with_its_polders_and_with_no_others(kind, tmp_path):
    def run(until, name, **options):
        model = made(kind, **options)
        model.set(eta=lambda x: 0.1 * np.cos(x / 20))
        oh.Simulation(model, dt=0.25, output=oh.Output(tmp_path / name, every=1.0, resume=True)).run(until=until)
        return model.eta.gather()

    run(1.0, "a.h5", polders=SEA)
    with pytest.raises(oh.Error, match="polders"):
        run(2.0, "a.h5", polders="dry" if kind is oh.ShallowWater else "flooded")
    assert_same_bits(run(2.0, "a.h5", polders=SEA), run(2.0, "b.h5", polders=SEA))


def test_a_dry_polder_has_no_gradient():
    model = made(polders=SEA)
    with oh.Tape(model.domain) as tape:
        model.advance(0.2, 2)
    by_eta = tape.gradient([(model.h, 1.0)], wrt=["eta"])["eta"].gather()
    np.testing.assert_allclose(by_eta, np.broadcast_to(np.arange(20) < 6, (8, 20)), atol=1e-12)


@pytest.mark.parametrize(
    ("bed", "edges", "noted"),
    [
        (BED, {"west": "open"}, True),
        (np.tile([-5.0] * 12 + [2.0] + [-1.0] * 7, (8, 1)), "wall", True),
        (np.where(BED < 0, -1.0, BED), "wall", False),
        (np.where(BED == -1, -50.0, BED), {"west": "open"}, False),
        (lambda x: (x - 100) / 50 + noise((8, 20)), {"west": "open"}, False),
    ],
    ids=["open sea", "closed sea", "two lakes", "inner sea", "rough coast"],
)
def test_the_default_notes_a_flooded_polder(bed, edges, noted, capsys):
    made(bed=bed, edges=edges)
    assert ('polders="dry"' in capsys.readouterr().err) == noted


def test_a_polder_on_an_open_side_is_spoken_of(capsys):
    assert (
        wet_columns(made(bed=np.tile([-5.0] * 12 + [2.0] + [-1.0] * 7, (8, 1)), polders="dry", edges="open"))[-1] == 19
    )
    assert "56 cells below sea level start under water only because" in capsys.readouterr().err
    made(polders=SEA, edges={"north": "open"})
    assert "touches an open side, as at x = 85, y = 75" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("polders", "phrase"),
    [("drained", "dry"), (True, r"\[\[x, y\]\]"), ([], "points in the sea"), ([(5, 500)], "outside the grid")],
)
def test_a_wrong_option_is_refused(polders, phrase):
    with pytest.raises(oh.Error, match=phrase):
        made(polders=polders)


def test_a_level_that_is_set_on_a_tape_has_no_gradient_in_the_polder():
    model = made(polders=SEA)
    level = model.domain.field("level", 0.3)
    with oh.Tape(model.domain) as tape:
        model.set(eta=level)
        model.advance(0.2, 2)
    by_level = tape.gradient([(model.h, 1.0)], wrt=["level"])["level"].gather()
    np.testing.assert_allclose(by_level, np.broadcast_to(np.arange(20) < 6, (8, 20)), atol=1e-12)
