import re

import pytest

import oceanhalo as oh
from oceanhalo.bench import cases
from oceanhalo.devices import host
from oceanhalo.devices.cpu import compiler
from tests.support import launch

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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_loop_of_shallow_water_is_vector_code(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(compiler.cache, "folder", lambda: tmp_path)  # a cached kernel has no code to read
    source = cases.jet(oh.Domain(cases.channel((64, 64)), dtype=dtype, device="cpu")).model.describe().source
    code = compiler.compiled.__wrapped__(source).inspect_llvm()
    assert len(re.findall(r"store <\d+ x (float|double)>", code)) >= len(re.findall(r"\[i\] = t", source)) > 6
    assert "memcheck" not in code, "LLVM tests for overlapping arrays, so the noalias flag is lost"
    assert not host.has_avx512() or re.search(r"store <(16 x float|8 x double)>", code)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_width_of_the_vectors_changes_no_bit(dtype, monkeypatch):
    results = {}
    for wide in (False, True):
        monkeypatch.setattr(host, "has_avx512", lambda wide=wide: wide)
        case = cases.jet(oh.Domain(cases.channel((75, 19)), dtype=dtype, device="cpu", steps_per_exchange=4))
        case.reset()
        case.advance(9)
        results[case.model.describe().source] = [field.checksum() for field in case.model.state.values()]
    narrow, wide = results.values()
    assert narrow == wide


@pytest.mark.slow
def test_ranks_share_a_cache_that_is_cold_then_warm_then_stale_then_damaged(tmp_path):
    def run():
        return launch.succeed("-B", tmp_path / "model.py", ranks=4, OCEANHALO_CACHE=tmp_path / "cache").stdout.split()

    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*.nb?")}

    write_model(tmp_path)
    assert run() == ["4.0", "4.0"]
    compiled = files()
    assert run() == ["4.0", "4.0"]
    assert files() == compiled != {}
    write_model(tmp_path, factor=2, amount=2)
    assert run() == ["22.0", "22.0"]
    for path in files().keys() - compiled:
        path.write_bytes(b"")
    assert run() == ["22.0", "22.0"]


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
