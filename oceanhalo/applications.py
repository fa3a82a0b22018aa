"""The table of built-in models, which is all that the commands and the benchmark know of them.

An application is a folder with these modules, each imported when it is first needed:

    experiments  EXPERIMENTS: for each of its models the Experiment, which a run file becomes
    benchmarks   CASES: for each of its models the Case, which `bench --model` runs
    files        file_at(path, kind, names): an OutputFile, or None for another's file. This module may be left out.
"""

import importlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:  # pydantic and h5py are slow to import
    from oceanhalo.run.benchmark import Case
    from oceanhalo.run.experiment import Experiment
    from oceanhalo.run.output_file import OutputFile

MODELS = {
    "shallow-water": "ocean",
    "inundation": "ocean",
    "diffusion": "diffusion",
    "nbody": "cosmology",
}
"""Each model's name in run files and in the benchmark, and the folder of its application."""


def case_type(model: str) -> type["Case"]:
    return cast("type[Case]", importlib.import_module(f"oceanhalo.{MODELS[model]}.benchmarks").CASES[model])


def experiment_type(model: str) -> type["Experiment"]:
    return cast(
        "type[Experiment]", importlib.import_module(f"oceanhalo.{MODELS[model]}.experiments").EXPERIMENTS[model]
    )


def read_experiment(path: Path, overrides: Sequence[str] = ()) -> "Experiment":
    from oceanhalo.readers.settings import SettingsFile
    from oceanhalo.run import run_file

    file = SettingsFile(path, run_file.REMEDY, overrides)
    kind = table.get("kind") if isinstance(table := file.tables.get("model"), dict) else None
    if kind not in list(MODELS):
        file.checked(run_file.schema_for_any([experiment_type(model).schema for model in MODELS]))  # which raises
    chosen = experiment_type(str(kind))
    return chosen(run_file.checked(file, chosen.schema, path.parent))


def file_at(path: Path) -> "OutputFile":
    from oceanhalo.run.output_file import OutputFile, peek

    kind, names = peek(path)
    modules = filter(importlib.util.find_spec, dict.fromkeys(f"oceanhalo.{each}.files" for each in MODELS.values()))
    found = (importlib.import_module(module).file_at(path, kind, names) for module in modules)
    return next(filter(None, found), OutputFile(path))
