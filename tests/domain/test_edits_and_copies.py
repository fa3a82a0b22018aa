"""An edit takes effect or is refused, and so does a copy."""

import collections
import copy
import io
import pickle
import re

import numpy as np
import pytest

import oceanhalo as oh


def plane(**options):
    return oh.Domain(oh.Grid(x=oh.Axis(8, periodic=True), y=oh.Axis(8, periodic=True)), device="cpu", **options)


@oh.stencil
def add_one(T):
    return {"T": T + 1}


def reload(old, new):
    """As IPython's autoreload does."""
    old.__code__, old.__defaults__, old.__kwdefaults__ = new.__code__, new.__defaults__, new.__kwdefaults__


@pytest.mark.parametrize(
    ("new", "expected"),
    [(lambda T, by=1: {"T": T + 10 * by}, 11), (lambda T, by=5: {"T": T + by}, 6), (lambda T, S: {"T": T + S}, 101)],
)
@pytest.mark.parametrize("mark", [oh.stencil, lambda function: function])
def test_a_stencil_that_is_reloaded_in_place_is_traced_again(new, expected, mark):
    domain, step = plane(), lambda T, by=1: {"T": T + by}
    T, _, marked = domain.field("T"), domain.field("S", 100.0), mark(step)
    domain.apply(marked)
    reload(step, new)
    domain.apply(marked)
    assert T.max() == expected


def test_a_reloaded_helper_reaches_models_and_derived_quantities():
    domain, helper, rates = plane(), lambda T: 1 + 0 * T, lambda T: {"T": helper(T)}
    T = domain.field("T")
    model, derived = oh.Model(domain, rates, stepper="euler"), domain.derived(lambda T: helper(T))
    model.advance(1.0)
    assert derived.max() == 1
    reload(helper, lambda T: 10 + 0 * T)
    model.advance(1.0)
    assert (T.max(), derived.max()) == (11, 10)
    rates.__code__ = (lambda T, more: {"T": helper(T) + more}).__code__
    with pytest.raises(oh.Error, match="gained the parameter 'more'"):
        model.advance(1.0)


@pytest.mark.parametrize(
    ("path", "value", "remedy"),
    [
        ("sea.gravity", 1.62, "scalars['gravity']"),
        ("sea.eta", np.zeros((8, 8)), "set(eta=...)"),
        ("sea.bed", -5.0, "domain['bed'].set"),
        ("sea.edges", "open", "new ShallowWater with edges="),
        ("sea.wind_stress", (0.1, 0), "new ShallowWater with wind_stress="),
        ("sea.stepper", "rk3", "new ShallowWater with stepper="),
        ("sea.eta.values", 1.0, "set()"),
        ("sea.eta.walls", {}, "domain.field"),
        ("sea.domain.overlap", False, "new Domain with overlap="),
        ("sea.domain.grid.radius", 6e6, "new Grid with radius="),
        ("sea.domain.grid.x.periodic", False, "new Axis with periodic="),
        ("run.cfl", 0.5, "new Simulation with cfl="),
        ("sea.sea_level", 1.0, "new ShallowWater with sea_level="),
        ("sea.domain.eta", 1.0, "domain['eta'].set"),
        ("tide.ramp", 60.0, "new Tide with ramp="),
        ("floats.age", 0.0, "particles['age']"),
    ],
)
def test_an_attribute_that_would_be_ignored_is_refused_with_the_remedy(path, value, remedy):
    sea = oh.ShallowWater(plane(), bed=lambda x: -10 - x)
    things = {"sea": sea, "run": oh.Simulation(sea), "tide": oh.Tide({"M2": (1, 0)})}
    things |= {"floats": oh.Particles(sea.domain, attributes={"age": 0.0})} if "floats" in path else {}
    with pytest.raises(oh.Error, match=f"no effect.*{re.escape(remedy)}"):
        exec(f"{path} = value", things | {"value": value})


def test_the_remedy_works_and_so_do_edits_that_take_effect():
    class Moon(oh.ShallowWater):
        def __init__(self, domain):
            self.gravity = 1.62
            super().__init__(domain, bed=-10.0, gravity=self.gravity)

    moon, sea = Moon(plane()), oh.ShallowWater(plane(), bed=-10.0)
    sea.scalars["gravity"] = 1.62
    assert sea.stable_step() == moon.stable_step()
    moon.gravity, sea.title, sea.time, sea.stable_step = 2.0, "a bay", 5.0, lambda: 0.01
    assert oh.Simulation(sea, progress=False).run(5.1) and sea.steps == 10
    axis = oh.Axis(8)
    axis.periodic = True
    assert oh.Domain(oh.Grid(x=axis), device="cpu").field("u", stagger="x").shape == (8,)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_what_holds_a_device_cannot_be_copied(duplicate):
    sea = oh.ShallowWater(plane(), bed=-10.0)
    for thing in (sea, sea.domain, sea.eta, sea.h, oh.Simulation(sea), oh.Particles(sea.domain), oh.FFT(sea.domain)):
        with pytest.raises(oh.Error, match=rf"This {type(thing).__name__} cannot be pickled or copied.*gather\(\)"):
            duplicate(thing)


