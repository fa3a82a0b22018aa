"""Stencils in plain NumPy on the whole grid, straight from the documented rules. It shares no code with the package."""

import numpy as np

import oceanhalo as oh


def padded(values, grid, depth, stagger="", walls=None):
    """Ghosts on every side, filled along x, then y, then z."""
    for name, axis in grid.axes.items():
        number = values.ndim - 1 - list(grid.axes).index(name)
        line = np.moveaxis(values, number, -1)
        if axis.periodic:
            line = line[..., np.arange(-depth, axis.cells + depth) % axis.cells]
        else:
            sides = (walls or {}).get(name, "mirror")
            line = _mirrored(line, axis, depth, name in stagger, sides if isinstance(sides, tuple) else (sides,) * 2)
        values = np.moveaxis(line, -1, number)
    return values


def _mirrored(line, axis, depth, faces, sides):
    low, high = (oh.Value(0.0) if side == "no-flow" else side for side in sides)
    line, real = line.copy(), line.dtype.type
    for end, side in ((0, low), (-1, high)):
        if faces and isinstance(side, oh.Value):
            line[..., end] = side.value
    mode = "reflect" if faces else "symmetric"
    out = np.pad(line, [(0, 0)] * (line.ndim - 1) + [(depth, depth)], mode)
    places = np.pad(axis.faces if faces else axis.centres, depth, mode)
    for ghosts, side, wall in (
        (slice(depth), low, axis.bounds[0]),
        (slice(len(places) - depth, None), high, axis.bounds[1]),
    ):
        if isinstance(side, oh.Value):
            out[..., ghosts] = real(2 * side.value or -0.0) - out[..., ghosts]
        elif isinstance(side, oh.Gradient):
            out[..., ghosts] += (2 * (wall - places[ghosts]) * side.slope).astype(real)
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

    def field(self, name, values, stagger="", walls=None):
        self._options[name] = (stagger, walls)
        self.values[name] = padded(values.astype(self.dtype), self.grid, 0, stagger, walls)

    def apply(self, stencils, steps=1, **scalars):
        for step in range(steps):
            now = {name: float(v[step]) if np.ndim(v) else v for name, v in scalars.items()}
            for stencil in stencils:
                results = stencil(**{name: self._whole(name) for name in self.values}, **now)
                for name, result in results.items():
                    inside = tuple(slice(self.DEPTH, self.DEPTH + n) for n in self.values[name].shape)
                    self.field(name, result.values[inside], *self._options[name])

    def _whole(self, name):
        values = padded(self.values[name], self.grid, self.DEPTH + 1, *self._options[name])
        return Whole(values[tuple(slice(1, n + 2 * self.DEPTH + 1) for n in self.grid.shape)], list(self.grid.axes))
