"""A mask's probe: the kernel that says where it holds, and the search for the patches that have such a cell."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.kernel import Kernel, Mask
from oceanhalo.compiler.patches import FOUND, patch_counts
from oceanhalo.devices.work import Patches, Probe
from oceanhalo.domain.context import Context
from oceanhalo.domain.storage import StoredField
from oceanhalo.grid.box import Index
from oceanhalo.stencils import graph
from oceanhalo.stencils.columns import columns_in
from oceanhalo.stencils.graph import Ref, number, operation
from oceanhalo.stencils.scalars import PerStep, ScalarTable, scalar_value

Chosen = NDArray[np.bool_]
"""Some of a tile's patches, by z, y and x."""

LEAST_WORK = 8_000_000
"""A kernel with less work on a tile, in `Kernel.cost`, takes no longer than choosing what to skip."""
MOST_COMPUTED = 0.9
"""Where a greater share of the patches must be computed, all are, and for a while nothing is probed."""
_REDUCTIONS_UNSIEVED = 16
_LEAST_SAVING, _COST_OF_A_PROBE = 4, 25
"""A reduction is sieved if it costs so many times its probe, which must wait for memory however light it is."""


class Flags:
    """A byte on the device for each of the tile's patches. All are set at first."""

    def __init__(self, context: Context) -> None:
        self._device = context.device
        self.array = self._device.uploaded(np.ones(patch_counts(context.tile.cells.hi), np.uint8))
        self.patches = Patches(self._device.address(self.array), self.array.shape)

    def write(self, chosen: Chosen) -> None:
        self._device.write(self.array, chosen.view(np.uint8))


def attach_mask(context: Context, kernels: Sequence[Kernel], test: Ref, promise: int | None) -> None:
    """Let a stencil's kernel skip where `test` is false, if it has just one, which covers the whole grid."""
    kernel = kernels[0]
    if len(kernels) > 1 or kernel.varies != context.storage.axes or not kernel.is_stencil or kernel.renamed:
        return
    if columns_in([test]):
        return
    fragile = [_is_fragile(graph.field(kind), context.device.dtype, promise is not None) for kind in kernel.results]
    awake = functools.reduce(functools.partial(operation, "logical_or"), fragile, test)
    probe = _probe_of(kernel, awake)
    spread = probe.reach(constants=False) if promise is None else tuple(promise * along for along in kernel.varies)
    kernel.mask = Mask(probe, spread)


def is_worth_skipping(context: Context, kernel: Kernel) -> bool:
    """Whether a kernel has enough work on the largest tile, so all ranks give the same answer."""
    return math.prod(context.layout.widest) * kernel.cost >= LEAST_WORK


def _probe_of(kernel: Kernel, test: Ref) -> Kernel:
    result = dataclasses.replace(next(iter(kernel.results)), name="the mask")
    return Kernel(f"the mask of {kernel.name}", {result: operation("where", test, number(1), number(0))}, kernel.march)


def _is_fragile(value: Ref, dtype: np.dtype[Any], is_added_to: bool) -> Ref:
    """Whether it changes by merely being computed: a subnormal is flushed, and -0 plus 0 is 0.

    Arithmetic takes both for zero, but their bits show when they are laid over those of a 1.
    """
    is_tiny = operation("less", operation("absolute", value), number(float(np.finfo(dtype).tiny)))
    with_one = operation("word_or", value if is_added_to else operation("absolute", value), number(1))
    return operation("logical_and", is_tiny, operation("not_equal", with_one, number(1)))


class Prober:
    """Searches the tile's patches, on buffers with these strides."""

    def __init__(self, context: Context, kernel: Kernel, strides: Index) -> None:
        self._device, self._kernel, self.strides = context.device, kernel, strides
        self._flags = Flags(context)
        self._table = ScalarTable(kernel.scalars, self._device.dtype)
        self._search = self._device.searcher(Probe(kernel, self._flags.patches, context.tile.cells, strides))

    def find(self, asked: Chosen, fields: Sequence[StoredField], scalars: Mapping[str, Any]) -> Chosen:
        """Of the patches asked for, those in which the mask holds anywhere. All, if it varies with the step."""
        given = {name: scalars[name] for name in self._table.names}
        if not asked.any() or any(isinstance(value, PerStep) for value in given.values()):
            return asked
        addresses = {field.kind: field.buffer.address for field in fields}
        row = self._table({name: scalar_value(name, value, 1) for name, value in given.items()}, 1)[0]
        self._flags.write(asked)
        self._search([addresses[kind] for kind in self._kernel.fields], row)
        found: Chosen = self._device.read(self._flags.array) == FOUND
        return found


class Sieve:
    """For the reduction of `where(test, value, 0)`: its `flags` are the patches in which the test holds anywhere."""

    def __init__(self, context: Context, probe: Kernel, strides: Index) -> None:
        self._prober, self.flags = Prober(context, probe, strides), Flags(context)
        self._pause = 0

    def refresh(self, fields: Sequence[StoredField], scalars: Mapping[str, float]) -> None:
        if self._pause:
            self._pause -= 1
            return
        found = self._prober.find(everywhere := np.ones(self.flags.patches.counts, bool), fields, scalars)
        self._pause = _REDUCTIONS_UNSIEVED if found.mean() > MOST_COMPUTED else 0
        self.flags.write(everywhere if self._pause else found)


def sieve_for(context: Context, kernel: Kernel, strides: Index) -> Sieve | None:
    """If a reduction's kernel has that form, and its test is much the cheaper part. A GPU's threads branch instead."""
    (kind, value), *others = kernel.results.items()
    if others or context.device.kind != "cpu" or kind.varies != context.storage.axes or any(kind.stagger):
        return None
    if value.node.op != "where" or value.arguments()[2] != number(0) or not is_worth_skipping(context, kernel):
        return None
    probe = _probe_of(kernel, value.arguments()[0])
    return Sieve(context, probe, strides) if kernel.cost >= _LEAST_SAVING * max(probe.cost, _COST_OF_A_PROBE) else None
