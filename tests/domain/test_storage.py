"""Changes to fields, and the operations that make them."""

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.domain.field import stored_of
from oceanhalo.domain.operation import perform
from oceanhalo.faces import core_of
from tests.support.checks import assert_same_bits, grid, layouts, noise

pytestmark = pytest.mark.backends("cpu", "staged")


def test_making_a_field_drops_only_the_programs_that_it_bears_on():
    stencils = [lambda T: {"T": T + 1}, lambda T, source=10: {"T": T + source}]
    domain, programs = oh.Domain(grid(8)), []
    T = domain.field("T")
    for name in ("other", "source", "last"):
        for each in stencils:
            domain.apply(each)
        programs.append([core_of(domain).program(each, {}) for each in stencils])
        domain.field(name, 100.0)
    (plain, default), (plain_again, default_again), (plain_last, bound) = programs
    assert plain is plain_again is plain_last and default is default_again is not bound
    assert T.max() == 3 + 10 + 10 + 100


@pytest.mark.parametrize("layout", layouts("1x1", "2x2"))
def test_a_field_takes_a_derived_quantity_that_reads_it_past_its_padding(job, layout):
    domain, start = job.domain(grid(12, 10, periodic="xy"), layout=layout), noise((10, 12))
    T = domain.field("T", start)
    T.set(domain.derived(lambda T: T.at(y=2)))
    found = T.gather()
    if job.rank == 0:
        assert_same_bits(found, np.roll(start, -2, axis=0))


@pytest.mark.parametrize("layout", layouts("1x1", "2x2"))
def test_a_list_of_operations_of_every_kind_equals_the_public_calls(job, layout):
    def smooth(rho):
        return {"rho": (rho.at(x=1) + rho.at(y=-1)) / 2}

    ends = []
    for as_list in (False, True):
        domain = job.domain(grid(12, 10, periodic="xy"), layout=layout)
        rho, fft = domain.field("rho", halo=1), oh.FFT(domain)
        particles = oh.Particles(domain, noise((50, 2)), attributes={"rho": 0.0})
        if as_list:
            inner, points, transform = core_of(domain), core_of(particles), core_of(fft)
            with inner.turn:
                step = [points.paint(stored_of(rho)), inner.stencils(smooth, 2, {}), *inner.exchange([rho])]
                step += [transform.forward(core_of(rho)), transform.filter(transform.poisson)]
                step += [transform.inverse(stored_of(rho)), points.read_out(core_of(rho), "rho")]
                perform(inner.context, *step, points.move(1.0, {"x": "rho"}))
        else:
            particles.paint(rho)
            domain.apply(smooth, steps=2)
            domain.exchange(rho)
            fft.solve_poisson(rho, rho)
            particles.read(rho)
            particles.move(1.0, x="rho")
        ends.append((rho.checksum(), particles.checksum(), rho.max()))
    assert ends[0] == ends[1] and ends[0][2] > 0


def test_stencils_refuse_a_half_stepped_field_until_an_operation_sets_it():
    domain = oh.Domain(grid(8, 8, periodic="xy"))
    T, core = domain.field("T", halo=1), core_of(domain)
    core.storage.spoil(["T"])
    step, sets = core.stencils(lambda T: {"T": T + 1}, 1, {}), stored_of(T).sets
    with pytest.raises(oh.Error, match="T in the middle of a step"):
        perform(core.context, step)
    domain.exchange(T)  # it may still be looked at
    perform(core.context, core_of(oh.Particles(domain, [[0.5, 0.5]])).paint(stored_of(T)), step)
    assert (T.sum(), stored_of(T).sets) == (65, sets + 1)
