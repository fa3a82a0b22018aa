"""Gradients through particles, against central differences of runs with no tape."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid, noise, on

COUNT = 24


def scattered(shape, seed=1):
    lower, upper = np.transpose([axis.bounds for axis in shape.axes.values()])
    return np.random.default_rng(seed).uniform(lower, upper, (COUNT, len(shape.axes)))


def whole(job, field):
    return job.comm.bcast(field.gather())


class Floats:
    """Floats carry a mass that they take from a field, drift with a current that they steer, and meet the walls."""

    def __init__(self, domain, inputs, dt=1.9, steps=3):
        self.domain, self.dt, self.steps, axes = domain, dt, steps, list(domain.grid.axes)
        walled = [name for name in axes if not domain.grid.axes[name].periodic]
        kinds = {
            "u": {"stagger": axes[0], "walls": dict.fromkeys(walled, "no-flow")},
            "v": {"walls": {name: (oh.Value(0.3), oh.Gradient(0.2)) for name in walled}},
            "line": {"along": axes[-1]} if len(axes) > 1 else {"constant": True},
            "dye": {"stagger": axes[-1]},
        }
        self.fields = {name: domain.field(name, **options) for name, options in kinds.items()}
        self.inputs = inputs or {
            **{name: noise(field.shape, seed) for seed, (name, field) in enumerate(self.fields.items())},
            **dict(zip(axes, scattered(domain.grid).T, strict=True)),
            "mass": noise(COUNT, 9),
        }
        for name, field in self.fields.items():
            field.set(self.inputs[name])
        rows, ids = np.column_stack([self.inputs[name] for name in axes]), 5 * np.arange(COUNT) - 7
        self.particles = oh.Particles(domain, rows, ids=ids, attributes={"mass": self.inputs["mass"], "tag": 3})

    def run(self):
        domain, particles, (first, *others) = self.domain, self.particles, self.domain.grid.axes
        for step in range(self.steps):
            particles.read("u")
            particles.read(domain.derived(lambda v, line: v + v * line), into="v")
            particles.read("line")
            particles.move(self.dt, **{first: "u"}, **dict(zip(others, ("v", "line"), strict=False)))
            particles.read("v", into="seen")
            particles.paint("dye", weight="mass" if step else "seen")
            domain.apply(lambda u, dye, v: {"v": v + 0.1 * oh.interpolate(dye, self.fields["dye"].stagger) ** 2})
            if step == 1:
                particles.add(scattered(domain.grid, 2)[:3], attributes={"mass": 0.5})
                particles.move(self.dt, **{first: 0.2})
        particles.paint("dye")

    def loss(self):
        by_particle = {name: noise(COUNT + 3, 4) for name in ("seen", *self.domain.grid.axes)}
        return [(self.fields[name], noise(self.fields[name].shape, 5)) for name in ("dye", "v")], by_particle

    def value(self, job):
        self.run()
        pairs, by_particle = self.loss()
        columns = dict(zip(self.domain.grid.axes, job.comm.bcast(self.particles.positions()).T, strict=True))
        columns["seen"] = job.comm.bcast(self.particles.gather("seen"))
        total = sum((whole(job, field) * weights).sum() for field, weights in pairs)
        return total + sum(columns[name] @ weights for name, weights in by_particle.items())

    def gradient(self, job, memory=None):
        with oh.Tape(self.domain, memory=memory) as self.tape:
            self.run()
        (pairs, by_particle), before = self.loss(), self.particles.checksum()
        found = self.tape.gradient([*pairs, (self.particles, by_particle)], wrt=["u", "v", "line", self.particles])
        assert self.particles.checksum() == before
        of_fields = {name: found[name].gather() for name in ("u", "v", "line")}
        return (job.comm.bcast(of_fields) if self.domain.ranks > 1 else of_fields) | found[self.particles]


SPHERE = oh.Grid(x=oh.Axis(8, bounds=(0, 8.0)), y=oh.Axis(6, bounds=(50, 56.0)), radius=50.0)
GRIDS = {
    "line": grid(9),
    "channel": grid(7, 6, periodic="x"),
    "basin": grid(7, 6),
    "box": grid(6, 5, 4, periodic="y"),
    "slice": oh.Grid(x=oh.Axis(6, bounds=(0, 6.0)), z=oh.Axis(5, bounds=(-5.0, 0))),
    "sphere": SPHERE,
}


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.slow
def test_floats_have_the_gradient_that_differences_give(job, name):
    found = (floats := Floats(job.domain(GRIDS[name]), None)).gradient(job)
    ends = zip(floats.particles.positions().T, GRIDS[name].axes.values(), strict=True)
    assert any(np.isclose(column[:, None], axis.bounds).any() for column, axis in ends)  # some stop on a wall
    for seed, key in enumerate(found):
        change = noise(found[key].shape, 20 + seed) * 1e-7
        ahead, behind = (
            Floats(job.domain(GRIDS[name]), floats.inputs | {key: floats.inputs[key] + sign * change}).value(job)
            for sign in (1, -1)
        )
        assert (found[key] * change).sum() == pytest.approx((ahead - behind) / 2, rel=2e-6), key


@pytest.mark.backends("cpu", "staged", also_real="nccl")
@pytest.mark.parametrize(
    ("name", "layout", "dtype"),
    [on(3, "line", "3", "float64"), on(6, "basin", "3x2", "float64"), on(4, "box", "2x1x2", "float32")],
)
@pytest.mark.slow
def test_their_gradient_has_the_same_bits_on_any_layout_and_in_any_memory(job, name, layout, dtype):
    expected = Floats(job.alone(GRIDS[name], dtype=dtype), None, dt=2.5).gradient(job)
    roomy = Floats(job.domain(GRIDS[name], layout=layout, dtype=dtype), None, dt=2.5)
    np.testing.assert_equal(roomy.gradient(job), expected)
    held = roomy.tape._oh_core.recording
    tight = Floats(job.domain(GRIDS[name], layout=layout, dtype=dtype), None, dt=2.5)
    np.testing.assert_equal(tight.gradient(job, held.held_bytes + held._longest_step + held._length // 3), expected)
    assert tight.tape._oh_core.recording.frames is None


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_drifters_find_a_current_through_a_sea_and_an_objective(job):
    basin = oh.Grid(x=oh.Axis(12, bounds=(0.0, 1.2e4), periodic=True), y=oh.Axis(8, bounds=(0.0, 8e3)))
    sea = oh.ShallowWater(job.domain(basin), bed=-100.0)
    floats = oh.Particles(sea.domain, start := scattered(basin) * 0.5 + 2e3)

    def run():
        for _ in range(3):
            sea.advance(dt=10.0, steps=2)
            floats.read(sea.u), floats.read(sea.v), floats.move(20.0, x="u", y="v")
        return oh.Misfit(floats, start + np.array([30.0, 0.0]))

    objective, before = oh.Objective(sea, run, wrt=["u"]), floats.checksum()
    (value, slope), there = objective(objective.start + 0.1), objective(objective.start + 0.5)
    assert value == pytest.approx(COUNT * 24**2 / 2) and slope.sum() == pytest.approx(-COUNT * 24 * 60)
    assert there[0] < 1e-12 and floats.checksum() == before and not floats.attributes


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_a_tape_holds_its_particles_whatever_happens_to_them_later(job):
    domain = job.domain(grid(8, periodic="x"))
    domain.field("u", lambda x: x / 10)
    particles = oh.Particles(domain, [[2.0], [5.0]], attributes={"age": 0.0})
    with oh.Tape(domain) as tape:
        particles.read("u"), particles.move(1.0, x="u")
        ages = particles["age"]
    ages += 1
    for _ in range(2):
        found = tape.gradient(particles, wrt=particles)[particles]
        assert found["x"] == pytest.approx([1.1, 1.1]) and not found["age"].any()
        particles.move(9.0, x="u")
    assert job.comm.bcast(particles.gather("age")).tolist() == [1, 1]


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_what_no_gradient_follows_is_refused_on_all_ranks(job):
    domain = job.domain(grid(8))
    T, particles, other = domain.field("T", 1.0), *(oh.Particles(domain, [[2.0], [7.0]]) for _ in range(2))
    with pytest.raises(oh.Error, match=r"particles\['T'\] was written"), oh.Tape(domain):
        particles.read(T)
        particles["T"][:] *= 1 + job.rank
        particles.move(0.1, x="T")
    with oh.Tape(domain) as tape:
        particles.read(T)
        with pytest.raises(oh.Error, match="assigned to while a tape was on"):
            particles["T"] = 0.0
    for loss, wrt, phrase in [
        (other, "T", "did not record"),
        (T, other, "did not use"),
        ((particles, np.ones(3)), "T", r"shape \(3,\)"),
        ((particles, {"t": 1.0}), "T", "no coordinate or real attribute 't'"),
        ((particles, {"T": np.nan}), "T", "NaN"),
        ((particles, {"T": job.rank}), "T", "differ between the ranks"),
    ]:
        with pytest.raises(oh.Error, match=phrase):
            tape.gradient(loss, wrt=wrt)
    assert tape.gradient((particles, {"T": 1.0}), wrt="T")["T"].sum() == pytest.approx(2)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_track_is_fitted_fix_by_fix_and_the_users_views_stay_valid(job):
    domain = job.domain(grid(8, periodic="x"))
    domain.field("u", 1.0)
    floats = oh.Particles(domain, [[1.0], [6.0]], attributes={"mass": 1.0})
    view, fixes = floats["mass"], [np.array([[1.0], [6.0]]) + 0.5 * n for n in (1, 2, 3)]

    def run():
        terms = [(floats.read("u"), floats.move(0.4, x="u"), oh.Misfit(floats, fix))[-1] for fix in fixes]
        return [*terms, (floats, {"u": 2.0})]

    value, slope = (objective := oh.Objective(domain, run, wrt="u"))(objective.start)
    assert (value, slope.sum()) == pytest.approx((0.14 + 4, -2 * (0.04 + 0.16 + 0.36) + 4))
    view[:] = 5
    assert job.comm.bcast(floats.gather("mass")).tolist() == [5, 5]
    with oh.Tape(domain) as tape:
        loss = run()
    np.testing.assert_array_equal(job.comm.bcast(tape.gradient(loss, wrt="u")["u"].gather()), slope)
    with pytest.raises(oh.Error, match=r"Only oh\.Tape"):
        oh.Objective(domain, run, wrt=floats)


def test_a_paint_after_the_tape_is_not_passed_over_in_silence(capsys, nothing_said_yet):
    domain = oh.Domain(grid(8))
    floats, u, cargo = oh.Particles(domain, [[1.0]]), domain.field("u", 1.0), domain.field("cargo")
    with oh.Tape(domain) as tape:
        floats.read(u), floats.move(0.4, x="u")
    floats.paint(cargo)
    assert tape.gradient(cargo, wrt=u)[u].max() == 0 and "leads from wrt to the loss" in capsys.readouterr().err
