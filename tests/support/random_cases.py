"""Seeded random fields and stencils."""

import functools
import random

import numpy as np

import oceanhalo as oh
from oceanhalo.devices.cpu import tuning
from oceanhalo.grid.layout import splits
from tests.support.checks import noise
from tests.support.reference import Reference

NAMES = ("a", "b", "c", "k")
"""The last is constant."""
_OPERATIONS = (
    lambda p, q: p + q,
    lambda p, q: p - 0.5 * q,
    lambda p, q: p * q,
    lambda p, q: p / (1.5 + q * q),
    lambda p, q: oh.minimum(p, q),
    lambda p, q: oh.where(p > q, oh.sqrt(abs(p)), -q),
)


def stencils(seed, axes, reach=3):
    """One to three, with shared parts read at several offsets, and copies between fields."""
    choose = random.Random(seed)
    return [_stencil(choose.random(), axes, reach) for _ in range(choose.choice((1, 1, 2, 3)))]


def _stencil(seed, axes, reach):
    def random_stencil(a, b, c, k, s):
        choose = random.Random(seed)
        fields = {"a": a, "b": b, "c": c}
        moving = choose.sample([a, b, c, k], choose.randint(1, 4))

        def shifted(value):
            return value.at(**{n: choose.randint(-1, 1) for n in choose.sample(axes, choose.randint(0, len(axes)))})

        values = [shifted(choose.choice(moving)) for _ in range(4)]
        for _ in range(choose.randint(0, reach - 1)):
            shared = [choose.choice(_OPERATIONS)(*choose.sample(values, 2)) for _ in range(2)]
            values = [choose.choice(_OPERATIONS)(shifted(each), shifted(each)) for each in shared * 2]
        results = {}
        for name in choose.sample(list(fields), choose.randint(1, 3)):
            change = choose.choice(values) + choose.choice(values)
            new = 0.5 * choose.choice([a, b, c]) + (s * 2 - 0.1) * change / (1 + abs(change))
            results[name] = choose.choice([a, b, c]) if choose.random() < 0.3 else new
        return results

    return random_stencil


def field_options(seed, axes, more_sides=()):
    """For each field its stagger and walls. Often they are alike, so that fields can trade buffers."""
    choose = random.Random(seed)
    sides = ("mirror", "no-flow", oh.Value(0.25), oh.Gradient(-0.5), *more_sides)

    def options():
        stagger = "".join(name for name in axes if choose.random() < 0.4)
        return stagger, {name: (choose.choice(sides), choose.choice(sides)) for name in axes}

    common = options()
    return {name: common if choose.random() < 0.5 else options() for name in NAMES}


def grid(choose, counts, thinnest):
    axes = {}
    for name, count in zip("xyz", counts, strict=False):
        cells = count * thinnest + choose.randint(0, 45 if name == "x" else 9)
        faces = np.cumsum([choose.uniform(0.5, 1.5) for _ in range(cells + 1)])
        shape = {"faces": faces} if choose.random() < 0.3 else {"cells": cells}
        axes[name] = oh.Axis(**shape, periodic=choose.random() < 0.5)
    return oh.Grid(**axes)


def domains(job, choose, axes, dtype, count=8):
    """Makers of domains with random grids, layouts and options. On a CPU their blocks are tiny, so that the seams
    between blocks, and between threads, are everywhere."""
    job.patch.setattr(tuning, "useful_threads", lambda *_: 99)
    for _ in range(count if job.backend == "cpu" else 2):
        limit = (choose.randint(1, 5), choose.randint(1, 7), choose.choice((1, 20, 999)))
        job.patch.setattr(tuning, "block_limit", lambda *_, limit=limit: limit)
        layout, fused = choose.choice(list(splits(job.ranks, len(axes)))), choose.choice((None, 1, 2, 3))
        thinnest = choose.choice((4, 9, 20)) if len(axes) < 3 else choose.choice((4, 8))
        cut = grid(choose, layout, thinnest)
        settings = {"threads": choose.randint(1, 3), "overlap": choose.random() < 0.8, "dtype": dtype}
        yield functools.partial(job.domain, cut, layout=layout, steps_per_exchange=fused, **settings)


def start(domain, options):
    grid = domain.grid
    reference = Reference(grid, domain.dtype)
    for seed, (name, (stagger, walls)) in enumerate(options.items()):
        walls = {axis: sides for axis, sides in walls.items() if not grid.axes[axis].periodic}
        values = noise([len(a.faces if n in stagger else a.centres) for n, a in grid.axes.items()][::-1], seed)
        domain.field(name, values, stagger=stagger, walls=walls, constant=name == "k")
        reference.field(name, values, stagger, walls)
    return reference
