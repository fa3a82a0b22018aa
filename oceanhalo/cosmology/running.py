"""Running an N-body run file."""

import contextlib
import time
from pathlib import Path

from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.cosmology.recorder import Files
from oceanhalo.cosmology.timetable import Plan
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, positive_number
from oceanhalo.notices import say, switched_on
from oceanhalo.run.stopping import Stopper


def run(plan: Plan, folder: Path, domain: Domain, resume: bool, overwrite: bool, walltime: float | None) -> bool:
    """False if a signal or the wall time stopped the run first. Collective."""
    case, shown = plan.case, domain.rank == 0 and not switched_on("OCEANHALO_QUIET")
    if resume and overwrite:
        raise InputError("A run either resumes or overwrites. Ask for one of them.")
    if case.output is None and (resume or walltime):
        raise InputError("With no [output] table there is no checkpoint to stop at or resume from. Add one.")
    stopper = Stopper(None if walltime is None else positive_number("walltime", walltime))
    model = ParticleMesh(domain, plan.cosmology, gradient=case.model.gradient, mesh=case.model.mesh)
    if case.output is None:
        _start(model, plan)
        return _loop(model, plan, None, stopper, shown)
    files = Files(model, plan, folder / Path(case.output.path).expanduser())
    with stopper.listening(), files.locked():
        standing = files.standing(resume, overwrite)
        if standing == "new":
            _start(model, plan)
            files.begin(overwrite)
        elif standing == "stopped":
            files.resume()
        if shown and standing != "new":
            say(f"{files.path} is finished" if standing == "finished" else f"resuming from {_where(model)}")
        return standing == "finished" or _loop(model, plan, files, stopper, shown)


def _start(model: ParticleMesh, plan: Plan) -> None:
    start, delta = plan.case.initial, None
    with contextlib.ExitStack() as stack:
        if start.delta is not None:
            from oceanhalo.run import input_file  # xarray is slow to import

            with model.domain._context.comm.together("opening the input files"):
                delta = stack.enter_context(input_file.opened(start.delta, "delta", plan.grid, "xyz"))
        model.start(
            plan.edges[0], delta=delta, seed=start.seed, order=start.order, fixed_amplitude=start.fixed_amplitude
        )


def _where(model: ParticleMesh) -> str:
    return f"a = {model.a:.4g}, z = {round(1 / model.a - 1, 9):.4g}"


def _loop(model: ParticleMesh, plan: Plan, files: Files | None, stopper: Stopper, shown: bool) -> bool:
    """The steps are few and long, so each gets a line."""
    comm, every = model.domain._context.comm, plan.case.output and plan.case.output.checkpoint_every
    for edge in plan.edges[model.steps + 1 :]:
        began = time.monotonic()
        model._step(edge)
        if shown:
            say(f"step {model.steps} of {len(plan.edges) - 1}: {_where(model)}, in {time.monotonic() - began:.3g} s")
        if files is None:
            continue
        files.record()
        model.domain.synchronize()  # with NCCL, before MPI is used
        reason = max(comm.allgather(stopper.reason(), "a run's step"))
        if edge == plan.edges[-1] or not (reason or (every and model.steps % every == 0)):
            continue
        files.write_checkpoint()
        if reason:
            if comm.rank == 0:
                say(f"{reason} stopped the run at {_where(model)}, with a checkpoint")
            return False
    return True
