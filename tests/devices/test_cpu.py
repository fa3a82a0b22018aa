import functools
import inspect
import re

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.gpu_kernels import step_of
from oceanhalo.applications import case_type
from oceanhalo.devices import host
from oceanhalo.devices.cpu import compiler, jit
from oceanhalo.devices.cpu.tables import SurveyRecord
from oceanhalo.ocean.benchmarks import Jet
from oceanhalo.run.benchmark import ModelCase
from tests.support import launch
from tests.support.assembly import assembly
from tests.support.checks import assert_same_bits, noise
from tests.support.reference import Whole

SCRIPT = """
import oceanhalo as oh
import helper

def step(T):
    return {"T": helper.mix(T) + helper.AMOUNT}

results = []
for dtype in ("float32", "float64"):
    domain = oh.Domain(oh.Grid(x=oh.Axis(64)), dtype=dtype)
    domain.field("T", 1.0)
    domain.apply(step, steps=3)
    results.append(domain["T"].gather())
if domain.rank == 0:
    print(*(result.max() for result in results))
"""


def write_model(folder, factor=1, amount=1):
    (folder / "model.py").write_text(SCRIPT)
    (folder / "helper.py").write_text(f"AMOUNT = {amount}\ndef mix(T):\n    return {factor} * T.at(x=1)\n")


AVX2 = "+avx2,+fma,+avx"
TARGETS = {
    "avx512": (
        jit.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"),
        r"vmulp[sd]\s.*%zmm",
        r"vmuls[sd]",
    ),
    "avx2": (jit.Target("x86_64-unknown-linux-gnu", "haswell", AVX2), r"vmulp[sd]\s.*%ymm", r"vmuls[sd]|zmm"),
    "neon": (jit.Target("aarch64-unknown-linux-gnu", "neoverse-n1"), r"fmul\s+v\d+\.(2d|4s)", r"fmul\s+[sd]\d"),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", TARGETS)
def test_shallow_water_is_vector_code_with_no_fused_product_on_every_processor(name, dtype):
    target, vector, scalar = TARGETS[name]
    (kernel,) = step_of(Jet(oh.Domain(ModelCase.grid((64, 64)), dtype=dtype, device="cpu")).model)
    code = assembly(jit.source_of(kernel.body(dtype), target, 1).text, target)
    assert len(re.findall(vector, code)) > 30
    assert not re.search(rf"{scalar}|fn?madd|fn?msub|fml[as]|\b(call|bl)q?\s", code)


@pytest.mark.parametrize("name", ["avx2", "avx512"])
def test_spilled_vectors_are_aligned_wherever_the_callers_stack_lies(name):
    target = TARGETS[name][0]
    (kernel,) = step_of(oh.Inundation(oh.Domain(ModelCase.grid((64, 64)), device="cpu"), bed=-1.0))
    code = assembly(jit.source_of(kernel.body("float64"), target, 1).text, target)
    spills = re.findall(r"vmov([au])p[sd]\s+%[yz]mm\d+, -?\d*\(%r[sb]p\)", code)
    assert set(spills) == {"a"} and re.search(rf"andq\s+\$-{target.vector_bytes}, %rsp", code)


@pytest.mark.slow
def test_every_function_of_a_hand_written_kernel_aligns_its_stack(monkeypatch):
    monkeypatch.setattr(jit, "object_code", lambda module, target: module)
    source, word, real = (compiler._HERE / "native/summarise.py").read_text(), np.dtype("i8"), np.dtype("f8")
    module = compiler._object_code(source, "summarise", (SurveyRecord, word, real, real, real, word), "float64", 3)
    own = [each for each in module.functions if not each.is_declaration and not each.name.startswith("numba_")]
    aligned = f"alignstack({jit.this_processor().vector_bytes})".encode()
    assert len(own) > 1 and all(aligned in b" ".join(each.attributes) for each in own)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("model", "cells"), [("shallow-water", (75, 19)), ("diffusion", (37, 9, 8))])
