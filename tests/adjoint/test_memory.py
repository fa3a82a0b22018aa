"""A tape keeps within its memory, runs few steps again, and gives the same bits."""

import functools
import gc
import math
import weakref

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.adjoint import keeping, schedule
from oceanhalo.domain import program
from oceanhalo.domain.storage import Storage
from oceanhalo.faces import core_of
from tests.support.checks import grid, noise, on


def wave(p, old, c):
    return {"p": 2 * p - old + c * (p.at(x=1) + p.at(x=-1) + p.at(y=1) + p.at(y=-1) - 4 * p), "old": p}


def sea(make=oh.Domain, **options):
    domain = make(grid(24, 18), **options)
    domain.field("p", noise((18, 24))), domain.field("old"), domain.field("c", 0.2, constant=True)
    return domain


def field_bytes(domain):
    storage = core_of(domain).storage
    return storage.most_bytes(storage.axes)


def run(domain, steps, memory=None, wrt=("p", "c"), stencil=wave):
    with oh.Tape(domain, memory=memory) as tape:
        domain.apply(stencil, steps=steps)
    return [each.checksum() for each in tape.gradient([(domain["p"], lambda x: x)], wrt=wrt).values()]


class Counts:
    """Of the buffers that are allocated, and of the steps that are run forward."""

    def __init__(self, patch):
        self.buffers = self.steps = 0
        self._count(patch, Storage, "buffer_of", "buffers", lambda args: 1)
        self._count(patch, program.Program, "run_passes", "steps", lambda args: args[-1])
        self._count(patch, keeping.Keeping, "run", "steps", lambda args: args[-1])

    def _count(self, patch, owner, method, name, amount):
        original = getattr(owner, method)

        def counted(*args):
            setattr(self, name, getattr(self, name) + amount(args))
            return original(*args)

        patch.setattr(owner, method, counted)


def warmed():
    """A domain that has its final padding, and no memory from earlier tests."""
    core_of(domain := sea()).storage._pool.free()
    run(domain, 1)
    return domain


@pytest.mark.parametrize("fields", [3, 5, 8, 20, 100])
def test_it_allocates_no_more_than_its_memory_and_the_working_fields(monkeypatch, fields):
    domain, counts = warmed(), Counts(monkeypatch)
    run(domain, 150, fields * field_bytes(domain))
    assert counts.buffers <= fields + 2


def test_it_keeps_only_what_the_adjoint_reads_and_the_next_tape_uses_that_memory_again(monkeypatch):
    domain, counts = warmed(), Counts(monkeypatch)
    run(domain, 100)
    assert 90 <= counts.buffers <= 102 and counts.steps == 100  # p, and not old
    gc.disable()
    try:
        counts.buffers = 0
        run(domain, 100)
    finally:
        gc.enable()
    assert counts.buffers <= 2  # the gradients, which are the user's


def test_domains_of_one_shape_share_that_memory_and_another_shape_frees_it(monkeypatch):
    first, second, counts = warmed(), warmed(), Counts(monkeypatch)
    run(first, 100)
    run(second, 100)
    assert counts.buffers <= 106
    with oh.Tape(other := oh.Domain(grid(5, 5))):
        other.field("p").set(1.0)
    assert core_of(first).storage._pool.entries() < 24 * 18


def test_a_linear_run_keeps_nothing(monkeypatch):
    domain, counts = warmed(), Counts(monkeypatch)
    run(domain, 100, 3 * field_bytes(domain), ["p"], lambda p, old: wave(p, old, 0.2))
    assert counts.steps == 100
    run(domain, 100, 3 * field_bytes(domain), ["p"])  # with c in wrt it would have needed p
    assert counts.steps == 200


def test_a_long_run_in_little_memory_runs_each_step_a_few_times(monkeypatch):
    domain, counts = warmed(), Counts(monkeypatch)
    run(domain, 5000, 80 * field_bytes(domain))
    assert counts.steps < 3.7 * 5000


@functools.cache
def fewest_steps(length, free, state):
    """By trying every first part. Each step keeps 1."""
    if length <= free:
        return length
    return min(
        first + fewest_steps(first, free, state) + rest(fewest_steps, length - first, free, state)
        for first in range(1, length)
    )


def rest(steps, length, free, state):
    return length if length <= free else steps(length, free - state, state) if free > state else math.inf


@functools.cache
def scheduled_steps(length, free, state):
    if length <= free:
        return length
    first = schedule.first_part(length, free, state, 1)
    return first + scheduled_steps(first, free, state) + rest(scheduled_steps, length - first, free, state)


@pytest.mark.parametrize(("free", "state"), [(1, 1), (2, 3), (4, 1), (7, 2), (10, 3), (12, 1)])
def test_the_schedule_is_within_a_tenth_of_the_best_there_is(free, state):
    assert max(scheduled_steps(n, free, state) / fewest_steps(n, free, state) for n in range(1, 90)) < 1.1


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("fields", [on(1, 3), on(2, 4), on(3, 6), on(4, 11), on(6, 30)])
@pytest.mark.slow
def test_no_memory_changes_a_bit(job, fields):
    domain = sea(job.domain)
    run(domain, 1)
    expected, size = run(sea(job.alone), 61), field_bytes(domain)
    assert run(sea(job.domain), 61, fields * size) == expected


def test_too_little_memory_is_refused_before_the_step():
    domain = sea()
    with pytest.raises(oh.Error, match=r"needs [\d,]+ bytes on each rank.*it has 1,000\. Give oh.Tape more"):
        run(domain, 5, 1000)
    np.testing.assert_array_equal(domain["p"].gather(), noise((18, 24)))
    assert run(domain, 5) == run(sea(), 5)


@pytest.mark.backends("cpu")
@pytest.mark.ranks(3)
def test_by_default_it_takes_half_of_what_the_fullest_rank_has_free(job):
    domain = sea(job.domain)
    job.patch.setattr(core_of(domain).device, "free_bytes", lambda: 3 * 10**6 * (1 + job.rank))
    with oh.Tape(domain) as tape:
        domain.apply(wave)
    assert core_of(tape).recording.memory == 500_000
    with pytest.raises(oh.Error, match="different values of memory"), oh.Tape(domain, memory=1e6 + job.rank):
        pass


def test_a_dropped_domain_frees_its_tapes_memory_at_once():
    def used_storage():
        domain = sea()
        with oh.Tape(domain) as tape:
            domain.apply(wave, steps=5)
            domain["old"].set(domain["p"])
        tape.gradient(domain.derived(lambda old: old**2), wrt=["p", "c"])
        return weakref.ref(core_of(domain).storage)

    gc.disable()
    try:
        assert used_storage()() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("early", [False, True])
def test_a_view_of_a_constant_outlives_its_domain_and_other_tapes(early):
    other, domain = warmed(), warmed()
    domain.field("k", 0.2, constant=True)
    view = domain["k"].interior if early else None
    run(domain, 3, wrt=["p"], stencil=lambda p, old, k: wave(p, old, k))
    view, domain = view if early else domain["k"].interior, None
    gc.collect()
    run(other, 60)
    assert (view == 0.2).all()
