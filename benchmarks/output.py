"""What a run costs besides its steps: [mpirun -n 2] python -m benchmarks.output"""

import itertools
import shutil
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import oceanhalo as oh
from benchmarks.costs import medians
from oceanhalo.bench import cases
from oceanhalo.comm.communicator import communicator
from oceanhalo.devices.host import peak_bytes
from oceanhalo.output.frames import Frames

CELLS, FRAMES = (4096, 2048), 11


def writing(comm, folder):
    domain = oh.Domain(cases.channel(CELLS), device="cpu")
    field = domain.field("T", lambda x, y: x + y)
    frames = Frames(folder / "ours.h5", domain, {"T": field}, [], {"": {}}, domain.dtype, 1)
    before, began = peak_bytes(), time.perf_counter()
    frames.lay_out(FRAMES)
    laying_out = (time.perf_counter() - began) / FRAMES
    frames.write(0, 0.0, {})
    growth = max(comm.allgather(peak_bytes() - before, "peaks")) / field.interior.nbytes
    whole, ours, theirs = np.ones(CELLS[::-1]), itertools.count(), itertools.count()

    def plain():
        with h5py.File(folder / "plain.h5", "a") as file:
            file[str(next(theirs))] = whole

    times = medians({"ours": lambda: frames.write(next(ours), 0.0, {}), "plain": lambda: comm.on_root(plain, "h5py")})
    return (
        f"a frame of {whole.nbytes >> 20} MiB: {times['ours'] * 1e3:.0f} ms, {times['plain'] / times['ours']:.2f} "
        f"times h5py's speed; laying it out, {laying_out * 1e3:.0f} ms; memory grew by {growth:.2f} tiles"
    )


def looping():
    case = cases.jet(oh.Domain(cases.channel((2048, 512)), device="cpu", threads=1))
    case.reset()
    model, simulation = case.model, oh.Simulation(case.model, progress=False)
    times = {}

    def run():
        steps, began = model.steps, time.perf_counter()
        simulation.run(model.time + 480 * case.dt)
        times.setdefault("run", []).append((time.perf_counter() - began) / (model.steps - steps))

    advance = medians({"run": run, "advance": lambda: case.advance(480)})["advance"] / 480
    return f"a step in Simulation.run takes {np.median(times['run'][2:]) / advance:.3f} times as long as in advance"


if __name__ == "__main__":
    comm = communicator()
    folder = Path(comm.on_root(lambda: tempfile.mkdtemp(dir="."), "a folder"))
    lines = [writing(comm, folder), looping()]
    if comm.rank == 0:
        shutil.rmtree(folder)
        print(f"{comm.size} rank(s):", *lines, sep="\n  ")
