"""Checkpoints: whole-grid arrays, so that any layout can read them, and the numbers of the clock."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm.communicator import Communicator
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.output import damage, hdf5
from oceanhalo.output.checksums import Extent, checksum_in_file
from oceanhalo.output.claim import Claim
from oceanhalo.output.drafts import shared_draft

REMEDY = "Put back a copy of it, or delete it to compute the run again."


def write(
    claim: Claim,
    comm: Communicator,
    fields: Mapping[str, Field],
    state: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
) -> None:
    """Fields, and rank 0's arrays, by their places. The last checkpoint stays until this one is whole. Collective."""

    def reserve(file: h5py.File) -> dict[str, h5py.Dataset]:
        file["state"] = np.bytes_(json.dumps(state))
        file.create_group("fields")
        file.update(arrays)
        return {place: hdf5.reserve(file, place, field.shape, _dtype(field)) for place, field in fields.items()}

    with shared_draft(comm, claim.checkpoint, "checkpoint", reserve, claim.require) as draft:
        for place, field in fields.items():
            hdf5.write_quantity(draft.writer, draft.path, draft.offsets[place], field, _dtype(field))


def _dtype(field: Field) -> np.dtype[Any]:
    return core_of(field).context.device.dtype


def size_of(field: Field) -> int:
    return hdf5.size_of([field.shape], _dtype(field))


def read_state(path: Path) -> dict[str, Any]:
    with hdf5.opened(path, "checkpoint", REMEDY) as file:
        return dict(json.loads(file["state"][()]))


def read_arrays(path: Path, places: Sequence[str]) -> list[NDArray[Any]]:
    if not places:
        return []
    with hdf5.opened(path, "checkpoint", REMEDY) as file:
        return [file[place][()] for place in places]


def require_same(stored: Mapping[str, Any], settings: Mapping[str, Any], path: Path) -> None:
    """Refuse to resume with other settings. A key that one side lacks is newer than the file, or a run file's."""
    for key, value in settings.items():
        if key in stored and stored[key] != value and json.dumps(stored[key]) != json.dumps(value):  # NaN is as NaN
            raise InputError(
                f"The run cannot resume: {key} is {value!r}, but {path} was made with {stored[key]!r}. "
                "Put it back, or start a new run with --overwrite (overwrite=True in Python)."
            )


def verify(path: Path, domain: Domain, state: Mapping[str, Any], group: str) -> None:
    """Check the fields where they lie in the file, so that a damaged one leaves the model as it was. Collective."""
    comm = core_of(domain).comm

    def extents() -> tuple[dict[str, Extent], bool]:
        with hdf5.opened(path, "checkpoint", REMEDY) as file:
            found = {}
            for name in state["checksums"]:
                if name not in domain:
                    raise InputError(
                        f"{path} has a field {name} that this model lacks. Make it before the run resumes."
                    )
                array = file[f"{group}fields/{name}"]
                found[name] = Extent(hdf5.offset_of(array, domain[name].shape, domain.dtype), array.size, array.dtype)
            return found, damage.SUMS not in file.attrs and domain.dtype == np.float32

    found, may_be_flushed = comm.on_root(extents, "reading a checkpoint")
    for name, extent in found.items():
        sums = (checksum_in_file(comm, path, extent, flush) for flush in sorted({False, may_be_flushed}))
        if state["checksums"][name] not in sums:
            raise InputError(f"Field {name} in {path} is damaged. {REMEDY}")


def restore(path: Path, domain: Domain, state: Mapping[str, Any], group: str) -> None:
    """Each rank reads its own tile. Collective."""
    with hdf5.opened(path, "checkpoint", REMEDY) as file:
        for name in sorted(state["checksums"]):
            domain[name].set(file[f"{group}fields/{name}"])
