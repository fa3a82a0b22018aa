"""What the package's structure promises to a user's subclass, and to the author of a new model."""

import abc
import contextlib
import copy
import gc
import inspect
import json
import re
import shutil
import weakref

import pytest

import oceanhalo as oh
from oceanhalo import applications
from oceanhalo.diffusion import model as diffusion
from oceanhalo.domain.derived import Derived
from oceanhalo.ocean import inundation, shallow_water
from tests.support import launch
from tests.support.checks import grid
from tests.support.universes import box, universe

SEA = oh.Grid(x=oh.Axis(12, bounds=(0, 1200.0)), y=oh.Axis(10, bounds=(0, 1000.0)))


def taken(names):
    """Those that a user's subclass might choose for itself."""
    return {name for name in names if name.startswith("_") and not name.startswith(("__", "_oh_", "_abc_"))}


def test_public_classes_leave_underscored_names_to_their_subclasses():
    classes = [each for name in oh.__all__ if inspect.isclass(each := getattr(oh, name))]
    sea = oh.ShallowWater(oh.Domain(SEA), bed=-10.0)
    sea.track()
    cosmos = universe(oh.Domain(box(4)))
    made = [sea, sea.eta, sea.h, sea.domain, SEA, SEA.x, oh.Simulation(sea), oh.Inundation(oh.Domain(SEA), bed=-1.0)]
    made += [cosmos, cosmos.particles, cosmos.cosmology, oh.FFT(oh.Domain(box(4))), oh.Tide({"M2": (1, 0)})]
    made += [oh.Diffusion(oh.Domain(SEA)), oh.Series([0, 1], [0, 1])]
    assert not {(each, name) for each in (*classes, Derived) for name in taken(dir(each))}
    assert not {(each, name) for each in made for name in taken(vars(each))}


@pytest.mark.parametrize("base", [oh.ShallowWater, oh.Inundation])
def test_a_subclass_with_names_of_its_own_runs_as_its_base_does(base, tmp_path):
    class Mine(base):
        def __init__(self, domain, **options):
            self.scalars, self.steps = {"early": 1}, 5
            super().__init__(domain, **options)
            self._dt = self._start = self._count = self._fields = self._context = self._scheme = 99

        def _clock(self):
            raise AssertionError

        _advance = _restore = _step = _settings = _after_set = _clock

    ends = []
    for kind in (base, Mine):
        model = kind(oh.Domain(SEA), bed=-10.0)
        model.set(eta=lambda x: x / 1e4)
        oh.Simulation(model, output=oh.Output(tmp_path / f"{kind.__name__}.h5", every=10), progress=False).run(20)
        model.advance(0.5, 3)
        ends.append((model.time, model.steps, model.scalars, model.eta.checksum()))
    assert ends[0] == ends[1] and ends[0][0] == 21.5


def test_a_stencil_that_reads_a_models_scalars_or_steps_sees_them_change():
    domain = oh.Domain(grid(4))
    domain.field("T")
    model = oh.Model(domain, lambda T, k: {"T": k}, stepper="euler", scalars={"k": 1.0})
    seen = domain.derived(lambda T: 0 * T + model.scalars["k"] + 10 * model.steps)
    assert seen.max() == 1
    model.scalars["k"] = 2.0
    assert seen.max() == 2
    model.scalars = {"k": 3.0}
    model.advance(1.0)
    assert (seen.max(), domain["T"].max()) == (13, 3)


def test_a_subclass_may_redefine_scalars_and_steps_and_read_its_domain_in_a_stencil():
    class Decay(oh.Model):
        scalars, steps = {"k": 0.25}, 0

        def __init__(self, domain):
            self.T = domain.field("T", 1.0)
            super().__init__(domain, self.rates, stepper="euler", scalars=self.scalars)

        def rates(self, T, k):
            return {"T": -k * T * self.domain.grid.x.cells}

    model, calls = Decay(oh.Domain(grid(2))), []
    (simulation := oh.Simulation(model, dt=1.0, progress=False)).every(calls.append, steps=1)
    simulation.run(1)
    model.scalars["k"] = 0.0
    simulation.run(3)
    assert (model.T.max(), model.steps, calls, Decay.scalars) == (0.5, 3, [simulation] * 3, {"k": 0.25})


