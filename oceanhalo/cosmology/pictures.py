"""Pictures of an N-body run: its density at the start and later, and its power spectra."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from oceanhalo.cosmology.measurements import Measurement
from oceanhalo.errors import one_of
from oceanhalo.files import refusing, require_writable

_FAINTEST, _DPI = 0.05, 120


def plot(measured: Sequence[Measurement], extent: list[float], field: str, target: Path) -> Path:
    one_of("The picture's ending", target.suffix.lower(), (".png", ".pdf", ".svg"))
    require_writable(target)
    figure = _spectra(measured) if field == "power" else _maps(measured, extent)
    with refusing(target):
        figure.savefig(target, dpi=_DPI)
    return target


def density_png(measured: Sequence[Measurement], extent: list[float]) -> bytes:
    _maps(measured, extent).savefig(data := io.BytesIO(), format="png", dpi=_DPI)
    return data.getvalue()


def _when(each: Measurement) -> str:
    return f"z = {round(1 / each.a - 1, 9):.4g}"


def _maps(measured: Sequence[Measurement], extent: list[float]) -> Figure:
    """The first and the last. Each has its own scale, or the first would be blank."""
    measured = measured[:: max(1, len(measured) - 1)]
    figure = Figure(figsize=(5.8 * len(measured), 4.8), layout="compressed")
    for axes, each in zip(figure.subplots(1, len(measured), squeeze=False)[0], measured, strict=True):
        values = np.maximum(each.density, _FAINTEST)
        scale = LogNorm() if values.max() > 10 * values.min() else Normalize()
        image = axes.imshow(values, "magma", scale, origin="lower", extent=extent, interpolation="nearest")
        axes.set(title=_when(each), xlabel="x (Mpc/h)", ylabel="y (Mpc/h)")
        figure.colorbar(image, label="density / mean, in a slab")
    return figure


def _spectra(measured: Sequence[Measurement]) -> Figure:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    for each in measured:
        (line,) = axes.loglog(each.spectrum.k, each.spectrum.power, marker=".", label=_when(each))
        axes.loglog(each.spectrum.k, each.linear_power, color=line.get_color(), linestyle="--", linewidth=0.8)
    axes.set(xlabel="k (h/Mpc)", ylabel="P (Mpc/h)\N{SUPERSCRIPT THREE}", title="Measured, and dashed linear theory")
    axes.legend()
    return figure
