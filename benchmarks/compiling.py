"""The wait for a new stencil on the CPU: python -m benchmarks.compiling

It is all of the first step in a new process, from tracing to machine code, less the second step.
"""

import os
import statistics
import subprocess
import sys
import time

import oceanhalo as oh


def weno5(far, behind, centre, ahead, beyond):
    """Jiang and Shu's value on the face between `centre` and `ahead`."""
    values = (2 * far - 7 * behind + 11 * centre, -behind + 5 * centre + 2 * ahead, 2 * centre + 5 * ahead - beyond)
    roughness = (
        13 / 12 * (far - 2 * behind + centre) ** 2 + (far - 4 * behind + 3 * centre) ** 2 / 4,
        13 / 12 * (behind - 2 * centre + ahead) ** 2 + (behind - ahead) ** 2 / 4,
        13 / 12 * (centre - 2 * ahead + beyond) ** 2 + (3 * centre - 4 * ahead + beyond) ** 2 / 4,
    )
    weights = [ideal / (1e-6 + each) ** 2 for ideal, each in zip((0.1, 0.6, 0.3), roughness, strict=True)]
    return sum(weight * value for weight, value in zip(weights, values, strict=True)) / (6 * sum(weights))


def advection(T, u, v, w, dt):
    """Of a tracer and of the velocities themselves, upwind on every face."""

    def change(field):
        total = 0
        for axis, speed in zip("xyz", (u, v, w), strict=True):
            line = [field.at(**{axis: offset}) for offset in range(-3, 3)]
            flux = speed * oh.where(speed > 0, weno5(*line[:5]), weno5(*line[:0:-1]))
            total = total + flux.at(**{axis: 1}) - flux
        return total

    return {name: field - dt * change(field) for name, field in zip("Tuvw", (T, u, v, w), strict=True)}


def step_of(case):
    """When the wait starts, and the step. A model traces its step when it is made, so that time is printed too."""
    axes = "xyz" if case == "WENO5" else "xy"
    domain = oh.Domain(oh.Grid(**{axis: oh.Axis(16) for axis in axes}), device="cpu")
    domain.field("spare", 1.0)
    domain.apply(lambda spare: {"spare": spare.at(x=1)})  # the hand-written kernels, which are kept on disk
    domain.derived(lambda spare: spare).sum()
    start = time.perf_counter()
    if case == "WENO5":
        for name in "Tuvw":
            domain.field(name, 1.0)
        return start, lambda: domain.apply(advection, dt=0.1)
    model = getattr(oh, case)(domain, bed=-1.0, **({"manning": 0.025} if case == "Inundation" else {}))
    print(time.perf_counter() - start)
    return time.perf_counter(), lambda: model.domain.apply(
        model._oh_core.step, **model.scalars, **dict.fromkeys(model._oh_core._weights, 0.01)
    )


def first_step(case):
    start, step = step_of(case)
    step()
    first = time.perf_counter()
    step()
    print(2 * first - start - time.perf_counter())


def main():
    for case in ("ShallowWater", "Inundation", "WENO5"):
        command = [sys.executable, "-m", "benchmarks.compiling", case]
        runs = [subprocess.check_output(command, env=os.environ | {"OCEANHALO_QUIET": "1"}).split() for _ in range(5)]
        *making, first = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
        print(f"{case}: {first:.2f} s" + "".join(f", after {each:.2f} s to make the model" for each in making))


if __name__ == "__main__":
    first_step(sys.argv[1]) if sys.argv[1:] else main()