def test_a_subclass_is_named_in_messages_and_may_be_abstract():
    class Harbour(oh.Inundation):
        pass

    class Outline(oh.ShallowWater):
        @abc.abstractmethod
        def story(self): ...

    with pytest.raises(oh.Error, match=r"^Harbour steps u by its own scheme"):
        Harbour(oh.Domain(SEA), bed=-1.0).add(lambda u: {"u": u})
    with pytest.raises(TypeError, match="abstract"):
        Outline(oh.Domain(SEA), bed=-1.0)


def test_a_subclass_that_shapes_the_spectrum_is_normalised_with_its_shape():
    class Doubled(oh.Cosmology):
        def power(self, k):
            return 2 * super().power(k)

    numbers = {"omega_m": 0.3, "omega_b": 0.05, "h": 0.7, "n_s": 0.96, "sigma8": 0.8}
    assert Doubled(**numbers).power(0.1) == pytest.approx(oh.Cosmology(**numbers).power(0.1), rel=1e-12)


def test_a_model_steps_the_particles_that_it_has_now():
    model = universe(oh.Domain(box(4)))
    model.particles = oh.Particles(model.domain, attributes=dict.fromkeys(("px", "py", "pz", "tag"), 0.0))
    model.start(0.1, seed=1)
    assert model.particles.count == 64 and "tag" in model.particles.attributes


def test_models_step_through_the_apply_of_a_users_domain():
    class Capped(oh.Domain):
        def apply(self, stencils, /, *, steps=1, **keywords):
            super().apply(stencils, steps=steps, **keywords)
            for name in {"T", "force_x"} & set(self.fields):
                super().apply(lambda f, name=name: {"f": oh.clip(f, 0, 0 if name == "force_x" else 2)}, f=self[name])

    for stepper in ("euler", "rk3"):
        (domain := Capped(grid(4))).field("T")
        (model := oh.Model(domain, lambda T: {"T": 0 * T + 1}, stepper=stepper)).advance(1.0, 5)
        assert (domain["T"].max(), model.time, model.steps) == (2, 5, 5)
    (cosmos := universe(Capped(box(4)))).start(0.1, seed=1, order=1)
    before = cosmos.momenta()
    cosmos.advance(0.2)
    assert (cosmos.momenta() == before).all(axis=0).tolist() == [True, False, False]


def test_names_and_exchanges_go_through_the_methods_of_a_users_domain():
    class Aliased(oh.Domain):
        def __getitem__(self, name):
            return super().__getitem__({"heat": "T"}.get(name, name))

        @contextlib.contextmanager
        def exchanging(self, *fields):
            with super().exchanging(*fields):
                yield
            self["T"].data[0] = -1

    T = (domain := Aliased(box(4))).field("T", 2.0, halo=1)
    domain.exchange("heat")
    assert (T.data[0].max(), T.data[1:].min()) == (-1, 2)
    (points := oh.Particles(domain, [[1.0, 1.0, 1.0]])).read("heat")
    points.paint("heat")
    assert (points["T"][0], oh.FFT(domain).forward("heat").flat[0]) == pytest.approx((2, 1))
    oh.FFT(domain).solve_poisson("heat", "heat")
    assert T.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.ranks(2)
@pytest.mark.slow
def test_a_universe_steps_through_the_methods_of_a_users_particles(job):
    calls = []

    class Noted(oh.Particles):
        def move(self, dt, /, **velocities):
            calls.append("move")
            super().move(dt, **velocities)

        def paint(self, field):
            calls.append("paint")
            super().paint(field)

        def sort(self):
            calls.append("sort")
            super().sort()

    plain, noted = (universe(job.domain(box(4))) for _ in range(2))
    noted.particles = Noted(noted.domain, attributes=dict.fromkeys(("px", "py", "pz"), 0.0))
    for model in (plain, noted):
        model.start(0.1, seed=1)
        model.advance(0.5, 4)
    assert calls == ["sort", "sort", *["paint", "move"] * 4, "sort", "paint"]
    assert noted.particles.checksum() == plain.particles.checksum()


