"""What a run costs besides its steps: [mpirun -n 2] python -m benchmarks.output"""

import itertools
import math
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import oceanhalo as oh
from benchmarks.costs import medians
from oceanhalo.comm.communicator import communicator
from oceanhalo.devices.host import peak_bytes
from oceanhalo.diffusion.benchmarks import Heat
from oceanhalo.ocean.benchmarks import Jet
from oceanhalo.output.claim import Claim
from oceanhalo.output.frames import Frames
from oceanhalo.run.benchmark import ModelCase

CELLS, READ_CELLS, FRAMES = (4096, 2048), (2048, 2048), 11
GAUGES, ROWS = 50, 10_000


def growth(comm, action):
    """How far the action raises a rank's memory at its peak, on the rank where that is most. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # forget the earlier peak
    before = peak_bytes()
    action()
    return max(comm.allgather(peak_bytes() - before, "peaks"))


def writing(comm, folder, claim):
    domain = oh.Domain(ModelCase.grid(CELLS), device="cpu")
    field = domain.field("T", lambda x, y: x + y)
    frames = Frames(claim, domain, {"T": field}, [], {"": {}}, domain.dtype, 1)
    began = time.perf_counter()
    to_lay_out = growth(comm, lambda: frames.create(FRAMES))
    laying_out = (time.perf_counter() - began) / FRAMES
    tiles = (to_lay_out + growth(comm, lambda: frames.write(0, 0.0, {}))) / field.interior.nbytes
    whole, ours, theirs = np.ones(CELLS[::-1]), itertools.count(), itertools.count()

    def plain():
        with h5py.File(folder / "plain.h5", "a") as file:
            file[str(next(theirs))] = whole

    times = medians({"ours": lambda: frames.write(next(ours), 0.0, {}), "plain": lambda: comm.on_root(plain, "h5py")})
    return (
        f"a frame of {whole.nbytes >> 20} MiB: {times['ours'] * 1e3:.0f} ms, {times['plain'] / times['ours']:.2f} "
        f"times h5py's speed; laying it out, {laying_out * 1e3:.0f} ms; memory grew by {tiles:.2f} tiles"
    )


def reading(comm, folder, frames):
    def simulation():
        case = Heat(oh.Domain(ModelCase.grid(READ_CELLS), device="cpu"))
        case.reset()
        case.advance(1)  # the stepper's spare array is no part of a resume
        output = oh.Output(path, every=case.dt, resume=True)
        return oh.Simulation(case.model, dt=case.dt, output=output, progress=False), frames * case.dt

    path, frame_bytes = folder / f"{frames}.h5", 8 * math.prod(READ_CELLS)
    first, end = simulation()
    first.run(end)
    second, _ = simulation()
    resuming = growth(comm, lambda: second.run(end)) / (frame_bytes / comm.size)
    inspecting = growth(comm, lambda: comm.on_root(lambda: oh.inspect(path), "inspect")) / frame_bytes
    return f"with {frames} frames memory grew by {resuming:.2f} tiles to resume, and {inspecting:.2f} frames to inspect"


def gauging(comm, folder):
    """50 gauges, with a row at each step and a checkpoint at every 100th."""

    def run(rows):
        model = oh.Diffusion(oh.Domain(ModelCase.grid((64, 32)), device="cpu", threads=1))
        model.set(T=lambda x: np.sin(x))
        places = np.linspace(*model.domain.grid.x.bounds, GAUGES)
        gauges = {str(number): (x, model.domain.grid.y.centres[0]) for number, x in enumerate(places)}
        times = {"every": rows, "gauge_every": 1, "checkpoint_every": 100}
        output = oh.Output(folder / "gauged.h5", gauges=gauges, overwrite=True, **times)
        began = time.process_time()
        oh.Simulation(model, dt=1, output=output, progress=False).run(rows)
        return time.process_time() - began

    run(100)
    short, long = run(ROWS // 10), []
    memory = growth(comm, lambda: long.append(run(ROWS))) / (8 * ROWS * GAUGES)
    return (
        f"{ROWS:,} rows of gauges take {long[0]:.1f} s of CPU, {long[0] / short:.1f} times as long as a tenth of them; "
        f"memory grew by {memory:.2f} times their data"
    )


def looping(comm):
    case = Jet(oh.Domain(ModelCase.grid((2048, 512)), device="cpu", threads=1))
    case.reset()
    model, simulation = case.model, oh.Simulation(case.model, progress=False)

    def per_step(action):
        steps, began = model.steps, time.perf_counter()
        action()
        comm.barrier("the end of a turn")
        return (time.perf_counter() - began) / (model.steps - steps)

    turns = (lambda: simulation.run(model.time + 480 * case.dt), lambda: case.advance(480))
    ratios = [per_step(turns[0]) / per_step(turns[1]) for _ in range(11)][2:]
    return f"a step in Simulation.run takes {np.median(ratios):.3f} times as long as in advance"


if __name__ == "__main__":
    comm = communicator()
    with tempfile.TemporaryDirectory(dir=".") as own:
        folder = Path(comm.broadcast(own, "choosing a folder"))
        claim = Claim(comm, folder / "ours.h5")
        with claim.held():
            lines = [writing(comm, folder, claim)]
        lines += [reading(comm, folder, 3), reading(comm, folder, 30), gauging(comm, folder), looping(comm)]
    if comm.rank == 0:
        print(f"{comm.size} rank(s):", *lines, sep="\n  ")
