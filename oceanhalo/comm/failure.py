"""One failing rank ends the job, and a mistake that all ranks make is reported once."""

import contextlib
import faulthandler
import functools
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

from oceanhalo.comm import launcher, startup
from oceanhalo.errors import Error
from oceanhalo.notices import say

_GRACE_SECONDS = 3.0
_ABORT_SECONDS = 5.0


def end_job(message: str, status: int = 1) -> NoReturn:
    """Print the message, unless a lower rank fails too and prints first, and end every rank.

    The ranks cannot agree on who prints, since the others may be in any call. So rank 0 prints and aborts at once,
    and any other rank first waits a few seconds for that.
    """
    mpi, _ = startup.load_mpi()
    if mpi is not None and mpi.Is_finalized():
        say(message)
        sys.exit(status)
    if startup.world_size() > 1:
        wait_for_lower_ranks(mpi.COMM_WORLD.rank)
        abort(f"rank {mpi.COMM_WORLD.rank}: {message}", status)
    # Under the wrong launcher every copy fails alike.
    if launcher.size()[1] == 1 or launcher.rank() == 0:
        say(message)
    else:
        wait_for_lower_ranks(launcher.rank())
    sys.exit(status)


def wait_for_lower_ranks(rank: int) -> None:
    time.sleep(rank and _GRACE_SECONDS + 0.25 * math.log2(rank))


def last_words(message: str) -> None:
    """Print a message so that it is seen even if the job is killed next."""
    say(message)
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    time.sleep(0.2)  # the launcher drops output that it has not yet passed on


def abort(message: str, status: int = 1) -> NoReturn:
    last_words(message)
    # MPI_Abort may itself wait for a dead network. This timer needs no GIL, and starts even as Python exits.
    faulthandler.dump_traceback_later(_ABORT_SECONDS, exit=True, file=os.open(os.devnull, os.O_WRONLY))
    startup.load_mpi()[0].COMM_WORLD.Abort(status)
    os._exit(status)


def describe(error: BaseException) -> str:
    """Our own errors as their message and the user's line; all else with its traceback."""
    if not isinstance(error, Error):
        return f"{type(error).__name__}: {error}\n{''.join(traceback.format_exception(error)).rstrip()}"
    frames = traceback.walk_tb(error.__traceback__)
    scripts = [(f, line) for f, line in frames if f.f_globals.get("__package__") in (None, "")]
    users = [(f, line) for f, line in scripts if f.f_globals.get("__name__") not in sys.stdlib_module_names]
    where = f"\n  at {users[-1][0].f_code.co_filename}, line {users[-1][1]}" if users else ""
    return f"error: {error}{where}"


@functools.cache
def guard_job() -> None:
    sys.excepthook = functools.partial(_uncaught, sys.excepthook)


def _uncaught(
    previous: Callable[..., Any], kind: type[BaseException], error: BaseException, stack: TracebackType | None
) -> None:
    # Another exception before MPI starts is left to the launcher: starting MPI for it could block.
    if isinstance(error, Error) or (startup.has_started() and startup.world_size() > 1):
        end_job(describe(error), 130 if isinstance(error, KeyboardInterrupt) else 1)
    previous(kind, error, stack)