def test_what_a_worker_needs_to_build_a_model_can_be_pickled():
    bed = oh.Bathymetry.from_arrays([0, 8], [0, 8], np.full((2, 2), -7.0))
    level = oh.Driven(oh.Series([0, 9], [1, 1]))
    given = (oh.Grid(x=oh.Axis(8), y=oh.Axis(8)), bed, level, add_one, oh.Tide({"M2": (2.0, 0.0)}))
    oh.Domain(given[0], device="cpu")
    grid, bed, level, step, tide = pickle.loads(pickle.dumps(given))
    sea = oh.ShallowWater(oh.Domain(grid, device="cpu"), bed=bed, edges=level)
    assert (sea.h.max(), step, tide(0.0)) == (pytest.approx(7), add_one, 2.0)


@pytest.mark.parametrize("convert", [np.asarray, np.array, lambda field: np.asarray(field, float)])
def test_a_field_is_not_taken_for_an_array(convert):
    with pytest.raises(oh.Error, match=r"Use gather\(\)"):
        convert(plane().field("T"))


def test_an_array_of_fields_is_still_a_keyword():
    domain = plane()
    T, pair = domain.field("T"), [domain.field("a", 2.0), domain.field("b", 3.0)]
    arrays = (np.array(pair), np.array([domain["a"], domain["b"]]), np.array([[each] for each in pair])[:, 0])
    for given in (pair, np.array(pair, dtype=object), np.reshape(tuple(pair), 2), *arrays):
        domain.apply(lambda T, c: {"T": T + c[0] * c[1]}, c=given)
    assert T.max() == 36
    with pytest.raises(oh.Error, match=r"Use gather\(\)"):
        np.asarray(T)
    with pytest.raises(oh.Error, match=r"gather\(\)"):
        np.save(io.BytesIO(), np.asarray(pair[0]))


@pytest.mark.parametrize(
    ("dtype", "south", "width", "warned"),
    [("float32", 5e6, 1, True), ("float32", 5e6, 4, True), ("float32", 5e6, 6, False), ("float64", 5e6, 1, False)],
)
def test_coordinates_that_are_too_coarse_get_a_warning(nothing_said_yet, capsys, dtype, south, width, warned):
    grid = oh.Grid(x=oh.Axis(8), y=oh.Axis(8, bounds=(south, south + 8 * width)))
    domain = oh.Domain(grid, dtype=dtype, device="cpu")
    domain.derived(lambda x, dy: x * dy).max()
    assert "rounded" not in capsys.readouterr().err
    domain.derived(lambda y: y).max()
    assert bool(re.search(r"stencil's y near 5\d+.* is rounded to 0.5", capsys.readouterr().err)) == warned


def test_edits_to_a_map_reach_the_fields_that_are_made_of_it():
    centres = np.arange(8) + 0.5
    sea, domain = oh.Bathymetry.from_arrays(centres, centres, np.full((8, 8), -7.0)), plane()
    sea.elevation[2, 3] = 5
    assert np.argwhere(domain.field("dike", sea).gather() == 5).tolist() == [[2, 3]]
    sea.elevation = np.full((8, 8), -2)
    assert domain.field("dredged", pickle.loads(pickle.dumps(sea))).max() == -2
    sea.elevation = np.zeros((4, 4))
    with pytest.raises(oh.Error, match=r"must keep its shape \(8, 8\)"):
        domain.field("cut", sea)


def test_edits_to_a_dated_series_outlast_its_lining_up(tmp_path):
    heat, domain = oh.Series(["2030-01-01 01:00", "2030-01-01 02:00"], [1, 1]), plane()
    heat.times -= 3600
    heat.values *= 2
    T = domain.field("T")
    model = oh.Model(domain, lambda heat: {"T": heat}, scalars={"heat": heat})
    output = oh.Output(tmp_path / "a.h5", every=4, start_date="2030-01-01")
    oh.Simulation(model, dt=1.0, output=output, progress=False).run(4)
    assert (heat.times.tolist(), T.max()) == ([0, 3600], pytest.approx(8))


def test_a_stencil_sees_edits_to_a_model_and_to_any_container():
    model = oh.Diffusion(domain := plane())
    model.gain, chosen, queue = 1.0, {1.0}, collections.deque([1.0])
    chained, wrapped = collections.ChainMap({"a": 1.0}), collections.UserDict(a=1.0)

    def total(T):
        own = model.scalars["diffusivity"] + model.time + model.gain
        return T + own + max(chosen) + queue[-1] + chained["a"] + wrapped["a"]

    edits = [
        lambda: model.scalars.update(diffusivity=2.0),
        lambda: model.advance(0.125, 8),
        lambda: setattr(model, "gain", 2.0),
        lambda: chosen.add(2.0),
        lambda: queue.append(2.0),
        lambda: chained.update(a=2.0),
        lambda: wrapped.update(a=2.0),
    ]
    for expected, edit in enumerate([lambda: None, *edits], 6):
        edit()
        assert domain.derived(total).max() == expected
