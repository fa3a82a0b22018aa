"""Looking into an N-body run's files: its summary, and its snapshots."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oceanhalo.cosmology import measurements, snapshots
from oceanhalo.errors import InputError
from oceanhalo.output import damage, hdf5
from oceanhalo.output.hdf5 import attribute, opened
from oceanhalo.particles.store import slabs

SUMMARY = "nbody"
_UNITS = {"Coordinates": "kpc/h, comoving", "Velocities": "km/s / sqrt(a)", "ParticleIDs": ""}


def kind_of(path: Path) -> str | None:
    """None for any other file, and for one that cannot be read, whose reader says why."""
    try:
        with damage.Stream(path) as stream, h5py.File(stream, "r") as file:
            kind = hdf5.text(file.attrs.get("oceanhalo_file", ""))
    except damage.FAILURES:
        return None
    return kind if kind in (SUMMARY, snapshots.KIND) else None


def is_finished(path: Path, kind: str) -> bool:
    with opened(path, kind) as file:
        return kind != SUMMARY or bool(attribute(file, "progress")["finished"])


def inspect(path: Path, kind: str) -> dict[str, Any]:
    with opened(path, kind) as file:
        found = {"format_version": int(file.attrs["format_version"]), "kind": kind, **attribute(file, "run")}
        found["run_file"] = hdf5.text(file.attrs["run_file"]) if "run_file" in file.attrs else None
        if kind == SUMMARY:
            return {**found, **attribute(file, "progress")}
        state, group = attribute(file, "state"), file["PartType1"]
        found |= {"finished": True, "a": state["a"], "redshift": 1 / state["a"] - 1, "steps": state["steps"]}
        found |= {"particles": len(group["ParticleIDs"]), "restart": "Restart" in file}
        fields = {name: _statistics(group[name]) | {"units": units} for name, units in _UNITS.items()}
        return found | {"checksum": f"{state['checksum']:016x}", "fields": fields}


def _statistics(array: h5py.Dataset) -> dict[str, Any]:
    lows, highs, total, finite = [], [], 0.0, 0
    for rows in slabs(len(array)):
        block = array[rows]
        if (values := block[np.isfinite(block)]).size:
            lows.append(values.min().item())
            highs.append(values.max().item())
        total, finite = total + float(values.sum(dtype=float)), finite + values.size
    figures = {
        "min": min(lows, default=None),
        "max": max(highs, default=None),
        "mean": total / finite if finite else None,
    }
    return {"dimensions": ["particle", "xyz"][: array.ndim], **figures, "nans": int(array.size) - finite}


def first_difference(path: Path, other: Path, kind: str) -> str | None:
    """Particles are matched by ID, since their order in a file depends on the layout."""
    if kind == SUMMARY:
        return _runs_differ(path, other)
    with opened(path, kind) as a, opened(other, kind) as b:
        if (times := [attribute(file, "state")["a"] for file in (a, b)])[0] != times[1]:
            return f"The snapshots are at a = {times[0]!r} against {times[1]!r}."
        ids = [file["PartType1/ParticleIDs"][()] for file in (a, b)]
        orders = [np.argsort(each) for each in ids]
        if not np.array_equal(ids[0][orders[0]], ids[1][orders[1]]):
            return f"The IDs differ, of {len(ids[0]):,} against {len(ids[1]):,} particles."
        for name in ("Coordinates", "Velocities"):
            ours, theirs = (file["PartType1"][name][()][order] for file, order in zip((a, b), orders, strict=True))
            if (unequal := np.flatnonzero((ours != theirs).any(axis=1))).size:
                at = unequal[0]
                return (
                    f"{name} differ for {unequal.size:,} particle(s), first for ID {ids[0][orders[0][at]]}: "
                    f"{ours[at].tolist()} against {theirs[at].tolist()}."
                )
    return None


def _runs_differ(path: Path, other: Path) -> str | None:
    with opened(path, SUMMARY) as a, opened(other, SUMMARY) as b:
        first, second = (attribute(file, "progress") for file in (a, b))
    names = [[each["file"] for each in progress["snapshots"]] for progress in (first, second)]
    for number, (ours, theirs) in enumerate(zip(*names, strict=False)):
        if text := first_difference(beside(path, ours), beside(other, theirs), snapshots.KIND):
            return f"Snapshot {number}: {text}"
    if len(names[0]) != len(names[1]):
        return f"The snapshots that both have are equal, but there are {len(names[0])} against {len(names[1])}."
    if first["a"] != second["a"]:
        return f"The snapshots are equal, but the runs have reached a = {first['a']!r} against {second['a']!r}."
    if "checksum" in first.keys() & second.keys() and first["checksum"] != second["checksum"]:
        return f"The snapshots are equal, but the particles differ at a = {first['a']!r}, by their checksum."
    return None


def beside(summary: Path, name: str) -> Path:
    return summary.with_name(Path(name).name)


def frames(path: Path, kind: str, frame: int) -> tuple[list[measurements.Look], list[float]]:
    """Those up to this one, and the lower and upper x and y of their maps."""
    with opened(path, kind) as file:
        seen, (width, height, _) = measurements.load(file), attribute(file, "run")["box"]
        x, y = (file[measurements.GROUP][name][()] for name in "xy")
    if not -len(seen) <= frame < len(seen):
        raise InputError(f"{path} has {len(seen)} finished frame(s), so there is no frame {frame}.")
    left, bottom = x[0] - width / len(x) / 2, y[0] - height / len(y) / 2
    return seen[: frame % len(seen) + 1], [left, left + width, bottom, bottom + height]
