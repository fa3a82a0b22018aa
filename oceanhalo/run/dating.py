"""Lining a model's dated series up with the run's start date."""

from oceanhalo.models.model import Model
from oceanhalo.run.output import Output


def line_up(model: Model, output: Output | None) -> None:
    """Called at the start of each run."""
