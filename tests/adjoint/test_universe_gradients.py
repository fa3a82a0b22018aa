"""Gradients of a universe: against pmwd's, against central differences, and from layout to layout."""

import gc
import weakref

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import outside
from tests.support.checks import noise, on
from tests.support.universes import NUMBERS, box, universe

DARK = NUMBERS | {"w0": -0.9, "wa": 0.2}
SHAPE = box(8, 7, 6, spacing=6.0, lower=-5.0)


def squared(rho):
    return rho * rho


@outside.needed
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("dtype", "error"), [on(2, "float64", 1e-7), on(1, "float32", 1e-4)])
@pytest.mark.slow
def test_the_gradient_is_pmwds(job, dtype, error):
    model = universe(domain := job.domain(box(32), dtype=dtype), gradient="spectral")
    with oh.Tape(domain) as tape:
        model.start(a=0.1, delta=np.load(outside.data("nbody/delta_lin_z0.npy")).T)
        model.advance(a=1.0, steps=10)
        loss = domain.derived(squared, rho=model.density())
    found = tape.gradient((loss, 1 / 32**3), wrt=["delta", "omega_m"])
    expected = np.load(outside.data("nbody/pmwd_gradient.npy")).T
    assert np.std(job.comm.bcast(found["delta"].gather()) - expected) < error * expected.std()
    assert (loss.sum() / 32**3, found["omega_m"]) == pytest.approx((4.4339997, -0.310124), rel=1e-5)


def densities(model):
    """Two densities, of which the first is kept in a field, and a velocity's field."""
    fine = model.particles.domain
    early, flow = (fine.field(name, stagger="xyz") for name in ("early", "flow"))
    model.advance(0.5, 2)
    early.set(model.density())
    model.advance(0.8)
    model.particles.paint(flow, weight="py")
    model.advance(1.0)
    mixed = fine.derived(lambda rho, early, flow: rho * (early + flow), rho=model.density(redshift_space="x"))
    return [(mixed, noise(mixed.shape))]


def spectra(model):
    model.advance(1.0, 2)
    found = [model.power_spectrum().power, model.power_spectrum(redshift_space="z", multipole=2).power]
    return [(each, noise(each.shape)) for each in found]


def on_the_lattice(model):
    model.advance(1.0, 2)
    model.particles.paint(coarse := model.domain.field("coarse"), weight="px")
    rho, power = model.density(), model.power_spectrum(redshift_space="y").power
    return [(coarse, noise(coarse.shape)), (rho, noise(rho.shape)), (power, 1e-3)]


def lensing(model):
    cone = model.light_cone([0.02, 0.03], degrees=20.0, pixels=6, thickness=25.0, steps=2)
    cone.angles[:] *= 60  # the user's to change
    return [(cone.convergence, noise((2, 6, 6))), (cone.planes, noise(cone.planes.shape) * 1e-7)]


def places(model):
    model.advance(0.3)
    model.particles.add([[1.0, 2.0, 3.0]])
    model.particles.move(0.5, x="pz")
    model.advance(0.6)
    return [(model.particles, noise((model.particles.count, 3)))]


CASES = {
    "delta": (densities, {}, "delta", {}),
    "first order, spectral": (densities, {"gradient": "spectral"}, "delta", {"order": 1}),
    "noise, sharpened": (spectra, {"sharpen": True}, "noise", {}),
    "fixed amplitudes, fine": (densities, {"mesh": 2}, "noise", {"fixed_amplitude": True}),
    "spectral, fine": (spectra, {"mesh": 2, "gradient": "spectral"}, "noise", {}),
    "fine, on the lattice": (on_the_lattice, {"mesh": 2}, "delta", {}),
    "lensing": (lensing, {}, "noise", {}),
    "more particles": (places, {}, "delta", {}),
}


def run(domain, case, values=None, numbers=DARK, model=None):
    observe, options, name, start = CASES[case]
    model = model or oh.ParticleMesh(domain, oh.Cosmology(**numbers), **options)
    model.start(0.1, **{name: 2 * noise(SHAPE.shape, 3) if values is None else values}, **start)
    return model, observe(model)


