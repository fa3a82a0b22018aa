"""What a call gives a program's steps besides the fields: scalars, the values of its feeds, and the walls' time."""

import functools
import itertools
import operator
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.taps import Tapping
from oceanhalo.devices.device import Array
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.field import Field
from oceanhalo.domain.parts import Drain, Feed
from oceanhalo.stencils import graph
from oceanhalo.stencils.scalars import PerStep, ScalarTable, scalar_value


class Inputs(NamedTuple):
    table: NDArray[Any]
    """The kernels' scalars: one row for each step, or one for all."""
    stamp: int
    drains: Mapping[Kernel, Drain]
    times: Sequence[float] | None
    """Each step's time, if the walls need it."""
    keywords: Mapping[str, Any]
    """As the call gave them."""
    feeds: Mapping[Kernel, Feed]

    def deliver(self, outputs: Mapping[Kernel, Array]) -> None:
        """Give the drains what their taps have read. Steps that a tape runs again have no drains."""
        for kernel, drain in self.drains.items():
            if kernel in outputs:
                drain.take(outputs[kernel])


class InputReader:
    """Makes the `Inputs` of some kernels. `timed` is whether a wall of their fields is a function of time."""

    def __init__(self, catalogue: Catalogue, kernels: Sequence[Kernel], timed: bool) -> None:
        self._catalogue, self._context, self._kernels, self._timed = catalogue, catalogue.context, kernels, timed
        self.starts = list(itertools.accumulate((len(kernel.scalars) for kernel in kernels), initial=0))
        """Each kernel's first column in the table, and then the number of columns."""
        self._tappings = [kernel for kernel in kernels if isinstance(kernel, Tapping)]
        named = [node for kernel in kernels if kernel not in self._tappings for node in kernel.scalars]
        self._scalar_table = ScalarTable(named, self._context.device.dtype)
        self._given: tuple[Any, ...] | None = None
        self._last: Inputs

    def read(self, steps: int, keywords: Mapping[str, Any], parts: Sequence[Feed | Drain]) -> Inputs:
        """There is a part for each of the kernels that are taps."""
        given = tuple(keywords.values())
        if self._given is None or not all(map(operator.is_, given, self._given)) or self._timed:
            values = {name: scalar_value(name, v, steps) for name, v in keywords.items() if not isinstance(v, Field)}
            rows = steps if any(isinstance(value, PerStep) for value in given) else 1
            table = self._scalar_table(self._catalogue.numbers | values, rows)
            times = self._context.walls.times(steps, keywords) if self._timed else None
            self._last = Inputs(
                table, self.stamp(values) if self._context.comm.size > 1 else 0, {}, times, dict(keywords), {}
            )
            # Only what cannot change is known again by its identity.
            self._given = given if all(isinstance(value, float | int | Field) for value in given) else None
        return self._with_parts(self._last, steps, keywords, parts) if parts else self._last

    def _with_parts(
        self, inputs: Inputs, steps: int, keywords: Mapping[str, Any], parts: Sequence[Feed | Drain]
    ) -> Inputs:
        """A feed's values are its kernel's scalars."""
        by_kernel: dict[Kernel, Feed | Drain] = dict(zip(self._tappings, parts, strict=True))
        drains = {kernel: part for kernel, part in by_kernel.items() if isinstance(part, Drain)}
        feeds = {kernel: part for kernel, part in by_kernel.items() if isinstance(part, Feed)}
        fed = {kernel: feed.rows(steps, keywords) for kernel, feed in feeds.items()}
        if not fed or not steps:
            return inputs._replace(drains=drains)
        table = np.empty((max(len(inputs.table), *map(len, fed.values())), self.starts[-1]), inputs.table.dtype)
        taken = 0
        for kernel, start, end in zip(self._kernels, self.starts, self.starts[1:], strict=False):
            table[:, start:end] = fed[kernel] if kernel in fed else inputs.table[:, taken : taken + end - start]
            taken += 0 if kernel in fed else end - start
        stamp = self._context.stamp(inputs.stamp, zlib.crc32(table.data)) if self._context.comm.size > 1 else 0
        return inputs._replace(table=table, stamp=stamp, drains=drains, feeds=feeds)

    def stamp(self, scalars: Mapping[str, Any]) -> int:
        used = (scalars[name] for name in self._scalar_table.names if name in scalars)
        return self._context.stamp(self.fingerprint, [zlib.crc32(np.float64(value).tobytes()) for value in used])

    @functools.cached_property
    def fingerprint(self) -> list[str]:
        """Hashes of the arithmetic, and of the fields that it reads and writes."""
        results = ({kind.name: value for kind, value in kernel.results.items()} for kernel in self._kernels)
        return [graph.fingerprint(each) for each in results]
