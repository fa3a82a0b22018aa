"""What the benchmark was asked to run."""

import math
from dataclasses import dataclass

from oceanhalo.bench import cases
from oceanhalo.bench.custom import CustomCase
from oceanhalo.bench.spectral_cases import SPECTRAL_CASES, SpectralCase, box
from oceanhalo.comm.communicator import Communicator
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, one_of, positive_number, whole_number
from oceanhalo.grid.grid import parse_size
from oceanhalo.grid.layout import cut_area, parse_layout, splits

DEFAULT_TILE, SPECTRAL_TILE = "4096x256", "64x64x64"
MODELS = (*cases.CASES, *SPECTRAL_CASES)


@dataclass(frozen=True)
class Settings:
    model: str = "shallow-water"
    layout: str | None = None
    tile: str | None = None
    grid: str | None = None
    steps: int = 48
    dtype: str = "float64"
    device: str = "auto"
    transport: str = "auto"
    threads: int | None = None
    overlap: bool = True
    steps_per_exchange: int | None = None
    seconds: float = 12.0

    def __post_init__(self) -> None:
        if ":" not in self.model:
            one_of("--model", self.model, [*MODELS, "my_module:factory"])
        whole_number("--steps", self.steps)
        positive_number("--seconds", self.seconds, or_zero=True)
        if self.tile is not None and self.grid is not None:
            raise InputError("--tile fixes the cells of each rank and --grid those of all. Give one of them.")
        if self.model in ("shallow-water", "inundation") and len(self.size) != 2:
            raise InputError(f"The {self.model} model is two-dimensional. Give a size such as {DEFAULT_TILE}.")
        if self.spectral and len(self.size) < (3 if self.model == "nbody" else 2):
            raise InputError(f"The {self.model} model needs more axes. Give a size such as {SPECTRAL_TILE}.")
        if self.spectral and self.steps_per_exchange is not None:
            raise InputError(f"The {self.model} model cannot fuse steps. Leave out --steps-per-exchange.")

    @property
    def spectral(self) -> bool:
        return self.model in SPECTRAL_CASES

    @property
    def weak(self) -> bool:
        return self.grid is None

    @property
    def size(self) -> tuple[int, ...]:
        if self.grid is not None:
            return parse_size("--grid", self.grid)
        usual = SPECTRAL_TILE if self.spectral else DEFAULT_TILE
        return parse_size("--tile", usual if self.tile is None else self.tile)

    def domain(self, comm: Communicator) -> Domain:
        """For one rank under --tile, this is the tile as a whole domain."""
        cells, layout = self.size, None
        if self.layout is not None:
            layout = parse_layout(self.layout, comm.size, len(cells))
        if self.weak:
            layout = layout or min(splits(comm.size, len(cells)), key=self._weak_cut)
            cells = tuple(map(math.prod, zip(cells, layout, strict=True)))
        return Domain(
            box(cells) if self.spectral else cases.channel(cells),
            layout=layout,
            comm=comm,
            device=self.device,
            dtype=self.dtype,
            transport=self.transport,
            threads=self.threads,
            overlap=self.overlap,
            steps_per_exchange=self.steps_per_exchange,
        )

    def _weak_cut(self, layout: tuple[int, ...]) -> int:
        cells = [n * count for n, count in zip(self.size, layout, strict=True)]
        return cut_area(cells, [self.spectral or cases.is_periodic(axis) for axis in "xyz"[: len(cells)]], layout)

    def start(self, domain: Domain) -> cases.Case | SpectralCase:
        if not self.spectral:
            return self.stencil_case(domain)
        case = SPECTRAL_CASES[self.model](domain)
        case.reset()
        return case

    def stencil_case(self, domain: Domain) -> cases.Case:
        case = CustomCase(self.model, domain) if ":" in self.model else cases.CASES[self.model](domain)
        case.reset()
        return case
