"""Whether MPI is CUDA-aware, found without sending a device buffer, and the advice if the first one then fails."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from oceanhalo.comm import crash, failure
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.startup import library_name, load_mpi


class Support(NamedTuple):
    answer: bool | None
    """None where the library does not say."""
    reason: str


def agreed_support(comm: Communicator) -> Support:
    """The ranks' joint answer: no if any says no, else unknown if any does not say. Collective."""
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
        return _from_settings(on, "Cray MPICH", "MPICH_GPU_SUPPORT_ENABLED=1, and libmpi_gtl_cuda loaded")
    if "MVAPICH" in version:
        return _from_settings(
            _is_set("MV2_USE_CUDA") or _is_set("MVP_ENABLE_GPU"), "MVAPICH", "MV2_USE_CUDA=1 or MVP_ENABLE_GPU=1"
        )
    if "INTEL" in version.split("\n")[0]:
        on = _is_set("I_MPI_OFFLOAD") and os.environ.get("I_MPI_OFFLOAD_MODE") == "cuda"
        return _from_settings(on, "Intel MPI", "I_MPI_OFFLOAD=1 and I_MPI_OFFLOAD_MODE=cuda")
    return _from_query(mpi)


def _from_query(mpi: Any) -> Support:
    """The library's answer to MPIX_Query_cuda_support.

    Open MPI's yes can be wrong. Up to version 4 it is a constant of the build, and from 5 it means that the CUDA
    component has loaded. Neither asks UCX, which may carry the messages and may have been built without CUDA."""
    name, library = library_name(), ctypes.CDLL(mpi.__file__)
    query = getattr(library, "MPIX_Query_cuda_support", None)
    if query is None:
        return Support(None, f"{name} does not say whether it is CUDA-aware")
    if not query():
        return Support(False, f"{name} says that it is not CUDA-aware")
    vendor, version = mpi.get_vendor()
    if vendor != "Open MPI":
        return Support(True, f"{name} says that it is CUDA-aware")
    if version[0] >= 5:
        return Support(True, f"{name} has loaded its CUDA component, which says nothing of its UCX")
    with contextlib.suppress(ValueError):  # no such symbol
        if not ctypes.c_bool.in_dll(library, "opal_cuda_support"):
            return Support(None, f"{name} was built for CUDA, but its setting opal_cuda_support is off")
    return Support(True, f"{name} was built for CUDA, which says nothing of its UCX")


@contextlib.contextmanager
def on_trial() -> Iterator[None]:
    """For a block that gives MPI device buffers for the first time. If that crashes or fails, advise staging."""
    mpi, _ = load_mpi()
    rank = mpi.COMM_WORLD.rank

    def advise(how: str) -> None:
        failure.last_words(
            f"rank {rank}: MPI {how} in its first exchange of a device buffer, so it or its UCX may not be CUDA-aware "
            'after all. Run with --transport staged, or in a script with transport="staged".'
        )

    with crash.reported(lambda signal: advise(f"crashed ({signal})")):
        try:
            yield
        except mpi.Exception:
            advise("failed")
            raise


def _is_set(name: str) -> bool:
    return os.environ.get(name) == "1"


def _from_settings(on: bool, library: str, needs: str) -> Support:
    return Support(on, f"{library} is CUDA-aware with {needs}, which is {'' if on else 'not '}the case")
