"""The gradient of the sum of the last eta squared, with respect to the first eta, u and v, in a periodic sea."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import oceanhalo as oh
from benchmarks.gradients.contest import difference, in_turns, seconds
from benchmarks.peers import problems as p

STATES = 40


class Sea:
    def __init__(self, cells, steps):
        axes = {name: oh.Axis(cells, bounds=(0, cells * d), periodic=True) for name, d in (("x", p.DX), ("y", p.DY))}
        self.domain, self.steps, self.memory = oh.Domain(oh.Grid(**axes), device="cpu", threads=1), steps, None
        self.model = oh.ShallowWater(self.domain, bed=-p.DEPTH, gravity=p.GRAVITY, coriolis=p.CORIOLIS)
        self._misfit = self.domain.derived(lambda eta: eta**2)
        y, x = 2 * np.pi * (cells // 32) / cells * np.indices((cells, cells))
        self.start = {"eta": np.cos(x) + np.cos(y + 1), "u": 0.1 * np.sin(x + y), "v": 0.1 * np.sin(x - y)}

    def __str__(self):
        return f"{self.domain.grid.shape[0]}², {self.steps:,} steps"

    def reset(self):
        self.model.set(**self.start)

    def forward(self):
        self.model.advance(p.DT, self.steps)

    def value_and_gradient(self):
        with oh.Tape(self.domain, memory=self.memory) as tape:
            self.forward()
        return self._misfit.sum(), tape.gradient(self._misfit, wrt=list(self.start))


def _size(small):
    return (64, 8) if small else (1024, 64)


def _over_forward(plain, taped, rounds):
    """The forward run has its own domain, whose halos no tape has widened."""
    seconds(plain.forward, plain.reset)
    forward, both = in_turns(rounds, (plain.forward, plain.reset), (taped.value_and_gradient, taped.reset))
    return f"value and gradient take {both:.3g} s, {both / forward:.2f} times the forward run's {forward:.3g} s"


def over_forward(small, rounds):
    plain, taped = Sea(*_size(small)), Sea(*_size(small))
    cold = seconds(taped.value_and_gradient, taped.reset)
    return f"{taped}: {_over_forward(plain, taped, rounds)}; the first call, which compiles, takes {cold:.3g} s"


def against_jax(small, rounds):
    from benchmarks.gradients import in_jax

    sea = Sea(*_size(small))
    form, run = in_jax.fastest(list(sea.start.values()), sea.steps, in_jax.FORMS[: 1 if small else None])
    sea.reset()
    (value, gradient), (their_value, their_gradient) = sea.value_and_gradient(), run()
    difference(value, their_value, 1e-12)
    apart = max(difference(a.gather(), b, 1e-11) for a, b in zip(gradient.values(), their_gradient, strict=True))
    ours, theirs = in_turns(rounds, (sea.value_and_gradient, sea.reset), (run,))
    return (
        f"{sea}: {ours:.3g} s, {theirs / ours:.2f} times as fast as JAX's {theirs:.3g} s ({form}); "
        f"the gradients differ by {apart:.0e}"
    )


def in_little_memory(small, rounds):
    cells, steps = (64, 300) if small else (384, 5000)
    plain, taped = Sea(cells, steps), Sea(cells, 64)
    seconds(taped.value_and_gradient, taped.reset)  # compiles, and gives the fields their final halos
    taped.steps = steps
    taped.memory = STATES * len(taped.model.state) * taped.domain._oh_core.context.storage.field_bytes
    times = _over_forward(plain, taped, min(rounds, 3))
    return f"{taped} in the {taped.memory / 2**20:.0f} MiB of {STATES} states: {times}"


def on_two_ranks(small, rounds):
    tile, flags = ("64x32", "--steps 4 --seconds 0") if small else ("4096x256", f"--seconds {8 * rounds}")
    command = ["mpirun", "-n", "2", sys.executable, "-m", "oceanhalo.bench", "--gradient", "--device", "cpu"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "record.json")
        flags = ["--layout", "1x2", "--threads", "1", "--tile", tile, "--json", file, *flags.split()]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        record = json.loads(file.read_text())
    figure = f"the backward pass on 2 ranks of {tile} has an exchange efficiency of {record['exchange_efficiency']:.3f}"
    return " ".join([f"{figure}, at {record['step_seconds'] * 1e3:.3g} ms a step.", *record["warnings"]])
