"""Points, against polynomials, SciPy, NumPy's padding and the stencils' own ghosts."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import oceanhalo as oh
from oceanhalo.devices.cpu import tuning
from oceanhalo.faces import core_of
from oceanhalo.particles import point_records
from tests.support.checks import assert_same_bits, grid, layouts, noise, one_transport
from tests.support.folders import shared_folder

STRETCHED = oh.Grid(
    x=oh.Axis(faces=np.linspace(1, 2, 21) ** 2), y=oh.Axis(18, bounds=(-1, 1)), z=oh.Axis(faces=np.arange(4, 22) ** 0.5)
)


def domain_of(grid, **options):
    return oh.Domain(grid, device="cpu", **options)


def scattered(grid, count, margin=0.0, seed=1):
    low, high = np.transpose([axis.bounds for axis in grid.axes.values()])
    return low + (high - low) * np.random.default_rng(seed).uniform(margin, 1 - margin, (count, len(low)))


def read(domain, name, rows, **options):
    traces = oh.Points(domain, rows, **options).record(name)
    domain.apply([traces])
    return traces.values[0]


def places(grid, stagger):
    return [axis.faces if name in stagger else axis.centres for name, axis in grid.axes.items()]


@pytest.mark.parametrize("stagger", ["", "x", "yz"])
def test_a_linear_record_is_scipys(stagger):
    domain, rows = domain_of(STRETCHED), scattered(STRETCHED, 50, margin=0.06)
    field = domain.field("f", stagger=stagger)
    field.set(values := noise(field.shape))
    expected = RegularGridInterpolator(places(STRETCHED, stagger), values.T)(rows)
    np.testing.assert_allclose(read(domain, field, rows), expected, atol=1e-13)


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize("stagger", ["", "xyz"])
def test_an_order_is_exact_for_the_polynomials_below_it_and_no_others(order, stagger):
    domain, rows = domain_of(STRETCHED), scattered(STRETCHED, 20, margin=0.35)
    for degree, is_exact in ((order - 1, True), (order, False)):
        polynomial = lambda x, y, z, n=degree: (x - 2.5) ** n * (1 + y) + y**n + (z - 3.3) ** n * x
        field = domain.field(f"f{degree}", polynomial, stagger=stagger)
        assert (abs(read(domain, field, rows, order=order) - polynomial(*rows.T)).max() < 1e-13) == is_exact


@pytest.mark.parametrize("order", [2, 8, 16])
def test_a_point_on_an_entry_reads_that_alone(order):
    domain = domain_of(oh.Grid(x=STRETCHED.x, y=STRETCHED.y))
    values = np.full((18, 20), np.nan)
    values[0, 7] = 0.1
    domain.field("f", values)
    assert read(domain, "f", [[STRETCHED.x.centres[7], STRETCHED.y.centres[0]]], order=order) == 0.1


WALLS = ["mirror", "no-flow", oh.Value(0.7), oh.Gradient(-0.4)]


@pytest.mark.parametrize("stagger", ["", "x", "xy"])
@pytest.mark.parametrize("order", [2, 6])
@pytest.mark.slow
def test_near_walls_a_record_interpolates_the_ghosts_that_stencils_see(stagger, order):
    plane = oh.Grid(x=oh.Axis(faces=np.linspace(1, 2, 7) ** 2), y=oh.Axis(5, bounds=(0, 2)))
    domain = domain_of(plane)
    rows = np.vstack([scattered(plane, 30), list(itertools.product((1, 1.01, 4), (0, 1.97, 2)))])
    nodes = []
    for (name, axis), at in zip(plane.axes.items(), places(plane, stagger), strict=True):
        face, (low, high) = int(name in stagger), axis.bounds
        nodes.append(np.r_[2 * low - at[face : face + 3][::-1], at, 2 * high - at[::-1][face : face + 3]])
    for number, (a, b) in enumerate(itertools.product(WALLS, repeat=2)):
        field = domain.field(f"f{number}", stagger=stagger, walls={"x": (a, b), "y": (b, WALLS[number % 3])}, halo=3)
        field.set(noise(field.shape))
        domain.exchange(field)
        expected = []
        for x, y in rows:
            values = field.data.T
            for along, at in zip(nodes, (x, y), strict=True):
                start = min(np.searchsorted(along, at, "right") - order // 2, len(along) - order)
                near = slice(start, start + order)
                values = np.polyfit(along[near] - at, values[near], order - 1)[-1]
            expected.append(values)
        np.testing.assert_allclose(read(domain, field, rows, order=order), expected, atol=1e-10)


@pytest.mark.parametrize("order", [2, 4, 16])
@pytest.mark.parametrize("y", [oh.Axis(6, bounds=(0, 1)), oh.Axis(faces=np.linspace(0, 1, 7) ** 1.3)])
def test_near_a_wall_that_varies_a_record_extrapolates_from_inside(order, y):
    domain = domain_of(oh.Grid(x=oh.Axis(4, periodic=True), y=y))
    rows = np.array([[1.5, 0], [1.5, 0.02], [1.5, 0.5], [1.5, 0.99], [1.5, 1]])
    profile = lambda x, y: x * (1 + y) ** min(order - 1, 5)
    domain.field("f", profile, walls={"y": (oh.Value(lambda x: x), oh.Gradient(lambda x: x))})
    domain.field("g", lambda x, y: x * y, walls={"y": ("no-flow", oh.Value(lambda x: x))})
    np.testing.assert_allclose(read(domain, "f", rows, order=order), profile(*rows.T), atol=1e-12)
    np.testing.assert_allclose(read(domain, "g", rows, order=order), rows.prod(axis=1), atol=1e-12)


@pytest.mark.parametrize("cells", [1, 2, 3])
@pytest.mark.parametrize("stagger", ["", "x"])
def test_an_axis_shorter_than_the_order_is_mirrored_again_and_again(cells, stagger):
    domain, rows = domain_of(grid(cells)), np.linspace(0, cells, 9)
    domain.field("f", lambda x: 1 + 2 * x, stagger=stagger, walls={"x": (oh.Value(1.0), oh.Gradient(2.0))})
    np.testing.assert_allclose(read(domain, "f", rows, order=12), 1 + 2 * rows, atol=1e-13)


@pytest.mark.parametrize("stagger", ["", "x"])
def test_points_wrap_round_a_periodic_axis_in_any_turn(stagger):
    domain = domain_of(oh.Grid(x=oh.Axis(faces=np.linspace(0, 1, 49) ** 1.02, periodic=True)))
    domain.field("f", lambda x: np.sin(2 * np.pi * x + 1), stagger=stagger)
    rows = np.array([0, 1, -1e-20, np.nextafter(1, 0), 0.003, 0.998, -2.996, 7.4])
    np.testing.assert_allclose(read(domain, "f", rows, order=8), np.sin(2 * np.pi * rows + 1), atol=1e-9)


def test_longitudes_may_be_in_any_turn():
    sphere = oh.Grid(x=oh.Axis(20, bounds=(170, 190)), y=oh.Axis(10, bounds=(-30, -20)), radius=oh.EARTH_RADIUS)
    (domain := domain_of(sphere)).field("f", lambda x, y: x + y / 10)
    np.testing.assert_allclose(read(domain, "f", [[-175.2, -25], [184.8, -25], [544.8, -25]]), 182.3)
    with pytest.raises(oh.Error, match="row 1 has x = -100, outside the grid's 170 to 190"):
        oh.Points(domain, [[180, -25], [-100, -25]])


@pytest.mark.parametrize("order", [2, 8])
@pytest.mark.parametrize("cells", [(9,), (9, 2), (7, 6, 5)])
@pytest.mark.parametrize(("stagger", "wall"), [("", "mirror"), ("", "no-flow"), ("x", "no-flow"), ("x", "mirror")])
def test_inject_is_the_transpose_of_record(order, cells, stagger, wall):
    domain = domain_of(grid(*cells, periodic="y"))
    rows, amounts = scattered(domain.grid, 25), noise(25)
    read_from, added_to = (domain.field(name, stagger=stagger, walls={"x": wall}) for name in "ab")
    read_from.set(noise(read_from.shape))
    domain.apply([oh.Points(domain, rows, order=order).inject("b", amounts)])
    recorded = read(domain, "a", rows, order=order)
    assert np.vdot(read_from.gather(), added_to.gather()) == pytest.approx(recorded @ amounts, abs=1e-13)
    if wall == "mirror":
        assert added_to.sum() == pytest.approx(amounts.sum(), abs=1e-13)


def decay(f):
    return {"f": f / 2}


def line(count=2):
    (domain := domain_of(grid(8))).field("f")
    points = oh.Points(domain, 1.5 + 2 * np.arange(count))
    return domain, points, points.record("f")


def test_parts_run_in_the_order_of_the_list_and_a_record_grows_with_each_call():
    domain, points, after = line(1)
    before = points.record("f")
    assert after.values.shape == (0, 1)
    for rows in ([8.0, 0.0], [[1.0]], np.empty((0, 1))):
        domain.apply([decay, before, points.inject("f", rows), after], steps=len(rows))
        after.values[...] = -1
    assert (before.values.tolist(), after.values.tolist()) == ([[0], [4], [2]], [[8], [4], [3]])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (2, [[2, 2]] * 3),
        ([1, 2], [[1, 2]] * 3),
        ([[1, 2], [3, 4], [5, 6]], [[1, 2], [3, 4], [5, 6]]),
        (np.array([[1, 3, 5], [2, 4, 6]], ">f4").T, [[1, 2], [3, 4], [5, 6]]),
        (oh.per_step([1, 2, 3]), [[1, 1], [2, 2], [3, 3]]),
        (lambda time: time**2, [[0, 0], [1, 1], [16, 16]]),
        (lambda time: [time, -time], [[0, 0], [1, -1], [4, -4]]),
        (oh.Series([0, 4], [1, 9]), [[1, 1], [3, 3], [9, 9]]),
    ],
)
def test_each_form_of_values(values, expected):
    domain, points, traces = line()
    domain.apply([points.inject("f", values), traces], steps=3, time=oh.per_step([0, 1, 4]))
    np.testing.assert_array_equal(traces.values, np.cumsum(expected, axis=0))


def test_arrays_are_copied():
    domain, rows, wavelet = line()[0], np.array([[1.5]]), np.ones((1, 1))
    points = oh.Points(domain, rows)
    rows[:] = 4.5
    source = points.inject("f", wavelet)
    wavelet[:] = 5
    domain.apply([source])
    assert domain["f"].gather().tolist() == [0, 1, 0, 0, 0, 0, 0, 0]


def test_a_wavelet_that_plays_again_says_so(capsys, nothing_said_yet):
    domain, points, traces = line(1)
    step = [points.inject("f", [1, 2]), traces]
    for warns in (False, True):
        domain.apply(step, steps=2)
        assert ("plays again from its first row" in capsys.readouterr().err) == warns
    assert traces.values.ravel().tolist() == [1, 3, 4, 6]


def test_new_values_and_records_compile_nothing():
    domain, points, _ = line()
    for count in (1, 2, 3):
        domain.apply([decay, points.inject("f", np.ones((count, 2))), points.record("f")], steps=count)
    assert len(core_of(domain).programs) == 1


def test_no_points_at_all():
    domain, points, traces = line(0)
    domain.apply([decay, points.inject("f", np.empty((3, 0))), traces], steps=3)
    assert (len(points), traces.values.shape) == (0, (3, 0))


def wave(p, old, v):
    neighbours = sum(p.at(x=n) + p.at(y=n) for n in (-1, 1)) - 0.1 * (p.at(x=2) + p.at(y=-2))
    return {"p": 1.2 * p - old + 0.2 * neighbours + 0.01 * v, "old": p}


def drift(p, v):
    return {"v": 0.9 * v + oh.difference(p, "y")}


def shots(domain, order):
    """Points on the seams and walls, and several in one cell, in calls of uneven lengths."""
    domain.field("p", noise((18, 24)), walls={"y": (oh.Value(0.3), "mirror")})
    domain.field("old")
    domain.field("v", stagger="y", walls={"y": "no-flow"})
    domain.field("k", lambda x, y: x * y, constant=True)
    domain.field("line", lambda y: y * y, along="y")
    corners = list(itertools.product((0, 7.9, 12, 12.1, 23.8), (0, 4.2, 6.3, 12.5)))
    points = oh.Points(domain, np.vstack([scattered(domain.grid, 12), corners]), order=order)
    lone = oh.Points(domain, [[2.2, 2.2]])
    records = [*map(points.record, ("p", "v", "k", "line")), lone.record("old")]
    for number, steps in enumerate((5, 1, 11)):
        sources = [points.inject(name, noise((steps, 32), number)) for name in "pv"]
        domain.apply([wave, sources[0], records[0], drift, sources[1], *records[1:]], steps=steps)
        assert len(records[1].values) == (5, 6, 17)[number]
    return [each.values for each in records]


@pytest.mark.parametrize(("order", "dtype", "fused"), [(2, "float64", None), (8, "float32", 1), (4, "float64", 2)])
@pytest.mark.parametrize("layout", layouts("1x1", "3x1", "2x2"))
@one_transport
@pytest.mark.slow
def test_the_same_bits_on_any_layout(job, layout, order, dtype, fused):
    plane = grid(24, 18, periodic="x")
    expected = shots(alone := job.alone(plane, dtype=dtype), order)
    job.patch.setattr(point_records, "_BUFFER_ENTRIES", 300)
    job.patch.setattr(point_records, "_GATHERED_ENTRIES", 1000)
    domain = job.domain(plane, layout=layout, dtype=dtype, steps_per_exchange=fused)
    for got, wanted in zip(shots(domain, order), expected, strict=True):
        assert np.isfinite(wanted).all() and wanted.any()
        assert_same_bits(got, wanted)
    for name in "pv":
        assert domain[name].checksum() == alone[name].checksum()


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
def test_a_source_where_four_tiles_meet_counts_once_in_three_dimensions(job):
    domain = job.domain(grid(8, 8, 8), layout="2x1x2")
    field, point = domain.field("f"), oh.Points(domain, [[4, 2.8, 5.2]])
    domain.apply([point.inject(field, 8.0), traces := point.record(field)], steps=3)
    assert (field.sum(), field.max(), traces.values.tolist()) == (24, 3, [[1], [2], [3]])


@pytest.mark.parametrize(
    ("cells", "periodic"), [((90000,), "x"), ((2100, 70), "y"), ((300, 200), "x"), ((70, 60, 50), "z")]
)
def test_threads_blocks_and_fused_steps_change_no_bit(cells, periodic, monkeypatch):
    monkeypatch.setattr(tuning, "_WORK_PER_THREAD", 1000)
    space, found = grid(*cells, periodic=periodic), []
    spread = lambda f, g: {"f": g + 0.1 * sum(f.at(**{a: n}) for a in space.axes for n in (-2, 1)), "g": f / 3}
    for threads, fused, chunk in ((1, 1, 1), (3, 4, 11)):
        domain = domain_of(space, threads=threads, steps_per_exchange=fused)
        domain.field("f", walls=None if len(cells) == 1 else {"xy"[periodic == "x"]: "no-flow"}), domain.field("g")
        points, wavelet = oh.Points(domain, scattered(space, 600), order=4), noise((11, 600))
        before, after = points.record("f"), points.record("g")
        for rows in np.split(wavelet, 11 // chunk):
            step = [points.inject("f", rows), before, spread, points.inject("g", -rows), after]
            domain.apply(step, steps=chunk)
        found.append(np.array([before.values, after.values]))
    assert_same_bits(*found)


def lift(T, eta):
    return {"T": T + eta.at(x=1) - eta.at(y=-1), "eta": eta / 2}


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("layout", layouts("1x1x1", "2x1x2", "1x2x1"))
def test_a_field_that_lacks_an_axis_ignores_that_coordinate(job, layout):
    domain = job.domain(grid(8, 8, 8), layout=layout)
    domain.field("T"), domain.field("eta", along="xy"), domain.field("depth", lambda z: 2 * z, along="z")
    points = oh.Points(domain, [[4, 2.8, 1], [4, 2.8, 9], [1.5, 1.05, 5.2]])
    eta, depth = points.record("eta"), points.record("depth")
    domain.apply([points.inject("eta", [4, 12, 2]), eta, depth, lift], steps=3)
    np.testing.assert_allclose(eta.values, np.outer([1, 1.5, 1.75], [4, 4, 2]))
    np.testing.assert_allclose(depth.values, [[2, 18, 10.4]] * 3)
    assert domain["eta"].sum() == pytest.approx(18 * 1.75 / 2)
    assert domain["T"].max() == pytest.approx(4 * 4.25)


def survey(domain, rows=40, place=7.9):
    for name, stagger in (("p", ""), ("old", ""), ("v", "y")):
        domain.field(name, stagger=stagger)
    points, wavelet = oh.Points(domain, [[place, 6.3], [12, 4.2], [3, 3]], order=4), np.zeros((rows, 3))
    wavelet[:15] = noise((15, 3))
    step = [wave, points.inject("p", wavelet), points.inject("v", oh.Series([0, 99], [0, 1])), points.record("p")]
    return step


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_in_a_model_a_wavelet_follows_the_steps_and_a_record_resumes_on_another_layout(job):
    plane = grid(24, 18, periodic="x")
    step = survey(alone := job.alone(plane))
    alone.apply(step, steps=40, time=oh.per_step(0.5 * np.arange(40)))

    def run(layout, until, **options):
        step = survey(domain := job.domain(plane, layout=layout), **options)
        output = oh.Output(folder / "a.h5", every=3.5, resume=True)
        oh.Simulation(oh.Model(domain, step=step), dt=0.5, output=output, progress=False).run(until)
        return step[-1].values

    with shared_folder(job) as folder:
        run("2x2", 7, rows=20)
        with pytest.raises(oh.Error, match="cannot resume"):
            run("2x2", 14, place=8)
        with pytest.raises(oh.Error, match=r"have 20 rows, .* to reach step 28"):
            run("2x2", 14, rows=20)
        assert_same_bits(run("4x1", 20), step[-1].values)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_steps_make_no_collective_and_a_long_record_keeps_little_but_its_values(job):
    job.patch.setattr(point_records, "_BUFFER_STEPS", 50)
    domain = job.domain(grid(32, 16, 16), layout="2x1x1")
    domain.field("f", 1.0)
    traces = oh.Points(domain, np.vstack([scattered(grid(8, 16, 16), 40), [[16, 5, 5]]]), order=8).record("f")
    domain.apply([decay, traces], steps=1000)
    job.patch.setattr(core_of(domain).comm, "allgather", None)
    tracemalloc.start()
    domain.apply([decay, traces], steps=1000)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    job.patch.undo()
    assert kept < 1.2 * 1000 * 8 * (40 + 512 // 2)  # rank 0 reads some 3,000 entries a step
    np.testing.assert_allclose(traces.values[:50] * 2.0 ** np.arange(1, 51)[:, None], 1)


@pytest.mark.ranks(3)
@pytest.mark.backends("cpu")
def test_mistakes_are_refused_on_all_ranks_and_change_nothing(job):
    domain, other = job.domain(grid(12, 6)), job.domain(grid(12, 6))
    domain.field("f"), domain.field("k", constant=True), other.field("f")
    points = oh.Points(domain, [[1, 1], [11, 2]])
    traces, last = points.record("f"), job.rank == 2

    def stepping(values, **keywords):
        return lambda: domain.apply([traces, points.inject("f", values)], steps=3, **keywords)

    mistakes = {
        "need a Domain": lambda: oh.Points(domain.grid, [[1, 1]]),
        r"row of \(x, y\) for each point": lambda: oh.Points(domain, [1, 1]),
        "row 1 has y = 5, outside the grid's 0 to 4.2": lambda: oh.Points(domain, [[1, 1], [1, 5]]),
        "On rank 2: The point in row 0 has x = nan": lambda: oh.Points(domain, [[np.nan if last else 1, 1]]),
        "must be real": lambda: oh.Points(domain, [["a", "b"]]),
        "different positions": lambda: oh.Points(domain, [[1 + last, 1]]),
        "2 for linear, or an even number up to 16; got 1": lambda: oh.Points(domain, [[1, 1]], order=1),
        "no field 'g'": lambda: points.record("g"),
        "record takes a field": lambda: points.record(domain.derived(lambda f: f * f)),
        "belongs to another domain": lambda: points.record(other["f"]),
        "another domain": lambda: other.apply([traces]),
        "k is constant": lambda: points.inject("k", 1.0),
        r"shape \(2, 3\), for 2 point": stepping(np.ones((2, 3))),
        r"shape \(3,\), for 2 point": stepping(np.ones(3)),
        "have 1 rows, but there are 3 steps": stepping(np.ones((1, 2))),
        "have 4 rows, but there are 3 steps": stepping(np.ones((4, 2))),
        "On rank 2: .* NaN or infinity": stepping([np.inf if last else 1, 1]),
        "different fields or values": stepping([job.rank, 1]),
        "is called with the time": stepping(lambda x, y: 1),
        "first_step": stepping(np.ones((5, 2)), first_step=-3),
        "an array of them as oh.per_step": stepping(np.sin, time=np.arange(3.0)),
        "numbers for the points, and no field": stepping(domain["f"]),
        "numbers, not None": stepping(lambda time: None, time=2),
        "Give apply time=": stepping(np.sin),
        r"at time 2 have the shape \(3,\)": stepping(lambda time: [1, 2, 3], time=2),
        "at time 1 hold NaN": stepping(lambda time: np.nan if time else 0, time=oh.per_step([0, 1, 2])),
        "cover the times 0 to 1, but the steps go from 0 to 2": stepping(
            oh.Series([0, 1], [1, 1]), time=oh.per_step([0, 1, 2])
        ),
    }
    for phrase, mistake in mistakes.items():
        with pytest.raises(oh.Error, match=phrase):
            mistake()
    stepping(1.0)()
    assert len(traces.values) == 3 and domain["f"].sum() == pytest.approx(6)


def test_a_table_is_read_by_its_headings_and_round_off_beyond_a_wall_is_on_it(nothing_said_yet, capsys):
    table = pytest.importorskip("pandas").DataFrame
    domain = oh.Domain(oh.Grid(x=oh.Axis(16), y=oh.Axis(12)), device="cpu")
    domain.field("f", lambda x, y: x + 100 * y)
    named = [table({"y": [4.5], "x": [2.5]}), table({"name": ["a"], "Lat": [4.5], "Lon": [2.5]}), table([[2.5, 4.5]])]
    records = [oh.Points(domain, each).record("f") for each in (*named, [[2.5, 12 + 1e-13]])]
    domain.apply(records)
    assert [each.values.item() for each in records] == [452.5, 452.5, 452.5, 1152.5]
    oh.Points(domain, table({"y": [4.5], "east": [2.5]}))
    assert "['y', 'east'] are read as x, y" in capsys.readouterr().err


@pytest.mark.backends("cpu")
@pytest.mark.ranks(3)
def test_points_reach_every_copy_of_a_field_that_lacks_a_cut_axis(job):
    domain = job.domain(grid(5, 6, 9), layout="1x1x3")
    T, points = domain.field("T"), oh.Points(domain, [[2.2, 1.9, 1.0], [3.0, 0.5, 11.0]])
    domain.field("eta", along="xy")
    source, traces = points.inject("eta", [1.0, 2.0]), points.record("eta")
    with oh.Tape(domain) as tape:
        domain.apply([source, traces, lambda T, eta: {"T": T + eta}])
    assert T.sum() == pytest.approx(27, rel=1e-15)
    found = tape.gradient([T, traces], wrt=[source])[source]
    assert found @ [1.0, 2.0] == pytest.approx(27 + traces.values.sum(), rel=1e-15)
