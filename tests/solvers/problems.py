"""Equations to solve, and their matrices, which are built here from NumPy and SciPy alone."""

import functools
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph, linalg

import oceanhalo as oh
from tests.support.checks import grid, noise


def stretched(cells, strength=1.5, **options):
    return oh.Axis(faces=np.tanh(strength * np.linspace(-1, 0.8, cells + 1)) * cells, **options)


def islands(shape, seed=3):
    """1 at sea and 0 on land, with a few lakes."""
    return 1.0 * (ndimage.gaussian_filter(noise(shape, seed), 1.5, mode="wrap") > -0.01)


def between_wet_cells(wet, grid):
    """For each axis, x first: 1 on the faces with sea on both sides."""
    faces = []
    for number, axis in enumerate(grid.axes.values()):
        padded = np.moveaxis(wet, -1 - number, 0)
        padded = np.concatenate([padded[-1:], padded] if axis.periodic else [padded[:1], padded, padded[-1:]])
        faces.append(np.moveaxis(padded[1:] * padded[:-1], 0, -1 - number))
    return faces


class Direction:
    """One axis's difference from the field's entries to the places of its fluxes, with the walls' part of that."""

    def __init__(self, axis, on_faces, sides):
        sides = [{"mirror": oh.Gradient(0), "no-flow": oh.Value(0)}.get(side, side) for side in sides]
        self.places, self.flux_places = (axis.faces, axis.centres)[:: 1 if on_faces else -1]
        count, fluxes = len(self.places), len(self.flux_places)
        self.held, self.from_walls = np.full(count, np.nan), np.zeros(fluxes + 2 * (on_faces and not axis.periodic))
        if axis.periodic:
            ahead, same = np.roll(np.identity(count), 1, axis=1), np.identity(count)
            self.gradient = ahead - same if on_faces else same - ahead.T
            self.gradient /= ((self.gradient @ self.places - 1e-9) % axis.length + 1e-9)[:, None]
            self.balance = same - ahead.T if on_faces else ahead - same
            self.widths = (self.balance @ self.flux_places - 1e-9) % axis.length + 1e-9
            return
        self.gradient = np.diff(np.pad(np.identity(count), ((1, 1), (0, 0))), axis=0)
        self.gradient[1:-1] /= np.diff(self.places)[:, None]
        for end, side, wall in zip((0, -1), sides, axis.bounds, strict=True):
            if isinstance(side, oh.Gradient):
                self.gradient[end], self.from_walls[end] = 0, side.slope
            elif on_faces:
                self.held[end] = side.value
            else:
                self.gradient[end] /= abs(wall - self.places[end])
                self.from_walls[end] = side.value / (wall - self.places[end])
        self.balance = np.diff(np.identity(count + 1), axis=0)
        self.widths = np.diff([axis.bounds[0], *axis.centres, axis.bounds[1]] if on_faces else axis.faces)


