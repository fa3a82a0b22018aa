"""The output of a sea with a bed. Its maps show the coast and the gauges."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oceanhalo.output import reading
from oceanhalo.output.hdf5 import attribute
from oceanhalo.run.output_file import OutputFile


def file_at(path: Path, kind: str, names: list[str]) -> OutputFile | None:
    return SeaFile(path) if kind == "output" and "bed" in names else None


class SeaFile(OutputFile):
    def plot(self, out: Path | None, field: str | None, frame: int, **options: Any) -> Path:
        return super().plot(out, field, frame, overlay=_draw_coast_and_gauges, **options)


def _draw_coast_and_gauges(axes: Any, file: h5py.File, frame: int, cut: str | None) -> None:
    from matplotlib.colors import ListedColormap  # slow to import

    from oceanhalo.drawing import MISSING, label
    from oceanhalo.plots.frames import MOST_GAUGES, read_picture

    bed, metres = read_picture(file["bed"], frame, cut), 1000 if "km" in axes.get_xlabel() else 1
    height = bed.values - attribute(file, "settings").get("sea_level", 0.0)
    axes.set_facecolor("white")  # where the bed is no land, NaN is sea that no wave has reached
    if np.nanmin(height) < np.nanmax(height):
        places = [each / metres for each in bed.axes.values()][::-1]
        land = np.where(height >= 0, 1.0, np.nan)
        axes.pcolormesh(*places, land, cmap=ListedColormap([MISSING]), zorder=0, rasterized=True)
        if np.nanmin(height) < 0 < np.nanmax(height):
            axes.contour(*places, height, [0.0], colors="black", linewidths=0.5)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
    for number, name in enumerate(reading.gauge_names(file)[:MOST_GAUGES]):
        place = (file["gauges/x"][number] / metres, file["gauges/y"][number] / metres)
        axes.plot(*place, marker="o", markersize=4, color="white", markeredgecolor="black")
        axes.annotate(label(name, ""), place, (5, 5), textcoords="offset points", fontsize=8, bbox=box)
