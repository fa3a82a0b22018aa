"""Checkpoints: whole-grid arrays, so that any layout can read them, and the numbers of the clock."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.comm.parallel_file import ParallelFile
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.errors import InputError
from oceanhalo.output import damage, hdf5
from oceanhalo.output.checksums import Extent, checksum_in_file
from oceanhalo.output.claim import Claim

REMEDY = "Put back a copy of it, or delete it to compute the run again."


def path_beside(output: Path) -> Path:
    return output.with_name(f"{output.stem}.checkpoint{output.suffix}")


def write(claim: Claim, domain: Domain, fields: Mapping[str, Field], state: Mapping[str, Any]) -> None:
    """The last checkpoint stays until this one is whole. Collective."""
    comm, path = domain._context.comm, path_beside(claim.path)

    def lay_out() -> dict[str, int]:
        with hdf5.new_file(draft, "checkpoint") as file:
            file["state"] = np.bytes_(json.dumps(state))
            group = file.create_group("fields")
            return {
                name: hdf5.reserve(group, name, f.shape, domain.dtype).id.get_offset() for name, f in fields.items()
            }

    with hdf5.shared_draft(comm, path, claim.require) as draft:
        offsets, writer = comm.on_root(lay_out, "writing a checkpoint"), ParallelFile(comm, claim.require)
        for name, field in fields.items():
            hdf5.write_quantity(writer, draft, offsets[name], field, domain.dtype)
        writer.sync(draft)


def read_state(path: Path) -> dict[str, Any]:
    with hdf5.opened(path, "checkpoint", REMEDY) as file:
        return dict(json.loads(file["state"][()]))


def verify(path: Path, domain: Domain, state: Mapping[str, Any]) -> None:
    """In the file, so that a damaged one leaves the model as it was. Collective."""
    comm = domain._context.comm

    def extents() -> tuple[dict[str, Extent], bool]:
        with hdf5.opened(path, "checkpoint", REMEDY) as file:
            found = {}
            for name in state["checksums"]:
                if name not in domain:
                    raise InputError(
                        f"{path} has a field {name} that this model lacks. Make it before the run resumes."
                    )
                array = file["fields"][name]
                found[name] = Extent(hdf5.offset_of(array, domain[name].shape, domain.dtype), array.size, array.dtype)
            return found, damage.SUMS not in file.attrs and domain.dtype == np.float32

    found, may_be_flushed = comm.on_root(extents, "reading a checkpoint")
    for name, extent in found.items():
        ways = (False, True) if may_be_flushed else (False,)
        if not any(checksum_in_file(comm, path, extent, flush) == state["checksums"][name] for flush in ways):
            raise InputError(f"Field {name} in {path} is damaged. {REMEDY}")


def restore(path: Path, domain: Domain, state: Mapping[str, Any]) -> None:
    """Each rank reads its own tile. Collective."""
    with hdf5.opened(path, "checkpoint", REMEDY) as file:
        for name in sorted(state["checksums"]):
            domain[name].set(file["fields"][name])
