"""A masked stencil gives the bits of `where`, whatever is skipped."""

import pickle

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.domain import probing
from oceanhalo.errors import InputError
from oceanhalo.stencils.masks import Masked, masked
from tests.support.checks import assert_same_bits, grid, noise, on
from tests.support.skips import watch_skips


def neighbours(field, axes):
    return [field.at(**{axis: offset}) for axis in axes for offset in (-1, 1)]


def fire(axes):
    """Heat that spreads by a cell in each step, and fuel that is replaced in place. Also the same with `where`."""

    def burn(heat, fuel, rate):
        around = sum(np.sqrt(abs(each)) for each in neighbours(heat, axes))
        return {"heat": 0.5 * heat + rate * around * fuel, "fuel": 0.9 * fuel}

    def hot(heat, spark):
        return sum(each > spark for each in neighbours(heat, axes)) > 0

    def written_out(heat, fuel, rate, spark):
        new, mask = burn(heat, fuel, rate), hot(heat, spark)
        return {"heat": oh.where(mask, new["heat"], heat), "fuel": oh.where(mask, new["fuel"], fuel)}

    return masked(burn, where=hot), written_out


def kindled(domain):
    shape = tuple(axis.cells for axis in domain.grid.axes.values())[::-1]
    heat = 1e-3 * noise(shape)
    heat[tuple(length * 3 // 8 for length in shape)] = heat[(-1,) * len(shape)] = 1.0
    return domain.field("heat", heat), domain.field("fuel", 1 + 0.5 * noise(shape, 1))


def assert_same_fields(fields, expected):
    for field, reference in zip(fields, expected, strict=True):
        assert_same_bits(field, reference.gather())


CASES = [
    on(1, (700,), "", "1", 3, "float64"),
    on(1, (203, 117), "", "1x1", 1, "float32"),
    on(1, (203, 117), "xy", "1x1", 4, "float64"),
    on(4, (290, 150), "y", "2x2", 3, "float64"),
    on(2, (130, 60, 90), "", "1x1x2", 2, "float32"),
]


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("cells", "periodic", "layout", "fused", "dtype"), CASES)
@pytest.mark.slow
def test_a_spreading_mask_gives_the_bits_of_where(job, cells, periodic, layout, fused, dtype):
    shares = watch_skips(job.patch)
    step, written_out = fire("xyz"[: len(cells)])
    domain = job.domain(grid(*cells, periodic=periodic), layout=layout, steps_per_exchange=fused, dtype=dtype)
    plain = job.alone(domain.grid, dtype=dtype)
    fields, expected = kindled(domain), kindled(plain)
    for steps in (1, 2, 4) if len(cells) == 3 else (2, 1, 24, 6, 3):
        domain.apply(step, steps=steps, rate=0.3, spark=0.01)
        domain.derived(lambda heat: heat + 7).gather()  # which leaves other values in a spare
        plain.apply(written_out, steps=steps, rate=0.3, spark=0.01)
    assert_same_fields(fields, expected)
    assert min(shares) < 0.9


@pytest.mark.ranks(1)
@pytest.mark.backends("staged")
@pytest.mark.parametrize(
    ("cells", "variant"), [((300, 120), "march-1"), ((300, 120), "march-4"), ((99, 70, 60), "march-1")]
)
def test_marching_kernels_skip_too(job, cells, variant):
    job.patch.setenv("OCEANHALO_GPU_KERNEL", variant)
    watch_skips(job.patch)
    (step, written_out), domain = fire("xyz"[: len(cells)]), job.domain(grid(*cells))
    fields, expected = kindled(domain), kindled(plain := job.alone(domain.grid))
    domain.apply(step, steps=5, rate=0.3, spark=0.01)
    plain.apply(written_out, steps=5, rate=0.3, spark=0.01)
    assert_same_fields(fields, expected)
    assert "skips(mask" in domain.describe(step, rate=0.3, spark=0.01).source


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu", "staged")
def test_what_is_skipped_is_not_computed(job):
    """A promise that is broken on purpose shows which cells ran."""
    watch_skips(job.patch)
    domain = job.domain(grid(160, 80))
    count = domain.field("count")
    domain.field("wanted", lambda x, y: (x < 1) & (y < 1))
    add_one = oh.stencil(lambda count: {"count": count + 1})
    domain.apply(Masked(add_one, oh.stencil(lambda wanted: wanted > 0), promise=0), steps=3)
    assert (count.max(), count.sum()) == (3, 3 * 8 * 8)


def test_skipping_pauses_while_all_is_awake_and_then_resumes(monkeypatch):
    shares, domain = watch_skips(monkeypatch), oh.Domain(grid(64, 64), device="cpu", steps_per_exchange=1)
    heat, step = domain.field("heat", 1.0), masked(lambda heat: {"heat": heat / 2}, where=is_warm)
    domain.apply(step)
    heat.set(lambda x: np.where(x < 8, 64, -1))
    domain.apply(step, steps=6)
    assert shares == [1] * 4 + [1 / 8] * 3
    assert (heat.min(), heat.max()) == (-1, 1)


def run_both(monkeypatch, step_of, steps=9, **options):
    """The fields after some steps, with and without skipping."""
    results = []
    for least in (0, np.inf):
        monkeypatch.setattr(probing, "LEAST_WORK", least)
        domain = oh.Domain(grid(200, 120), device="cpu", **options)
        kindled(domain)
        step, keywords = step_of(domain, fire("xy")[0])
        domain.apply(step, steps=steps, **{"rate": 0.3, "spark": 0.01} | keywords)
        results.append(list(domain.fields.values()))
    assert_same_fields(*results)
    return results[0]


def test_threads_skip_alike(monkeypatch):
    monkeypatch.setattr("oceanhalo.devices.cpu.tuning._WORK_PER_THREAD", 1)
    run_both(monkeypatch, lambda domain, step: (step, {}), threads=3, steps_per_exchange=3)


def test_another_stencil_may_wake_cells(monkeypatch):
    def lightning(heat, x, y, strikes):
        return {"heat": heat.at(x=1) + strikes * (abs(x - 150) + abs(y - 20) < 2)}

    run_both(monkeypatch, lambda domain, step: ([lightning, step], {"strikes": oh.per_step(np.arange(9) == 5)}))


def test_a_mask_may_vary_with_the_step(monkeypatch):
    run_both(monkeypatch, lambda domain, step: (step, {"spark": oh.per_step(np.geomspace(0.1, 1e-4, 9))}))


def test_a_source_wakes_its_cells_and_a_record_reads_sleeping_ones(monkeypatch):
    records = []

    def step_of(domain, step):
        points = oh.Points(domain, [[150.0, 20.0], [160.0, 20.0]])
        records.append(oh.Points(domain, [[150.0, 22.0], [20.0, 70.0]]).record("heat"))
        return [points.inject("heat", np.outer(np.arange(8) == 4, [5.0, 0.0])), step, records[-1]], {}

    run_both(monkeypatch, step_of, steps=8, steps_per_exchange=4)
    assert_same_bits(records[0].values, records[1].values)


def test_faces_walls_and_subnormals(monkeypatch):
    def step_of(domain, step):
        domain.field("flow", 1e-40, stagger="x", walls={"y": oh.Value(1.0)})

        def seep(flow, rate, spark):
            return {"flow": flow + rate * flow.at(y=-1) + spark}

        return masked(seep, where=lambda flow: flow.at(y=-1) > 0.1), {}

    assert run_both(monkeypatch, step_of, dtype="float32")[-1].max() > 0.1


def test_a_gradient_is_that_of_where(monkeypatch):
    monkeypatch.setattr(probing, "LEAST_WORK", 0)
    gradients = []
    for step in fire("xy"):
        domain = oh.Domain(grid(100, 60), device="cpu")
        kindled(domain)
        with oh.Tape(domain) as tape:
            domain.apply(step, steps=4, rate=0.3, spark=0.01)
        gradients.append(tape.gradient(domain.derived(lambda heat: heat * heat), wrt=["fuel"])["fuel"].gather())
    assert_same_bits(*gradients)
    assert gradients[0].any()


def decay(heat):
    return {"heat": heat / 2}


def is_warm(heat):
    return heat > 0


def test_a_masked_stencil_is_a_models_step_and_can_be_pickled():
    domain = oh.Domain(grid(4), device="cpu")
    heat = domain.field("heat", [-1.0, 0.0, 1.0, 2.0])
    oh.Model(domain, step=pickle.loads(pickle.dumps(masked(decay, where=is_warm)))).advance(1.0, 2)
    assert heat.gather().tolist() == [-1, 0, 0.25, 0.5]


def test_misuse_is_refused():
    domain, step = oh.Domain(grid(4), device="cpu"), masked(decay, where=is_warm)
    domain.field("heat")
    with pytest.raises(InputError, match="must return one condition"):
        domain.apply(masked(decay, where=decay))
    with pytest.raises(InputError, match="takes one mask"):
        masked(step, where=is_warm)
    with pytest.raises(InputError, match="cannot be a part of another stencil or give a model's tendencies"):
        oh.Model(domain, step).advance(1.0, 1)
    with pytest.raises(InputError, match="is masked"):
        domain.derived(masked(is_warm, where=is_warm))


@pytest.mark.parametrize(
    ("cells", "dtype"), [((2500, 40), "float64"), ((150, 90), "float32"), ((50, 40, 30), "float64")]
)
def test_a_reduction_leaves_out_the_zeros_of_a_where(monkeypatch, cells, dtype):
    monkeypatch.setattr(probing, "LEAST_WORK", 0)
    sieved, refresh = [], probing.Sieve.refresh
    monkeypatch.setattr(probing.Sieve, "refresh", lambda *given: sieved.append(refresh(*given)))
    monkeypatch.setattr(probing, "_REDUCTIONS_UNSIEVED", 1)
    domain = oh.Domain(grid(*cells), device="cpu", dtype=dtype)
    heat = domain.field("heat", noise(cells[::-1]))

    def glow(heat, least):
        return oh.where(heat > least, sum(neighbours(np.exp(np.sin(heat)) ** heat, "xyz"[: len(cells)])), 0)

    for least in (0.999, 0.5, 0.99, 0.998):
        quantity = domain.derived(glow, least=least)
        assert quantity.checksum() == domain.field(f"glow{len(sieved)}", quantity).checksum()
        heat.set(noise(cells[::-1], 1))
    assert len(sieved) == 4
