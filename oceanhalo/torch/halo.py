"""Networks whose input is split over a domain's ranks: the public functions, and the checks of their arguments."""

import reprlib
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from oceanhalo.domain.core import DomainCore
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, one_of, whole_number
from oceanhalo.faces import core_of
from oceanhalo.torch.exchange import Exchanges, Spans
from oceanhalo.torch.windows import Line, Span

_exchanges: "weakref.WeakKeyDictionary[DomainCore, Exchanges]" = weakref.WeakKeyDictionary()


def with_halo(
    tile: torch.Tensor,
    domain: Domain,
    width: int | Mapping[str, int | Sequence[int]],
    *,
    stride: int | Mapping[str, int] = 1,
    coarse: int | Mapping[str, int] = 1,
) -> torch.Tensor:
    """Pad this rank's tile of a tensor with its neighbours' cells, for a convolution that has no padding of its own.

    Periodic axes wrap, and beyond a wall are zeros. It is differentiable. The call is collective, and so is its
    backward pass.

    Args:
        tile: This rank's cells, as a dense tensor whose last dimensions are the grid's axes, as in
            `[batch, channel, y, x]`.
        domain: The domain whose layout splits the tensor.
        width: The halo's cells on every side; or by axis, a number or a pair (low, high), as in
            `{"x": 1, "y": (0, 1)}`. An axis that is left out gets none.
        stride: The stride of the layer that takes the result, as one number or by axis. The result has just the cells
            that this rank's outputs read.
        coarse: The product of the strides that the tile has been through, as one number or by axis.

    Returns:
        A new tensor with the tile and its halo, corners included.
    """
    if torch.compiler.is_dynamo_compiling():  # messages cannot be traced; as a decorator this would be slow to import
        untraced: Callable[..., torch.Tensor] = torch.compiler.disable(with_halo)  # type: ignore[no-untyped-call]
        return untraced(tile, domain, width, stride=stride, coarse=coarse)
    if not isinstance(tile, torch.Tensor):
        raise InputError(f"with_halo takes a tensor, such as torch.as_tensor(array); got a {type(tile).__name__}.")
    if tile.layout != torch.strided or tile.is_nested or tile.is_quantized or tile.is_meta:
        raise InputError("with_halo takes a dense tensor that holds plain values. Convert the tile first.")
    spans = _spans(domain, width, stride, coarse)
    core = core_of(domain)
    if core not in _exchanges:
        _exchanges[core] = Exchanges(core.context)
    return _exchanges[core].pad(tile, spans)


def region(domain: Domain, *, coarse: int | Mapping[str, int] = 1) -> tuple[slice, ...]:
    """Say where this rank's tile lies in the whole tensor. Not collective.

    Args:
        domain: The domain whose layout splits the tensor.
        coarse: The product of the strides that the tensor has been through, as one number or by axis.

    Returns:
        A slice for each of the grid's axes, in the tensor's order.
    """
    spans = _spans(domain, 0, 1, coarse)
    return tuple(Line(core_of(domain).context.tile, name, span).cells for name, span in spans)


def _spans(domain: Any, width: Any, stride: Any, coarse: Any) -> Spans:
    if not isinstance(domain, Domain):
        raise InputError(f"domain must be a Domain, as in oh.Domain(grid); got {reprlib.repr(domain)}.")
    names = list(domain.grid.axes)[::-1]
    widths = [_sides(each) for each in _by_axis("width", width, names, 0)]
    strides = [whole_number("stride", each) for each in _by_axis("stride", stride, names, 1)]
    factors = [whole_number("coarse", each) for each in _by_axis("coarse", coarse, names, 1)]
    axes = zip(names, widths, strides, factors, strict=True)
    return tuple((name, Span(below, above, step, factor)) for name, (below, above), step, factor in axes)


def _by_axis(what: str, value: Any, names: Sequence[str], missing: int) -> list[Any]:
    if isinstance(value, tuple | list):  # it could mean (y, x), (x, y) or (low, high)
        example = ", ".join(f'"{name}": 2' for name in names)
        raise InputError(f"{what} must be one number, or name its axes, as in {{{example}}}; got {value!r}.")
    if not isinstance(value, Mapping):
        return [value] * len(names)
    for name in value:
        one_of(f"An axis of {what}", name, names)
    return [value.get(name, missing) for name in names]


def _sides(width: Any) -> tuple[int, int]:
    below, above = width if isinstance(width, tuple | list) and len(width) == 2 else (width, width)
    return whole_number("width", below, least=0), whole_number("width", above, least=0)
