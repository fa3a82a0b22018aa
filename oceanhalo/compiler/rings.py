"""The CPU's scratch, in which shared values wait for the rows that recall them."""

from collections import defaultdict

from oceanhalo.compiler.schedule import Schedule
from oceanhalo.grid.box import round_up
from oceanhalo.stencils.graph import Ref

WIDEST = 1024
"""The most cells along a row in one call, if the kernel has rings."""


class Rings:
    """Where the shared values lie in the scratch: by row of the block, then depth of ring, turn and value.

    A row has a fixed length, so that the distance between two values is a constant in the code.
    """

    def __init__(self, schedule: Schedule, width: int) -> None:
        self.lead = 2 * round_up(schedule.warm_up[2], width)
        """The entries of a row before the block's first vector."""
        line = 2 * width
        self.row = round_up(self.lead + WIDEST + 6 * width, 2 * line) + line
        """The entries of a row: an odd number of lines, so that the rows fall in different sets of the cache."""
        self.early_rows = 2 * schedule.warm_up[1]
        self._by_depth: dict[int, list[Ref]] = defaultdict(list)
        for source, span in schedule.spans.items():
            if any(span[:2]):
                self._by_depth[span[0] + 1].append(source)
        self.places: dict[Ref, int] = {}
        self.entries = 0
        """The entries of all the rings, for one row of a block."""
        for depth, sources in self._by_depth.items():
            self.places |= {source: self.entries + number * self.row for number, source in enumerate(sources)}
            self.entries += depth * len(sources) * self.row

    def count(self, depth: int) -> int:
        return len(self._by_depth[depth])

    def scratch(self, rows: int) -> int:
        """The entries for a block of so many rows."""
        return self.entries * (rows + self.early_rows)
