"""Scalars that change in a run come back on resuming as they were, or the run says that they cannot."""

import json
from fractions import Fraction

import h5py
import numpy as np
import pytest
import xarray as xr

import oceanhalo as oh
from tests.support.checks import grid
from tests.support.folders import shared_folder


def run(path, until, scalars, own=None, domain=None):
    domain = domain or oh.Domain(grid(4, 3), device="cpu")
    domain.field("q"), domain.field("r", 1.0)
    scalars = scalars(domain) if callable(scalars) else scalars
    model = oh.Model(domain, step=own or (lambda q, w: {"q": q + 1}), scalars=scalars)
    oh.Simulation(model, output=oh.Output(path / "a.h5", every=1, resume=True), progress=False).run(until)
    return model.scalars


CHANGES = {
    "whole numbers become floats": (lambda: np.array([10, 20]), lambda w: 0.9 * w),
    "float32": (lambda: np.float32(1), lambda w: w * np.float32(0.9)),
    "no axes": (lambda: np.array(1.0), lambda w: np.array(w / 3)),
    "a flag": (lambda: False, lambda w: np.logical_not(w)),
    "complex": (lambda: 1 + 0j, lambda w: w * (0.1 + 1j)),
    "a fraction": (lambda: Fraction(1), lambda w: w / 3),
    "text": (lambda: "a", lambda w: w + "b"),
    "NaN": (lambda: np.nan, lambda w: 1.0 if np.isnan(w) else 2 * w),
    "a list becomes an array": (lambda: [1.0, 2.0], lambda w: np.asarray(w) / 3),
    "ragged": (lambda: [[0], [0, 1]], lambda w: [*w, (len(w), None)]),
    "a dict": (lambda: {1: np.sin}, lambda w: w | {len(w) + 1: np.int8(3)}),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_scalar_comes_back_with_its_type(tmp_path, case):
    start, change = CHANGES[case]
    for until in (3, 3, 4):
        expected = start()
        for _ in range(until):
            expected = change(expected)
        found = run(tmp_path, until, {"w": start()}, lambda model, w: model.scalars.update(w=change(w)))["w"]
        assert type(found) is type(expected) and repr(found) == repr(expected)
        assert not isinstance(found, np.ndarray) or found.tobytes() == expected.tobytes()


def test_arrays_and_lists_are_restored_in_place_if_they_stayed_there(tmp_path):
    def go(until):
        a, b, start, log = np.ones(2), np.zeros(2), np.ones(2), []

        def own(model, now, before, rebound, time):
            before[:] = now + a
            log.append(time)
            late = model.scalars.get("late", np.zeros(2)) + 1
            model.scalars.update(now=before, before=now, rebound=rebound + start, late=late)

        scalars = run(tmp_path, until, {"now": a, "before": b, "rebound": start, "log": log}, own)
        return [each[0] for each in (a, b, start, scalars["now"], scalars["rebound"], scalars["late"])], log

    go(3)
    assert go(5) == ([9, 18, 1, 18, 6, 5], [0, 1, 2, 3, 4])


def test_fields_that_were_swapped_come_back_swapped(tmp_path):
    for until in (1, 2):
        swap = lambda model: model.scalars.update(pair=model.scalars["pair"][::-1])
        scalars = run(tmp_path, until, lambda domain: {"pair": [domain["q"], domain["r"]]}, swap)
    assert [each.name for each in scalars["pair"]] == ["q", "r"]


@pytest.mark.parametrize(
    ("start", "own"),
    [
        (lambda: xr.DataArray([1.0, 2.0]), lambda model, w: model.scalars.update(w=2 * w)),
        (lambda: xr.DataArray([1.0, 2.0]), lambda w: w.values.fill(3)),
        (lambda: np.random.default_rng(0), lambda w: w.random()),
        (lambda: 1.0, lambda model: model.scalars.clear()),
    ],
)
def test_another_kind_of_scalar_must_stay_as_it_began(tmp_path, capsys, nothing_said_yet, start, own):
    for until in (1, 2):
        run(tmp_path, until, {"w": start()}, lambda w: repr(w))
    assert "cannot be resumed" not in capsys.readouterr().err
    (path := tmp_path / "changed").mkdir()
    run(path, 1, {"w": start()}, own)
    assert "cannot be resumed" in capsys.readouterr().err
    with pytest.raises(oh.Error, match="the scalar w had changed to what no checkpoint holds"):
        run(path, 2, {"w": start()}, own)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_scalar_that_differs_between_the_ranks_is_not_resumed(job):
    def own(model, domain):
        model.scalars["w"] += domain.rank

    with shared_folder(job) as folder:
        run(folder, 1, {"w": 0.0}, own, job.domain(grid(4, 3)))
        with pytest.raises(oh.Error, match="alike on all ranks"):
            run(folder, 2, {"w": 0.0}, own, job.domain(grid(4, 3)))


@pytest.mark.parametrize("kind", [np.array, xr.DataArray, np.bool_])
def test_a_scalar_with_no_axes_must_begin_alike(tmp_path, kind):
    run(tmp_path, 1, {"w": kind(1.0)})
    with pytest.raises(oh.Error, match="cannot resume: the scalar w is"):
        run(tmp_path, 2, {"w": kind(0.0)})
    with h5py.File(tmp_path / "a.checkpoint.h5") as file:
        assert json.loads(file["state"][()])["settings"]["w"] == "varying"  # all that older files have of it
    assert run(tmp_path, 2, {"w": kind(1.0)})["w"] == 1
