"""Fields and records as arrays on the host: whole on every rank, or as each rank's tile."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.storage import owned_box
from oceanhalo.domain.taping import Carried, recorded_of
from oceanhalo.domain.values import visible_shape
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.particles.given import numbers
from oceanhalo.stencils.arrays import on_host

Floats = NDArray[np.float64]


class TileOf:
    """A rank's entries of a field, which `Field.set` slices as it would the whole array."""

    def __init__(self, field: Field, values: NDArray[Any]) -> None:
        self.shape, self.ndim, self.dtype = field.shape, len(field.shape), values.dtype
        self._values, self._region = values, field.region

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[Any]:
        pairs = zip(key, self._region, strict=True)
        return self._values[tuple(slice(part.start - own.start, part.stop - own.start) for part, own in pairs)]


def has_tiles(thing: Any) -> bool:
    """Whether each entry is on one rank alone. That is not so for a field that lacks an axis."""
    return isinstance(thing, Quantity) and core_of(thing).fills_grid


def tile_shape(quantity: Quantity) -> tuple[int, ...]:
    core = core_of(quantity)
    return visible_shape(owned_box(core.context.tile, core.kind).shape, core.kind)


def read(thing: Any, tiles: bool = False) -> Floats:
    """A new array of a quantity, a record, particles' positions, a spectrum's power or some numbers. Collective."""
    if isinstance(recorded := recorded_of(thing), Carried):
        return recorded.values()
    if not isinstance(thing, Quantity):
        return np.array(getattr(thing, "power", getattr(thing, "values", thing)) if recorded else thing, np.float64)
    core = core_of(thing)
    if not (tiles and has_tiles(thing)):
        return np.asarray(core.context.comm.broadcast(thing.gather(), f"sharing {thing.name}"), np.float64)
    with core.reading() as stored:
        own = core.context.device.read(stored.buffer.view(owned_box(core.context.tile, core.kind)))
    return np.array(own, np.float64).reshape(tile_shape(thing))


def floats(what: str, values: Any) -> Floats:
    """A user's numbers, checked, as a new float64 array."""
    return np.array(numbers(what, on_host(values)), np.float64)


def fitted(what: str, values: Any, shape: tuple[int, ...]) -> Floats:
    """An option for an array of this shape: numbers that broadcast to it."""
    array = floats(what, values)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{what} must be one number, or an array of the shape {shape}; got {array.shape}.") from None


def checksum(arrays: Iterable[Floats]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(each).reshape(-1).view(np.uint8).data) for each in arrays]


def require_alike(context: Context, arrays: Iterable[Floats], complaint: str) -> None:
    """Raise the complaint on all ranks unless they have the same arrays. Collective."""
    if context.comm.size > 1 and len({*map(tuple, context.comm.allgather(checksum(arrays), "comparing inputs"))}) > 1:
        raise InputError(complaint)
