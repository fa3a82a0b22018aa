"""Dikes that are thinner than a cell. A barrier is judged by flooding the cells with SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import oceanhalo as oh
from oceanhalo.ocean import dikes
from tests.readers.test_reprojection import DEGREES, MIAMI, UTM, centres_in, grid_in, map_in, moved
from tests.support.checks import assert_same_bits, noise

pytestmark = pytest.mark.usefixtures("nothing_said_yet")

ANGLES = [0, 0.1, 0.5, np.pi / 4, np.pi / 2, 2.0]


def square(cells, periodic=False):
    return oh.Grid(x=oh.Axis(cells, bounds=(0, 120), periodic=periodic), y=oh.Axis(cells, bounds=(0, 120)))


def lidar(heights):
    line = np.arange(120) + 0.5
    return oh.Bathymetry.from_arrays(line, line, heights(*np.meshgrid(line, line)))


def across(angle, x, y):
    return (x - 61.2) * np.cos(angle) + (y - 58.7) * np.sin(angle)


def coast(angle, width=1.05):
    """A sea 4 m deep, a dike of 3 m, and a polder at -1 m."""
    return lambda x, y: np.where(abs(at := across(angle, x, y)) < width / 2, 3.0, np.where(at < 0, -4.0, -1.0))


def beds(grid, bed):
    """Averaged, and with the dikes kept."""
    domain = oh.Domain(grid, device="cpu")
    return domain.field("a", bed).gather(), domain.field("b", dikes.WithCrests(bed, 0.0)).gather()


def joins(bed, level, here, there):
    bodies, _ = ndimage.label(bed < level)
    return bool(set(bodies[here]) & set(bodies[there]) - {0})


@pytest.mark.parametrize("angle", ANGLES)
@pytest.mark.parametrize(("cells", "width"), [(6, 1.05), (15, 1.05), (23, 4), (70, 1.05)])
def test_a_dike_at_any_angle_holds_to_its_crest_and_nothing_else_moves(angle, cells, width):
    grid = square(cells)
    averaged, kept = beds(grid, lidar(coast(angle, width)))
    away = across(angle, grid.x.centres, grid.y.centres[:, None]) / (120 / cells)
    assert joins(averaged, 2.9, away < -1.5, away > 1.5) and not joins(kept, 2.9, away < -1.5, away > 1.5)
    assert kept.max() == pytest.approx(3) and (kept >= averaged).all()
    assert_same_bits(kept[abs(away) > 2], averaged[abs(away) > 2])


@pytest.mark.parametrize(
    "heights",
    [
        lambda x, y: 0.3 * x - 0.1 * y - 20,
        lambda x, y: 5 * np.sin(x / 40) * np.cos(y / 50),
        lambda x, y: np.where(x + 0.3 * y > 63, 5.0, -5.0),
        lambda x, y: 6.0 * (np.hypot(x - 45, y - 65) < 2),
        lambda x, y: 0.05 * noise(x.shape),
        lambda x, y: coast(0.5)(x, y) - 20,
    ],
    ids=["slope", "hills", "cliff", "boulder", "noise", "deep ridge"],
)
def test_other_ground_is_not_raised(heights):
    averaged, kept = beds(square(12), lidar(heights))
    assert_same_bits(kept, averaged)


@pytest.mark.parametrize("angle", ANGLES)
def test_a_breach_and_a_channel_between_levees_stay_open(angle):
    grid = square(12)
    x, y = np.meshgrid(grid.x.centres, grid.y.centres)
    away, along = across(angle, x, y), across(angle + np.pi / 2, x, y)

    def breached(x, y):
        return np.where(abs(across(angle + np.pi / 2, x, y)) < 5, -1.0, coast(angle)(x, y))

    def river(x, y):
        return np.select([(at := abs(across(angle, x, y))) < 8, at < 9.1], [-4.0, 3.0], 0.5)

    assert joins(beds(grid, lidar(breached))[1], 0, away < -20, away > 20)
    kept, middle = beds(grid, lidar(river))[1], abs(away) < 6
    assert joins(kept, 0, middle & (along < -40), middle & (along > 40))
    assert not joins(kept, 2.9, middle & (kept < 0), abs(away) > 30)


def houses(x, y):
    """They are 12 m wide, with sunken courtyards, and the streets run askew."""
    off = np.maximum(*(abs(across(angle, x, y) % 25 - 12.5) for angle in (0.5, 0.5 + np.pi / 2)))
    return np.select([off < 2, off < 6], [0.0, 7.0], 1.0)


ROUGH = {
    "posts": lambda x, y: np.where(np.random.default_rng(1).random(x.shape) < 0.03, 10.0, 0.5),
    "marsh": lambda x, y: np.random.default_rng(1).normal(0.5, 0.15, x.shape),
    "houses": houses,
}


@pytest.mark.parametrize("heights", ROUGH.values(), ids=ROUGH)
@pytest.mark.parametrize("crs", [UTM, DEGREES])
def test_what_water_can_go_round_is_no_dike_however_many_samples_a_cell_has(heights, crs):
    averaged, kept = beds(grid_in(crs, 60, 4), map_in(UTM, 1, 300, lambda crs, x, y: heights(x, y)))
    assert_same_bits(kept, averaged)


@pytest.mark.parametrize("angle", [0.5, np.pi / 4, np.pi / 2])
@pytest.mark.parametrize("crs", [UTM, DEGREES])
def test_a_wall_of_single_samples_among_posts_holds_in_wide_cells(angle, crs):
    east, north = moved(DEGREES, UTM, *MIAMI)

    def walled(crs, x, y):
        half = max(abs(np.cos(angle)), abs(np.sin(angle))) / 2  # so its samples touch only at their corners
        return np.where(abs(across(angle, x - east + 61, y - north + 59)) < half, 3.0, ROUGH["posts"](x, y))

    grid = grid_in(crs, 40, 6)
    kept, (x, y) = beds(grid, map_in(UTM, 1, 300, walled))[1], centres_in(UTM, grid)
    away = across(angle, x - east + 61, y - north + 59)
    assert kept.max() == 3 and not joins(kept, 2.99, away < -50, away > 50)


def test_crests_in_maps_of_unlike_detail_do_not_depend_on_how_the_search_is_cut(monkeypatch):
    lines = np.arange(40.5, 70), np.arange(0, 101, 1.6), np.arange(0, 121, 3.0)
    maps = [oh.Bathymetry.from_arrays(line, line, 2 * noise((len(line),) * 2)) for line in lines]
    averaged, whole = beds(square(9), maps)
    monkeypatch.setattr(dikes, "_MOST_POINTS", 1)
    assert_same_bits(beds(square(9), maps)[1], whole)
    assert (whole > averaged).any()


def test_samples_too_fine_to_search_are_spoken_of(capsys):
    beds(square(4), oh.Bathymetry.from_arrays(np.linspace(0, 120, 9000), [0, 120], np.zeros((2, 9000))))
    assert "2048 points across a cell" in capsys.readouterr().err


def test_a_dike_in_a_function_is_kept_in_one_dimension_too():
    kept = beds(oh.Grid(x=oh.Axis(6, bounds=(0, 60))), lambda x: np.where(abs(x - 32) < 1, 2.0, -1.0))[1]
    assert kept.tolist() == [-1, -1, -1, 2, -1, -1]


def test_a_ring_in_reprojected_lidar_over_another_map_is_unbroken():
    def radius(x, y):
        return np.hypot(*np.subtract([x, y], np.reshape(moved(DEGREES, UTM, *MIAMI), (2, 1, 1))))

    ring = map_in(UTM, 1, 150, lambda crs, x, y: np.where(abs(radius(x, y) - 50) < 0.51, 3.0, -1.0))
    grid = grid_in(DEGREES, 11, 24)
    kept, away = (
        beds(grid, [ring, map_in(DEGREES, 90, 6, lambda crs, x, y: 0 * x - 2)])[1],
        radius(*centres_in(UTM, grid)),
    )
    assert not joins(kept, 2.99, away < 30, away > 70) and (kept[abs(away - 50) > 20] < 0).all()


@pytest.mark.ranks(6)
@pytest.mark.backends("cpu")
@pytest.mark.slow
def test_crests_do_not_depend_on_the_layout_and_cross_a_periodic_seam(job):
    rough = lidar(lambda x, y: np.where(x < 1, 5.0, 2 * noise(x.shape) + coast(0.5)(x, y)))
    grid, bed = square(19, periodic=True), dikes.WithCrests(rough, 0.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dikes, "_BLOCK", 4)
        cut = job.domain(grid, layout="3x2").field("bed", bed)
    whole = job.alone(grid).field("bed", bed).gather()
    assert_same_bits(cut, whole)
    assert (np.maximum(whole[:, 0], whole[:, -1]) == 5).all()


def test_a_kept_dike_keeps_a_polder_dry_under_a_surge():
    grid = square(15)
    model = oh.Inundation(oh.Domain(grid, device="cpu"), bed=lidar(coast(0.5)), dikes="kept", polders=[(5, 5)])
    model.set(eta=2.5)
    model.advance(model.stable_step(), 50)
    away, depth = across(0.5, grid.x.centres, grid.y.centres[:, None]), model.h.gather()
    assert not depth[away > 8].any() and (depth[away < -16] == 6.5).all()


@pytest.mark.parametrize(
    ("heights", "noted"),
    [
        (coast(0.5), True),
        (coast(0), True),
        (coast(0.5, width=30), False),
        (lambda x, y: 0.1 * (x - 60) + 3 * noise(x.shape), False),
        (lambda x, y: 4 * np.sin(x / 5) + np.cos(y / 7), False),
    ],
)
def test_the_default_notes_a_lost_crest_and_changes_no_bit(heights, noted, capsys):
    model = oh.Inundation(oh.Domain(square(15), device="cpu"), bed=lidar(heights))
    assert ('dikes="kept"' in capsys.readouterr().err) == noted
    assert_same_bits(model.domain["bed"], beds(square(15), lidar(heights))[0])


@pytest.mark.ranks(1)
@pytest.mark.backends("staged")
@pytest.mark.parametrize("choice", ["averaged", "kept"])
def test_the_search_reads_a_gpus_array_under_a_map_with_holes(job, choice):
    holed = lidar(lambda x, y: np.where(noise(x.shape, 1) > 0.9, np.nan, coast(0.5)(x, y)))
    beneath = np.full((15, 15), -2.0)
    on_gpu, on_host = (
        oh.Inundation(job.domain(square(15)), bed=[holed, each], dikes=choice)
        for each in (job.device(beneath), beneath)
    )
    assert_same_bits(on_gpu.domain["bed"], on_host.domain["bed"].gather())


def test_what_cannot_be_kept_is_refused():
    domain = oh.Domain(square(4), device="cpu")
    with pytest.raises(oh.Error, match=r"more finely than the cells.*from_arrays"):
        oh.Inundation(domain, bed=-np.ones((4, 4)), dikes="kept")
    with pytest.raises(oh.Error, match="kept"):
        oh.ShallowWater(domain, bed=-1.0, dikes="keep")


def test_a_nest_keeps_its_polder_dry_when_it_takes_its_parents_tide():
    wide = oh.Axis(10, bounds=(-90, 210))
    ocean = oh.ShallowWater(oh.Domain(oh.Grid(x=wide, y=wide), device="cpu"), bed=-4.0)
    ocean.set(eta=1.0)
    # The dike is a ring, since the parent has water all round the nest.
    ring = lidar(lambda x, y: np.select([(at := np.hypot(x - 60, y - 60)) < 35, at < 37], [-1.0, 3.0], -4.0))
    town = oh.Inundation(
        oh.Domain(square(12), device="cpu"), bed=ring, dikes="kept", polders="dry", edges=oh.Nest(ocean)
    )
    oh.Simulation(town).run(until=5.0)
    depth = town.h.gather()
    assert not depth[4:8, 4:8].any() and depth[0, 0] == pytest.approx(5)
