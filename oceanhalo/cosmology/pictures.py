"""Pictures of an N-body run: its density at the start and later, and its power spectra."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from oceanhalo.cosmology import files
from oceanhalo.cosmology.measurements import Look
from oceanhalo.errors import one_of
from oceanhalo.files import refusal, require_writable

_FAINTEST, _DPI = 0.05, 120


def plot(path: Path, kind: str, out: Path | None, field: str | None, frame: int) -> Path:
    field = one_of("The field", field or "density", ("density", "power"))
    seen, extent = files.frames(path, kind, frame)
    target = default_name(path, field) if out is None else out
    one_of("The picture's ending", target.suffix.lower(), (".png", ".pdf", ".svg"))
    require_writable(target)
    figure = _spectra(seen) if field == "power" else _maps(seen, extent)
    try:
        figure.savefig(target, dpi=_DPI)
    except OSError as error:
        raise refusal(target, error) from error
    return target


def density_png(path: Path, kind: str) -> bytes:
    seen, extent = files.frames(path, kind, -1)
    _maps(seen, extent).savefig(data := io.BytesIO(), format="png", dpi=_DPI)
    return data.getvalue()


def default_name(path: Path, field: str) -> Path:
    return path.with_name(f"{path.stem}_{field}.png")


def _when(look: Look) -> str:
    return f"z = {round(1 / look.a - 1, 9):.4g}"


def _maps(seen: Sequence[Look], extent: list[float]) -> Figure:
    """The first and the last. Each has its own scale, or the first would be blank."""
    seen = seen[:: max(1, len(seen) - 1)]
    figure = Figure(figsize=(5.8 * len(seen), 4.8), layout="compressed")
    for axes, look in zip(figure.subplots(1, len(seen), squeeze=False)[0], seen, strict=True):
        values = np.maximum(look.density, _FAINTEST)
        scale = LogNorm() if values.max() > 10 * values.min() else Normalize()
        image = axes.imshow(values, "magma", scale, origin="lower", extent=extent, interpolation="nearest")
        axes.set(title=_when(look), xlabel="x (Mpc/h)", ylabel="y (Mpc/h)")
        figure.colorbar(image, label="density / mean, in a slab")
    return figure


def _spectra(seen: Sequence[Look]) -> Figure:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    for look in seen:
        (line,) = axes.loglog(look.spectrum.k, look.spectrum.power, marker=".", label=_when(look))
        axes.loglog(look.spectrum.k, look.linear_power, color=line.get_color(), linestyle="--", linewidth=0.8)
    axes.set(xlabel="k (h/Mpc)", ylabel="P (Mpc/h)\N{SUPERSCRIPT THREE}", title="Measured, and dashed linear theory")
    axes.legend()
    return figure
