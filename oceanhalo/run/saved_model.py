"""One model in a checkpoint: what must be the same for it to resume, and its state."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from oceanhalo.domain.field import Field, stored_of
from oceanhalo.domain.quantity import checksums
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.models import walls
from oceanhalo.models.forcing import digest
from oceanhalo.models.kept_scalars import KeptScalars, as_settings
from oceanhalo.models.model import Model
from oceanhalo.models.watchers import Watcher
from oceanhalo.notices import warn_once
from oceanhalo.output import checkpoint
from oceanhalo.output.checksums import unflushed
from oceanhalo.version import __version__


class SavedModel:
    """It is made as a run begins. `group` is where its arrays lie in the file. Every method is collective."""

    def __init__(self, model: Model, settings: Mapping[str, Any], group: str = "") -> None:
        self.model, self._domain, self._core, self._group = model, model.domain, core_of(model), group
        self._reloaded = self._core.reloaded()
        self.settings = json.loads(json.dumps({**settings, **self._own_settings()}))
        self._scalars = KeptScalars(model)
        self._sets = {name: stored_of(field).sets for name, field in self._domain.fields.items()}
        self._start = {} if model.steps else checksums(self._changing())
        """The fields' checksums before the first step; empty if the model has been stepped already."""

    def _own_settings(self) -> dict[str, Any]:
        model, domain = self.model, self._domain
        settings: dict[str, Any] = {"dtype": domain.dtype.name, "model": type(model).__name__, "stepper": model.stepper}
        settings |= self._core.restart().settings
        settings |= {"the grid's radius": domain.grid.radius, "the grid's crs": domain.grid.crs}
        for name, axis in domain.grid.axes.items():
            faces = "" if axis.uniform else f" {hashlib.sha256(axis.faces.tobytes()).hexdigest()[:8]}"
            settings[f"the grid's {name}"] = f"{axis}{faces}"
        # One key for a name, be it a scalar or a field, so that a change from one to the other shows.
        for name, value in model.scalars.items():
            settings |= {} if name in settings else as_settings(name, value)
        fields = {name: field for name, field in domain.fields.items() if name not in self._reloaded}
        constants = checksums({name: field for name, field in fields.items() if field.constant})
        for name, field in fields.items():
            if field.constant:
                settings[name] = f"a field of checksum {constants[name]:016x}"
            settings[f"the walls of {name}"] = walls.described(field)
        # Another version may trace the same stencil differently, and must still resume the run.
        written = self._core.written_equations()
        return settings | {f"{key} (oceanhalo {__version__})": value for key, value in written.items()}

    def require_same(self, stored: Mapping[str, Any], path: Path, whose: str = "") -> None:
        changed = [key for key, value in self.settings.items() if stored.get(key, value) != value]
        stored = unflushed(stored, [self._domain[key] for key in changed if key in self._domain])
        ours, theirs = ({f"{key}{whose}": value for key, value in each.items()} for each in (self.settings, stored))
        checkpoint.require_same(theirs, ours, path)

    def _changing(self) -> dict[str, Field]:
        """A constant field is rebuilt by the script, unless the run has set it since."""
        fields = {name: field for name, field in self._domain.fields.items() if name not in self._reloaded}
        return {name: f for name, f in fields.items() if not f.constant or stored_of(f).sets != self._sets.get(name)}

    def fields(self) -> dict[str, Field]:
        """By their places in the file."""
        return {f"{self._group}fields/{name}": field for name, field in self._changing().items()}

    def _watchers(self) -> dict[str, Watcher]:
        found, seen = {}, Counter[str]()
        for each in self._core.watchers:
            seen[each.name] += 1
            found[f"{self._group}nests/{each.name}-{seen[each.name]}"] = each
        return found

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Its numbers, for JSON, and the arrays that are no fields, by their places in the file."""
        restart, nests = self._core.restart(), {place: each.saved() for place, each in self._watchers().items()}
        arrays = {f"{self._group}records/{number}": each.saved() for number, each in enumerate(restart.records)}
        for place, (times, rows) in nests.items():
            arrays |= {f"{place}/times": times, f"{place}/rows": rows}
        state = {"model": restart.state() | self._scalars.state(), "time": self.model.time, "settings": self.settings}
        state |= {"checksums": checksums(self._changing()), "start": self._start}
        return state | ({"nests": {place: digest(*each) for place, each in nests.items()}} if nests else {}), arrays

    def check(self, state: Mapping[str, Any], path: Path) -> None:
        """Refuse a damaged checkpoint, or one with other forcing. The model is left as it is."""
        self._scalars.require_none_lost(state["model"])
        checkpoint.verify(path, self._domain, state, self._group)
        self._read_nests(state, path)
        restart = self._core.restart()
        try:
            restart.require_same_forcing(state["model"], state["time"])
        except InputError:  # only now are the maps loaded whose checksums the clock holds
            clock = unflushed(state["model"], [self._domain[name] for name in self._reloaded])
            restart.require_same_forcing(clock, state["time"])

    def _read_nests(self, state: Mapping[str, Any], path: Path) -> dict[str, list[NDArray[Any]]]:
        found = {}
        for place in self._watchers():
            if place not in state.get("nests", ()):
                raise InputError(
                    f"The run cannot resume: it has a nest that {path} was made without, or has moved one. Put the "
                    "nests back as they were, or start a new run."
                )
            found[place] = checkpoint.read_arrays(path, [f"{place}/times", f"{place}/rows"])
            if digest(*found[place]) != state["nests"][place]:
                raise InputError(f"A nest's sides in {path} are damaged. {checkpoint.REMEDY}")
        return found

    def restore(self, state: Mapping[str, Any], path: Path) -> None:
        restart, nests = self._core.restart(), self._read_nests(state, path)
        records = checkpoint.read_arrays(path, [f"{self._group}records/{n}" for n in range(len(restart.records))])
        checkpoint.restore(path, self._domain, state, self._group)
        for record, values in zip(restart.records, records, strict=True):
            record.restore(values)
        for place, watcher in self._watchers().items():
            watcher.restore(*nests[place])
        self._scalars.restore(state["model"])
        restart.restore(state["model"])
        start = state.get("start", {})
        if self._domain.rank == 0:
            restart.warn_of_variables(state["model"])
            self._warn_of_another_start(start, path)
        self._start = start

    def _warn_of_another_start(self, stored: Mapping[str, int], path: Path) -> None:
        """It is no error, since a script may rightly skip its start when there is a checkpoint."""
        if changed := [name for name, checksum in self._start.items() if stored.get(name, checksum) != checksum]:
            warn_once(
                f"this script starts {', '.join(changed)} otherwise than the run in {path} did. The run goes on from "
                "that checkpoint, and the new start is not used. To use it, pass overwrite=True in place of resume=True"
            )