def value(case, values, numbers):
    _, pairs = run(oh.Domain(SHAPE), case, values, numbers)
    read = lambda each: each.positions() if isinstance(each, oh.Particles) else getattr(each, "gather", lambda: each)()
    return sum((read(each) * weights).sum() for each, weights in pairs)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_gradient_is_what_differences_give(case):
    name, values = CASES[case][2], 2 * noise(SHAPE.shape, 3)
    with oh.Tape(domain := oh.Domain(SHAPE)) as tape:
        _, pairs = run(domain, case)
    numbers = list(DARK) if name == "noise" else ["omega_m", "w0", "wa"]
    found, change = tape.gradient(pairs, wrt=[name, *numbers]), noise(SHAPE.shape, 4) * 1e-7
    ahead, behind = (value(case, values + sign * change, DARK) for sign in (1, -1))
    assert (found[name].gather() * change).sum() == pytest.approx((ahead - behind) / 2, rel=1e-5)
    changes = dict(zip(numbers, noise(len(numbers), 5) * 1e-5, strict=True))
    ahead, behind = (value(case, values, DARK | {n: DARK[n] + s * c for n, c in changes.items()}) for s in (1, -1))
    assert sum(found[each] * changes[each] for each in numbers) == pytest.approx((ahead - behind) / 2, rel=1e-5)
    assert all(found[each] for each in numbers)


def fingerprint(domain, case, memory=None):
    with oh.Tape(domain, memory=memory) as tape:
        model, pairs = run(domain, case)
    state = lambda: [model.particles.checksum(), *(f.checksum() for f in model.particles.domain.fields.values())]
    before, wrt = state(), [CASES[case][2], "omega_m", "wa"]
    first, again = (tape.gradient(pairs, wrt=wrt) for _ in range(2))
    assert state() == before and first["omega_m"] == again["omega_m"]
    return [first[wrt[0]].checksum(), first["omega_m"], first["wa"]], tape._oh_core.recording


@pytest.mark.backends("cpu", "staged")
@pytest.mark.standin_only
@pytest.mark.parametrize(
    ("case", "layout", "dtype"),
    [
        on(2, "fixed amplitudes, fine", "1x2x1", "float32"),
        on(3, "fine, on the lattice", "3x1x1", "float32"),
        on(3, "lensing", "1x1x3", "float64"),
        on(6, "noise, sharpened", "2x3x1", "float32"),
        on(4, "first order, spectral", "2x1x2", "float64"),
    ],
)
@pytest.mark.slow
def test_a_gradient_has_the_same_bits_on_any_layout(job, case, layout, dtype):
    found = fingerprint(job.domain(SHAPE, layout=layout, dtype=dtype), case)[0]
    assert found == fingerprint(job.alone(SHAPE, dtype=dtype), case)[0]


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "cuda-aware", "nccl")
@pytest.mark.slow
def test_a_gradient_is_the_same_over_each_transport_and_in_little_memory(job):
    expected, held = fingerprint(job.domain(SHAPE), "more particles")
    found, tight = fingerprint(job.domain(SHAPE), "more particles", held.held_bytes + held._longest_step + 1)
    assert tight.frames is None and found[1:] == pytest.approx(fingerprint(job.alone(SHAPE), "more particles")[0][1:])
    assert found == expected


def test_steps_keep_nothing_and_their_grouping_changes_no_bit():
    def taped(calls):
        model = universe(oh.Domain(SHAPE, dtype="float32"))
        with oh.Tape(model.domain) as tape:
            model.start(0.125, seed=2)
            for a, steps in calls:
                model.advance(a, steps)
                rho = model.density()
        held = tape._oh_core.recording
        return held.held_bytes + held._length, tape.gradient((rho, noise(rho.shape)), wrt="noise")["noise"].checksum()

    few, many, single = taped([(1.0, 1)]), taped([(1.0, 14)]), taped([(n / 16, 1) for n in range(3, 17)])
    assert many == single and few[0] == many[0] < 2 * 4 * 48 * 12 * 11


