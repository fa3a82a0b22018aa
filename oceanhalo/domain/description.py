"""What a stencil turns into, for a user to print."""

from dataclasses import dataclass

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import Reach
from oceanhalo.compiler.taps import Tapping
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.exchange import Exchange, needs_of
from oceanhalo.domain.halo.mirror import Mirrors
from oceanhalo.domain.program import Program
from oceanhalo.grid.box import Index
from oceanhalo.grid.grid import own_axes


@dataclass(frozen=True)
class Description:
    """What a step turns into: its halos, messages and kernels. `Domain.describe` makes one, and `print` sums it up.

    Attributes:
        writes: The names of the fields that the step writes.
        halos: For each field that is read, how many cells one step reaches along each axis, by their names.
        steps_per_exchange: The steps that run on one exchange of halos.
        messages: The bytes that this rank sends for those steps, by the neighbour's rank.
        bytes_per_cell: The bytes that one step must read and write for a cell, if each array passes through memory
            once.
        source: The generated code, which is LLVM IR on a CPU and CUDA C++ on a GPU.
        kernel: The name of the variant that runs, which is `"vectors"` on a CPU. A GPU's may change when the step first
            runs, and the variants are timed.
    """

    writes: tuple[str, ...]
    halos: dict[str, dict[str, int]]
    steps_per_exchange: int
    messages: dict[int, int]
    bytes_per_cell: int
    source: str
    kernel: str = ""

    def __str__(self) -> str:
        halos = (f"{name} ({', '.join(f'{a}={d}' for a, d in halo.items())})" for name, halo in self.halos.items())
        messages = ", ".join(f"{size} bytes to rank {rank}" for rank, size in self.messages.items())
        return (
            f"writes: {', '.join(self.writes)}\nhalos: {', '.join(halos)}\n"
            f"messages, every {self.steps_per_exchange} step(s): {messages or 'none'}\nkernel: {self.kernel}"
        )


def describe(context: Context, program: Program) -> Description:
    def by_axis(depth: Index) -> dict[str, int]:
        return dict(zip(context.grid.axes, own_axes(context.grid, depth)[::-1], strict=True))

    def source(kernel: Kernel) -> str:
        return "".join(f"{context.device.comment} {line}\n" for line in kernel.legend()) + context.device.source(kernel)

    messages: dict[int, int] = {}
    for run in program.runs(program.steps_per_exchange):
        needs = needs_of(
            program.reach(run), dict.fromkeys(program.kinds, 0), lambda kind: context.storage.shape(kind.varies)
        )
        for peer, sent, _ in Exchange(Mirrors(context.tile), context.comm.rank, needs, 1).routes:
            if sent.stop > sent.start:
                messages[peer] = messages.get(peer, 0) + (sent.stop - sent.start) * context.device.dtype.itemsize
    return Description(
        writes=tuple(program.writes),
        halos={kind.name: by_axis(halo.depth) for kind, halo in Reach(program.kernels, (1, 1, 1)).halos.items()},
        steps_per_exchange=program.steps_per_exchange or 1,
        messages=messages,
        bytes_per_cell=sum(kernel.streams for kernel in program.kernels) * context.device.dtype.itemsize,
        source="\n".join(source(kernel) for kernel in program.choice.best.kernels if not isinstance(kernel, Tapping)),
        kernel=program.choice.best.name,
    )
