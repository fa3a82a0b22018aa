"""Weak scaling past the machine at hand, as a model: python -m benchmarks.plan --bench b.json --doctor d.json

The tiles, halos and messages are the engine's own. Only their times are modelled; docs/scaling.md says how.
"""

import bisect
import functools
import json
import math
import os
import statistics
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from typer import Option

from oceanhalo.bench.settings import Settings
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.transports import GPU_AWARE
from oceanhalo.compiler.reach import Reach, fused_steps
from oceanhalo.domain.halo.exchange import Exchange, Need
from oceanhalo.domain.halo.mirror import Mirrors
from oceanhalo.domain.halo.pieces import Pieces
from oceanhalo.grid.box import ZERO
from oceanhalo.grid.grid import parse_size, size_text
from oceanhalo.grid.layout import make_layout, splits
from oceanhalo.run.benchmark import ModelCase

RANKS, GOAL, SIDES = (2, 8, 64, 512, 4096), 0.95, range(16, 2**15, 16)


class Machine(NamedTuple):
    cells_per_second: float
    latency: float
    bandwidth: float
    overhead: float = 0.0
    variation: float = 0.0


class Work(NamedTuple):
    """One exchange and its steps, on a rank with the most neighbours."""

    interior_cells: int
    rim_cells: int
    message_bytes: list[int]