@dataclass
class Problem:
    """A coefficient is a number, an array on the centres, or a list with an array on each axis's faces."""

    grid: oh.Grid
    walls: dict = field(default_factory=dict)
    coefficient: object = 1.0
    shift: object = 0.0
    stagger: str = ""

    def solver(self, domain):
        p, k, shift = domain.field("p", stagger=self.stagger, walls=self.walls), self.coefficient, self.shift
        if isinstance(k, list):
            k = [domain.field(f"k{a}", each, stagger=a, constant=True) for a, each in zip("xyz", k, strict=False)]
        elif isinstance(k, np.ndarray):
            k = domain.field("k", k)
        if isinstance(shift, np.ndarray):
            shift = domain.field("shift", shift, stagger=self.stagger)
        return oh.Elliptic(p, coefficient=k, shift=shift)

    @functools.cached_property
    def directions(self):
        """In the arrays' order."""
        sides = {name: self.walls.get(name, "mirror") for name in self.grid.axes}
        pairs = {name: each if isinstance(each, tuple) else (each, each) for name, each in sides.items()}
        return {a: Direction(axis, a in self.stagger, pairs[a]) for a, axis in reversed(self.grid.axes.items())}

    @property
    def shape(self):
        return tuple(len(each.places) for each in self.directions.values())

    def spread(self, name, values):
        return np.reshape(values, [-1 if each == name else 1 for each in self.directions])

    def cosine(self, on_fluxes=False):
        if not self.grid.radius:
            return 1.0
        y = self.directions["y"]
        latitudes = y.flux_places if on_fluxes else y.places
        return self.spread("y", np.cos(np.radians(np.pad(latitudes, int(on_fluxes and "y" in self.stagger), "edge"))))

    @property
    def volumes(self):
        widths = (self.spread(name, each.widths) for name, each in self.directions.items())
        return functools.reduce(np.multiply, widths) * self.cosine()

    def conductivity(self, name):
        k = self.coefficient
        if not isinstance(k, np.ndarray):
            return k["xyz".index(name)] if isinstance(k, list | tuple) else k
        for number, (along, axis) in enumerate(reversed(self.grid.axes.items())):
            if (along in self.stagger) != (along == name):
                period = axis.length if axis.periodic else None
                to_faces = functools.partial(np.interp, axis.faces, axis.centres, period=period)
                k = np.apply_along_axis(to_faces, number, k)
            elif along == name and not axis.periodic:
                k = np.pad(k, [(int(each == name),) * 2 for each in self.directions], "edge")
        return k

    @functools.cached_property
    def operator(self):
        """A matrix and a vector, so that the left side is matrix @ p + vector."""
        matrix, vector = sparse.diags(-np.broadcast_to(self.shift, self.shape).ravel()), 0
        for name, each in self.directions.items():

            def lifted(small, name=name):
                parts = (small if a == name else sparse.identity(len(d.places)) for a, d in self.directions.items())
                return functools.reduce(sparse.kron, parts, sparse.identity(1))

            metres = np.radians(self.grid.radius) if self.grid.radius and name != "z" else 1
            shape = [len(each.gradient) if a == name else n for a, n in zip(self.directions, self.shape, strict=True)]
            inner = {"x": 1 / self.cosine(), "y": self.cosine(on_fluxes=True), "z": self.cosine()}[name]
            fluxes = np.broadcast_to(self.conductivity(name) * inner, shape).ravel()
            over = np.broadcast_to(1 / (self.spread(name, each.widths) * self.cosine()), self.shape).ravel()
            divergence = sparse.diags(over) @ lifted(each.balance) @ sparse.diags(fluxes)
            slopes = self.spread(name, each.from_walls) * np.ones(shape)
            matrix = matrix + divergence @ lifted(each.gradient) / metres**2
            vector = vector + divergence @ slopes.ravel() / metres**2
        return sparse.csr_array(matrix), vector

    @functools.cached_property
    def held(self):
        """The values of the entries that lie on a wall with a Value, and NaN elsewhere."""
        values = np.full(self.shape, np.nan)
        for name, each in reversed(self.directions.items()):
            values = np.where(np.isnan(self.spread(name, each.held)), values, self.spread(name, each.held))
        return values.ravel()

    @functools.cached_property
    def basins(self):
        """The entries of each basin whose level is free. A cell of land is one."""
        matrix, free = self.operator[0], np.flatnonzero(np.isnan(self.held))
        matrix = matrix[free][:, free]
        matrix.eliminate_zeros()
        count, labels = csgraph.connected_components(matrix, directed=False)
        anchored = set(labels[abs(matrix.sum(axis=1)) > 1e-9 * abs(matrix.diagonal())])
        return [free[labels == label] for label in range(count) if label not in anchored]

    def centred(self, values):
        values, volumes = values.flatten(), self.volumes.ravel()
        for basin in self.basins:
            values[basin] -= np.average(values[basin], weights=volumes[basin]) if len(basin) > 1 else values[basin]
        return values

    def source(self, seed=0):
        """Noise, with the means that the walls ask for."""
        walls = self.operator[1]
        return (self.centred(noise(self.shape, seed).ravel() * self.typical() - walls) + walls).reshape(self.shape)

    def typical(self):
        return np.abs(self.operator[0].diagonal()).mean() / 10 or 1.0

    def residual(self, p, source):
        matrix, vector = self.operator
        free = np.isnan(self.held)
        return np.linalg.norm((source.ravel() - matrix @ p.ravel() - vector)[free]) / np.linalg.norm(
            source.ravel()[free]
        )

    def solution(self, source):
        """By SciPy's direct solve."""
        (matrix, vector), p, free = self.operator, np.nan_to_num(self.held), np.isnan(self.held)
        free[[basin[0] for basin in self.basins]] = False
        p[free] = linalg.spsolve(matrix[free][:, free].tocsc(), (source.ravel() - vector - matrix @ p)[free])
        return self.centred(p).reshape(self.shape)


def _varying(*shape, seed=1):
    return np.exp(noise(shape, seed))


