"""Whether the MPI library takes device buffers, found without sending one."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.startup import library_name, load_mpi


class Support(NamedTuple):
    answer: bool | None
    """None where the library does not say."""
    reason: str


def agreed_support(comm: Communicator) -> Support:
    """The least hopeful of the ranks' answers. Collective."""
    answers = comm.allgather(cuda_support(), "asking whether MPI is CUDA-aware")
    return min(answers, key=lambda each: (False, None, True).index(each.answer))


def cuda_support() -> Support:
    mpi, _ = load_mpi()
    if mpi is None:
        return Support(None, "there is no MPI")
    version = mpi.Get_library_version().upper()
    if "CRAY MPICH" in version:
        maps = Path("/proc/self/maps").read_text()
        on = _is_set("MPICH_GPU_SUPPORT_ENABLED") and "libmpi_gtl_cuda" in maps
        return _told(on, "Cray MPICH", "MPICH_GPU_SUPPORT_ENABLED=1, and libmpi_gtl_cuda loaded")
    if "MVAPICH" in version:
        return _told(
            _is_set("MV2_USE_CUDA") or _is_set("MVP_ENABLE_GPU"), "MVAPICH", "MV2_USE_CUDA=1 or MVP_ENABLE_GPU=1"
        )
    if "INTEL" in version.split("\n")[0]:
        on = _is_set("I_MPI_OFFLOAD") and os.environ.get("I_MPI_OFFLOAD_MODE") == "cuda"
        return _told(on, "Intel MPI", "I_MPI_OFFLOAD=1 and I_MPI_OFFLOAD_MODE=cuda")
    query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
    if query is None:
        return Support(None, f"{library_name()} does not say whether it is CUDA-aware")
    on = bool(query())
    return Support(on, f"{library_name()} says that it is {'' if on else 'not '}CUDA-aware")


def _is_set(name: str) -> bool:
    return os.environ.get(name) == "1"


def _told(on: bool, library: str, needs: str) -> Support:
    return Support(on, f"{library} is CUDA-aware with {needs}, which is {'' if on else 'not '}the case")
