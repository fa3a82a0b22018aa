import itertools

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.comm import transports
from oceanhalo.grid.grid import own_axes
from oceanhalo.grid.layout import Layout
from oceanhalo.particles import store
from oceanhalo.particles.painting import unit_for
from oceanhalo.particles.particles import Particles
from tests.support.checks import assert_same_bits, grid, layouts, noise, on


def lengths(domain):
    return np.array([axis.length for axis in domain.grid.axes.values()])


def scattered(domain, count, seed=0):
    return np.random.default_rng(seed).uniform(0, 1, (count, len(domain.grid.axes))) * lengths(domain)


def assert_owned(job, particles):
    domain = particles.domain
    assert job.comm.allreduce(particles.local_count) == particles.count
    box = own_axes(domain.grid, domain._oh_core.context.tile.box.slices)[::-1]
    for axis, part, column in zip(domain.grid.axes.values(), box, particles.local_positions().T, strict=True):
        cells = (column - axis.bounds[0]) / axis.length * axis.cells
        assert ((cells > part.start - 1e-9) & (cells < part.stop + 1e-9)).all()


def corners(field_grid, positions, stagger):
    """Each corner's index and weight, in plain NumPy. Beyond a wall an index is mirrored."""
    per_axis = []
    for (name, axis), column in zip(field_grid.axes.items(), positions.T, strict=True):
        at = column / axis.length * axis.cells - 0.5 * (name not in stagger)
        low = np.floor(at).astype(int)
        fold = lambda i, a=axis, n=name: i % a.cells if a.periodic else np.clip(i, 0, a.cells - (n not in stagger))
        per_axis.append([(fold(low), 1 - (at - low)), (fold(low + 1), at - low)])
    for corner in itertools.product(*per_axis):
        indices, weights = zip(*corner, strict=True)
        yield indices[::-1], np.prod(weights, axis=0)


@pytest.mark.ranks(6)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_particles_go_to_their_owners_however_unevenly_the_grid_is_cut(job):
    cuts = ((0, 1), (0, 7, 9), (0, 1, 3, 12))
    job.patch.setattr("oceanhalo.grid.layout.even_layout", lambda cells, _: Layout(cells, cuts))
    domain = job.domain(grid(12, 9, periodic="xy"), layout="3x2")
    assert domain._oh_core.context.tile.layout.cuts == cuts
    particles = Particles(domain, scattered(domain, 300))
    assert_owned(job, particles)
    particles.move(1.0, x=0.4 * lengths(domain)[0], y=0.3 * lengths(domain)[1])
    assert_owned(job, particles)


CASES = [
    on(1, (5, 4, 3), "xyz", "1x1x1"),
    on(4, (7, 4, 3), "yz", "2x1x2"),
    on(6, (7, 5), "x", "3x2"),
    on(3, (3, 5), "", "3x1"),
    on(2, (5,), "", "2"),
]


@pytest.mark.parametrize(("cells", "periodic", "layout"), CASES)
@pytest.mark.backends("cpu", "staged", also_real="cuda-aware")
@pytest.mark.slow
def test_paint_and_read_out_match_plain_numpy_for_any_stagger(job, cells, periodic, layout):
    domain = job.domain(grid(*cells, periodic=periodic), layout=layout)
    points = np.vstack([scattered(domain, 300), 0 * lengths(domain), lengths(domain)])
    masses = noise(len(points))
    particles = Particles(domain, points, attributes={"mass": masses})
    assert_owned(job, particles)
    for number, stagger in enumerate(("", "x", "xyz"[: len(cells)])):
        field = domain.field(f"f{number}", stagger=stagger)
        values, painted, read = noise(field.shape, number), np.zeros(field.shape), 0
        for index, weight in corners(domain.grid, points, stagger):
            np.add.at(painted, index, weight * masses)
            read = read + weight * values[index]
        particles.paint(field, weight="mass")
        np.testing.assert_allclose(job.host(field.interior), painted[field.region], atol=1e-12)
        field.set(values)
        particles.read(field)
        np.testing.assert_allclose(job.host(particles[field.name]), read[job.host(particles["id"])], atol=1e-13)


