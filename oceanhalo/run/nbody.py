"""Running an N-body run file."""

import contextlib
from pathlib import Path

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, positive_number
from oceanhalo.models.particle_mesh import ParticleMesh
from oceanhalo.notices import say, switched_on
from oceanhalo.run.nbody_files import Files
from oceanhalo.run.nbody_plan import Plan
from oceanhalo.run.progress import progress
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
            say(
                f"{files.path} is finished"
                if standing == "finished"
                else f"resuming from {_where(model.a, model.steps)}"
            )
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


def _where(a: float, steps: int, _: float = 0.0) -> str:
    return f"a = {a:.4g}, z = {round(1 / a - 1, 9):.4g}, step {steps}"


def _loop(model: ParticleMesh, plan: Plan, files: Files | None, stopper: Stopper, shown: bool) -> bool:
    comm, every = model.domain._context.comm, plan.case.output and plan.case.output.checkpoint_every
    with progress(model.a, plan.edges[-1], shown, _where) as report:
        for edge in plan.edges[model.steps + 1 :]:
            model._step(edge)
            report(model.a, model.steps, 0.0)
            if files is None:
                continue
            files.record()
            model.domain.synchronize()  # with NCCL, before MPI is used
            reason = max(comm.allgather(stopper.reason(), "a run's step"))
            if edge < plan.edges[-1] and (reason or (every and model.steps % every == 0)):
                files.write_checkpoint()
                if reason:
                    if comm.rank == 0:
                        say(f"{reason} stopped the run at {_where(model.a, model.steps)}, with a checkpoint")
                    return False
    return True