def test_a_seed_is_its_noise_and_a_field_leads_back_to_what_it_was_made_from():
    model = universe(domain := oh.Domain(SHAPE))
    white, weights = domain.field("white", oh.noise(SHAPE, seed=5)), noise(SHAPE.shape)

    def gradient(wrt, **start):
        with oh.Tape(domain) as tape:
            model.start(0.5, **start)
            rho = model.density()
        return tape.gradient((rho, weights), wrt=wrt)

    seeded = gradient(["noise", "delta", "sigma8"], seed=5)
    expected = seeded["noise"].gather()
    np.testing.assert_array_equal(gradient("white", noise=white)["white"].gather(), expected)
    scaled = gradient("by", noise=domain.derived(lambda white, by: white * by, by=1.0))["by"]
    assert scaled == pytest.approx((expected * white.gather()).sum()) == pytest.approx(0.8 * seeded["sigma8"])
    delta = domain.field("delta", np.fft.irfftn(np.fft.rfftn(white.gather()) * gains(model), SHAPE.shape, (0, 1, 2)))
    np.testing.assert_allclose(gradient("delta", delta=delta)["delta"].gather(), seeded["delta"].gather(), atol=1e-9)


def gains(model):
    lines = [2 * np.pi * np.fft.fftfreq(n, 6.0) for n in SHAPE.shape]
    k = np.sqrt(sum(line**2 for line in np.ix_(*lines)))[..., :5]
    return np.sqrt(model.cosmology.power(np.where(k > 0, k, 1)) / 6.0**3) * (k > 0)


@pytest.mark.parametrize("mesh", [1, 2])
def test_two_starts_on_one_tape_add_up(mesh):
    model = universe(oh.Domain(SHAPE), mesh=mesh)

    def gradient(*seeds):
        with oh.Tape(model.particles.domain) as tape:
            powers = [(model.start(0.2, seed=s), model.advance(0.6), model.power_spectrum())[-1] for s in seeds]
        return tape.gradient(powers, wrt=["sigma8", "noise"])

    both, first, second = gradient(1, 2), gradient(1), gradient(2)
    assert both["sigma8"] == pytest.approx(first["sigma8"] + second["sigma8"], rel=1e-12)
    np.testing.assert_allclose(both["noise"].gather(), first["noise"].gather() + second["noise"].gather(), atol=1e-9)


def test_a_table_and_a_subclass_and_a_universe_of_matter_have_their_slopes():
    class Tilted(oh.Cosmology):
        def power(self, k):
            return super().power(k) * np.asarray(k) ** self.h

    k = np.logspace(-4, 2, 50)
    table = {"spectrum": (k, oh.Cosmology(**NUMBERS).power(k)), "sigma8": None, "n_s": None}
    for kind, numbers, name in [
        (Tilted, {}, "h"),
        (oh.Cosmology, table, "sigma8"),
        (oh.Cosmology, {"omega_m": 1.0}, "omega_m"),
    ]:
        model = oh.ParticleMesh(oh.Domain(SHAPE), kind(**NUMBERS | numbers))
        power = lambda model=model: (model.start(0.2, seed=1), model.advance(0.7), model.power_spectrum())[-1].power
        with oh.Tape(model.domain) as tape:
            first = power()
        model.cosmology = kind(**NUMBERS | numbers | {name: getattr(model.cosmology, name) - 1e-7})
        assert tape.gradient(first, wrt=name)[name] == pytest.approx((first - power()).sum() / 1e-7, rel=1e-5)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("mesh", [1, 2])
@pytest.mark.slow
def test_an_objective_fits_a_parameter_to_a_spectrum(job, mesh):
    from scipy.optimize import minimize

    model = universe(job.domain(SHAPE), mesh=mesh)

    def spectrum(sigma8):
        model.cosmology = oh.Cosmology(**NUMBERS | {"sigma8": sigma8})
        model.start(0.2, seed=1), model.advance(0.5)
        return model.power_spectrum().power

    seen = spectrum(0.7)
    before = (model.cosmology, model.a, model.steps, model.particles.checksum())
    run = lambda sigma8=0.9: oh.Misfit(spectrum(sigma8), seen, weights=seen**-2)
    objective = oh.Objective(model, run, wrt="sigma8", bounds={"sigma8": (0.5, 1.0)})
    found = minimize(objective, objective.start, jac=True, bounds=objective.bounds, method="L-BFGS-B")
    assert found.x[0] == pytest.approx(0.7, abs=1e-4)
    assert (model.cosmology, model.a, model.steps, model.particles.checksum()) == before


