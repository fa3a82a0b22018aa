"""Stencils in plain NumPy on the whole grid, straight from the documented rules. It shares no code with the package."""

import inspect

import numpy as np

import oceanhalo as oh


def padded(values, grid, depth, stagger="", walls=None, time=0.0):
    """Ghosts on every side, filled along x, then y, then z."""
    for name, axis in grid.axes.items():
        number = values.ndim - 1 - list(grid.axes).index(name)
        line = np.moveaxis(values, number, -1)
        if axis.periodic:
            line = line[..., np.arange(-depth, axis.cells + depth) % axis.cells]
        else:
            sides = (walls or {}).get(name, "mirror")
            sides = [_NAMED.get(side, side) for side in (sides if isinstance(sides, tuple) else (sides,) * 2)]
            numbers = [_given(*each, name, grid, depth, stagger, time) for each in zip(sides, axis.bounds, strict=True)]
            line = _mirrored(line, axis, depth, name in stagger, sides, numbers)
        values = np.moveaxis(line, -1, number)
    return values


_NAMED = {"no-flow": oh.Value(0.0), "mirror": oh.Gradient(0.0)}


def _given(side, wall, normal, grid, depth, stagger, time):
    """A side's number, or its function's values on the wall. They run on linearly over the earlier axes' ghosts."""
    given = side.value if isinstance(side, oh.Value) else side.slope
    if not callable(given):
        return given
    others, places = [name for name in grid.axes if name != normal], {normal: wall, "time": time}
    for number, name in enumerate(others):
        axis = grid.axes[name]
        places[name] = (axis.faces if name in stagger else axis.centres).reshape(-1, *[1] * (number + 1))
    values = given(**{name: places[name] for name in inspect.signature(given).parameters})
    values = np.broadcast_to(values, (*(len(places[name]) for name in reversed(others)), 1))
    for number, name in enumerate(name for name in others if name < normal):
        line = _run_on(
            np.moveaxis(values, -2 - number, -1), grid.axes[name], places[name].ravel(), depth, name in stagger
        )
        values = np.moveaxis(line, -1, -2 - number)
    return values


def _run_on(line, axis, places, depth, faces):
    if axis.periodic:
        return line[..., np.arange(-depth, axis.cells + depth) % axis.cells]
    mirrored, parts = np.pad(places, depth, "reflect" if faces else "symmetric"), []
    for near, inner, images in ((0, 1, mirrored[:depth]), (-1, -2, mirrored[len(mirrored) - depth :])):
        slope = (2 * axis.bounds[near] - images - places[near]) / (places[near] - places[inner])
        parts.append(line[..., [near]] + slope * (line[..., [near]] - line[..., [inner]]))
    return np.concatenate([parts[0], line, parts[1]], axis=-1)


def _mirrored(line, axis, depth, faces, sides, numbers):
    line, real = line.copy(), line.dtype.type
    for end, side, number in zip((slice(1), slice(-1, None)), sides, numbers, strict=True):
        if faces and isinstance(side, oh.Value):
            line[..., end] = number
    mode = "reflect" if faces else "symmetric"
    out = np.pad(line, [(0, 0)] * (line.ndim - 1) + [(depth, depth)], mode)
    places = np.pad(axis.faces if faces else axis.centres, depth, mode)
    ends = (slice(depth), slice(len(places) - depth, None))
    for ghosts, side, number, wall in zip(ends, sides, numbers, axis.bounds, strict=True):
        if isinstance(side, oh.Value):
            out[..., ghosts] = np.where(number == 0, -0.0, 2 * number).astype(real) - out[..., ghosts]
        elif np.ndim(number) or number:
            out[..., ghosts] += (2 * (wall - places[ghosts]) * number).astype(real)
    return out


class Whole(np.lib.mixins.NDArrayOperatorsMixin):
    """A padded array that has `.at`. Shifts wrap round, which spoils only the outer ghosts."""

    def __init__(self, values, names):
        self.values, self.names = values, names

    def at(self, **offsets):
        axes = [self.values.ndim - 1 - self.names.index(name) for name in offsets]
        return Whole(np.roll(self.values, [-n for n in offsets.values()], axes), self.names) if offsets else self

    def __array_ufunc__(self, function, method, *args):
        return Whole(function(*(getattr(arg, "values", arg) for arg in args)), self.names)

    def __array_function__(self, function, types, args, options):
        return self.__array_ufunc__(function, None, *args)


class Reference:
    DEPTH = 8

    def __init__(self, grid, dtype="float64"):
        self.grid, self.dtype, self.values, self._options = grid, dtype, {}, {}
        self.time = 0.0

    def field(self, name, values, stagger="", walls=None):
        self._options[name] = (stagger, walls)
        self.values[name] = padded(values.astype(self.dtype), self.grid, 0, stagger, walls, self.time)

    def set(self, name, values):
        self.field(name, values, *self._options[name])

    def apply(self, stencils, steps=1, **scalars):
        for step in range(steps):
            now = {name: float(v[step]) if np.ndim(v) else v for name, v in scalars.items()}
            self.time = now.pop("time", self.time)
            for stencil in stencils:
                results = stencil(**{name: self._whole(name) for name in self.values}, **now)
                for name, result in results.items():
                    inside = tuple(slice(self.DEPTH, self.DEPTH + n) for n in self.values[name].shape)
                    self.set(name, result.values[inside])

    def _whole(self, name):
        values = padded(self.values[name], self.grid, self.DEPTH + 1, *self._options[name], self.time)
        return Whole(values[tuple(slice(1, n + 2 * self.DEPTH + 1) for n in self.grid.shape)], list(self.grid.axes))
