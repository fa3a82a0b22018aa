"""Laying out an HDF5 file whose arrays are then filled by their byte offsets.

The arrays are contiguous, and HDF5 never touches the file again. So a kill cannot damage its structure, and no
reader's lock can get in a writer's way.
"""

import contextlib
import functools
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oceanhalo.comm.parallel_file import ParallelFile, Part, write_at
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.values import whole_shape
from oceanhalo.errors import InputError, SetupError
from oceanhalo.files import refusal
from oceanhalo.grid.box import strided_shape
from oceanhalo.grid.grid import Grid

FORMAT_VERSION = 1


def draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


@contextlib.contextmanager
def new_file(path: Path, kind: str) -> Iterator[h5py.File]:
    try:
        path.unlink(missing_ok=True)
        with h5py.File(path, "w", locking=False) as file:
            describe(file, {"oceanhalo_file": kind, "format_version": FORMAT_VERSION})
            yield file
    except (OSError, RuntimeError) as error:
        with contextlib.suppress(OSError):
            path.unlink(missing_ok=True)
        raise refusal(path, error) from error


def describe(thing: Any, attributes: Mapping[str, Any]) -> None:
    """Text is stored at a fixed length, which netCDF reads as a plain text attribute."""
    for name, value in attributes.items():
        if isinstance(value, str):
            encoded = value.encode() or b" "
            thing.attrs.create(name, encoded, dtype=h5py.string_dtype("utf-8", len(encoded)))
        else:
            thing.attrs[name] = value


def reserve(file: h5py.File, name: str, shape: tuple[int, ...], dtype: Any) -> h5py.Dataset:
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(name, shape, dtype, dcpl=options, fill_time="never")


def variable(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: Any, attributes: Mapping[str, Any]
) -> h5py.Dataset:
    array = reserve(group, name, shape, dtype)
    describe(array, {"_FillValue": np.array([math.nan], dtype), **attributes})
    return array


def axis_attributes(grid: Grid, axis: str) -> dict[str, str]:
    if grid.radius is None or axis == "z":
        return {"units": "m"} | ({"positive": "up"} if axis == "z" else {})
    toward, name = ("east", "longitude") if axis == "x" else ("north", "latitude")
    return {"units": f"degrees_{toward}", "standard_name": name}


def fill_with_nan(path: Path, arrays: Mapping[int, tuple[int, np.dtype[Any]]]) -> None:
    """For each offset, the entries and their type. Writing it all now also finds a full disk now."""
    with open(path, "r+b", buffering=0) as file:
        for offset, (entries, dtype) in arrays.items():
            block = np.full(min(entries, 2**17), np.nan, dtype)
            for start in range(0, entries, len(block)):
                write_at(file.fileno(), offset + start * dtype.itemsize, block[: entries - start])


def require_space(path: Path, size: int) -> None:
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise SetupError(
            f"{path} and its checkpoints need {size / 2**20:,.0f} MiB, but {free / 2**20:,.0f} MiB are free. "
            "Make room, or write fewer frames or fields, in float32, or with a stride."
        )


def publish(path: Path) -> None:
    """Put the draft in the file's place, in one step and for good."""
    try:
        with open(draft_of(path), "r+b") as file:
            os.fsync(file.fileno())
        draft_of(path).replace(path)
    except OSError as error:
        raise refusal(path, error) from error


def write_quantity(
    writer: ParallelFile, path: Path, offset: int, quantity: Quantity, dtype: Any, stride: int = 1
) -> None:
    """Every stride-th entry. Collective."""
    context = quantity._context
    box, shape = quantity._strided_box(context.tile, stride), whole_shape(context.grid, quantity._kind)
    with quantity._held() as buffer:
        values = functools.partial(quantity._read_strided, buffer, stride=stride)
        writer.write(path, Part(offset, strided_shape(shape, stride), np.dtype(dtype), box, values))


@contextlib.contextmanager
def opened(path: Path, kind: str) -> Iterator[h5py.File]:
    """One of our own files, to read. Through a Python file, which takes no lock and minds none."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(h5py.File(stack.enter_context(open(path, "rb")), "r"))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else "it is not HDF5"
            reason = "it is cut short" if "truncated file" in str(error) else reason
            raise InputError(f"{path} cannot be read: {reason}. Name a whole {kind} file of oceanhalo's.") from error
        found = text(file.attrs.get("oceanhalo_file", ""))
        if found != kind:
            what = f"an oceanhalo {found}" if found else "an HDF5 file that oceanhalo did not write"
            raise InputError(f"{path} is {what}. Name a run's {kind} file.")
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {file.attrs['format_version']}, and this oceanhalo reads up to "
                f"{FORMAT_VERSION}. Upgrade oceanhalo."
            )
        yield file


def text(attribute: Any) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute)


def size_of(shapes: list[tuple[int, ...]], dtype: Any) -> int:
    return int(sum(map(math.prod, shapes)) * np.dtype(dtype).itemsize)