def test_a_dropped_tape_and_its_universe_go_without_the_garbage_collector():
    gc.disable()
    try:
        with oh.Tape(domain := oh.Domain(SHAPE)) as tape:
            model, pairs = run(domain, "spectral, fine")
        core = weakref.ref(model.particles._oh_core)
        del model
        assert tape.gradient(pairs, wrt="sigma8")["sigma8"]
        del tape
        assert core() is None
    finally:
        gc.enable()


def test_a_gradient_that_is_partial_or_zero_says_so(capsys, nothing_said_yet):
    model = universe(oh.Domain(SHAPE))
    with oh.Tape(model.domain) as tape:
        model.start(0.1, delta=noise(SHAPE.shape))
        power = model.power_spectrum()
    assert tape.gradient(power, wrt="sigma8") == {"sigma8": 0} and "its gradient is 0" in capsys.readouterr().err
    with oh.Tape(model.domain) as tape:
        model.advance(0.5)
        power = model.power_spectrum()
    assert tape.gradient(power, wrt="omega_m")["omega_m"] and "started before the tape" in capsys.readouterr().err
    with pytest.raises(oh.Error, match=r"Call model\.start inside the tape"):
        tape.gradient(power, wrt="delta")


def test_what_no_gradient_follows_is_refused(tmp_path):
    class Mine(oh.Particles):
        def move(self, dt, /, **velocities): ...

    model = universe(domain := oh.Domain(SHAPE))
    delta = domain.field("delta", noise(SHAPE.shape))
    model.start(0.1, seed=1), oh.write_snapshot(model, tmp_path / "a.h5")
    with oh.Tape(domain) as tape:
        with pytest.raises(oh.Error, match="NaN"):
            model.start(0.1, delta=np.nan)
        model.start(0.1, delta=noise(SHAPE.shape))
        stale, power = model.density(), oh.power_spectrum(delta).power
        model.advance(0.5)
        with pytest.raises(oh.Error, match="through a restart"):
            oh.restore_snapshot(model, tmp_path / "a.h5")
        model.particles.paint(domain.field("flow"), weight="px")
        domain.apply(lambda force_x: {"force_x": 2 * force_x})
        with pytest.raises(oh.Error, match="force fields were changed"):
            model.advance(0.6)
    for loss, wrt, phrase in [
        (stale, "omega_m", r"density\(\) lasts until"),
        (power[:2], "delta", "the whole of a spectrum's power"),
        (model.power_spectrum(), "omega_m", "computed on the tape"),
        (power, "delta", "started from another delta"),
        (power, "noise", "Start from a seed"),
    ]:
        with pytest.raises(oh.Error, match=phrase):
            tape.gradient(loss, wrt=wrt)
    model.particles = Mine(domain, attributes=dict.fromkeys(("px", "py", "pz"), 0.0))
    with pytest.raises(oh.Error, match=r"your own Particles\.move"), oh.Tape(domain):
        model.start(0.1, seed=1)


def test_a_paint_on_the_lattice_is_the_fine_one_restricted():
    (model := universe(oh.Domain(SHAPE), mesh=2)).start(0.7, seed=1)
    model.particles.paint(coarse := model.domain.field("coarse", stagger="xyz"))
    fine = model.density().gather()
    for axis in range(3):
        fine = (2 * fine + np.roll(fine, 1, axis) + np.roll(fine, -1, axis)) / 4
    np.testing.assert_allclose(coarse.gather(), fine[::2, ::2, ::2], atol=1e-12)


def test_each_misfit_has_the_density_of_its_moment(capsys, nothing_said_yet):
    model = universe(oh.Domain(SHAPE), mesh=2)

    def epochs(sigma8, observe):
        model.cosmology = oh.Cosmology(**NUMBERS | {"sigma8": sigma8})
        model.start(0.2, seed=1)
        return [(model.advance(a), observe(n, model.density()))[1] for n, a in enumerate((0.5, 1.0))]

    seen = epochs(0.8, lambda n, rho: rho.gather())
    run = lambda sigma8=0.7: epochs(sigma8, lambda n, rho: oh.Misfit(rho, seen[n]))
    objective, step = oh.Objective(model, run, wrt="sigma8"), 1e-7
    assert objective([0.8])[0] == 0
    difference = (objective([0.7 + step])[0] - objective([0.7 - step])[0]) / (2 * step)
    assert objective([0.7])[1] == pytest.approx(difference, rel=1e-6) and "warning" not in capsys.readouterr().err
    oh.Objective(model, lambda sigma8=0.7: epochs(sigma8, lambda n, rho: rho), wrt="sigma8")([0.7])
    assert "a loss sees only the last" in capsys.readouterr().err


