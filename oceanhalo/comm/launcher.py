"""What the launcher's environment says of this process, which is known before MPI starts."""

import os

from oceanhalo.notices import switched_on

SERIAL = "OCEANHALO_SERIAL"
"""Set to 1, a process runs by itself with no MPI, even where it inherits a rank's environment."""

# Slurm's come last, and SLURM_NTASKS not at all: a batch shell has some of them too.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_LOCAL_RANKS = (
    *("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID"),
    "SLURM_LOCALID",
)


def _first(names: tuple[str, ...]) -> tuple[str, int] | None:
    if switched_on(SERIAL):
        return None
    return next(((name, int(os.environ[name])) for name in names if os.environ.get(name, "").isdigit()), None)


def size() -> tuple[str, int]:
    """The variable that gives the number of ranks, and that number."""
    return _first(_SIZES) or ("", 1)


def rank() -> int:
    return (_first(_RANKS) or ("", 0))[1]


def local_rank() -> int | None:
    name, number = _first(_LOCAL_RANKS) or ("", None)
    return None if name == "SLURM_LOCALID" and not _is_srun() else number


def _is_srun() -> bool:
    """Whether srun itself started the ranks. Its PMI sets PMI_SIZE too, and an mpirun may use it for its daemons."""
    own_launcher = _first(("OMPI_COMM_WORLD_SIZE", *_LOCAL_RANKS[:-1]))
    return own_launcher is None and _first(("SLURM_STEP_NUM_TASKS",)) == ("SLURM_STEP_NUM_TASKS", size()[1])


def local_size() -> int:
    """The job's ranks on this host, whatever communicators they are in."""
    return (_first(("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")) or ("", 1))[1]


def name() -> str:
    if _is_srun():
        return "srun"
    names = {"OMPI_COMM_WORLD_SIZE": "Open MPI's mpirun", "SLURM_STEP_NUM_TASKS": "srun", "": "none"}
    return names.get(size()[0], "MPICH's mpirun" if "MPI_LOCALRANKID" in os.environ else "a PMI launcher")
