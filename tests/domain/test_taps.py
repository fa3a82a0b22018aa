"""Taps and actions among random stencils give NumPy's bits, on any layout."""

import random
from dataclasses import dataclass, field

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.compiler.taps import ADD_TO, READ, SET, Taps
from oceanhalo.domain.halo.tapping import owned_rows
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import Action, Drain, Feed, Part
from oceanhalo.faces import core_of
from tests.support import random_cases
from tests.support.checks import assert_same_bits, on, one_transport

STEPS = 7


@dataclass(eq=False)
class Given(Feed):
    values: np.ndarray

    def rows(self, steps, keywords):
        return self.values


@dataclass(eq=False)
class Kept(Drain):
    taken: list = field(default_factory=list)
    expected: list = field(default_factory=list)

    def take(self, rows):
        self.taken += list(self.context.device.read(rows))

    shape = transposed = None  # no tape is on


@dataclass(eq=False)
class Calls(Action):
    context: object
    function: object
    parameters = ("s",)

    def operation(self, keywords):
        return Operation(lambda: self.function(**keywords))


def random_part(domain, choose):
    """Many of its cells lie at the ends of an axis, and many are written twice."""
    mode, numbers = choose.choice((READ, ADD_TO, SET)), np.random.default_rng(choose.getrandbits(32))
    tapped = domain[choose.choice("abck" if mode == READ else "abc")]
    shape = (1, 1, *tapped.shape)[-3:]
    cells = np.clip(numbers.integers(-2, np.add(shape, 2), (choose.choice((1, 60)), 3)), 0, np.subtract(shape, 1))
    context, kind = core_of(domain).context, core_of(tapped).kind
    if mode == READ:
        return Kept(context, Taps(kind, READ, numbers.permutation(np.unique(cells, axis=0))))
    cells = np.concatenate([cells, cells[::3]])
    taps = Taps(kind, mode, cells, numbers.integers(0, 5, len(cells)), numbers.random(len(cells)), 5)
    return Given(context, taps, numbers.random((choose.choice((1, STEPS)), 5)))


def tap(reference, part, step):
    taps, real = part.taps, reference.dtype.type
    values = reference.values[taps.kind.name].copy()
    entries = values.reshape((1, 1, *values.shape)[-3:])
    if taps.mode == READ:
        part.expected.append(entries[tuple(taps.cells[owned_rows(part.context.tile, taps)].T)])
        return
    if taps.mode == SET:
        entries[tuple(taps.cells.T)] = 0
    for cell, column, weight in zip(taps.cells, taps.columns, taps.weights, strict=True):
        entries[tuple(cell)] += real(weight) * real(part.values[step % len(part.values), column])
    reference.set(taps.kind.name, values)


@pytest.mark.parametrize("seed", [on((4, 2, 1, 6, 3)[seed % 5], seed) for seed in range(7)])
@one_transport
@pytest.mark.slow
def test_taps_among_random_stencils_equal_numpy(job, seed):
    axes, dtype = ["x", "y", "z"][: (2, 3, 2, 1)[seed % 4]], ("float64", "float32")[seed % 3 == 1]
    choose, forcing = random.Random(f"{seed} {job.backend}"), np.linspace(0.1, 0.4, STEPS)
    for make in random_cases.domains(job, choose, axes, dtype, count=6):
        domain = make(steps_per_exchange=None)
        reference = random_cases.start(domain, random_cases.field_options(seed, axes))
        step = random_cases.stencils(seed, axes, reach=2)
        for _ in range(choose.randint(1, 4)):
            step.insert(choose.randint(0, len(step)), random_part(domain, choose))
        listed = [each if callable(each) else Part(each) for each in step]
        if choose.random() < 0.3:
            listed.insert(choose.randint(0, len(step)), Part(Calls(core_of(domain).context, lambda s: None)))
        domain.apply(listed, steps=STEPS, s=oh.per_step(forcing))
        for number in range(STEPS):
            for each in step:
                reference.apply([each], s=forcing[number].item()) if callable(each) else tap(reference, each, number)
        for name, expected in reference.values.items():
            assert_same_bits(domain[name], expected)
        for each in (each for each in step if isinstance(each, Kept)):
            assert np.array(each.taken).tobytes() == np.array(each.expected).tobytes()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_an_action_gets_each_steps_keywords_and_counts_as_no_step(job):
    domain = job.domain(oh.Grid(x=oh.Axis(8)))
    T, context, seen = domain.field("T"), core_of(domain).context, []

    def action(s):
        seen.append((s, T.max()))
        domain.apply(lambda T: {"T": T + 1}, steps=2)

    domain.apply([lambda T, a: {"T": a * T}, Part(Calls(context, action))], steps=3, a=2.0, s=oh.per_step([5, 6, 7]))
    assert seen == [(5, 0), (6, 4), (7, 12)] and context.steps == 3
    with pytest.raises(oh.Error, match="No stencil here has a parameter 'z'"):
        domain.apply([Part(Calls(context, action))], z=1.0)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_solves_source_takes_weights_and_a_list_of_fields(job):
    domain = job.domain(oh.Grid(x=oh.Axis(8)))
    p, fields = domain.field("p"), [domain.field("a", 1.0), domain.field("b", 2.0)]
    solving = oh.Elliptic(p, shift=1.0).solving(lambda f, w: -(w * f).sum())
    domain.apply([solving], steps=2, f=fields, w=[3.0, oh.per_step([4.0, 5.0])])
    assert domain.reduce(p.min, p.max) == pytest.approx((13, 13))


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_an_action_that_fails_leaves_no_half_step_to_go_on_from(job):
    domain = job.domain(oh.Grid(x=oh.Axis(8)))
    domain.field("T")
    step = [lambda T: {"T": T + 1}, Part(Calls(core_of(domain).context, lambda: 1 / 0))]
    with pytest.raises(ZeroDivisionError):
        domain.apply(step)
    with pytest.raises(oh.Error, match="left T in the middle of a step"):
        domain.apply(step[0])