@pytest.mark.parametrize("stagger", ["", "xyz"])
def test_float32_paint_reaches_the_far_end_of_an_axis_that_uses_all_its_bits(stagger):
    domain = oh.Domain(grid(8, 4, 2, periodic="xyz"), dtype="float32")
    points, field = scattered(domain, 300), domain.field("rho", stagger=stagger)
    Particles(domain, points).paint(field)
    expected = np.zeros(field.shape)
    for index, weight in corners(domain.grid, points, stagger):
        np.add.at(expected, index, weight)
    np.testing.assert_allclose(field.gather(), expected, rtol=1e-6)


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
def test_constant_one_axis_and_derived_fields_are_read_with_their_walls(job):
    domain = job.domain(grid(8, 6), layout="2x2")
    sloping = {"x": oh.Gradient(2.0), "y": oh.Gradient(-1.0)}
    domain.field("plane", lambda x, y: 2 * x - y, constant=True, walls=sloping)
    domain.field("line", lambda y: 3 * y, along="y", walls={"y": oh.Gradient(3.0)})
    domain.field("u", 1.0, stagger="x", walls={"x": "no-flow"})
    particles = Particles(domain, scattered(domain, 200))
    for name in ("plane", "line", "u"):
        particles.read(name)
    particles.read(domain.derived(lambda u: 4 * u), into="four")
    x, y = particles.local_positions().T
    ramp = np.minimum(1, np.minimum(x, 8 - x))
    for name, expected in {"plane": 2 * x - y, "line": 3 * y, "u": ramp, "four": 4 * ramp}.items():
        np.testing.assert_allclose(job.host(particles[name]), expected, atol=1e-13)


@pytest.mark.ranks(8)
@pytest.mark.backends("cpu", "nccl", also_real="staged")
def test_a_particle_between_eight_tiles_gives_each_an_eighth(job):
    domain = job.domain(oh.Grid(**{a: oh.Axis(4, periodic=True) for a in "xyz"}), layout="2x2x2", dtype="float32")
    field = domain.field("rho")
    for place, index in ((2.0, slice(1, 3)), (0.0, slice(0, 4, 3))):
        Particles(domain, [[place] * 3]).paint(field)
        expected = np.zeros(field.shape, np.float32)
        expected[index, index, index] = 0.125
        assert_same_bits(field, expected)


@pytest.mark.parametrize("layout", layouts("1x1x1", "2x1x2"))
@pytest.mark.backends("cpu", "staged")
def test_clustered_paint_has_one_checksum_and_its_exact_mass(job, layout):
    shape, rng = grid(12, 10, 9, periodic="xyz"), np.random.default_rng(1)
    points = 0.4 * rng.standard_normal((50_000, 3))
    alone = job.alone(shape, dtype="float32")
    Particles(alone, points).paint(alone.field("rho"))
    domain = job.domain(shape, layout=layout, dtype="float32", threads=3)
    field = domain.field("rho")
    for _ in range(2):
        particles = Particles(domain, rng.permutation(points))
        particles.paint(field)
        assert field.checksum() == alone["rho"].checksum()
    unit = unit_for(particles.count, 1.0)
    sums = job.host(particles._oh_core.painter.sums((0, 0, 0), None, unit))[1:-1, 1:-1, 1:-1]
    assert job.comm.allreduce(int(sums.sum())) == len(points) * int(unit)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("weight", [np.nextafter(2.0, 0), -1e200, 1e-200])
@pytest.mark.backends("cpu", "staged")
def test_a_dense_cell_cannot_overflow(job, weight):
    domain, count = job.domain(oh.Grid(x=oh.Axis(4))), 2**16 - 1
    Particles(domain, np.full(count, 2.5), attributes={"mass": weight}).paint(domain.field("rho"), weight="mass")
    assert domain["rho"].sum() == pytest.approx(count * weight, rel=1e-13, abs=0)
    assert 2048**3 * unit_for(2048**3, 1.0) <= 2**62


@pytest.mark.parametrize("layout", layouts("4x1", "2x2"))
@pytest.mark.slow
def test_particles_arrive_once_with_their_attributes_however_far_they_go(job, layout):
    job.patch.setattr(transports, "MOST_ENTRIES", 31)
    job.patch.setattr(store, "SLAB_ENTRIES", 31)
    domain, rng = job.domain(grid(11, 7, periodic="x"), layout=layout), np.random.default_rng(2)
    points, speeds, ids = scattered(domain, 500), rng.uniform(-30, 30, (500, 2)) * [1, 0.03], rng.permutation(500) << 40
    attributes = {"u": speeds[:, 0], "v": speeds[:, 1], "tag": ids + 1}
    particles = Particles(domain, points, ids=ids, attributes=attributes)
    for _ in range(5):
        particles.move(1.5, x="u", y="v")
        assert_owned(job, particles)
        points = np.column_stack(
            [(points[:, 0] + 1.5 * speeds[:, 0]) % 11, np.clip(points[:, 1] + 1.5 * speeds[:, 1], 0, 4.9)]
        )
    found = [particles.gather("id"), particles.gather("tag"), particles.positions()]
    if job.rank == 0:
        assert found[0].tolist() == sorted(ids) == (found[1] - 1).tolist()
        np.testing.assert_allclose(found[2], points[np.argsort(ids)], atol=1e-12)