def test_weights_that_come_from_the_run_are_not_held_fixed_in_silence(capsys, nothing_said_yet):
    model = universe(oh.Domain(SHAPE))
    white = model.domain.field("white", noise(SHAPE.shape))

    def evaluate(loss):
        run = lambda: (model.start(0.5, noise=white), loss(model.power_spectrum().power))[1]
        (objective := oh.Objective(model, run, wrt=white))(objective.start)
        return capsys.readouterr().err

    assert "a weight in the loss" in evaluate(lambda power: (power, 2 * power))
    assert "observation or weight" in evaluate(lambda power: oh.Misfit(power, np.ones(power.shape), weights=1 / power))
    with pytest.raises(oh.Error, match="a pair of its results"):
        evaluate(lambda power: (power, model.power_spectrum(redshift_space="z").power))


@pytest.mark.parametrize(("name", "value"), [("omega_l", 0.7), ("w0", -0.9)])
def test_a_subclass_that_keeps_numbers_of_its_own_is_refused(name, value):
    class Mine(oh.Cosmology):
        def __init__(self):
            super().__init__(**NUMBERS)
            setattr(self, name, value)

    model = oh.ParticleMesh(oh.Domain(SHAPE), Mine())
    with oh.Tape(model.domain) as tape:
        model.start(0.5, seed=1)
        power = model.power_spectrum()
    with pytest.raises(oh.Error, match=f"keeps {name} of its own"):
        tape.gradient(power, wrt="omega_m")
    assert tape.gradient(power, wrt="noise")["noise"].max() > 0


def test_a_loss_is_of_what_the_tape_left():
    model = universe(oh.Domain(SHAPE))
    with oh.Tape(model.domain) as tape:
        model.start(0.5, seed=1)
        power, rho = model.power_spectrum().power, model.density()
    with pytest.raises(ValueError, match="read-only"):
        power[:2] = 0
    misfits = [
        oh.Misfit(rho, np.ones(rho.shape)),
        oh.Misfit(model.particles, model.positions() + noise((SHAPE.cells, 3))),
    ]
    assert all(tape.gradient(each, wrt="sigma8")["sigma8"] for each in misfits)
    model.advance(0.6)
    for each in misfits:
        with pytest.raises(oh.Error, match="has changed since the tape ended"):
            tape.gradient(each, wrt="sigma8")


def test_a_parameter_is_not_confused_with_a_scalar_or_tied_in_silence(capsys, nothing_said_yet):
    model = universe(domain := oh.Domain(SHAPE))

    def run(omega_m=0.3, h=5.0):
        model.cosmology = oh.Cosmology(**NUMBERS | {"omega_m": omega_m, "sigma8": 0.8 * (omega_m / 0.3) ** -0.5})
        model.start(0.5, seed=1)
        return domain.derived(lambda rho, h, omega_m: h * omega_m * rho**2, rho=model.density(), h=h, omega_m=omega_m)

    with oh.Tape(domain) as tape:
        loss = run()
    with pytest.raises(oh.Error, match="both a model's parameter and a stencil's scalar"):
        tape.gradient(loss, wrt="h")
    (objective := oh.Objective(model, run, wrt="omega_m"))([0.3]), objective([0.3])
    assert "warning" not in capsys.readouterr().err
    objective([0.31])
    assert "sigma8 changes from one call" in capsys.readouterr().err


def test_a_kick_is_never_undone_with_one_of_an_earlier_tape():
    def gradients(keeps_the_first):
        model, weights = universe(oh.Domain(SHAPE)), noise((SHAPE.cells, 3))
        with oh.Tape(model.domain) as first:
            model.start(0.1, seed=1), model.advance(0.5)
        before = first.gradient((model.particles, weights), wrt="sigma8")
        first = first if keeps_the_first else None
        with oh.Tape(model.domain) as second:
            model.density(), model.advance(1.0)
        assert first is None or first.gradient((model.particles, weights), wrt="sigma8") == before
        return second.gradient((model.particles, weights), wrt=model.particles)[model.particles]

    np.testing.assert_equal(gradients(True), gradients(False))
