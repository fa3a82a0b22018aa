"""python -m benchmarks.validation [--data FOLDER] [--out FOLDER] [CASE ...]: print the figures and draw the plots."""

import argparse
import importlib.util
import itertools
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import oceanhalo as oh
from benchmarks.validation import against_clawpack, channels, exact, measured, slopes


def dams(figure, data, scratch):
    for axes, (name, right) in zip(figure.subplots(1, 2), {"Stoker": 0.001, "Ritter": 0.0}.items(), strict=True):
        x, depth, truth = exact.dam_break(right)
        axes.plot(x, 1e3 * depth, ".", x, 1e3 * truth, "k", markersize=3, linewidth=0.8)
        axes.set(title=name, xlabel="x (m)", ylabel="depth (mm)")
        axes.legend(["model", "exact"])
        yield f"{name}: relative L1 error of depth {exact.relative_l1(depth, truth):.2e}"


def bowls(figure, data, scratch):
    sizes = (100, 200, 400)
    for axes, name in zip(figure.subplots(1, 2), exact.BOWLS, strict=True):
        errors = np.array([exact.thacker(name, cells) for cells in sizes])
        axes.loglog(sizes, errors, ".-", label=[f"{each:g} period" for each in exact.FRACTIONS])
        axes.loglog(sizes, errors.max() * 1.5 * (np.array(sizes) / sizes[0]) ** -1.5, "k:", label="order 1.5")
        axes.set(title=f"Thacker, {name}", xlabel="cells a side", ylabel="relative L1 error of depth")
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xticks([], minor=True)
        axes.legend(fontsize=8)
        yield f"Thacker, {name}: orders {(np.log2(errors[0] / errors[-1]) / 2).round(2)}, errors {errors[-1].round(5)}"


def lakes(figure, data, scratch):
    speeds = (exact.lake(), exact.lake(level=1000.0), exact.lake(sphere=True))
    yield "lake at rest: {:.1e} m/s; raised by 1,000 m: {:.1e}; on the sphere: {:.1e}".format(*speeds)


def macdonald(figure, data, scratch):
    for axes, name in zip(figure.subplots(1, 4, sharey=True), channels.CHANNELS, strict=True):
        runs = [channels.macdonald(name, cells) for cells in (100, 200, 400)]
        x, depth, truth = runs[0]
        axes.plot(x, depth, ".", x, truth, "k", markersize=3, linewidth=0.8)
        axes.set(title=name, xlabel="x (m)")
        errors = [exact.relative_l1(*each[1:]) for each in runs]
        order = np.log2(errors[0] / errors[-1]) / 2
        yield f"MacDonald, {name}: relative L1 error of depth {errors[-1]:.1e}, order {order:.2f}"
    figure.axes[0].set_ylabel("depth (m)")
    figure.axes[0].legend(["model, 100 cells", "exact"], fontsize=8)


def sheets(figure, data, scratch):
    """A cell is 20 depths long or more, so that the stream has forgotten its source by the channel's middle."""
    kinds = itertools.product((1e-4, 1e-3, 0.01, 0.1, 0.3), (0.001, 0.01, 0.1, 1.0), (1.0, 100.0), ("east", "north"))
    cases = [(slope, depth, max(dx, 20 * depth), outlet) for slope, depth, dx, outlet in kinds]
    worst, case = max((slopes.error_of_sheet(*case), case) for case in cases)
    yield "sheets: depth and speed within {:.2%} of Manning's, worst at slope {:g}, depth {:g}, dx {:g}, {}".format(
        worst, *case
    )


def gyre(figure, data, scratch):
    x, transport, truth = exact.stommel(100)
    axes = figure.subplots()
    axes.plot(x / 1e3, transport[50], ".", x / 1e3, truth[50], "k", linewidth=0.8)
    axes.set(title="Stommel's gyre, across the middle", xlabel="x (km)", ylabel="northward transport (m²/s)")
    axes.legend(["model", "exact"])
    yield f"Stommel: largest error in northward transport {abs(transport - truth).max() / truth.max():.2%} of its peak"


def beach(figure, data, scratch):
    runup, truth, profiles = measured.beach(data)
    axes = figure.subplots()
    for time in (40, 50, 55, 65):
        x, surface, exact_x, exact_surface = profiles[time]
        axes.plot(x, surface, label=f"t = {time} τ")
        axes.plot(exact_x, exact_surface, "k:", linewidth=1)
    axes.plot([-2, 1], [2 / 19.85, -1 / 19.85], color="#8c7b50")
    axes.set(title="Solitary wave; dotted, the analytic one", xlabel="x / d", ylabel="surface / d", xlim=(-3, 15))
    axes.legend()
    yield f"beach: run-up {runup:.4f} against {truth:.4f}, {runup / truth - 1:+.1%}"


def monai(figure, data, scratch):
    times, levels, records, errors, runup = measured.monai(data, scratch)
    for number, (axes, name) in enumerate(zip(figure.subplots(1, 3, sharey=True), measured.MONAI_GAUGES, strict=True)):
        axes.plot(times, 100 * levels[:, number], times, 100 * records[:, number], "k", linewidth=0.8)
        axes.set(title=f"Monai, gauge {name}", xlabel="time (s)", ylabel="level (cm)" * (number == 0))
    figure.axes[0].legend(["model", "measured"])
    yield f"Monai: RMS error over range {', '.join(f'{each:.1%}' for each in errors)}; gully run-up {runup:.4f} m"


def chile(figure, data, scratch):
    axes, record = figure.subplots(), oh.read_series(data / "chile2010/32412_notide.txt")
    for name, minutes in (("ShallowWater", 10), ("Inundation", 10), ("Inundation", 5), ("Inundation", 4)):
        folder, label = Path(tempfile.mkdtemp(dir=scratch)), f"{name}, {minutes}'"
        times, levels, when, height = measured.chile(data, folder, minutes, fixed_coasts=name == "ShallowWater")
        axes.plot(times, levels, label=label, linewidth=1)
        yield f"Chile, {label}: {height:.3f} m ({height / 0.235 - 1:+.1%}) at {when:g} s ({when / 11760 - 1:+.1%})"
    axes.plot(record.times, record.values, "k.", markersize=3, label="measured")
    axes.set(
        title="Chile 2010 at DART 32412", xlabel="time (s)", ylabel="level (m)", xlim=(9e3, 16e3), ylim=(-0.15, 0.3)
    )
    axes.legend()


def clawpack(figure, data, scratch):
    if importlib.util.find_spec("clawpack") is None:
        yield "radial dam break: left out, for Clawpack is not installed (the extra `clawpack`)"
        return
    ours, theirs, difference = against_clawpack.race()
    yield (
        f"radial dam break: {ours:.2f} s against Clawpack's {theirs:.2f} s, {theirs / ours:.1f} times as fast; "
        f"the changes in depth differ by {difference:.1%}"
    )


CASES = {case.__name__: case for case in (dams, bowls, lakes, sheets, macdonald, gyre, beach, monai, chile, clawpack)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the outside reference data")
    parser.add_argument("--out", type=Path, default=Path("docs/pictures"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.cases or CASES:
        if name in ("beach", "monai", "chile") and not options.data.is_dir():
            print(f"{name}: left out, for {options.data} is not there")
            continue
        figure = Figure(figsize=(8, 3), layout="constrained")
        with tempfile.TemporaryDirectory() as scratch:
            for line in CASES[name](figure, options.data, Path(scratch)):
                print(line, flush=True)
        if figure.axes:
            figure.savefig(options.out / f"{name}.png", dpi=90)
