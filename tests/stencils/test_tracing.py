import argparse
import dataclasses
import functools
import math
import types

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.devices.cpu import jit
from oceanhalo.faces import core_of
from tests.support.checks import grid

FACTOR = 1.0


@pytest.fixture
def domain():
    domain = oh.Domain(grid(12, 6, periodic="x"), device="cpu")
    domain.field("T", 1.0)
    domain.field("k", 2.0, constant=True)
    return domain


@pytest.mark.parametrize(
    ("stencil", "keywords", "phrase"),
    [
        (lambda T: {"T": T if T > 0 else -T}, {}, r"test_tracing.py, line \d+\): A Python if.*oh.where"),
        (lambda T: {"T": max(T, 0)}, {}, "oh.maximum"),
        (lambda T, s: {"T": T if s else -T}, {"s": 1}, "A Python if"),
        (lambda T: {"T": math.sqrt(T)}, {}, "oh.sqrt"),
        (lambda T: {"T": T[1:]}, {}, r"\.at\(x=1\)"),
        (lambda T: {"T": T + missing}, {}, "'missing' is not defined.*parameters"),  # noqa: F821
        (lambda T, rat: {"T": T * rat}, {}, "'rat', which is no field and was not passed"),
        (lambda T, rate: {"T": T * rate}, {"rate": 1, "rte": 2}, "Did you mean 'rate'"),
        (lambda T: {"T": T}, {"step": 3}, "Did you mean 'steps'"),
        (lambda T, steps: {"T": T}, {}, "Rename"),
        (lambda T: {"S": T}, {}, "'S', which is no field"),
        (lambda T: {"k": T}, {}, "constant"),
        (lambda T: T + 1, {}, "by field name"),
        (lambda T: {"T": T.at(z=1)}, {}, "choices are: x, y"),
        (lambda T: {"T": T.at(x=0.5)}, {}, "whole number"),
        (lambda T: {"T": T * np.ones(3)}, {}, "domain.field"),
        (lambda T: {"T": np.sum(T)}, {}, "numpy.sum does not work"),
        (lambda T: {"T": np.roll(T, 1)}, {}, r"\.at\(x=1\)"),
        (lambda T: {"T": T / T.max()}, {}, "no .max.*pass it in as a scalar"),
        (lambda T, dx: {"T": T / dx ^ 2}, {}, r"T\*\*2"),
        (lambda T: {"T": np.float64(10) ^ T}, {}, r"T\*\*2"),
        (lambda T, s: {"T": T * s}, {"s": np.ones(3)}, "a field with domain.field"),
        (lambda T, s: {"T": T * s}, {"s": oh.per_step([1, 2]), "steps": 3}, "2 values per_step, but there are 3"),
        (lambda T: {"T": T}, {"steps": -1}, "whole number"),
        (lambda T: {"T": T.at(y=7)}, {}, "halo of 7 along y"),
        (lambda T: {"T": oh.derivative(T.at(x=1) - T, "x")}, {}, "located"),
    ],
)
def test_a_wrong_stencil_is_refused_and_changes_nothing(domain, stencil, keywords, phrase):
    with pytest.raises(oh.Error, match=phrase):
        domain.apply(stencil, **keywords)
    assert (domain["T"].gather() == 1).all()


def test_parameters_bind_to_keywords_then_fields_then_defaults_then_metrics(domain):
    domain.apply(lambda k, x, dy, s=10: {"T": k + s + x * dy}, k=100)
    np.testing.assert_array_equal(domain["T"].gather()[0], 110 + (np.arange(12) + 0.5) * (6 * 0.7 / 6))
    other = domain.field("S", 5.0)
    domain.apply(lambda T, k: {"T": T * k}, T=other)
    assert (other.gather() == 10).all()


def test_a_new_scalar_or_grid_compiles_nothing(domain):
    scale = oh.stencil(lambda T, s: {"T": oh.derivative(T, "x") + s})
    domain.apply(scale, s=1)
    other = oh.Domain(grid(30, 7), device="cpu")
    other.field("T")
    before = jit.function_of.cache_info().misses
    domain.apply(scale, s=2.5)
    other.apply(scale, s=oh.per_step([1, 4]), steps=2)
    assert jit.function_of.cache_info().misses == before
    assert (domain["T"].max(), other["T"].max()) == (2.5, 4)


