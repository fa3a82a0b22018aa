"""Diffusion from a run file."""

from typing import ClassVar, Literal

from oceanhalo.diffusion.model import Diffusion, needs
from oceanhalo.readers.settings import Table
from oceanhalo.run.experiment import ModelExperiment
from oceanhalo.run.schema import RunFile, Values


class DiffusionTable(Table):
    kind: Literal["diffusion"]
    diffusivity: Values = 1.0
    stepper: Literal["euler", "ab3", "rk3"] = "euler"


class DiffusionRunFile(RunFile):
    model: DiffusionTable


class DiffusionExperiment(ModelExperiment):
    schema, model, needs = DiffusionRunFile, Diffusion, needs
    staggers: ClassVar = {"T": ""}
    measures: ClassVar = {"diffusivity": "diffusivity"}


EXPERIMENTS = {"diffusion": DiffusionExperiment}
