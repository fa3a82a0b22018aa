"""Starting MPI, and refusing a launch that only looks parallel."""

import functools
import sys
from typing import Any

from oceanhalo.comm import launcher
from oceanhalo.errors import SetupError
from oceanhalo.notices import switched_on


@functools.cache
def load_mpi() -> tuple[Any, str]:
    """mpi4py's MPI module, started; or None, and why there is none."""
    if switched_on(launcher.SERIAL):
        return None, f"{launcher.SERIAL} is set"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        return None, str(error).splitlines()[0]
    if not MPI.Is_initialized():
        MPI.Init_thread()
    return MPI, ""


def has_started() -> bool:
    return "mpi4py.MPI" in sys.modules


def library_name() -> str:
    mpi, _ = load_mpi()
    if mpi is None:
        return "no MPI"
    name, version = mpi.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def world_size() -> int:
    mpi, _ = load_mpi()
    return 1 if mpi is None else int(mpi.COMM_WORLD.size)


def check_launch() -> None:
    mpi, why_none = load_mpi()
    variable, launched = launcher.size()
    if launched == 1 or world_size() > 1:
        return
    started = f"The launcher ({launcher.name()}) started {launched} processes ({variable}={launched}), but"
    opt_out = f"If independent copies are meant, set {launcher.SERIAL}=1."
    if mpi is None:
        raise SetupError(
            f"{started} no MPI library could be loaded ({why_none}). Load the cluster's MPI module, "
            f'or on a single machine install one with pip install "mpich>=5". {opt_out}'
        )
    raise SetupError(
        f"{started} {library_name()} sees each of them alone, so each would run the whole job. Use the mpirun "
        f"that belongs to this MPI, or under Slurm srun --mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI). {opt_out}"
    )