def test_the_width_of_the_vectors_changes_no_bit(model, cells, dtype, monkeypatch):
    results = {}
    for width in (16, 32, 64):
        monkeypatch.setattr(jit.Target, "vector_bytes", width)
        for cached in (jit.source_of, jit.function_of):
            monkeypatch.setattr(jit, cached.__name__, functools.cache(inspect.unwrap(cached)))
        case = case_type(model)(oh.Domain(ModelCase.grid(cells), dtype=dtype, device="cpu", steps_per_exchange=4))
        case.reset()
        case.advance(9)
        results[case.model.describe().source] = tuple(field.checksum() for field in case.model.state.values())
    assert len(results) == 3 and len(set(results.values())) == 1


def test_a_kernel_is_compiled_once_however_its_fields_and_scalars_are_named():
    domain = oh.Domain(oh.Grid(x=oh.Axis(9, periodic=True)), device="cpu")
    fields = [domain.field(f"tracer{number}", number) for number in range(5)]
    domain.apply(lambda c, rate: {"c": c + rate * c.at(x=2)}, c=fields[0], rate=1.0)
    compiled = jit.function_of.cache_info().misses
    for field in fields[1:]:
        domain.apply(lambda d, speed: {"d": d + speed * d.at(x=2)}, d=field, speed=2.0)
    assert jit.function_of.cache_info().misses == compiled
    assert [field.max() for field in fields] == [0, 3, 6, 9, 12]


@pytest.mark.parametrize("distance", [9, 16, 45])
def test_values_are_shared_along_long_rows_and_over_any_distance(distance):
    def far(T):
        shared = np.sqrt(T * T + 1)
        for step in (distance, 15, 14, 13, 12, 11):
            shared = shared.at(x=step) / shared.at(y=1)
        return {"T": shared}

    domain = oh.Domain(oh.Grid(x=oh.Axis(2500, periodic=True), y=oh.Axis(13, periodic=True)), steps_per_exchange=2)
    domain.field("T", values := noise((13, 2500)))
    domain.apply(far, steps=2)
    assert_same_bits(domain["T"], far(far(Whole(values, ["x", "y"]))["T"])["T"].values)


def test_a_loop_that_starts_early_reads_no_row_before_the_buffer():
    """A field along x alone is read at no offset in y, however early the turn that needs it."""

    def spread(value):
        return value.at(y=-1) + value.at(y=1)

    def nested(T, line):
        return {"T": spread(np.sqrt(2 + spread(np.sqrt(2 + T.at(y=1) * line) + np.sqrt(3 + T.at(y=-1) * line))))}

    domain = oh.Domain(oh.Grid(x=oh.Axis(8), y=oh.Axis(8)), device="cpu")
    domain.field("T"), domain.field("line", along="x")
    (kernel,) = domain._oh_core.program(nested, {}).kernels
    schedule = jit.source_of(kernel.body("float64"), domain._oh_core.device.target, 1).schedule
    assert schedule.warm_up[0] > schedule.behind[0] == kernel.reach(constants=True)[1] == 3


@pytest.mark.slow
def test_ranks_share_a_cache_that_is_cold_then_warm_then_stale_then_damaged(tmp_path):
    def run():
        return launch.succeed("-B", tmp_path / "model.py", ranks=4, OCEANHALO_CACHE=tmp_path / "cache").stdout.split()

    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*.o")}

    write_model(tmp_path)
    assert run() == ["4.0", "4.0"]
    compiled = files()
    assert run() == ["4.0", "4.0"]
    assert files() == compiled != {}
    write_model(tmp_path, factor=2, amount=2)
    assert run() == ["22.0", "22.0"]
    assert files() == compiled, "a stencil was kept on disk"
    for path in compiled:
        path.write_bytes(b"")
    assert run() == ["22.0", "22.0"]


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_only_slower(tmp_path):
    code = "import oceanhalo as oh; print(oh.Domain(oh.Grid(x=oh.Axis(4))).field('T', 2).sum())"
    result = launch.succeed("-c", code, OCEANHALO_CACHE="/dev/null/cache")
    assert result.stdout.strip() == "8.0"
    assert result.stderr.count("Set OCEANHALO_CACHE") == 1


def test_limits_of_the_control_group_count(tmp_path, monkeypatch):
    for name, text in {"cpu.max": "150000 100000", "memory.max": "1000", "memory.stat": "anon 300\nfile 600"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "_groups", lambda controller: [] if controller else [tmp_path])
    assert (host.core_quota(), host.free_bytes()) == (1.5, 700)
