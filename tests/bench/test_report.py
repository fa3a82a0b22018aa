import base64
import csv
import html.parser
import json

import pytest

import oceanhalo as oh
from oceanhalo.campaigns.folder import Manifest
from oceanhalo.campaigns.report import columns, pages, plots
from oceanhalo.campaigns.report.api import scaling_table
from oceanhalo.campaigns.report.rows import read_report
from oceanhalo.campaigns.shape import Shape
from oceanhalo.cli.report import report as report_command
from tests.support.records import record, save


def picked(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_weak_times_give_the_efficiencies(tmp_path):
    rows = scaling_table(save(tmp_path, record("2x4", 2), record("1x1", 1), record("2x2", 1.25)))
    assert picked(rows, "shape", "nodes", "gpus", "efficiency", "speed_up", "cells_per_second", "flags") == [
        ("1x1", 1, 1, 1, 1, 1024, []),
        ("2x2", 2, 4, pytest.approx(0.8), pytest.approx(3.2), 4096 / 1.25, []),
        ("2x4", 2, 8, 0.5, 4, 4096, []),
    ]


def test_strong_times_give_the_speed_ups_against_any_baseline(tmp_path):
    save(tmp_path, *(record(shape, time, grid=[64, 64]) for shape, time in (("1x1", 8), ("1x4", 4), ("2x4", 2.5))))
    assert picked(scaling_table(tmp_path), "speed_up", "efficiency") == [(1, 1), (2, 0.5), (3.2, 0.4)]
    assert picked(scaling_table(tmp_path, baseline="1x4"), "speed_up", "efficiency") == [(0.5, 2), (1, 1), (1.6, 0.8)]


def test_repeats_give_a_median_and_a_spread(tmp_path):
    alone, repeated = scaling_table(save(tmp_path, record("1x1", 1), *(record("1x2", time) for time in (9, 1, 2))))
    keys = ("repeats", "step_seconds", "fastest_step_seconds", "slowest_step_seconds", "spread", "efficiency")
    assert picked([alone, repeated], *keys) == [(1, 1, 1, 1, None, 1), (3, 2, 1, 9, 4, 0.5)]


def on_devices(*devices):
    return {
        "per_rank": [own | {"device": name} for own, name in zip(record("1x2", 7)["per_rank"], devices, strict=True)]
    }


@pytest.mark.parametrize(
    ("odd", "flag", "has_baseline"),
    [
        (on_devices("A100 GPU-0", "A100 GPU-0"), "shared devices", True),
        ({"sharing": ["2 ranks share 1 core(s)"]}, "shared devices", True),
        (on_devices("A100 GPU-0", "V100 GPU-1"), "mixed hardware", False),
        ({"gpu": "V100"}, "mixed hardware", False),
        ({"dtype": "float32"}, "mixed settings", False),
        ({"model": "mine:make"}, "mixed settings", False),
        ({"tile": (32, 32)}, "mixed settings", False),
        ({"transport": "nccl"}, "mixed settings", True),
        ({"layout": [2, 1], "grid": [128, 16], "efficiency": 1.0}, "mixed settings", True),
    ],
)
def test_an_odd_run_is_flagged_and_never_averaged(tmp_path, odd, flag, has_baseline):
    rows = scaling_table(save(tmp_path, record("1x1", 1), record("1x2", 2), record("1x2", 2), record("1x2", 7, **odd)))
    assert picked(rows[:2], "step_seconds", "repeats", "flags") == [(1, 1, []), (2, 2, [])]
    assert rows[2]["step_seconds"] == 7 and rows[2]["flags"] == [flag, *["no baseline"] * (not has_baseline)]
    assert rows[2]["efficiency"] == (pytest.approx(1 / 7) if has_baseline else None)


def test_a_processor_that_ran_the_gpus_kernels_is_never_taken_for_a_gpu(tmp_path):
    """Only the one key tells these records apart."""
    processor = {"device_is_processor": True}
    save(tmp_path / "a", record("1x1", 1), record("1x2", 2), record("1x2", 7, **processor))
    save(tmp_path / "b", record("1x1", 5, **processor), record("1x2", 10, **processor))
    report = read_report([tmp_path / "a", tmp_path / "b"], "1x1")
    rows = [row.values() for row in report.rows]
    assert picked(rows, "folder", "step_seconds", "device", "gpus", "efficiency", "against_first") == [
        ("a", 1, "gpu", 1, 1, 1),
        ("b", 5, "processor", 0, 1, None),
        ("a", 2, "gpu", 2, 0.5, 1),
        ("a", 7, "processor", 0, None, 1),
        ("b", 10, "processor", 0, 0.5, pytest.approx(0.7)),
    ]
    assert all(("not a GPU" in row["flags"]) == (row["device"] == "processor") for row in rows)
    assert "(not a GPU)" in report.subjects[1] and "these times are no GPU's" in report.notes[0]
    efficiency, ranks = (figure for _, _, figure in plots.figures(report))
    assert [text.get_text() for text in efficiency.legends[0].texts[:2]] == [" a", " b (not a GPU)"]
    assert ["not a GPU" in text.get_text() for text in ranks.axes[0].get_yticklabels()] == [0, 1, 0, 1, 1]


def test_both_names_of_the_gpu_aware_transport_are_one_setting(tmp_path):
    save(tmp_path, record("1x1", 1), *(record("1x2", 2, transport=name) for name in ("cuda-aware", "gpu-aware")))
    assert picked(scaling_table(tmp_path), "repeats", "flags") == [(1, []), (2, [])]


def test_a_missing_baseline_gives_no_efficiency(tmp_path):
    report = read_report([save(tmp_path, record("1x2", 1, efficiency=0.75), record("2x2", 1))], "1x1")
    assert picked([row.values() for row in report.rows], "efficiency", "speed_up", "in_job_efficiency", "flags") == [
        (None, None, 0.75, ["no baseline"]),
        (None, None, 1, ["no baseline"]),
    ]
    assert "no run of 1x1" in report.notes[0] and "| in-job % |" in pages.as_markdown(report, [])


def test_a_baseline_with_more_cores_is_none_and_a_crowded_one_is_flagged(tmp_path):
    cpu = {"device": "cpu", "threads": 1}
    save(tmp_path / "a", record("1x1", 1, **cpu | {"threads": 2}), record("1x2", 1, **cpu))
    save(tmp_path / "b", record("1x1", 1, sharing=["crowded"], **cpu), record("1x2", 1, **cpu))
    assert picked(scaling_table(tmp_path / "a", tmp_path / "b")[2:], "gpus", "efficiency", "flags") == [
        (0, None, ["mixed settings", "no baseline"]),
        (0, 1, ["shared baseline"]),
    ]


def test_different_answers_on_one_grid_are_flagged(tmp_path):
    save(tmp_path, record("1x1", 1, checksum="a"), record("1x4", 1, checksum="b"), record("2x2", 1, checksum="c"))
    assert picked(scaling_table(tmp_path), "flags") == [([],), (["checksums differ"],), (["checksums differ"],)]


def test_a_campaigns_holes_show(tmp_path):
    Manifest(["--tune"], "weak", (64, 16), {Shape(1, n): 2 for n in (1, 2, 3, 4)}).write(tmp_path)
    files = {
        **{f"1x1/{n}.json": json.dumps(record("1x1", 1)) for n in (1, 2)},
        # As --tune leaves it: called strong, and cut another way.
        "1x2/1.json": json.dumps(record("1x2", 2, grid=[64, 32], layout=[2, 1], scaling="strong")),
        "1x2/status": "17 1",
        "1x2/job-17.log": "srun: error: noise\noceanhalo: rank 0: error: no room\nAbort(1)\n",
        "1x3/1.json": '{"model": "shal',
        "1x3/2.json": json.dumps(record("1x3", 1) | {"step_seconds": float("nan")}),
        "trace.json": '{"traceEvents": []}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert picked(scaling_table(tmp_path), "shape", "repeats", "efficiency", "flags") == [
        ("1x1", 2, 1, []),
        ("1x2", 1, 0.5, ["failed"]),
        ("1x3", 0, None, ["damaged record"]),
        ("1x4", 0, None, ["unfinished"]),
    ]
    assert "1x2: failed: exit status 1: no room (see 1x2/job-17.log)." in read_report([tmp_path], "1x1").notes
    for number, modules in ((1, ["mpi/4"]), (2, ["mpi/5"])):
        (tmp_path / f"1x1/{number}.environment.json").write_text(json.dumps({"modules": modules}))
    assert picked(scaling_table(tmp_path)[:2], "repeats", "flags") == [(1, []), (1, ["mixed settings"])]


def campaign_of(folder, files):
    Manifest([], "weak", (64, 16), {}).write(folder)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def test_another_tile_of_as_many_cells_does_not_pass_for_the_campaigns(tmp_path):
    campaign_of(tmp_path, {"1x1/1.json": record("1x1", 1), "1x2/1.json": record("1x2", 1, tile=(32, 32))})
    assert picked(scaling_table(tmp_path), "efficiency", "flags")[1] == (None, ["mixed settings", "no baseline"])


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"site_variables": {"B": "2", "A": "1"}}, [(2, [])]),
        ({}, [(1, []), (1, ["mixed settings"])]),
        ({"site_variables": 7}, [(1, ["damaged record"]), (1, ["mixed settings", "damaged record"])]),
        ("text", [(1, ["damaged record"]), (1, ["mixed settings", "damaged record"])]),
    ],
)
def test_repeats_are_not_parted_without_a_flag(tmp_path, second, expected):
    files = {"1x1/1.environment.json": {"site_variables": {"A": "1", "B": "2"}}, "1x1/2.environment.json": second}
    campaign_of(tmp_path, files | {"1x1/1.json": record("1x1", 1), "1x1/2.json": record("1x1", 2)})
    assert picked(scaling_table(tmp_path), "repeats", "flags") == expected


