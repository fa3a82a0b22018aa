"""What the three inversions share: a callback that notes the optimiser's progress, and their picture."""

import numpy as np
from matplotlib import pyplot as plt


class Report:
    def __init__(self, objective, penalty, observations):
        """`penalty` is the part of the loss that is no misfit, and `observations` is their number."""
        self.objective, self.penalty, self.observations = objective, penalty, observations
        self.maps, self.misfits = [], []
        self.note(objective.start, objective(objective.start)[0])

    def __call__(self, intermediate_result):
        self.note(intermediate_result.x, intermediate_result.fun)

    def note(self, x, loss):
        self.objective.set(x)
        self.maps.extend(self.objective.unpack(x).values())
        self.misfits.append(np.sqrt(2 * (loss - self.penalty.sum()) / self.observations))  # 1 if only noise is left

    def show(self, path, label, grid, truth, places, **colours):
        errors = np.sqrt(np.mean((np.array(self.maps) - truth) ** 2, axis=(1, 2)))
        print(f"In {len(errors) - 1} iterations, as root mean squares,")
        print(f"  the misfit fell from {self.misfits[0]:.2f} to {self.misfits[-1]:.2f} times the noise")
        print(f"  the error in {label} fell from {errors[0]:.3g} to {errors[-1]:.3g}")

        figure, (*maps, curves) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained", width_ratios=(4, 4, 3))
        for axes, title, values in zip(maps, ("truth", "recovered"), (truth, self.maps[-1]), strict=True):
            mesh = axes.pcolormesh(grid.x.centres / 1e3, grid.y.centres / 1e3, values, **colours)
            for (name, rows), marker in zip(places.items(), "^*", strict=False):
                axes.plot(*np.transpose(rows) / 1e3, marker, color="k", markerfacecolor="w", label=name)
            axes.set(title=title, xlabel="x (km)", ylabel="y (km)", aspect="equal")
        figure.colorbar(mesh, ax=maps, label=label)
        figure.legend(handles=maps[0].lines, loc="outside lower left", ncols=2, frameon=False)
        curves.semilogy(self.misfits, label="misfit / noise")
        curves.semilogy(errors / errors[0], label="error / first error")
        curves.yaxis.set(major_locator=plt.LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
        curves.set(title="convergence", xlabel="iteration")
        curves.grid(alpha=0.3)
        curves.legend()
        figure.savefig(path, dpi=90)
