"""An HDF5 file is written as a draft under another name, and published once it is whole."""

import contextlib
import glob
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import h5py

from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.parallel_file import ParallelFile
from oceanhalo.errors import Error
from oceanhalo.files import refusal
from oceanhalo.output import hdf5

_DRAFT_DIGITS = 8


def new_draft(path: Path) -> Path:
    """A name for the file until it is whole, which no other job can be writing to."""
    remove_drafts(path)
    return path.with_name(f"{path.name}.{uuid.uuid4().hex[:_DRAFT_DIGITS]}.part")


def remove_drafts(path: Path) -> None:
    """Delete the drafts that killed jobs have left."""
    named = path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * _DRAFT_DIGITS}.part")
    with contextlib.suppress(OSError):
        for draft in (*named, path.with_name(f"{path.name}.part")):
            draft.unlink(missing_ok=True)


class Draft(NamedTuple):
    writer: ParallelFile
    path: Path
    offsets: dict[str, int]
    """Where each reserved array begins, in bytes."""


@contextlib.contextmanager
def shared_draft(
    comm: Communicator,
    path: Path,
    kind: str,
    reserve: Callable[[h5py.File], Mapping[str, h5py.Dataset]],
    require: Callable[[], None],
) -> Iterator[Draft]:
    """Rank 0 reserves the arrays, and all ranks fill them in the block. If that ends well, it is published. Collective.

    A file that is there already stays until then, and for good if `require` raises.
    """

    def offsets() -> dict[str, int]:
        with hdf5.new_file(draft, kind) as file:
            return {name: array.id.get_offset() for name, array in reserve(file).items()}

    draft = comm.on_root(lambda: new_draft(path), what := f"writing {path.name}")
    try:
        found, writer = comm.on_root(offsets, what), ParallelFile(comm, require)
        yield Draft(writer, draft, found)
        writer.sync(draft)
        comm.on_root(lambda: publish(draft, path, require), what)
    except Error:
        comm.on_root(lambda: draft.unlink(missing_ok=True), what)
        raise


def publish(draft: Path, path: Path, require: Callable[[], None]) -> None:
    """Put the draft in the file's place, in one step and for good, unless `require` raises at the last moment."""
    try:
        with open(draft, "r+b") as file:
            os.fsync(file.fileno())
        require()
        draft.replace(path)
    except OSError as error:
        raise refusal(path, error) from error
    finally:
        draft.unlink(missing_ok=True)
