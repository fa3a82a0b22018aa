"""A run as a function that autograd knows."""

from __future__ import annotations  # so that the manual builds with a mock of the library

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.inversion.arrays import Floats
from oceanhalo.inversion.calls import Calls
from oceanhalo.models.model import Model


def differentiable(
    model: Model | Domain, run: Callable[..., Any], *, wrt: Any, tiles: bool = False, memory: float | None = None
) -> Callable[..., Any]:
    """Make a run into a function of tensors that PyTorch can differentiate.

    Calls and their backward passes are collective, and leave the model as they found it. There are no second
    derivatives.

    Args:
        model: As for `oh.Objective`.
        run: A function that takes the steps, and returns a field, a derived quantity or a record, or a tuple of them.
        wrt: The inputs, as for `oh.Objective`.
        tiles: Whether a field's tensor is this rank's tile, and the loss the sum of the ranks' shares, as for
            `with_halo`. By default tensors are whole, and every rank computes the same loss.
        memory: As for `oh.Tape`.

    Returns:
        A function that takes one tensor for each thing in `wrt`, and gives one for each result of `run`. Those have
        the domain's dtype, and are on the first argument's device.
    """
    calls = Calls(model, run, wrt, memory, bool(tiles))

    def function(*given: Any) -> Any:
        calls.require_count(len(given))
        tensors = [each if isinstance(each, torch.Tensor) else torch.tensor(np.array(each)) for each in given]
        if any(each.is_complex() for each in tensors):
            raise InputError("A run takes real tensors, and no complex ones.")
        taped = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        outputs = _Run.apply(calls, taped, *tensors)  # type: ignore[no-untyped-call]
        return outputs if calls.is_tuple else outputs[0]

    def untraced(*given: Any) -> Any:
        """As a decorator, torch.compiler.disable would be slow to import."""
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(function)(*given)  # type: ignore[no-untyped-call]
        return function(*given)

    return untraced


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, calls: Calls, taped: bool, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs, ctx.call = calls.forward([_array(each) for each in tensors], taped=taped)
        ctx.calls, ctx.likes = calls, [(each.dtype, each.device) for each in tensors]
        ctx.set_materialize_grads(False)
        dtype = getattr(torch, calls.function.domain.dtype.name)
        return tuple(torch.tensor(each, dtype=dtype, device=tensors[0].device) for each in outputs)

    @staticmethod
    def backward(ctx: Any, *weights: torch.Tensor | None) -> Sequence[torch.Tensor | None]:
        if torch.is_grad_enabled():  # otherwise PyTorch would take the run's second derivatives for zero
            raise InputError(
                "A run has no second derivatives, so it cannot be part of create_graph=True, hessian or jvp."
            )
        inputs = ctx.calls.inputs
        wanted = [each for each, needed in zip(inputs, ctx.needs_input_grad[2:], strict=True) if needed]
        found = ctx.calls.backward(ctx.call, [None if each is None else _array(each) for each in weights], wanted)
        gradients = (
            torch.tensor(found[each], dtype=dtype, device=device) if each in found else None
            for each, (dtype, device) in zip(inputs, ctx.likes, strict=True)
        )
        return None, None, *gradients


def _array(tensor: torch.Tensor) -> Floats:
    """A copy, since the user may change the tensor before the backward pass."""
    return np.array(tensor.detach().to("cpu", torch.float64).numpy(force=True))
