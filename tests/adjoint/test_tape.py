"""What `Tape` promises: the forms of gradients, what it leaves as it was, and what it refuses."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import assert_same_bits, grid, noise, on

CPU = pytest.mark.backends("cpu")


def spread(T, k):
    return {"T": T + k * (T.at(x=1) + T.at(x=-1) + T.at(y=1) + T.at(y=-1) - 4 * T) * (1 + T * T)}


def grow(T, rate):
    return {"T": T * rate}


def plate(make=oh.Domain, **options):
    domain = make(grid(12, 10), **options)
    return domain, domain.field("T", noise((10, 12)), walls={"x": oh.Value(0.5)})


def test_a_gradient_has_its_values_form():
    domain, T = plate()
    start, rates, w = T.gather(), np.array([2.0, 3.0, 5.0]), np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    with oh.Tape(domain) as tape:
        domain.apply(grow, steps=3, rate=oh.per_step(rates))
        domain.apply(lambda T, w, shift: {"T": T * w[1, 0] + w[0, 2] * shift}, w=w, shift=7)
    found = tape.gradient(T, wrt=["T", "rate", "w", "shift"])
    assert_same_bits(found["T"], np.full((10, 12), 120.0))
    assert found["T"].name == "gradient of T" and found["T"].interior.shape == (10, 12)
    np.testing.assert_allclose(found["rate"], 120 * start.sum() / rates, rtol=1e-13)
    np.testing.assert_allclose(found["w"], [[0, 0, 7 * 120], [30 * start.sum(), 0, 0]], rtol=1e-13)
    assert found["shift"] == 3 * 120 and type(found["shift"]) is float


def test_series_follow_each_other_and_one_that_is_used_twice_adds_up():
    domain, T = plate()
    first, second = oh.per_step([1.0, 2.0]), oh.per_step([3.0])
    with oh.Tape(domain) as tape:
        for series in (first, second, first):
            domain.apply(lambda T, s: {"T": T + s * s}, steps=len(series.values), s=series)
    assert tape.gradient(T, wrt="s")["s"].tolist() == [4 * 120, 8 * 120, 6 * 120]


def test_a_loss_adds_up_its_terms_and_may_have_fields_and_scalars_of_its_own():
    domain, T = plate()
    with oh.Tape(domain) as tape:
        domain.apply(grow, rate=2.0)
    seen, end, weights = domain.field("seen", noise((10, 12), 1), constant=True), T.gather(), noise((10, 12), 2)
    misfit = domain.derived(lambda T, seen, scale: scale * (T - seen) ** 2, scale=3.0)
    found = tape.gradient([(misfit, weights), (T, lambda x: x), (misfit, seen)], wrt=["T", "seen", "scale"])
    both, off = weights + seen.gather(), end - seen.gather()
    np.testing.assert_allclose(found["T"].gather(), 12 * both * off + 2 * domain.grid.axes["x"].centres, atol=1e-13)
    np.testing.assert_allclose(found["seen"].gather(), -6 * both * off, atol=1e-13)
    assert found["scale"] == pytest.approx((both * off**2).sum(), rel=1e-13)


@CPU
@pytest.mark.parametrize("memory", [on(1, None), on(4, 30_000)])
def test_the_run_and_the_fields_are_as_without_a_tape_and_a_gradient_can_be_taken_again(job, memory):
    (domain, T), (plain, expected) = plate(job.domain), plate(job.domain)
    plain.apply(spread, steps=40, k=0.05)
    with oh.Tape(domain, memory=memory) as tape:
        domain.apply(spread, steps=40, k=0.05)
    view, first = T.interior, tape.gradient([(T, lambda x: x)], wrt=["T", "k"])
    assert T.checksum() == expected.checksum()
    view += 1  # it is still the field's memory, and no longer the tape's
    expected.interior += 1
    for each in (domain, plain):
        each.apply(spread, steps=3, k=0.05)
    again = tape.gradient([(T, lambda x: x)], wrt=["T", "k"])
    assert (again["T"].checksum(), again["k"]) == (first["T"].checksum(), first["k"])
    assert T.checksum() == expected.checksum()


def test_a_gradient_outlives_its_tape_and_can_be_given_to_a_stencil():
    domain, T = plate()
    start, kept = T.gather(), []
    for rate in (2.0, 3.0):
        T.set(start)
        with oh.Tape(domain) as tape:
            domain.apply(lambda T, rate: {"T": rate * T * T}, rate=rate)
        slope = tape.gradient(T, wrt=["T"])["T"]
        kept.append(slope.interior)
        T.set(start)
        domain.apply(lambda T, slope: {"T": T - slope}, slope=slope)
        np.testing.assert_allclose(T.gather(), start * (1 - 2 * rate), rtol=1e-15)
    np.testing.assert_allclose(kept, [4 * start, 6 * start], rtol=1e-15)


@pytest.mark.parametrize("memory", [None, 23_000])
def test_set_passes_a_gradient_on_from_fields_and_cuts_it_from_outside(memory):
    domain, T = plate()
    rate, other, start = domain.field("rate", 2.0, constant=True), domain.field("other", 3.0), T.gather()
    given = np.full((10, 12), 5.0)
    with oh.Tape(domain, memory=memory) as tape:
        domain.apply(grow, steps=3)
        rate.set(domain.derived(lambda rate, other: rate * other))
        domain.apply(grow, steps=2)
        other.set(rate)
        rate.set(given)
        given[...] = np.nan
        domain.apply(grow, steps=2)
        rate.set(0.5)
        domain.apply([grow, lambda T, other: {"T": T * other}])
    rate.set(-1.0)
    found = tape.gradient(T, wrt=["T", "rate", "other"])
    factor = 2**6 * 3**3 * 12.5
    for name, expected in {"T": factor, "rate": 3 * factor * start, "other": factor * start}.items():
        np.testing.assert_allclose(found[name].gather(), expected, rtol=1e-14)
    assert rate.max() == -1


def test_a_field_that_is_set_before_it_is_read_has_no_gradient_and_a_warning(capfd, nothing_said_yet):
    domain, T = plate()
    with oh.Tape(domain) as tape:
        T.set(1.0)
        domain.apply(grow, rate=2.0)
    assert tape.gradient(T, wrt=["T"])["T"].max() == 0
    assert "Set it before the tape" in capfd.readouterr().err


def test_a_field_made_on_the_tape_begins_with_the_values_that_it_was_made_with():
    domain, T = plate()
    start = T.gather()
    with oh.Tape(domain) as tape:
        domain.field("rate", 2.0, constant=True)
        domain.apply(grow)
    assert_same_bits(tape.gradient(T, wrt=["rate"])["rate"], start)


def by_a_new_view(domain, T, _):
    if domain.rank == domain.ranks - 1:
        T.interior[0, 0] += 1


def by_an_old_view(domain, T, view):
    view[0, 0] += 1


def by_data(domain, T, _):
    T.data[...] *= 2


@CPU
@pytest.mark.parametrize("then", [0, 1])
@pytest.mark.parametrize("write", [on(1, by_a_new_view), on(3, by_a_new_view), on(2, by_an_old_view), on(1, by_data)])
def test_writing_by_hand_is_refused_on_all_ranks(job, write, then):
    domain, T = plate(job.domain)
    view = T.interior
    with pytest.raises(oh.Error, match=r"T was written through its interior.*with_adjoint"), oh.Tape(domain) as tape:
        write(domain, T, view)
        domain.apply(grow, steps=then, rate=2.0)
    with pytest.raises(oh.Error, match="Record the run again"):
        tape.gradient(T, wrt=["T"])


def test_reading_by_hand_is_not():
    domain, T = plate()
    u = domain.field("u", stagger="x", walls={"x": oh.Value(lambda time: time)}, halo=1)
    with oh.Tape(domain) as tape:
        for time in (1.0, 2.0):
            domain.exchange("u")
            assert np.isfinite(T.interior.sum() + u.data.sum() + T.sum() + domain.derived(lambda T: T).gather().sum())
            domain.apply(lambda T, u: {"T": 2 * T + oh.average(u, "x")}, time=time)
    assert tape.gradient(T, wrt=["T"])["T"].min() == 4


@pytest.mark.parametrize(
    ("loss", "wrt", "words"),
    [
        (lambda T: T, ["TT"], "no field, and no scalar that the tape used. Did you mean 'T'"),
        (lambda T: T, ["unused"], "Nothing on the tape varies smoothly with unused"),
        (lambda T: T, ["mixed"], "a number in one call and per_step in another"),
        (lambda T: T, [], "wrt is a list of the names"),
        (lambda T: T, [3], "wrt is a list of the names"),
        (lambda T: T.sum(), ["T"], r"with no \.sum\(\)"),
        (lambda T: [], ["T"], "list of pairs"),
        (lambda T: [(T, np.ones(3))], ["T"], "of shape"),
        (lambda T: [(T, np.nan)], ["T"], "NaN or infinity"),
        (lambda T: plate()[1], ["T"], "another domain"),
    ],
)
def test_a_bad_request_is_refused_and_loses_nothing(loss, wrt, words):
    domain, T = plate()
    with oh.Tape(domain) as tape:
        for mixed in (2.0, oh.per_step([3.0])):
            domain.apply(lambda T, unused, mixed: {"T": T * mixed}, unused=1.0, mixed=mixed)
    before = T.checksum()
    with pytest.raises(oh.Error, match=words):
        tape.gradient(loss(T), wrt=wrt)
    assert T.checksum() == before and tape.gradient(T, wrt=["T"])["T"].max() == 6


def test_a_tape_is_used_once_and_in_order():
    domain, T = plate()
    tape = oh.Tape(domain)
    with pytest.raises(oh.Error, match="recorded nothing"):
        tape.gradient(T, wrt=["T"])
    with tape:
        with pytest.raises(oh.Error, match="Another tape is on"), oh.Tape(domain):
            pass
        with pytest.raises(oh.Error, match="after its `with` block"):
            tape.gradient(T, wrt=["T"])
    assert tape.gradient(T, wrt=["T"])["T"].sum() == 120
    with pytest.raises(oh.Error, match="has been used"), tape:
        pass
    for memory in ("4GB", -1, np.nan, True):
        with pytest.raises(oh.Error, match="memory"):
            oh.Tape(domain, memory=memory)


def test_a_derived_loss_is_refused_once_its_fields_have_moved_on():
    domain, T = plate()
    with oh.Tape(domain) as tape:
        domain.apply(grow, rate=2.0)
    T.interior[0, 0] = 7
    with pytest.raises(oh.Error, match="T has changed since the tape ended"):
        tape.gradient(domain.derived(lambda T: T * T), wrt=["T"])


@CPU
@pytest.mark.ranks(4)
def test_a_tile_that_is_too_thin_for_the_adjoint_is_refused(job):
    domain = job.domain(grid(4, 3), layout="4x1")
    T = domain.field("T", 1.0)
    with oh.Tape(domain) as tape:
        domain.apply(lambda T: {"T": T.at(x=1) * T.at(x=-1)})
    with pytest.raises(oh.Error, match=r"The gradient of stencil .* needs a halo of 2 along x.*At most 2 rank"):
        tape.gradient(T, wrt=["T"])


@pytest.mark.parametrize("periodic", ["", "y", "xy"])
@pytest.mark.parametrize("cells", [(7, 1), (1, 7)])
def test_an_axis_of_one_cell_has_the_gradient_of_a_uniform_one(cells, periodic):
    def gradient(copies):
        domain = oh.Domain(grid(*(copies if n == 1 else n for n in cells), periodic=periodic))
        T = domain.field("T", np.broadcast_to(noise(cells[::-1]), domain.grid.shape))
        with oh.Tape(domain) as tape:
            domain.apply(spread, steps=5, k=0.1)
        return tape.gradient(domain.derived(lambda T: T**3), wrt=[T])[T].gather()[: cells[1], : cells[0]]

    np.testing.assert_allclose(gradient(1), gradient(4), rtol=1e-12)


def test_a_gradient_that_is_not_finite_has_a_warning(capfd, nothing_said_yet):
    domain, T = plate()
    with oh.Tape(domain) as tape:
        domain.apply(spread, steps=20, k=9.0)
    assert np.isnan(tape.gradient(T, wrt=["T"])["T"].sum())
    assert "Check that the run is stable" in capfd.readouterr().err


def test_wrt_names_a_field_by_its_own_name_and_not_by_its_keyword():
    domain, T = plate()
    domain.field("rate")
    with oh.Tape(domain) as tape:
        domain.apply(grow, rate=domain.field("k", 2.0))
    with pytest.raises(oh.Error, match="rate was the field k"):
        tape.gradient(T, wrt="rate")