@pytest.mark.ranks(4)
@pytest.mark.slow
def test_storage_grows_and_ranks_may_be_empty(job):
    domain = job.domain(grid(8, 8, periodic="xy"), layout="2x2", dtype="float32")
    points, field = scattered(domain, 400, job.rank)[: 400 * (job.rank != 2)], domain.field("rho")
    particles = Particles(domain, points, attributes={"u": 1 - points[:, 0], "v": 1 - points[:, 1]}, local=True)
    particles.move(1.0, x="u", y="v")
    assert particles.local_count == 1200 * (job.rank == 0)
    particles.move(2.0, x=2.5)
    assert particles.local_count == 1200 * (job.rank == 1)
    particles.add([[0.5, 5.0]], attributes={"new": 7})
    particles.paint(field), particles.read(field)
    assert field.sum() == pytest.approx(1201, rel=1e-6)
    ids, new = particles.gather("id"), particles.gather("new")
    assert job.rank or (ids.tolist(), new.tolist()) == (list(range(1201)), [0] * 1200 + [7])
    Particles(domain).paint(field)
    assert (field.min(), field.max()) == (0, 0)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_ids_and_attributes_that_do_not_fit_across_the_ranks_are_refused(job):
    particles, points = Particles(job.domain(grid(4, 4))), np.ones((2, 2))
    for own in ({"ids": np.roll([0, 1], job.rank)}, {"attributes": {"u": [0.0, job.rank]}}):
        with pytest.raises(oh.Error, match="gave different particles"):
            particles.add(points, **own)
    with pytest.raises(oh.Error, match="More than one rank gave the ID 0"):
        particles.add(points[: 1 + job.rank], ids=range(1 + job.rank), attributes={"u": 1.0}, local=True)
    assert (particles.count, particles.attributes) == (0, ())
    particles.add(points[: 2 * job.rank], ids=range(2 * job.rank), local=True)
    assert particles.count == 2
    with pytest.raises(oh.Error, match="taken"):  # by a particle that one rank holds and the other gives
        particles.add(points[: not particles.local_count], ids=[1][: not particles.local_count], local=True)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("local", [False, True])
def test_attributes_keep_their_kind_through_additions_of_no_particles(job, local):
    particles = Particles(job.domain(grid(4, 4)), attributes={"u": 0.0, "tag": 0}, local=local)
    particles.add([], attributes={"u": [], "tag": []}, local=local)
    count = job.rank if local else 1
    particles.add([[1, 1]] * count, attributes={"u": [0.5] * count, "tag": [7] * count}, local=local)
    assert (particles.count, particles["u"].dtype, particles["tag"].dtype) == (1, np.float64, np.int64)


@pytest.mark.ranks(3)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_positions_on_the_periodic_edge_and_on_seams_have_one_owner(job, dtype):
    domain = job.domain(oh.Grid(x=oh.Axis(10, bounds=(0, 0.7), periodic=True)), dtype=dtype)
    seams = np.array([0, 0.21, 0.42, 0.7], dtype)
    points = np.concatenate([seams, np.nextafter(seams, -1), np.nextafter(seams, 1), [-1e-20, 0.7, 1e30]])
    particles, field = Particles(domain, points), domain.field("rho")
    for step in (0.0, -1e-20, -1e-9, 0.7, 1e30, -1e200):
        particles.move(step, x=1.0)
        assert_owned(job, particles)
        assert ((particles.local_positions() >= 0) & (particles.local_positions() < 0.7)).all()
        particles.paint(field)
        assert (particles.count, field.sum()) == (15, pytest.approx(15, rel=1e-6))


def test_float32_positions_are_precise_at_the_far_end_of_a_large_box():
    domain = oh.Domain(oh.Grid(x=oh.Axis(4096, bounds=(0, 4096), periodic=True)), dtype="float32")
    particles = Particles(domain, [4000.0])
    for _ in range(100):
        particles.move(1.0, x=1e-4)  # under half the spacing of float32 there
    assert particles.positions()[0, 0] == pytest.approx(4000.01, abs=1e-4)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_particles_are_kept_in_the_order_of_their_cells(job):
    domain = job.domain(oh.Grid(x=oh.Axis(6), y=oh.Axis(5), z=oh.Axis(4)))
    particles = Particles(domain, scattered(domain, 900), attributes={"u": noise(900)})
    for _ in range(2):
        cells = np.floor(particles.local_positions()) @ [1, 6, 30]
        assert (np.diff(cells) >= 0).all()
        for _ in range(4):
            particles.move(1.0, x="u", z="u")