def test_a_scalar_that_was_edited_in_place_is_read_again(domain):
    add, amount = oh.stencil(lambda T, s: {"T": T + s}), np.array(1.0)
    domain.apply(add, s=amount)
    amount[...] = 10
    domain.apply(add, s=amount)
    assert domain["T"].max() == 12


def scaled(value):
    return FACTOR * value


def test_changed_globals_and_closures_apply(domain, monkeypatch):
    offset, settings, weights = 0.0, types.SimpleNamespace(gain=1.0), np.ones(2)

    @oh.stencil
    def uses_all(k):
        return {"T": scaled(k) * settings.gain * weights[1] + offset}

    def result():
        domain.apply(uses_all)
        return domain["T"].max()

    assert result() == 2
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert result() == 4
    offset = 1.0
    assert result() == 5
    settings.gain = 3.0
    assert result() == 13
    weights[1] = 2
    assert result() == 25


def test_changes_behind_a_read_only_mapping_apply(domain):
    settings = {"weights": [1.0]}
    view = types.MappingProxyType(settings)
    stencil = oh.stencil(lambda k: {"T": k * view["weights"][0] + view.get("offset", 0.0)})

    def result():
        domain.apply(stencil)
        return domain["T"].max()

    assert result() == 2
    settings["weights"][0] = 2.0
    assert result() == 4
    settings["offset"] = 1.0
    assert result() == 5
    settings["offset"] = 3.0
    assert result() == 7
    del settings["offset"]
    assert result() == 4


def test_two_stencils_of_one_name_stay_distinct(domain):
    for amount in (1, 10):
        domain.apply(functools.partial(lambda n: lambda T: {"T": T + n}, amount)())
    assert domain["T"].max() == 12


def test_a_long_sum_needs_no_recursion():
    domain = oh.Domain(grid(40, 40, periodic="xy"), device="cpu")
    domain.field("T")
    box = lambda T: {"T": sum(T.at(x=i, y=j) for i in range(-18, 19) for j in range(-18, 19))}
    assert domain.describe(box).halos == {"T": {"x": 18, "y": 18}}


def test_the_halo_follows_each_field_through_a_list(domain):
    domain.field("G")
    stencils = [lambda T, k: {"G": k * (T.at(x=2) - T)}, lambda T, G: {"T": T + G - G.at(y=-1)}]
    assert domain.describe(stencils).halos == {"T": {"x": 2, "y": 1}, "k": {"x": 0, "y": 1}}


class Base:
    nu = 1.0

    def __call__(self, k):
        return {"T": k * self.nu}


class Inherits(Base):
    @property
    def viscosity(self):
        return self.nu


@dataclasses.dataclass(slots=True)
class Slotted:
    nu: float = 1.0


def read_nu(settings):
    return settings.nu


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (Inherits, lambda p: p),
        (Inherits, lambda p: lambda k: {"T": k * p.viscosity}),
        (Slotted, lambda p: lambda k: {"T": k * read_nu(p)}),
        (lambda: argparse.Namespace(nu=1.0), lambda p: lambda k: {"T": k * p.nu}),
        (dict, lambda p: lambda k: {"T": k * p.get("nu", 1.0)}),
    ],
)
def test_changed_settings_apply_however_they_are_held(domain, make, use):
    settings = make()
    stencil = use(settings)
    domain.apply(stencil)
    settings.update(nu=5.0) if isinstance(settings, dict) else setattr(settings, "nu", 5.0)
    domain.apply(stencil)
    assert domain["T"].max() == 10


def test_a_stencil_need_not_be_hashable(domain):
    @dataclasses.dataclass
    class Scaling:
        nu: float

        def __call__(self, k):
            return {"T": k * self.nu}

    @dataclasses.dataclass(frozen=True)
    class Weighted:
        weights: np.ndarray

        def __call__(self, T):
            return T * self.weights[0]

    scaling, weighted = Scaling(3.0), Weighted(np.array([0.5]))
    domain.apply(scaling)
    domain.apply(scaling)
    assert domain.derived(weighted).max() == 3.0 and len(core_of(domain).programs) == 1
    scaling.nu = 4.0
    record = oh.Points(domain, [[domain.grid.x.centres[1], domain.grid.y.centres[1]]]).record("T")
    domain.apply([scaling, record])
    assert domain["T"].min() == 8.0


def test_a_field_taken_from_outside_is_refused(domain):
    k = domain["k"]
    for stencil in (lambda T: {"T": 0.5 * k}, lambda T: {"T": k.at(x=1)}):
        with pytest.raises(oh.Error, match="as its parameters"):
            domain.apply(stencil)
