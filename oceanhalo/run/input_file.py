"""A field from a NetCDF or HDF5 file that is already on the model's grid. A rank reads only its own tile."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.errors import InputError, suggest
from oceanhalo.grid.grid import Grid
from oceanhalo.notices import warn_once
from oceanhalo.readers import netcdf, units
from oceanhalo.run.schema import FromFile

_ALIASES = {"lon": "x", "longitude": "x", "lat": "y", "latitude": "y"}


class StoredArray:
    """Reads on demand, as an h5py dataset does."""

    def __init__(self, array: Any, source: FromFile, label: str, scale: float) -> None:
        self._array, self._fill, self._label, self._scale = array, source.fill, label, scale
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        values = np.asarray(self._array[key], float) * self._scale
        holes = ~np.isfinite(values)
        if self._fill is None and holes.any():
            first = [int(at + part.start) for at, part in zip(np.argwhere(holes)[0], key, strict=True)]
            raise InputError(
                f"{self._label} has missing values, as at index {first}. Choose their value with fill = 0.0."
            )
        return np.where(holes, self._fill or 0.0, values)


@contextlib.contextmanager
def opened(source: FromFile, name: str, grid: Grid, stagger: str, measure: str | None) -> Iterator[StoredArray]:
    """`measure` is the kind of unit that the field has, such as "length", if that is known."""
    with netcdf.dataset(Path(source.path)) as data:
        variable = source.variable or name
        if variable not in data.data_vars:
            choices = suggest(variable, list(map(str, data.data_vars)))
            raise InputError(f'{source.path} has no variable {variable!r}. Name one with variable = "...". {choices}')
        label = f"{variable} in {source.path}"
        array = _on_grid(_frame(data[variable], source, grid, label), grid, stagger, label)
        yield StoredArray(array, source, label, _scale(array, source, measure, label))


def _scale(array: Any, source: FromFile, kind: str | None, label: str) -> float:
    """The factor that turns the file's values into SI units."""
    unit = units.of_variable(array, source.units, label, kind)
    if unit and kind:
        found = units.kind_of(unit)
        # A velocity that is made from a level often keeps the level's label.
        doubtful = found is None or {found, kind} == {"length", "speed"}
        if source.units or not doubtful:
            return units.to_si(unit, label, "units", kind)
        warn_once(
            f'{label} is in {unit!r}, which is no {kind}, and is taken for one. Give its unit with units = "...".'
        )
    return units.factor(unit or "", "length", "speed") or 1.0


def _frame(array: Any, source: FromFile, grid: Grid, label: str) -> Any:
    if array.ndim != len(grid.axes) + 1:
        return array
    time = "time" if "time" in array.dims else array.dims[0]
    finished = np.flatnonzero(np.isfinite(array[time].values))
    if not -len(finished) <= source.frame < len(finished):
        raise InputError(f"{label} has {len(finished)} finished frame(s), so there is no frame {source.frame}.")
    return array.isel({time: finished[source.frame]})


def _on_grid(array: Any, grid: Grid, stagger: str, label: str) -> Any:
    """The array in the grid's order. The file's names of axes and its coordinates decide, where it has them."""
    names = list(grid.axes)[::-1]
    letters = {_ALIASES.get(dim.lower(), dim.lower().removesuffix("_face")): dim for dim in array.dims}
    if set(letters) == set(names):
        array = array.transpose(*(letters[name] for name in names))
    places = [grid.axes[name].faces if name in stagger else grid.axes[name].centres for name in names]
    if array.shape != tuple(map(len, places)):
        raise InputError(
            f"{label} has shape {array.shape}, but the grid needs {tuple(map(len, places))} as [{', '.join(names)}]. "
            "Regrid it first."
        )
    for dim, name, expected in zip(array.dims, names, places, strict=True):
        if dim not in array.coords:
            continue
        if array[dim].values[0] > array[dim].values[-1]:
            array = array.isel({dim: slice(None, None, -1)})
        if not np.allclose(array[dim].values, expected, rtol=1e-6, atol=0.01 * grid.axes[name].widths.min()):
            raise InputError(
                f"{label} has {dim} from {array[dim].values[0]:g} to {array[dim].values[-1]:g}, but the grid's {name} "
                f"runs from {expected[0]:g} to {expected[-1]:g}. Match the grid to the file, or regrid it first."
            )
    return array