def test_ranks_that_lie_unevenly_do_not_pass_for_the_full_shape(tmp_path):
    uneven = record("1x6", 1, grid=[64, 64]) | {"per_rank": record("2x4", 1)["per_rank"][:6]}
    full = record("2x4", 2, grid=[64, 64])
    folders = save(tmp_path / "a", full), save(tmp_path / "b", uneven, uneven, full)
    rows = scaling_table(*folders, baseline="2x4")
    assert picked(rows, "folder", "ranks", "speed_up", "against_first", "flags") == [
        ("b", 6, 2, None, ["uneven nodes"]),
        ("a", 8, 1, 1, []),
        ("b", 8, 1, 1, []),
    ]


def test_a_comparison_names_a_difference_in_the_steps_per_exchange(tmp_path):
    folders = [save(tmp_path / f"k{n}", record("1x1", 1), record("1x2", n, steps_per_exchange=n)) for n in (1, 8)]
    assert read_report(folders, "1x1").notes == ["k8 differs from k1 in: steps per exchange 8, against 1 in 1x2."]


@pytest.mark.slow
def test_a_folders_name_need_not_be_utf8(tmp_path, capsys):
    report_command([save(tmp_path / "caf\udce9", record("1x1", 1))])
    assert "caf\ufffd: report.html" in capsys.readouterr().out


