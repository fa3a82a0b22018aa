"""Starting MPI, and refusing a launch that only looks parallel."""

import contextlib
import functools
import os
import subprocess
import sys
from typing import Any

from oceanhalo.comm import launcher, start_watcher
from oceanhalo.comm.limits import limits
from oceanhalo.errors import InputError, SetupError
from oceanhalo.notices import switched_on

_CROSSED = "the library is MPICH, which cannot start under Open MPI's launcher"


@functools.cache
def load_mpi() -> tuple[Any, str]:
    """mpi4py's MPI module, started; or None, and why there is none."""
    if switched_on(launcher.SERIAL):
        return None, f"{launcher.SERIAL} is set"
    try:
        import mpi4py

        if not has_started():
            _set_defaults(mpi4py.rc)
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        return None, str(error).splitlines()[0]
    if not MPI.Is_initialized():
        if _would_abort(MPI):
            return None, _CROSSED
        if launcher.name() == "srun":
            _avoid_long_addresses()
        with _oh_watched():
            _initialise(MPI, mpi4py.rc)
    return MPI, ""


def _set_defaults(rc: Any) -> None:
    """What a script has chosen stays. mpi4py then puts its MPI4PY_RC_* variables over these as it loads MPI."""
    rc.initialize = False  # to look at the library first
    rc.thread_level = _thread_level(rc)
    if rc.finalize is None:
        rc.finalize = True


def _thread_level(rc: Any) -> str:
    """Serialized is enough, and at mpi4py's default, multiple, Open MPI drops a UCX that was built without threads.
    That default belongs to the class, so only a choice is in `vars`."""
    return str(vars(rc).get("thread_level", "serialized"))


def _initialise(mpi: Any, rc: Any) -> None:
    if rc.threads in (False, "no"):
        mpi.Init()
    else:  # mpi4py has warned of a level that it does not know
        mpi.Init_thread(thread_levels(mpi).get(_thread_level(rc), mpi.THREAD_SERIALIZED))


def thread_levels(mpi: Any) -> dict[str, int]:
    return {name: getattr(mpi, f"THREAD_{name.upper()}") for name in ("single", "funneled", "serialized", "multiple")}


def _avoid_long_addresses() -> None:
    """The mpich wheel's default, UCX, sends 4 KiB for an address, most of it stray memory. Now and then a part of it
    overflows the line that Slurm's PMI reads, and the start crashes or hangs. Its libfabric sends a few bytes."""
    from oceanhalo.comm import wheels  # slow to import

    if wheels.wheel_of(wheels.loaded_path()) == "mpich":
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")


def _oh_watched() -> contextlib.AbstractContextManager[object]:
    """The limits on waits, for MPI's start."""
    if launcher.size()[1] > 1 and launcher.rank() == 0:
        # The other ranks are waiting, so nothing may stop the start. A bad limit comes up again on all of them.
        with contextlib.suppress(InputError, OSError):
            arguments = (start_watcher.__file__, os.getpid(), limits().warn, limits().end)
            return subprocess.Popen([sys.executable, "-IS", *map(str, arguments)], stdin=subprocess.PIPE)
    return contextlib.nullcontext()


def _would_abort(mpi: Any) -> bool:
    """Open MPI's launcher speaks PMIx, and an MPICH that is built without it dies inside MPI_Init."""
    under_open_mpi = launcher.size()[0] == "OMPI_COMM_WORLD_SIZE"
    return under_open_mpi and mpi.get_vendor()[0] == "MPICH" and "with-pmix" not in mpi.Get_library_version()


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
    if (launched == 1 or world_size() > 1) and why_none != _CROSSED:
        return
    started = f"The launcher ({launcher.name()}) started {launched} processes ({variable}={launched}), but"
    opt_out = f"If independent copies are meant, set {launcher.SERIAL}=1."
    if mpi is None and why_none != _CROSSED:
        raise SetupError(
            f"{started} no MPI library could be loaded ({why_none}). Load the cluster's MPI module, "
            f'or on a single machine install one with pip install "mpich>=5". {opt_out}'
        )
    problem = why_none or f"{library_name()} sees each of them alone, so each would run the whole job"
    raise SetupError(
        f"{started} {problem}. Use the mpirun that belongs to this MPI, or under Slurm srun --mpi=pmi2 (MPICH) "
        f"or --mpi=pmix (Open MPI). {opt_out}"
    )
