"""The time and the peak memory of a whole run on CPUs, from the seed to the power spectrum and a snapshot."""

import argparse
import tempfile
import time
from pathlib import Path

from oceanhalo.cosmology.api import restore_snapshot, write_snapshot
from oceanhalo.cosmology.background import Cosmology
from oceanhalo.cosmology.benchmarks import COSMOLOGY, FIRST_A, Universe
from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.devices import host
from oceanhalo.domain.domain import Domain


def run(cells, options):
    """On rank 0, each part's seconds and the sum of the ranks' peak resident memory after it."""
    domain = Domain(Universe.grid((cells,) * 3), dtype=options.dtype, device="cpu")
    model = ParticleMesh(domain, Cosmology(**COSMOLOGY), gradient=options.gradient, mesh=options.mesh)
    comm, seconds = domain._oh_core.context.comm, {}
    with tempfile.TemporaryDirectory(dir=".") as own:
        path = Path(comm.broadcast(own, "choosing a folder"), "snapshot.h5")
        parts = {
            "start": lambda: model.start(FIRST_A, seed=Universe.seed),
            "10 steps": lambda: model.advance(1.0, 10),
            "snapshot and P(k)": lambda: write_snapshot(model, path),
            "restart": lambda: restore_snapshot(model, path),
        }
        for name, part in parts.items():
            began = time.perf_counter()
            part()
            peak = sum(comm.allgather(host.peak_bytes(), name))
            seconds[name] = (time.perf_counter() - began, peak)
    assert model.particles.count == domain.grid.cells
    return seconds if comm.rank == 0 else {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=256)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--gradient", default="fd4")
    parser.add_argument("--mesh", type=int, default=1)
    options = parser.parse_args()
    # A tiny run compiles the kernels, and shows what Python and its libraries take.
    fixed = max((peak for _, peak in run(16, options).values()), default=0)
    for name, (seconds, peak) in run(options.cells, options).items():
        print(
            f"{name:<18}{seconds:7.1f} s; peak so far {peak / 2**30:.2f} GiB, {peak / options.cells**3:.1f} bytes a "
            f"particle, or {(peak - fixed) / options.cells**3:.1f} without Python's own"
        )


if __name__ == "__main__":
    main()