@pytest.mark.ranks(3)
@pytest.mark.backends("cpu", "nccl", also_real="staged")
def test_a_step_that_is_not_finite_is_named_and_loses_nothing(job):
    domain = job.domain(oh.Grid(x=oh.Axis(9, periodic=True)))
    particles = Particles(domain, [0.5, 4.5, 8.5], attributes={"u": [3.0, 3.0, np.nan]})
    with pytest.raises(oh.Error, match="ID 2 has the velocity nan along x"):
        particles.move(1.0, x="u")
    with pytest.raises(oh.Error, match="cannot be painted"):
        particles.paint(domain.field("rho"), weight="u")
    particles.move(1.0, x=1.0)
    found = particles.positions()
    assert job.rank or found.ravel().tolist() == [4.5, 8.5, 0.5]
    with pytest.raises(oh.Error, match="On rank 1: Row 0 of the positions has x = nan"):
        particles.add([np.nan if job.rank == 1 else 1.0], local=True)
    with pytest.raises(oh.Error, match="local=True"):
        particles.add([job.rank])
    assert particles.count == 3


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_floats_drift_with_a_shallow_water_current(job):
    found = []
    for make in (job.domain, job.alone):
        model = oh.ShallowWater(domain := make(grid(16, 12, periodic="x")), bed=-1.0)
        model.set(u=2.0, eta=lambda y: 0.01 * np.cos(np.pi * y / 8.4))
        floats = Particles(domain, start := scattered(domain, 50))
        for _ in range(20):
            model.advance(0.05)
            floats.read(model.u), floats.read(model.v)
            floats.move(0.05, x="u", y="v")
        found.append(floats.checksum())
    assert found[0] == found[1]
    np.testing.assert_allclose((floats.positions() - start)[:, 0] % 16, 2.0, atol=1e-3)
    assert 1e-3 < (floats.positions() - start)[:, 1].max() < 0.02


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_on_a_sphere_velocities_are_in_metres(job):
    axes = {"x": oh.Axis(12, bounds=(0, 360), periodic=True), "y": oh.Axis(8, bounds=(-80, 80))}
    particles = Particles(
        job.domain(oh.Grid(**axes, radius=180 / np.pi * 1000)), [[350, 60], [10, 0]], attributes={"u": 2.0}
    )
    particles.move(5000.0, y=-1.0, x="u")
    particles.move(1000.0, x=1.0)
    expected = [[10 + 1 / np.cos(np.radians(55)), 55], [20 + 1 / np.cos(np.radians(5)), -5]]
    np.testing.assert_allclose(job.comm.bcast(particles.positions()), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        (lambda p: p.add(np.ones((2, 3))), r"shape \(n, 2\)"),
        (lambda p: p.add([[1, -0.1]]), "between the walls at 0 and 2.8"),
        (lambda p: p.add([[1, 1]], ids=[0]), "taken"),
        (lambda p: p.add([[1, 1], [1, 1]], ids=[5, 5]), "no two alike"),
        (lambda p: p.add([[1, 1]], attributes={"x": 1}), "other than id"),
        (lambda p: p.add([[1, 1]], attributes={"u": [1, 2]}), "each of 1 particles"),
        (lambda p: p.add([[1, 1]], attributes={"tag": 0.5}), "holds whole numbers"),
        (lambda p: p.move(1.0, x="tag"), "needs real ones"),
        (lambda p: p.move(1.0, x=1.0, y="speed"), "no attribute 'speed'"),
        (lambda p: p.move(1.0, z=1.0), "An axis to move along"),
        (lambda p: p["x"], "local_positions"),
        (lambda p: p.paint(p.domain.field("f", constant=True)), "not constant"),
        (lambda p: Particles(oh.Domain(oh.Grid(x=oh.Axis(faces=[0, 1, 3])))), "stretched"),
    ],
)
def test_mistakes_are_named_and_change_nothing(mistake, phrase):
    particles = Particles(oh.Domain(grid(4, 4)), [[1, 1]], attributes={"tag": 3})
    before = particles.checksum()
    with pytest.raises(oh.Error, match=phrase):
        mistake(particles)
    assert particles.checksum() == before


@pytest.mark.ranks(2)
def test_attributes_take_augmented_assignment(job):
    particles = Particles(job.domain(grid(6)), [0.5, 5.5], attributes={"age": 0.0})
    particles["age"] = 1.5
    particles["age"] += particles["age"]
    assert_same_bits(particles.gather("age"), np.array([3.0, 3.0]))
