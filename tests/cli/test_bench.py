import json
import os

import pytest

from tests.support import launch

QUICK = ("-m", "oceanhalo.bench", "--seconds", 0, "--steps", 9)


def bench(tmp_path, *flags, **options):
    result = launch.succeed(*QUICK, "--json", tmp_path / "record.json", *flags, **options)
    return json.loads((tmp_path / "record.json").read_text()), result.stdout


def test_the_main_job_reports_what_ran(tmp_path):
    record, text = bench(
        tmp_path, "--layout", "1x8", "--tile", "64x16", "--threads", 64, "--trace", tmp_path / "t.json", ranks=8
    )
    expected = {"format_version": 1, "model": "shallow-water", "ranks": 8, "layout": [1, 8], "grid": [64, 128]}
    assert (
        record.items() >= (expected | {"dtype": "float64", "device": "cpu", "transport": "host", "threads": 64}).items()
    )
    assert record["cells_per_second"] == pytest.approx(64 * 128 / record["step_seconds"])
    assert record["efficiency"] > 0 and record["exchange_efficiency"] > 0
    for rank, each in enumerate(record["per_rank"]):
        assert each["rank"] == rank and all(
            each[key] for key in ("host", "device", "step_seconds", "peak_bytes", "peak_host_bytes")
        )
    assert text.count("of 8 rank(s) share") == 1 and "not how the job scales" in text
    assert {event["pid"] for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]} == set(range(8))


@pytest.mark.parametrize(("model", "grid"), [("shallow-water", "50x37"), ("diffusion", "20x17x9")])
@pytest.mark.slow
def test_one_grid_has_one_checksum(tmp_path, model, grid):
    common = ("--model", model, "--grid", grid)
    alone, _ = bench(tmp_path, *common)
    split, _ = bench(tmp_path, *common, "--layout", "3x1", "--no-overlap", "--steps-per-exchange", 2, ranks=3)
    gpus, text = bench(tmp_path, *common, "--layout", "1x2", ranks=2, gpu="standin", OCEANHALO_GPU_KERNEL="march-2")
    assert (
        alone["checksum"]
        == split["checksum"]
        == gpus["checksum"]
        != bench(tmp_path, *common, "--steps", 8)[0]["checksum"]
    )
    assert (split["efficiency"], gpus["device"], gpus["transport"]) == (None, "gpu", "staged")
    assert (alone["kernel"], gpus["kernel"]) == ("vectors", "march-2") and "kernel march-2, " in text
    assert "busy %" in text and "L2 cache" in text and "processor" not in text and not gpus["device_is_processor"]


@pytest.mark.intel
def test_intels_runtime_gives_the_cpus_checksum_and_says_what_it_timed(tmp_path):
    common = ("--model", "diffusion", "--grid", "20x16", "--layout", "1x2", "--steps-per-exchange", 2)
    record, text = bench(tmp_path, *common, "--device", "gpu", "--tune", ranks=2, gpu="real")
    assert record["checksum"] == bench(tmp_path, *common, ranks=2)[0]["checksum"]
    assert "--transport staged" in text and "nccl" not in text
    processor = os.environ.get("OCEANHALO_SYCL_DEVICE", "").endswith("cpu")
    assert (record["device"], record["device_is_processor"]) == ("gpu", processor)
    assert (record["steps"], record["sample_steps"]) == (9, 6 if processor else 9)
    assert ("times are no GPU's" in text) == ("times are no GPU's" in record["verdict"]) == processor
    assert ("L2 cache" in text) != processor


@pytest.mark.slow
def test_tuning_prints_flags_that_it_then_runs(tmp_path):
    record, text = bench(tmp_path, "--model", "diffusion", "--grid", "16x12", "--tune", ranks=2, gpu="standin")
    (flags,) = [line.split()[1:] for line in text.splitlines() if line.startswith("Use: ")]
    ran = ["16x12", "x".join(map(str, record["layout"])), str(record["steps_per_exchange"]), record["transport"]]
    assert flags[1::2] == ran
    assert "--layout 2x1" in text and "--layout 1x2" in text and "--transport nccl" in text


@pytest.mark.parametrize(
    ("flags", "gpu", "phrase"),
    [
        (["--layout", "1x8"], None, "mpirun -n 8"),
        (["--grid", "64x3", "--layout", "1x2", "--steps-per-exchange", 2], None, "At most 1 rank(s) fit along y"),
        (["--device", "gpu"], None, "A GPU was asked for"),
        (["--transport", "cuda-aware"], "standin", "not CUDA-aware"),
        (["--grid", "1000000x1000000"], None, "does not fit in memory"),
        (["--tile", "8x8", "--grid", "8x8"], None, "Give one of them"),
        (["--json", "/no/folder/record.json"], None, "cannot be written"),
        (["--layuot", "1x2"], None, "--layout"),
        (["--model", "difusion"], None, "Did you mean 'diffusion'"),
    ],
)
@pytest.mark.slow
def test_bad_flags_get_one_message(flags, gpu, phrase):
    launch.assert_one_message(launch.run(*QUICK, *flags, ranks=2, gpu=gpu), phrase)


def test_help_is_printed_once():
    assert launch.succeed("-m", "oceanhalo", "bench", "--help", ranks=2).stdout.count("--no-overlap") == 1


@pytest.mark.slow
def test_records_name_the_same_versions_whether_or_not_kernels_were_compiled(tmp_path):
    """A report would not take the two for repeats of each other. The second finds its kernels in the cache."""
    first, second = (bench(tmp_path, "--model", "diffusion", "--tile", "16x16")[0]["versions"] for _ in range(2))
    assert first == second and "numba" in second


@pytest.mark.slow
def test_a_users_own_model_gets_the_whole_report(tmp_path):
    def record(ranks):
        flags = ("--model", "gray_scott:reactor", "--grid", "64x32", "--seconds", 0, "--json", tmp_path / "a.json")
        launch.succeed("-m", "oceanhalo", "bench", *flags, ranks=ranks, cwd=launch.ROOT / "examples")
        return json.loads((tmp_path / "a.json").read_text())

    one, two = record(1), record(2)
    assert (
        one["checksum"] == two["checksum"] and two["model"] == "gray_scott:reactor" and two["exchange_efficiency"] > 0
    )


@pytest.mark.slow
def test_the_benchmark_needs_none_of_the_packages_for_files():
    absent = ["colossus", "h5netcdf", "tomli_w", "oceanhalo.readers.settings"]  # the last for pydantic
    block = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    run = "from oceanhalo.cli.main import main; main(['bench', '--tile', '32x16', '--seconds', '0'])"
    assert "exchange" in launch.succeed("-c", f"{block}; {run}").stdout