def test_folders_stand_side_by_side_each_with_its_own_baseline(tmp_path):
    old = save(tmp_path / "old/runs", record("1x1", 4), record("1x2", 8))
    new = save(tmp_path / "new/runs", *(record(s, t, gpu="H100") for s, t in (("1x1", 1), ("1x2", 1), ("2x2", 1))))
    assert picked(scaling_table(old, new, old), "shape", "folder", "efficiency", "against_first", "flags") == [
        ("1x1", "old/runs", 1, 1, []),
        ("1x1", "new/runs", 1, 4, []),
        ("1x2", "old/runs", 0.5, 1, []),
        ("1x2", "new/runs", 1, 8, []),
        ("2x2", "new/runs", 1, None, []),
    ]
    assert read_report([old, new], "1x1").notes == ["new/runs differs from old/runs in: hardware H100, against A100."]


def test_what_is_no_campaign_gets_a_sentence(tmp_path):
    Manifest([], "weak", (1,), {}).write(save(tmp_path / "outer/inner"))
    for folders, phrase in (
        ([tmp_path / "none"], "not a folder"),
        ([tmp_path / "outer"], "Name the campaigns in it: .*inner"),
        ([save(tmp_path / "newer", record("1x1", 1, format_version=2))], "0.json has format version 2"),
        ([save(tmp_path / "short", {"step_seconds": 1})], "model: field required"),
        ([[tmp_path]], "one or more folders"),
    ):
        with pytest.raises(oh.Error, match=phrase):
            scaling_table(*folders)