@pytest.mark.ranks(2)
def test_a_displacement_goes_through_the_set_of_a_users_sea(job):
    class Capped(oh.ShallowWater):
        def set(self, *, eta):
            if eta.max() > 5:
                raise ValueError("too high")
            super().set(eta=eta)
            super().set(eta=self.domain.derived(lambda eta: oh.minimum(eta, 1)))

    with pytest.raises(ValueError, match="too high"):
        (sea := Capped(job.domain(SEA), bed=-10.0)).displace(50.0)
    assert sea.eta.max() == 0
    sea.displace(3.0)
    assert sea.eta.max() == 1


@pytest.mark.parametrize("stepper", ["ab3", "rk3"])
@pytest.mark.parametrize("steps_first", [False, True])
@pytest.mark.ranks(2)
def test_the_time_follows_the_state_when_a_users_apply_raises(job, stepper, steps_first):
    class Failing(oh.Domain):
        fails = False

        def apply(self, stencils, /, **keywords):
            if steps_first or not self.fails:
                super().apply(stencils, **keywords)
            if self.fails:
                super().apply(lambda dye: {"dye": dye / 2})
                raise ValueError("mine")

    domain = Failing(grid(4), comm=job.comm, **job.options)
    T, _ = domain.field("T"), domain.field("dye", 1.0)
    (model := oh.Model(domain, lambda T: {"T": 0 * T + 1}, stepper=stepper)).advance(1.0, 4)
    domain.fails = True
    with pytest.raises(ValueError, match="mine"):
        model.advance(1.0, 10)
    domain.fails = False
    model.advance(1.0)
    assert (model.time, T.max()) == pytest.approx((5 + 10 * steps_first,) * 2)


def test_a_long_advance_of_a_sea_is_one_call_of_a_users_apply():
    calls = []

    class Noted(oh.Domain):
        def apply(self, stencils, /, *, steps=1, **keywords):
            calls.append(steps)
            super().apply(stencils, steps=steps, **keywords)

    oh.ShallowWater(Noted(SEA), bed=-10.0).advance(1.0, 1500)
    assert len(calls) == 1 and calls[0] >= 1500


def test_particles_that_a_users_paint_adds_count_toward_the_mean():
    class Twinned(oh.Particles):
        def paint(self, field):
            if self.count == 64:
                self.add(self.positions())
            super().paint(field)

    plain, twinned = (universe(oh.Domain(box(4))) for _ in range(2))
    twinned.particles = Twinned(twinned.domain, attributes=dict.fromkeys(("px", "py", "pz"), 0.0))
    for model in (plain, twinned):
        model.start(0.1, seed=1)
        model.advance(0.2)
    assert twinned.positions()[:64] == pytest.approx(plain.positions(), rel=1e-9)


def test_copies_of_a_series_each_take_their_own_start_date(tmp_path):
    series = oh.Series(["2020-01-01", "2020-01-03"], [0, 1])
    for each, day in ((copy.copy(series), 1), (series, 2)):
        model = oh.ShallowWater(oh.Domain(SEA), bed=-10.0, edges={"west": oh.Driven(each)})
        output = oh.Output(tmp_path / f"{day}.h5", every=1, start_date=f"2020-01-0{day}")
        oh.Simulation(model, output=output, progress=False).run(1)
        assert each(0) == (day - 1) / 2


@pytest.mark.parametrize("part", [lambda fields: fields.keys(), lambda fields: fields.get])
def test_a_stencil_that_holds_a_view_of_the_fields_sees_a_new_one(part):
    domain = oh.Domain(grid(4))
    T, view = domain.field("T"), part(domain.fields)
    stencil = lambda T: {"T": 0 * T + (view("z") is not None if callable(view) else "z" in view)}
    domain.apply(stencil)
    domain.field("z")
    domain.apply(stencil)
    assert T.max() == 1


def test_a_dropped_simulation_and_its_model_go_without_the_garbage_collector():
    simulation = oh.Simulation(oh.Diffusion(oh.Domain(SEA)), progress=False)
    simulation.run(1)
    cores = [weakref.ref(each._oh_core) for each in (simulation, simulation.model)]
    gc.disable()
    try:
        del simulation
        assert [each() for each in cores] == [None, None]
    finally:
        gc.enable()


CALM = {"wind_stress": None, "pressure": None, "inflows": []}
STORM = {
    "wind_stress": (lambda x: x / 1e4, lambda time: 0.1),
    "pressure": lambda x, time: 1e5 + x,
    "inflows": [oh.Inflow(x=50, y=50, rate=1.0)],
}


