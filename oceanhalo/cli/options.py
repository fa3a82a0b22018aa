"""The arguments and flags that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oceanhalo.comm.transports import TRANSPORTS

Layout = Annotated[
    str | None, Option(help="The ranks along each axis, x first, as 2x4. By default the layout that sends least.")
]
Device = Annotated[str, Option(help="Where to compute: cpu, gpu, or auto for a GPU if there is one.")]
Transport = Annotated[str, Option(help=f"How halos travel between ranks: one of {', '.join(TRANSPORTS)}.")]
Threads = Annotated[int | None, Option(help="The CPU threads of each rank. By default its share of the cores.")]

OutputPath = Annotated[Path, Argument(metavar="FILE", help="A run's HDF5 output.")]
Frame = Annotated[int, Option(help="The frame's number, from 0. Negative numbers count back: -1 is the last.")]