def test_the_plots_show_the_records_numbers(tmp_path):
    slow = record("1x2", 0.002)
    for rank, (seconds, wait) in zip(slow["per_rank"], ((0.001, 0.001), (0.002, 0)), strict=True):
        rank |= {"step_seconds": seconds, "phase_seconds": {"paint": 0.001, "wait": wait}}
    report = read_report([save(tmp_path, record("1x1", 0.001), slow)], "1x1")
    efficiency, phases, ranks = (figure.axes[0] for _, _, figure in plots.figures(report))
    assert efficiency.lines[0].get_xydata().tolist() == [[1, 100], [2, 50]]
    assert [(bar.get_x(), bar.get_width()) for bar in phases.patches] == [(0, 1), (1, 0.5)]
    assert [line.get_xdata().tolist() for line in ranks.lines] == [[1], [1, 2]]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_text_from_records_stays_text(tmp_path):
    nasty = '=1+1;@x"<script>|$\\frac{$'
    own = [rank | {"host": nasty, "phase_seconds": {nasty: 1}} for rank in record("1x2", 1)["per_rank"]]
    folders = [save(tmp_path / nasty, record("1x2", 1, model=f"{nasty}\n\x1b[2J\ud800", per_rank=own)), tmp_path / "b"]
    save(folders[1], record("1x1", 1))
    pages.write_all(read_report(folders, "1x1"), tmp_path)
    page = Page((tmp_path / "report.html").read_text())
    assert page.text.count(nasty) > 3 and "\x1b" not in page.text and "script" not in dict(page.tags)
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    pictures = [(tmp_path / f"report-{name}.png").read_bytes() for name in ("efficiency", "phases", "ranks")]
    assert [base64.b64decode(link.removeprefix("data:image/png;base64,")) for link in links] == pictures
    _, row = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert row["folder"] == "'" + nasty.replace(";", ";'") and row["model"].startswith(row["folder"])
    assert (float(row["cells_per_second"]), row["efficiency"]) == (2048, "")
    markdown = (tmp_path / "report.md").read_text()
    widths = {line.replace("\\|", "").count("|") for line in markdown.splitlines() if line.startswith("|")}
    assert len(widths) == 1 and "<script" not in markdown


def test_a_narrow_terminal_keeps_the_columns_that_matter(tmp_path):
    report = read_report([save(tmp_path, record("1x1", 1), record("2x4", 1))], "1x1")
    kept = {column.key for column in columns.fitting(report, 80)}
    assert kept >= {"gpus", "step_seconds", "spread", "efficiency", "flags"} and "grid" not in kept
    assert len(columns.fitting(report, 200)) == len(columns.shown(report))
