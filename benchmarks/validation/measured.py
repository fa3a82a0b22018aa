"""Cases with outside data, which is in the folder that each is given. The tests run them coarsely."""

import h5py
import numpy as np

import oceanhalo as oh
from benchmarks.validation.exact import G, run

MONAI_GAUGES = {"5": (4.521, 1.196), "7": (4.521, 1.696), "9": (4.521, 2.196)}
CHILE_FAULT = oh.Okada(
    x=-72.668, y=-35.826, depth=35e3, strike=16, dip=14, rake=104, length=450e3, width=100e3, slip=15
)


def beach(data, cells=2800):
    """A solitary wave of 0.019 on a depth of 1: the run-up, the analytic one, and both profiles by time."""
    height, toe, tau = 0.019, 19.85, 1 / np.sqrt(G)
    k, axis = np.sqrt(0.75 * height), oh.Axis(cells, bounds=(-10.0, 60.0))
    crest = toe + np.arccosh(np.sqrt(20)) / k

    def wave(x):
        return height / np.cosh(k * (x - crest)) ** 2

    model = oh.Inundation(oh.Domain(oh.Grid(x=axis)), bed=lambda x: -np.minimum(x / toe, 1), edges={"east": "open"})
    model.set(eta=wave, u=lambda x: -np.sqrt(G) * wave(x))
    model.track(wet_depth=1e-4)
    table, profiles = np.loadtxt(data / "simple_beach/canonical_profiles.txt", skiprows=5), {}
    for column, time in enumerate(range(35, 75, 5), start=1):
        run(model, time * tau)
        surface = np.where(model.h.gather() > 1e-4, model.eta.gather(), np.nan)
        profiles[time] = (axis.centres, surface, table[:, 0], table[:, column])
    return np.nanmax(model.highest.gather()), np.nanmax(table[:, 1:]), profiles


def _gauges(path):
    with h5py.File(path) as file:
        return file["gauges/time"][()], file["gauges/eta"][()]


def monai(data, scratch, cells=(392, 243)):
    """Times, both levels at the gauges, their RMS errors over range, and the highest wetted ground in the gully."""
    x, y = oh.Axis(cells[0], bounds=(0.0, 5.488)), oh.Axis(cells[1], bounds=(0.0, 3.402))
    model = oh.Inundation(
        oh.Domain(oh.Grid(x=x, y=y)),
        bed=oh.read_bathymetry(data / "monai/Benchmark_2_Bathymetry.txt", positive="down"),
        edges={"west": oh.Driven(oh.read_series(data / "monai/Benchmark_2_input.txt"), incoming=True)},
    )
    model.track()
    run(model, 25.0, output=oh.Output(scratch / "monai.h5", every=25, gauges=MONAI_GAUGES, gauge_every=0.05))
    times, levels = _gauges(scratch / "monai.h5")
    records = (oh.read_series(data / "monai/gauges_5_7_9.txt", column=n, units="cm") for n in (2, 3, 4))
    measured = np.array([[record(time) for time in times] for record in records]).T
    # A gauge that has fallen dry reads its bed.
    bed = model.domain["bed"].gather()
    floors = [bed[np.searchsorted(y.faces, b) - 1, np.searchsorted(x.faces, a) - 1] for a, b in MONAI_GAUGES.values()]
    levels = np.where(np.isnan(levels), floors, levels)
    errors = np.sqrt(((levels - measured) ** 2).mean(axis=0)) / np.ptp(measured, axis=0)
    gully = np.hypot(x.centres - 5.1575, y.centres[:, None] - 1.88) < 0.1
    return times, levels, measured, errors, bed[gully & np.isfinite(model.highest.gather())].max()


def chile(data, scratch, minutes, until=16000.0, bounds=((-120, -60), (-60, 0)), fixed_coasts=False):
    """Times and levels at DART 32412, and the time and height of the first crest."""
    x, y = (oh.Axis((high - low) * 60 // minutes, bounds=(low, high)) for low, high in bounds)
    grid = oh.Grid(x=x, y=y, radius=6367.5e3)
    relief = oh.read_bathymetry(data / "chile2010/etopo10min120W60W60S0S.asc")
    domain = oh.Domain(grid)
    if fixed_coasts:  # water that the wave could drain becomes land
        domain.field("relief", relief, constant=True)
        bed = domain.derived(lambda relief: oh.where(relief > -30, 10, relief))
        model = oh.ShallowWater(domain, bed=bed, coriolis=0.0, edges="open")
    else:
        model = oh.Inundation(domain, bed=relief, manning=0.025, coriolis=0.0, dry_depth=1e-3, edges="open")
    model.displace(CHILE_FAULT)
    buoy = {"DART 32412": (-86.392, -17.975)}
    run(model, until, output=oh.Output(scratch / "chile.h5", every=until, gauges=buoy, gauge_every=20))
    times, levels = _gauges(scratch / "chile.h5")
    return times, levels[:, 0], times[np.argmax(levels)], levels.max()
