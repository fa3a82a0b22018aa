"""Seeded random stencils with columns and with fields that lack axes, which run on a domain and in PyTorch."""

import functools
import random

import numpy as np

import oceanhalo as oh
from tests.support.checks import noise
from tests.support.reference import Reference

WRITTEN, CONSTANT = ("a", "b", "e"), ("k", "line")
NAMES = WRITTEN + CONSTANT
_OPERATIONS = (lambda p, q: p + q, lambda p, q: p * q, lambda p, q: p / (1.5 + q * q), lambda p, q: oh.minimum(p, q))


def _varying(x, time):
    return 0.3 * np.sin(x + time)


class Case:
    """`whole` has the axes that columns go along."""

    def __init__(self, seed, axes, whole):
        self.seed, self.axes, self.whole, choose = seed, axes, whole, random.Random(seed)
        flat = [axes.replace(axis, "") for axis in axes] if len(axes) == 3 else [axes]
        self.along = dict(
            zip(NAMES, [axes, axes, choose.choice(flat), choose.choice(flat), choose.choice(axes)], strict=True)
        )
        sides = ("mirror", "no-flow", oh.Value(0.25), oh.Gradient(-0.5))
        self.periodic = [axis for axis in axes if choose.random() < 0.35]
        self.options = {
            name: (
                "".join(axis for axis in along if choose.random() < 0.35),
                {axis: (choose.choice(sides), choose.choice(sides)) for axis in along if axis not in self.periodic},
            )
            for name, along in self.along.items()
        }
        self.timed = seed % 4 == 3 and bool(walls := self.options["a"][1])
        if self.timed:
            walls.update(dict.fromkeys(walls, (oh.Value(_varying), oh.Gradient(_varying))))
        self._seeds = [choose.random() for _ in range(choose.choice((1, 1, 2)))]

    def grid(self, counts):
        choose = random.Random(self.seed)
        cells = (count * 6 + choose.randint(0, 3) - 2 * (count == 1) for count in counts)
        return oh.Grid(**{a: oh.Axis(n, periodic=a in self.periodic) for a, n in zip(self.axes, cells, strict=True)})

    def shape(self, grid, name):
        """With a length of 1 along the axes that the field lacks."""
        lengths = {a: len(line.faces if a in self.options[name][0] else line.centres) for a, line in grid.axes.items()}
        return [lengths[axis] if axis in self.along[name] else 1 for axis in self.axes[::-1]]

    def start(self, domain):
        for seed, (name, (stagger, walls)) in enumerate(self.options.items()):
            values = noise(self.shape(domain.grid, name), seed).squeeze()
            along = None if name in WRITTEN and self.along[name] == self.axes else self.along[name]
            domain.field(name, values, stagger=stagger, walls=walls, along=along, constant=name in CONSTANT)

    def stencils(self, columns):
        return [self._stencil(seed, columns) for seed in self._seeds]

    def _stencil(self, seed, columns):
        def random_columns(a, b, e, k, line, s):
            fields = dict(zip(NAMES, (a, b, e, k, line), strict=True))
            return _Maker(self, random.Random(seed), columns, fields, s).results()

        return random_columns

    def by_pytorch(self, grid, steps, s, **time):
        """The gradients of the written fields' sum, with `noise(shape, 10)` as weights."""
        import torch

        from tests.support.autograd import Autograd

        reference, s = Reference(grid), torch.tensor(s, dtype=torch.float64, requires_grad=True)
        for seed, (name, options) in enumerate(self.options.items()):
            shape = self.shape(grid, name)
            full = [n if n > 1 else cells for n, cells in zip(shape, grid.shape, strict=True)]
            reference.field(name, np.broadcast_to(noise(shape, seed), full), *options)
        run, loss = Autograd(reference), 0
        run.apply(self.stencils(InPyTorch(grid)), steps, s=s, **time)
        for name in WRITTEN:
            shape = self.shape(grid, name)
            loss = loss + (run.values[name][tuple(map(slice, shape))] * torch.tensor(noise(shape, 10))).sum()
        *found, by_s = torch.autograd.grad(loss, [*run.start.values(), s], materialize_grads=True)
        summed = (each.sum_to_size(self.shape(grid, name)).squeeze() for name, each in zip(NAMES, found, strict=True))
        return {name: each.numpy() for name, each in zip([*NAMES, "s"], [*summed, by_s], strict=True)}


