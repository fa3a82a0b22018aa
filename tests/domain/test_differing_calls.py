"""Ranks that make different calls are told so, and never take each other's halos or sums."""

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.comm.communicator import Communicator

RING = oh.Grid(x=oh.Axis(16, periodic=True), y=oh.Axis(4, periodic=True))


def shift(c, rate=1.0):
    return {"c": rate * c.at(x=1)}


def shift_and_double(c):
    return {"c": 2 * c.at(x=1)}


def scaled(c, by):
    return c * by


def two_fields(job):
    domain = job.domain(RING, layout="2x1", steps_per_exchange=1)
    return domain, [domain.field("T", lambda x: x, halo=1), domain.field("salt", lambda x: 1000 + x, halo=1)]


def differ():
    return pytest.raises(oh.Error, match=r"The ranks' calls differ.*same scalars")


CALLS = {
    "field": lambda domain, field, rank: domain.apply(shift, c=field),
    "stencil": lambda domain, field, rank: domain.apply([shift, shift_and_double][rank], c=domain["T"]),
    "scalar": lambda domain, field, rank: domain.apply(shift, c=domain["T"], rate=np.nextafter(1.0, 1.0 + rank)),
    "per step": lambda domain, field, rank: domain.apply(shift, c=domain["T"], steps=2, rate=oh.per_step([1, rank])),
    "captured number": lambda domain, field, rank: domain.apply(lambda T: {"T": T.at(x=1) + rank}),
    "exchange": lambda domain, field, rank: domain.exchange(field),
    "sum": lambda domain, field, rank: field.sum(),
    "derived sum": lambda domain, field, rank: domain.derived(scaled, c=field, by=1.0).sum(),
    "derived scalar": lambda domain, field, rank: domain.derived(scaled, c=domain["T"], by=1.0 + rank).max(),
    "derived gather": lambda domain, field, rank: domain.derived(scaled, c=field, by=1.0).gather(),
}


@pytest.mark.ranks(2)
@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_differs_is_refused_on_both_ranks(job, call):
    domain, fields = two_fields(job)
    with differ():
        CALLS[call](domain, fields[job.rank], job.rank)
    domain.synchronize()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_halos_of_different_sizes_are_named_as_that(job):
    domain, _ = two_fields(job)
    with differ():
        domain.apply(lambda T: {"T": T.at(x=1 + job.rank) + T.at(x=-1)})


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("call", ["apply", "max"])
def test_domains_whose_fields_have_the_same_names_are_told_apart(job, call):
    domain, (T, _) = [two_fields(job), two_fields(job)][job.rank]
    with differ():
        domain.apply(shift, c=T) if call == "apply" else T.max()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_step_that_differs_is_refused_and_the_model_does_not_go_on(job):
    model = oh.Diffusion(job.domain(RING, layout="2x1"))
    model.set(T=lambda x: x)
    model.advance(0.1, 4)
    with differ():
        model.advance(0.1 + 0.01 * job.rank, 4)
    with pytest.raises(oh.Error, match="left T in the middle of a step"):
        model.advance(0.1, 4)
    model.set(T=3.0)
    model.advance(0.1, 4)
    assert (model.steps, model.T.min(), model.T.max()) == (8, 3.0, 3.0)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_where_steps_send_nothing_the_next_reduction_shows_their_dt(job):
    domain, (T, _) = two_fields(job)
    oh.Model(domain, lambda T: {"T": -T}).advance(0.1 + 0.01 * job.rank, 4)
    with differ():
        T.sum()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("call", ["move", "paint", "read", "checksum", "transform"])
def test_particles_and_transforms_carry_their_call_too(job, call):
    domain, fields = two_fields(job)
    sets, fft = [oh.Particles(domain, [[1.0, 1.0], [9.0, 2.0]]) for _ in range(2)], oh.FFT(domain)
    calls = {
        "move": lambda: sets[0].move(1.0 + job.rank, x=8.0),
        "paint": lambda: sets[0].paint(fields[job.rank]),
        "read": lambda: sets[0].read(domain.derived(scaled, c=fields[job.rank], by=1.0), into="seen"),
        "checksum": lambda: sets[job.rank].checksum(),
        "transform": lambda: fft.forward(fields[job.rank]),
    }
    with differ():
        calls[call]()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "nccl")
def test_calls_that_only_look_different_agree_at_no_collective(job):
    domain, (T, _) = two_fields(job)
    # This sends nothing, so its scalars are the rank's own.
    domain.apply(lambda T, salt, own: {"T": T + own + 0 * salt, "salt": 2 * T}, own=job.rank)
    step = lambda T, a, b: {"T": a * T.at(x=1) + b}
    keywords = [{"a": 1, "b": 0.0}, {"b": np.float32(0), "a": 1.0}][job.rank]
    domain.apply(step, **keywords)
    with job.patch.context() as patch:
        patch.setattr(Communicator, "barrier", None)
        patch.setattr(Communicator, "allgather", None)
        domain.apply(step, steps=15, **keywords)
    assert T.sum() == 4 * (128 + 8)