@pytest.mark.parametrize(
    ("model", "needs", "options"),
    [
        (oh.ShallowWater, shallow_water.needs, {"bed": -10.0, "stepper": "ab3", **CALM}),
        (oh.ShallowWater, shallow_water.needs, {"bed": lambda x: x / 100 - 10, "stepper": "rk3", **STORM}),
        (oh.Inundation, inundation.needs, {"bed": -10.0, "manning": 0.02, **CALM}),
        (oh.Inundation, inundation.needs, {"bed": lambda x: x / 100 - 10, "manning": lambda y: y / 1e5, **STORM}),
        (oh.Diffusion, diffusion.needs, {"diffusivity": 1.0, "stepper": "euler"}),
        (oh.Diffusion, diffusion.needs, {"diffusivity": lambda x: 1 + x, "stepper": "ab3"}),
    ],
)
def test_a_model_makes_just_the_fields_that_it_says_it_needs(model, needs, options):
    made, said = model(domain := oh.Domain(SEA), **options), needs(**options)
    made.advance(0.01)
    whole = [field for field in domain.fields.values() if len(field.shape) == 2]
    unsaved = {field.name for field in whole if field.constant or field.name in made._oh_core.reloaded()}
    assert unsaved == {*said.constant, *said.possible}
    assert (len(whole) - len(unsaved), list(made.state)[: len(said.evolving)]) == (
        said.changing,
        said.evolving,
    )
    assert len(whole) + len(said.evolving) == said.arrays + len(said.possible)
    assert len(domain._oh_core.storage.spares) >= len(said.evolving)


NEW_MODEL = """
import oceanhalo, sys
from oceanhalo import applications
oceanhalo.__path__.append(sys.argv[1])
applications.MODELS["seepage"] = "seepage"
from oceanhalo.cli.main import main
main(sys.argv[2:])
"""


@pytest.mark.slow
def test_a_new_model_is_one_folder_and_one_line(tmp_path):
    folder = shutil.copytree(launch.ROOT / "oceanhalo/diffusion", tmp_path / "seepage")
    for path in folder.glob("*.py"):
        path.write_text(path.read_text().replace("diffusion", "seepage").replace("Diffusion", "Seepage"))
    (case := tmp_path / "case.toml").write_text(
        'grid.x.cells = 8\nmodel.kind = "seepage"\ninitial.T = 2.0\nrun.until = 1\noutput = {path = "a.h5", every = 1}'
    )
    command = ("-c", NEW_MODEL, tmp_path)
    assert "2 frame(s)" in launch.succeed(*command, "run", case, "--dry-run").stdout
    launch.succeed(*command, "run", case)
    found = oh.inspect(tmp_path / "a.h5")
    assert (found["model"], found["fields"]["T"]["mean"]) == ("Seepage", 2.0)
    launch.succeed(*command, "bench", "--model", "seepage", "--tile", "16", "--seconds", 0, "--json", tmp_path / "b")
    assert json.loads((tmp_path / "b").read_text())["model"] == "seepage"


def test_the_architecture_page_names_only_files_and_classes_that_exist():
    package, page = launch.ROOT / "oceanhalo", (launch.ROOT / "docs/architecture.md").read_text()
    paths = set(re.findall(r"`(\w+/[\w/]*\.py)`", page))
    assert len(paths) > 20 and not [p for p in paths if not (package / p).exists() and not (launch.ROOT / p).exists()]
    for name, path in re.findall(r"`([\w.]+)` (?:in|of) `([\w/]+\.py)`", page):
        assert re.search(rf"^ *(class |def )?{name.rpartition('.')[2]}\b", (package / path).read_text(), re.M), name


@pytest.mark.parametrize("folder", sorted(set(applications.MODELS.values())))
def test_an_application_is_known_only_by_the_table_and_imports_nothing_above_it(folder):
    package = launch.ROOT / "oceanhalo"
    above = {*applications.MODELS.values(), "applications", "bench", "campaigns", "cli", "doctor"} - {folder}
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        imported = set(re.findall(r"from oceanhalo(?:\.| import )(\w+)", path.read_text()))
        assert not imported & (above if package / folder in path.parents else {folder}), path