class _Maker:
    """Its values have no axes but those asked for. A solve must not be read past its ends, so the axes along which a
    value's entries are certain are passed down too, each with whether those lie on faces."""

    def __init__(self, case, choose, columns, fields, s):
        self._case, self._choose, self._columns, self._fields, self._s = case, choose, columns, fields, s

    def results(self):
        results = {}
        for name in self._choose.sample(WRITTEN, self._choose.randint(1, 2)):
            along, stagger = self._case.along[name], self._case.options[name][0]
            entries = {axis: axis in stagger for axis in along}
            make = self._column if self._choose.random() < 0.3 else self._value
            results[name] = make(along, entries, 2)
        return results

    def _value(self, axes, entries, depth):
        if not depth:
            names = [name for name, along in self._case.along.items() if set(along) <= set(axes)]
            return self._fields[self._choose.choice(names)] if names else self._s
        parts = []
        for _ in range(2):
            offsets = {axis: self._choose.choice((-1, 1)) for axis in axes if self._choose.random() < 0.3}
            certain = {axis: faces for axis, faces in entries.items() if axis not in offsets}
            make = self._column if self._choose.random() < 0.25 * depth else self._value
            part = make(axes, certain, depth - 1)
            parts.append(part if part is self._s else part.at(**offsets))
        value = self._choose.choice(_OPERATIONS)(*parts)
        return value + self._s * self._value(axes, entries, 0)

    def _column(self, axes, entries, depth):
        if not self._case.whole:
            return self._value(axes, entries, depth)
        choose, columns = self._choose, self._columns
        axis, faces = choose.choice(self._case.whole), choose.random() < 0.3
        kinds = ["total"] if axis not in axes else ["total", "cumsum", "cumsum", *["solve"] * 3 * (axis in entries)]
        kind = choose.choice(kinds)
        faces = entries[axis] if kind == "solve" else faces
        argument = functools.partial(self._value, "".join(sorted({*axes, axis})), entries | {axis: faces})
        if kind == "total":
            return 0.1 * columns.total(argument(depth), axis, faces, axes * (len(axes) < len(self._case.axes)))
        if kind == "cumsum":
            return columns.cumsum(0.1 * argument(depth), axis, faces, choose.random() < 0.5)
        lower, diagonal, upper = (p / (1 + p * p) for p in (argument(0), argument(depth), argument(0)))
        return columns.tridiagonal(lower, 2 + diagonal, upper, argument(min(depth, 1)), axis, faces)


class OnADomain:
    @staticmethod
    def total(value, axis, faces, within):
        """The total of a value with one axis would vary along both the others, and so not keep `within` some."""
        return oh.total(sum((0 * oh.index(each) for each in within), value).located(axis * faces), axis)

    @staticmethod
    def cumsum(value, axis, faces, reverse):
        return oh.cumsum(value.located(axis * faces), axis, reverse=reverse)

    @staticmethod
    def tridiagonal(lower, diagonal, upper, right, axis, faces):
        return oh.tridiagonal(lower, diagonal, upper, right.located(axis * faces), axis)


class InPyTorch:
    """The documented rules on padded tensors. A solve is PyTorch's dense one."""

    def __init__(self, grid):
        self._grid, self._shape = grid, [n + 2 * Reference.DEPTH for n in grid.shape]

    def total(self, value, axis, faces, within):
        total = self._entries(value, axis, faces).sum(-1, keepdim=True)
        return self._padded(value, axis, total, total, total)

    def cumsum(self, value, axis, faces, reverse):
        entries = self._entries(value, axis, faces)
        total = entries.sum(-1, keepdim=True)
        if reverse:
            return self._padded(value, axis, total, entries.flip(-1).cumsum(-1).flip(-1), 0 * total)
        return self._padded(value, axis, 0 * total, entries.cumsum(-1), total)

    def tridiagonal(self, lower, diagonal, upper, right, axis, faces):
        import torch

        a, b, c, d = (self._entries(each, axis, faces) for each in (lower, diagonal, upper, right))
        matrix = a[..., 1:].diag_embed(-1) + b.diag_embed() + c[..., :-1].diag_embed(1)
        solution = torch.linalg.solve(matrix, d[..., None])[..., 0]
        return self._padded(right, axis, solution[..., :1], solution, solution[..., :1])

    def _number(self, axis):
        return -1 - list(self._grid.axes).index(axis)

    def _entries(self, value, axis, faces):
        line = self._grid.axes[axis]
        columns = value.values.expand(self._shape).movedim(self._number(axis), -1)
        return columns.narrow(-1, Reference.DEPTH, len(line.faces if faces else line.centres))

    def _padded(self, like, axis, before, entries, after):
        import torch

        depth, number = Reference.DEPTH, self._number(axis)
        parts = [*[before] * depth, entries, *[after] * (self._shape[number] - depth - entries.shape[-1])]
        return type(like)(torch.cat(parts, -1).movedim(-1, number), like.names)
