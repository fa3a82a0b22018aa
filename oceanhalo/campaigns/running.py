"""Writing a campaign's scripts, and starting the jobs that are still missing."""

import contextlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence

from oceanhalo.campaigns import slurm
from oceanhalo.campaigns.campaign import Campaign, flag_words
from oceanhalo.campaigns.folder import JobFiles, Manifest, read_manifest, shapes_in
from oceanhalo.campaigns.script import script
from oceanhalo.devices.cache import locked
from oceanhalo.errors import InputError, SetupError, one_of
from oceanhalo.files import refusal, write_whole

SCHEDULERS = ("auto", "slurm", "none")
# Open MPI would refuse more ranks than cores, where MPICH runs them. The report flags it.
_OVERSUBSCRIBE = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
Say = Callable[[str], None]


def carry_out(campaign: Campaign, submit: bool, scheduler: str, say: Say) -> None:
    """Write the scripts, and with `submit` start the missing jobs. One that fails raises only after all are tried."""
    one_of("--scheduler", scheduler, SCHEDULERS)
    scripts = {JobFiles(campaign.folder.absolute(), shape): script(campaign, shape) for shape in campaign.shapes}
    try:
        campaign.folder.mkdir(parents=True, exist_ok=True)
        with locked(campaign.folder / ".lock"):  # so that two commands at once do not start a job twice
            _manifest(campaign, scheduler).write(campaign.folder)
            missing = _write(campaign, scripts, say)
            failed = _start(campaign, missing, scheduler, say) if submit and missing else []
    except OSError as error:
        raise refusal(campaign.folder, error) from error
    if failed:
        raise SetupError(f"{_names(failed)} failed, as said above. Mend that; the same command then does the rest.")
    if missing and not submit:
        say(f"Wrote {len(scripts)} script(s) in {campaign.folder}. Add --submit to run {_names(missing)}.")
    else:
        say(f"For the table: oceanhalo report {shlex.quote(str(campaign.folder))}")


def _names(jobs: Sequence[JobFiles]) -> str:
    return ", ".join(str(job.shape) for job in jobs)


def _write(campaign: Campaign, scripts: dict[JobFiles, str], say: Say) -> list[JobFiles]:
    """Write the scripts, and return the jobs that lack a repeat."""
    missing = []
    for job, text in scripts.items():
        job.results.mkdir(exist_ok=True)
        write_whole(job.script, text)
        if job.missing(campaign.repeats):
            missing.append(job)
        else:
            say(f"{job.shape}: done already")
    return missing


def _manifest(campaign: Campaign, scheduler: str) -> Manifest:
    """The updated manifest. Shapes and repeats may be added, but the flags are fixed once a job is queued or done."""
    flags, before = flag_words(dict(sorted(campaign.flags.items()))), read_manifest(campaign.folder)
    jobs = [JobFiles(campaign.folder.absolute(), shape) for shape in shapes_in(campaign.folder)]
    repeats = dict.fromkeys(campaign.shapes, campaign.repeats)
    if before is not None and before.flags == flags:
        repeats = {job.shape: before.repeats[job.shape] for job in jobs if job.shape in before.repeats} | repeats
    elif before is not None:
        if any(job.records() for job in jobs) or _in_queue(campaign, jobs, scheduler):
            raise InputError(
                f"{campaign.folder} holds a campaign with the flags [{shlex.join(before.flags)}], not "
                f"[{shlex.join(flags)}]. Give the same flags to go on with it, or another --out."
            )
        for job in jobs:  # their scripts and failures belong to the old flags
            job.script.unlink(missing_ok=True)
            job.clear()
    return Manifest(flags, "weak" if campaign.settings.weak else "strong", campaign.settings.size, repeats)


def _in_queue(campaign: Campaign, jobs: Sequence[JobFiles], scheduler: str) -> dict[JobFiles, str]:
    """The jobs in Slurm's queue, with their IDs. One that was submitted by hand is found by its script's path."""
    unended = [job for job in jobs if job.may_be_queued()]
    try:
        queue = slurm.queue(campaign.site.clusters) if unended or scheduler != "none" else {}
    except SetupError as error:
        if unended:
            raise SetupError(
                f"There is no telling whether {_names(unended)} is still in the queue ({error}). Try again; "
                "or, if it is not, delete the file named submitted in its folder."
            ) from None
        queue = {}
    by_script = {os.path.realpath(path): id for id, path in queue.items()}
    ids = {job: by_script.get(os.path.realpath(job.script), job.submitted()) for job in jobs}
    return {job: id for job, id in ids.items() if id is not None and id in queue}


def _start(campaign: Campaign, jobs: list[JobFiles], scheduler: str, say: Say) -> list[JobFiles]:
    """Submit the jobs or run them here, and return those that failed."""
    queued = _in_queue(campaign, jobs, scheduler)
    for job, id in queued.items():
        say(f"{job.shape}: already in the queue, as job {id}")
    jobs = [job for job in jobs if job not in queued]
    if scheduler != "none" and shutil.which("sbatch"):
        with contextlib.suppress(slurm.NoCluster):
            return _submit(jobs, say)
    if scheduler == "slurm":
        raise SetupError("There is no Slurm cluster here. Run this on a login node, or use --scheduler none.")
    say("No scheduler, so the jobs run on this machine, one after another.")
    return _run_here(campaign, jobs, say)


def _submit(jobs: list[JobFiles], say: Say) -> list[JobFiles]:
    failed = []
    for job in jobs:
        job.clear()
        try:
            job.note_submitted(slurm.submit(job.script))
            say(f"{job.shape}: submitted as job {job.submitted()}")
        except slurm.NoCluster:
            raise
        except SetupError as error:
            job.note_refused(str(error))
            say(f"{job.shape}: refused: {error}")
            failed.append(job)
    return failed


def _run_here(campaign: Campaign, jobs: list[JobFiles], say: Say) -> list[JobFiles]:
    if left_out := [job for job in jobs if job.shape.nodes > 1]:
        say(f"Left out, since they need more than one node: {_names(left_out)}")
    scripts = {job: script(campaign, job.shape, here=True) for job in jobs if job not in left_out}
    failed = []
    for job, text in scripts.items():
        say(f"{job.shape}: running {len(job.missing(campaign.repeats))} repeat(s)")
        job.clear()
        with open(job.log("local"), "w") as log:
            env = _OVERSUBSCRIBE | dict(os.environ)
            done = subprocess.run(["bash", "-c", text], stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        if done.returncode:
            say(f"{job.shape}: failed with {job.failure() or f'exit status {done.returncode}'}")
            failed.append(job)
    return failed
