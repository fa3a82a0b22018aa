"""Inundation's gradients, with respect to what a user gives it. Few kinds of model are used, as each is compiled."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import noise, on
from tests.support.taylor import assert_second_order, bits, weighted, whole

GRID = oh.Grid(x=oh.Axis(20, bounds=(0, 20)), y=oh.Axis(14, bounds=(0, 14)))
X, Y = np.meshgrid(np.arange(20) + 0.5, np.arange(14) + 0.5)
LINE, ALONG = oh.Grid(x=oh.Axis(24, bounds=(0, 24))), np.arange(24) + 0.5
BED = 0.11 * (X - 13) + 0.1 * np.sin(0.6 * Y + 0.3 * X) + 0.01 * noise(X.shape)
BEACH = {
    "bed": BED,
    "eta": 0.2 + 0.5 * np.exp(-((X - 10) ** 2 + (Y - 6) ** 2) / 20) - 0.2 * (X < 4) + 0.01 * noise(X.shape, 1),
    "u": 0.5 + 0.1 * noise(X.shape, 2),
    "v": 0.1 * noise(X.shape, 3),
    "manning": 0.03 + 0.01 * noise(X.shape, 4),
    "gravity": 9.81,
}
WRT = list(BEACH)


def flood(domain, *, bed, manning, gravity=9.81, **start):
    model = oh.Inundation(domain, bed=bed, manning=manning, gravity=gravity, sea_level=0.1)
    model.set(**start)
    return model


def terms(model):
    return [(each, noise(each.shape, 20 + n)) for n, each in enumerate((model.eta, model.u, model.v))]


def taped(model, steps, memory=None):
    with oh.Tape(model.domain, memory=memory) as tape:
        model.advance(0.05, steps)
    return tape


def loss_on(grid, steps):
    def loss(**values):
        model = flood(oh.Domain(grid), **values)
        model.advance(0.05, steps)
        return weighted(terms(model))

    return loss


@pytest.mark.slow
def test_a_moving_shore_passes_the_taylor_test_in_all_that_the_model_starts_from():
    model = flood(oh.Domain(GRID), **BEACH)
    dry = model.h.gather() == 0
    gradient = taped(model, 30).gradient(terms(model), wrt=WRT)
    assert (model.h.gather()[dry] > 1e-3).sum() > 10, "the shore moved"
    assert weighted(terms(model)) == loss_on(GRID, 30)(**BEACH)
    assert not any(whole(gradient[name])[dry].any() for name in ("eta", "u", "v"))
    assert_second_order(loss_on(GRID, 30), BEACH, gradient, dict.fromkeys(WRT, 2e-6))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("layout", [on(2, "2x1")])
@pytest.mark.slow
def test_the_gradient_has_one_checksum_on_any_layout_and_memory(job, layout):
    alone, split = flood(job.alone(GRID), **BEACH), flood(job.domain(GRID, layout=layout), **BEACH)
    expected, tape = bits(taped(alone, 30).gradient(terms(alone), wrt=WRT)), taped(split, 30, memory=3e5)
    assert bits(tape.gradient(terms(split), wrt=WRT)) == expected
    assert bits(tape.gradient(terms(split), wrt=WRT)) == expected


@pytest.mark.slow
def test_a_lake_at_rest_stays_so_whatever_its_bed_and_roughness():
    """The beds are flat, with every tie that there can be: at sea level, below it, and with an island."""
    for bed in (np.full(X.shape, 0.1), np.full(X.shape, -1.0), np.where(abs(X - 10) + abs(Y - 7) < 4, 2.0, 0.0)):
        model = flood(oh.Domain(GRID), bed=bed, manning=BEACH["manning"], eta=1.0)
        gradient, wet = taped(model, 8).gradient(terms(model), wrt=WRT), bed < 1
        expected = np.where(wet, 0, terms(model)[0][1])  # on land eta is the bed
        assert abs(whole(gradient["bed"]) - expected).max() < 1e-13
        assert not whole(gradient["manning"]).any()
        assert 0.1 < abs(whole(gradient["eta"])).max() < 10


def line(**more):
    bed = np.where(ALONG < 4, -0.3, 0.06 * (ALONG - 14)) + 0.01 * noise(24)  # a dry hollow lies behind the sea
    depth = np.where(abs(ALONG - 10) < 5, 0.7 + 0.1 * noise(24, 1), 0.0)
    return {"bed": bed, "manning": 0.03, "h": depth} | more


@pytest.mark.slow
def test_depth_and_one_roughness_and_a_dry_bed_below_sea_level():
    values = line()
    model = flood(oh.Domain(LINE), **values)
    by_eta = {name: each for name, each in line(eta=model.eta.gather() - (values["h"] == 0)).items() if name != "h"}
    tape = taped(model, 25)
    gradient = tape.gradient(terms(model), wrt=["eta", "bed", "manning"])
    assert_second_order(loss_on(LINE, 25), by_eta, gradient, {"bed": 1e-6, "manning": 1e-5})
    values["h"] = values["h"] - (values["h"] == 0)  # so that noise leaves dry cells dry
    depth = tape.gradient(terms(model), wrt=["h", "manning"])
    assert_second_order(loss_on(LINE, 25), values, depth, {"h": 1e-6})
    both = {"bed": whole(gradient["bed"]) + whole(gradient["eta"])}
    assert_second_order(loss_on(LINE, 25), values, both, {"bed": 1e-6})  # as the refusal says
    with pytest.raises(oh.Error, match=r"both bed and h.*sum of those two"):
        tape.gradient(terms(model), wrt=["h", "bed"])


def test_a_bed_just_at_sea_level_has_the_gradient_that_it_has_below_it():
    found = []
    for level in (0.0, 1.0):
        model = oh.Inundation(oh.Domain(LINE), bed=0.0, manning=0.03, sea_level=level)
        model.set(eta=1 + (ALONG < 9) * 0.5)
        model.advance(0.05, 6)
        found.append(whole(taped(model, 10).gradient([(model.u, noise(24))], wrt=["eta", "bed", "manning"])["bed"]))
    assert abs(found[0].sum() - found[1].sum()) < 1e-9 and abs(found[0].sum()) > 0.01


def test_float32_is_near_float64_as_a_dam_breaks_onto_dry_land():
    found = []
    for dtype in ("float64", "float32"):
        model = flood(oh.Domain(LINE, dtype=dtype), **line())
        found.append(taped(model, 60).gradient([(model.h, noise(24))], wrt=["eta", "bed", "manning"]))
    for name, each in found[0].items():
        assert abs(whole(found[1][name]) - whole(each)).max() < 0.01 * abs(whole(each)).max(), name


@pytest.mark.slow
def test_a_displacement_and_a_set_on_the_tape_lead_back_to_their_fields():
    def run(lift, surge):
        model = flood(domain := oh.Domain(LINE), **line())
        lift, surge = domain.field("lift", lift, constant=True), domain.field("surge", surge)
        with oh.Tape(domain, memory=1e5) as tape:
            model.displace(lift, 0.01)
            model.advance(0.05, 10)
            model.set(h=domain.derived(lambda water, bed, surge: surge * (water - oh.minimum(0, bed - 0.1))))
            model.displace(lift)
            model.advance(0.05, 10)
        return tape, terms(model)

    values = {"lift": 0.1 * np.sin(ALONG / 3), "surge": 1 + 0.1 * noise(24)}
    tape, loss = run(**values)
    gradient = tape.gradient(loss, wrt=list(values))
    assert_second_order(lambda **given: weighted(run(**given)[1]), values, gradient, dict.fromkeys(values, 1e-6))