_MIXED = {"x": (oh.Value(1.5), oh.Gradient(-0.5)), "y": ("mirror", oh.Value(-2.0))}
_SLOPES = {"x": oh.Gradient(0.3), "y": (oh.Gradient(-1.0), "mirror")}
_UNEVEN = oh.Grid(x=stretched(29), y=stretched(22, 2.5))
_BLOCK = oh.Grid(x=oh.Axis(13, periodic=True), y=stretched(11), z=oh.Axis(9, bounds=(0, 3)))
_RING = oh.Grid(x=stretched(31, periodic=True), y=oh.Axis(18))
_GLOBE = oh.Grid(x=oh.Axis(45, bounds=(0, 360), periodic=True), y=oh.Axis(23, bounds=(-75, 80)), radius=oh.EARTH_RADIUS)
_SHELL = oh.Grid(x=oh.Axis(12, bounds=(0, 40)), y=oh.Axis(11, bounds=(20, 60)), z=stretched(7), radius=100.0)
_SEA, _CAVES = grid(41, 37, periodic="x"), grid(14, 13, 11, periodic="z")

PROBLEMS = {
    "values": Problem(grid(37, 23), {"x": "no-flow", "y": oh.Value(2.0)}),
    "mixed": Problem(grid(32, 32), _MIXED, 2.5),
    "slopes": Problem(grid(31, 17), _SLOPES),
    "periodic": Problem(grid(33, 26, periodic="xy")),
    "shifted": Problem(grid(25, 30, periodic="y"), shift=0.3),
    "barely shifted": Problem(grid(25, 30), shift=1e-5),
    "shift in a patch": Problem(grid(25, 30), shift=1.0 * (noise((30, 25)) > 0.9)),
    "stretched": Problem(_UNEVEN, _MIXED),
    "stretched and varying": Problem(_UNEVEN, _SLOPES, _varying(22, 29)),
    "stretched ring": Problem(_RING, {"y": "no-flow"}, _varying(18, 31), _varying(18, 31, seed=2) / 9),
    "anisotropic": Problem(grid(30, 31), _MIXED, (1e-3, 5.0)),
    "rows apart": Problem(grid(30, 11), coefficient=(1.0, 0.0)),
    "on faces": Problem(grid(27, 20), _MIXED, [_varying(20, 28), 50 * _varying(21, 27)]),
    "globe": Problem(_GLOBE),
    "globe with land": Problem(_GLOBE, coefficient=between_wet_cells(islands((23, 45)), _GLOBE)),
    "globe on y faces": Problem(_GLOBE, {"y": ("mirror", "no-flow")}, _varying(23, 45), stagger="y"),
    "shell": Problem(_SHELL, {"z": ("mirror", oh.Value(1.0))}, _varying(7, 11, 12)),
    "lakes": Problem(_SEA, coefficient=between_wet_cells(islands((37, 41)), _SEA)),
    "lakes and an open sea": Problem(_SEA, {"y": _MIXED["y"]}, between_wet_cells(islands((37, 41)), _SEA)),
    "land on centres": Problem(_SEA, coefficient=islands((37, 41))),
    "caves": Problem(_CAVES, coefficient=between_wet_cells(islands((11, 13, 14)), _CAVES)),
    "block": Problem(_BLOCK, {"z": _MIXED["x"]}),
    "closed block": Problem(_BLOCK, coefficient=_varying(9, 11, 13)),
    "x faces": Problem(_UNEVEN, _MIXED, _varying(22, 29), stagger="x"),
    "corners": Problem(grid(24, 19), {"x": "no-flow", "y": "no-flow"}, stagger="xy"),
    "free corners": Problem(_UNEVEN, _SLOPES, _varying(22, 29), stagger="xy"),
    "faces of a ring": Problem(_RING, {}, _varying(18, 31), _varying(18, 31), stagger="x"),
    "z faces": Problem(_BLOCK, {"z": ("mirror", oh.Value(1.0))}, _varying(9, 11, 13), 0.1, stagger="z"),
    "narrow faces": Problem(grid(4, 50), {"x": oh.Value(1.0)}, _varying(50, 4), stagger="x"),
    "line": Problem(oh.Grid(x=stretched(499)), {"x": _MIXED["x"]}, _varying(499)),
    "loop": Problem(grid(211, periodic="x")),
    "one row": Problem(grid(150, 1, periodic="y"), {"x": "no-flow"}),
    "one column": Problem(grid(1, 150), {"x": ("mirror", oh.Value(1.0))}),
    "two by two": Problem(grid(2, 2, periodic="x")),
}