class Planner:
    def __init__(self, model, dtype, dimensions, strips=False):
        """A domain of one small tile gives the kernels."""
        settings = Settings(model=model, dtype=dtype, tile=size_text([16] * dimensions), device="cpu")
        domain = settings.domain(Communicator())
        settings.start(domain).model.describe()
        self.kernels, storage = list(domain._oh_core.programs.values())[-1][0].kernels, domain._oh_core.context.storage
        self.shape, self.itemsize = storage.shape(storage.axes), domain.dtype.itemsize
        self.strips = strips
        self.reach = functools.cache(lambda steps, seams: Reach(self.kernels * steps, seams))

    def layout(self, tile, ranks):
        """As the benchmark chooses it, unless it is in strips."""
        counts = min(splits(ranks, len(tile)), key=Settings(model="diffusion", tile=size_text(tile))._weak_cut)
        counts = (*[1] * (len(tile) - 1), ranks) if self.strips else counts
        return make_layout(ModelCase.grid([n * count for n, count in zip(tile, counts, strict=True)]), ranks, counts)

    def work(self, layout, steps):
        reach, (nz, ny, nx) = self.reach(steps, layout.seams), layout.counts
        if not layout.fits(reach.depth):
            return None
        rank = (nz // 2 * ny + ny // 2) * nx + nx // 2
        tile = layout.tile(rank)
        needs = [Need(kind, 0, self.shape, halo, ZERO) for kind, halo in reach.halos.items() if not kind.constant]
        exchange = Exchange(Mirrors(tile), rank, needs, 1)
        whole = [margin.around(tile.cells) & tile.walls for margin in reach.margins]
        interior = Pieces(tile.cells, whole, reach.lags, exchange.open_sides, self.kernels[0].march).cut().interior
        inside = sum(box.size for box in interior) if interior[-1].size else 0
        sizes = [(route.send.stop - route.send.start) * self.itemsize for route in exchange.routes]
        return Work(inside, sum(box.size for box in whole) - inside, sizes)

    def best(self, machine, tile, ranks):
        """The efficiency, and the steps per exchange that give it."""
        layout, alone = self.layout(tile, ranks), math.prod(tile) / machine.cells_per_second
        works = {steps: self.work(layout, steps) for steps in fused_steps(self.kernels)}
        return max((alone * n / pass_seconds(machine, work, ranks), n) for n, work in works.items() if work)

    def smallest_side(self, machine, dimensions, ranks):
        at = bisect.bisect(SIDES, GOAL, key=lambda side: self.best(machine, [side] * dimensions, ranks)[0])
        return SIDES[at] if at < len(SIDES) else None


def pass_seconds(machine, work, ranks):
    # The slowest of so many normal draws, by Blom's approximation.
    slowest = 1 + machine.variation * statistics.NormalDist().inv_cdf((ranks - 0.375) / (ranks + 0.25))
    cell = slowest / machine.cells_per_second
    messages = sum(machine.latency + size / machine.bandwidth for size in work.message_bytes)
    return machine.overhead + max(work.interior_cells * cell, messages) + work.rim_cells * cell


def measured(record, findings):
    """The machine's figures that a benchmark's record and the doctor's findings give."""
    found = {}
    if record.get("device_is_processor"):
        raise SystemExit("error: That record's device is a processor, so its times are no GPU's. Time a real device.")
    if record:
        phases = [rank["phase_seconds"] for rank in record["per_rank"]]
        found["cells_per_second"] = math.prod(record["grid"]) / record["ranks"] / record["isolated_step_seconds"]
        found["overhead"] = record["steps_per_exchange"] * statistics.median(p["pack"] + p["unpack"] for p in phases)
    transport = record.get("transport", "")
    wanted = tuple(f"transport {name}" for name in (GPU_AWARE if transport in GPU_AWARE else [transport]))
    for check in findings.get("checks", []):
        links = check["details"] if check["check"].startswith(wanted) else None
        if link := links and (links.get("between_nodes") or links.get("within_a_node")):
            found |= {"latency": link["latency_seconds"], "bandwidth": link["bytes_per_second"]}
    return found


def main(
    bench: Annotated[Path | None, Option(exists=True, help="From bench --json: the kernel's time.")] = None,
    doctor: Annotated[Path | None, Option(exists=True, help="From doctor --json, on two nodes: the link.")] = None,
    cells_per_second: Annotated[float | None, Option(min=1, help="Of one rank, with no messages.")] = None,
    latency: Annotated[float | None, Option(min=0, help="Seconds for each message.")] = None,
    bandwidth: Annotated[float | None, Option(min=1, help="Bytes a second of one network card.")] = None,
    overhead: Annotated[float | None, Option(min=0, help="Seconds to pack and unpack an exchange.")] = None,
    ranks_per_card: Annotated[int, Option(min=1, help="The ranks that share that bandwidth.")] = 1,
    variation: Annotated[float, Option(min=0, help="The ranks' speeds' standard deviation, as 0.01.")] = 0.0,
    tile: Annotated[list[str] | None, Option(help="Cells for each rank; may be repeated.")] = None,
    strips: Annotated[bool, Option("--strips", help="Cut only the last axis, as --layout 1xN does.")] = False,
):
    record, findings = (json.loads(path.read_text()) if path else {} for path in (bench, doctor))
    model, dtype = record.get("model", "shallow-water"), record.get("dtype", "float64")
    if model not in ("shallow-water", "diffusion"):
        raise typer.BadParameter(f"the plan is for shallow-water and diffusion, and the record is of {model}")
    given = {"cells_per_second": cells_per_second, "latency": latency, "bandwidth": bandwidth, "overhead": overhead}
    figures = measured(record, findings) | {name: value for name, value in given.items() if value is not None}
    if lacking := [f"--{name.replace('_', '-')}" for name in Machine._fields[:3] if name not in figures]:
        raise typer.BadParameter(f"give {' and '.join(lacking)}, or --bench and --doctor from two ranks or more")
    machine = Machine(**figures, variation=variation)._replace(bandwidth=figures["bandwidth"] / ranks_per_card)
    own = record and [size_text([n // count for n, count in zip(record["grid"], record["layout"], strict=True)])]
    tiles = [parse_size("--tile", each) for each in tile or own or ("4096x256", "4096x4096")]
    os.environ["OCEANHALO_QUIET"] = "1"
    show(Planner(model, dtype, len(tiles[0]), strips), machine, tiles, f"{model}, {dtype}")


def show(planner, machine, tiles, subject):
    start = time.perf_counter()
    planner.work(planner.layout(tiles[0], RANKS[-1]), 8)
    seconds = time.perf_counter() - start
    print(f"MODELLED, not measured: {subject}; " + ", ".join(f"{k} {v:.3g}" for k, v in machine._asdict().items()))
    print("Efficiency, and in brackets the steps per exchange that give it.\n")
    print(f"| ranks | {' | '.join(map(size_text, tiles))} | smallest tile for {GOAL:.0%} |")
    print("|--:" * (len(tiles) + 2) + "|")
    for ranks in RANKS:
        cells = ["{:.1%} ({})".format(*planner.best(machine, tile, ranks)) for tile in tiles]
        side = planner.smallest_side(machine, len(tiles[0]), ranks)
        print(f"| {ranks} | {' | '.join(cells)} | {size_text([side] * len(tiles[0])) if side else 'none'} |")
    print(f"\nPlanning the layout and a rank's halos for {RANKS[-1]} ranks took {seconds * 1e3:.1f} ms.")


if __name__ == "__main__":
    typer.run(main)
