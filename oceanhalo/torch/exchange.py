"""The exchange of a tensor's halo and its transpose, the fold, as a function that autograd knows."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from oceanhalo.domain.context import Context
from oceanhalo.errors import InputError
from oceanhalo.torch.messages import Messenger, put
from oceanhalo.torch.windows import Block, Line, Span, Window

Spans = tuple[tuple[str, Span], ...]
"""Each axis's name and span, in the arrays' order."""


class Exchanges:
    """What a domain keeps for `with_halo`."""

    def __init__(self, context: Context) -> None:
        self._context, self._messenger = context, Messenger(context)
        self._windows: dict[Spans, Window] = {}
        self._numbers = itertools.count()

    def pad(self, tile: torch.Tensor, spans: Spans) -> torch.Tensor:
        with self._context.turn:
            window = self._window(tile, spans)
            # The number tells apart two layers of one shape, should the ranks go back through them in other orders.
            agreed = (next(self._numbers), spans, tile.requires_grad and torch.is_grad_enabled())
            return _Linear.of(tile, _Transfer(self._context, self._messenger, window, agreed, folds=False))

    def _window(self, tile: torch.Tensor, spans: Spans) -> Window:
        """The first call with these spans is checked by all ranks together. Later ones talk to neighbours alone."""
        context = self._context
        if (window := self._windows.get(spans)) is not None:
            _require_shape(tile, window, spans)
            return window
        with context.calling(spans), context.comm.together("with_halo", may_be_slow=False):
            window = Window([Line(context.tile, name, span) for name, span in spans])
            _require_shape(tile, window, spans)
        self._windows[spans] = window
        return window


class _Transfer(NamedTuple):
    """A linear map: from the tiles to the windows, or, if it `folds`, its transpose."""

    context: Context
    messenger: Messenger
    window: Window
    agreed: tuple[object, ...]
    folds: bool

    def run(self, source: torch.Tensor) -> torch.Tensor:
        window, folds, rank = self.window, self.folds, self.context.comm.rank
        leading = tuple(source.shape[: -len(window.shape)])
        result = _empty(source, leading + (window.tile_shape if folds else window.shape))
        if folds or window.passes_a_wall:
            result.zero_()
        outgoing = _views(source, window.borrowed if folds else window.lent)
        targets = _views(result, window.lent if folds else window.borrowed)
        for target, own in zip(targets.pop(rank), outgoing.pop(rank), strict=True):
            put(target, own, add=folds)
        with self.context.calling(*self.agreed, leading, source.dtype):
            what = "the backward pass of with_halo" if folds else "with_halo"
            self.messenger.deliver(outgoing, targets, source, add=folds, what=what)
        return result


class _Linear(torch.autograd.Function):
    """A transfer's backward pass is another transfer. So it has derivatives of any order, and saves no tensor."""

    @classmethod
    def of(cls, source: torch.Tensor, transfer: _Transfer) -> torch.Tensor:
        result: torch.Tensor = cls.apply(source, transfer)  # type: ignore[no-untyped-call]
        return result

    @staticmethod
    def forward(source: torch.Tensor, transfer: _Transfer) -> torch.Tensor:
        return transfer.run(source)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.transfer = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _Linear.of(gradient, ctx.transfer._replace(folds=not ctx.transfer.folds)), None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> torch.Tensor:
        return _Linear.of(tangent, ctx.transfer)


def _views(tensor: torch.Tensor, blocks: Mapping[int, Sequence[Block]]) -> dict[int, list[torch.Tensor]]:
    leading: tuple[Any, ...] = (...,)
    return {rank: [tensor[leading + block] for block in each] for rank, each in blocks.items()}


def _empty(like: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """With its channels last if the given tensor has them so, since that picks the kernel of the convolution."""
    order = {4: torch.channels_last, 5: torch.channels_last_3d}.get(like.ndim, torch.contiguous_format)
    if like.is_contiguous() or not like.is_contiguous(memory_format=order):
        order = torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=order)


def _require_shape(tile: torch.Tensor, window: Window, spans: Spans) -> None:
    if tile.shape[-len(spans) :] != window.tile_shape:
        names, lengths = ", ".join(name for name, _ in spans), ", ".join(map(str, window.tile_shape))
        raise InputError(
            f"The tile has the shape {list(tile.shape)}, but this rank's cells [..., {names}] are [..., {lengths}]. "
            "Cut it out with region(domain). Give with_halo a strided layer's stride=, and in each layer after that "
            "the product of the strides so far as coarse=."
        )
