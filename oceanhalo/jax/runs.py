"""A run as a function with a custom VJP. Where JAX traces its arguments, it runs in a callback."""

from __future__ import annotations  # so that the manual builds with a mock of the library

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from numpy.typing import NDArray

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.inversion.calls import Call, Calls
from oceanhalo.models.model import Model

Arrays = Sequence[NDArray[Any]]
_WORD = np.dtype(np.uint32)
_shaped: Callable[[tuple[int, ...], np.dtype[Any]], Any] = jax.ShapeDtypeStruct


def differentiable(
    model: Model | Domain, run: Callable[..., Any], *, wrt: Any, memory: float | None = None
) -> Callable[..., Any]:
    """Make a run into a function of arrays for `jax.grad`, `vjp`, `jit` and `vmap`.

    This runs the model once, to learn the shapes of its results. Calls leave the model as they found it. There is no
    forward mode, and there are no second derivatives.

    Args:
        model: As for `oh.Objective`. Its domain must be on one process, and if that is float64 JAX must have x64 on.
        run: A function that takes the steps, and returns a field, a derived quantity or a record, or a tuple of them.
        wrt: The inputs, as for `oh.Objective`.
        memory: As for `oh.Tape`.

    Returns:
        A function that takes one array for each thing in `wrt`, and gives one for each result of `run`, in the
        domain's dtype.
    """
    bridge = _Bridge(Calls(model, run, wrt, memory, tiles=False))
    arrays_to_arrays = jax.custom_vjp(bridge.value)
    arrays_to_arrays.defvjp(bridge.forward, bridge.backward, symbolic_zeros=True)

    def function(*given: Any) -> Any:
        outputs = arrays_to_arrays(*bridge.arguments(given))
        return tuple(outputs) if bridge.calls.is_tuple else outputs[0]

    return function


class _Bridge:
    """All its arrays have the domain's dtype."""

    def __init__(self, calls: Calls) -> None:
        self.calls, self._dtype = calls, calls.function.domain.dtype
        if (ranks := calls.function.domain.ranks) > 1:
            raise InputError(
                f"oceanhalo.jax works on one process, and the domain has {ranks} ranks. Use oceanhalo.torch or "
                "oh.Objective, or give each rank a domain of its own with comm=MPI.COMM_SELF."
            )
        self._require_dtype()
        outputs, _ = calls.forward(list(calls.function.present().values()), taped=False)
        self._outputs = [_shaped(each.shape, self._dtype) for each in outputs]

    def _require_dtype(self) -> None:
        if jax.dtypes.canonicalize_dtype(self._dtype) != self._dtype:
            raise InputError(
                'The domain is float64, which JAX would round to float32. Call jax.config.update("jax_enable_x64", '
                'True) first, or make the domain with dtype="float32".'
            )

    def arguments(self, given: Sequence[Any]) -> list[jax.Array]:
        """Checked here, where an error is not wrapped in one of JAX's."""
        self._require_dtype()
        self.calls.require_count(len(given))
        arrays = [jnp.asarray(each) for each in given]
        for each, array in zip(self.calls.inputs, arrays, strict=True):
            if array.shape != each.shape or jnp.iscomplexobj(array):
                raise InputError(f"{each.name} takes real numbers of the shape {each.shape}; got {array.shape}.")
        return [array.astype(self._dtype) for array in arrays]

    def value(self, *arrays: jax.Array) -> list[jax.Array]:
        return self._run(arrays, taped=False)[:-1]

    def forward(self, *primals: Any) -> tuple[list[jax.Array], Any]:
        """JAX keeps the inputs, the outputs' checksums, and by the tree's structure which inputs want a gradient."""
        arrays = [each.value for each in primals]
        *outputs, checksums = self._run(arrays, taped=True)
        return outputs, (arrays, checksums, [() if each.perturbed else None for each in primals])

    def _run(self, arrays: Sequence[jax.Array], *, taped: bool) -> list[jax.Array]:
        shapes = [*self._outputs, _shaped((len(self._outputs),), _WORD)]
        return _called(functools.partial(self._on_host, taped), shapes, arrays)

    def _on_host(self, taped: bool, arrays: Arrays) -> Arrays:
        outputs, call = self.calls.forward([np.array(each, np.float64) for each in arrays], taped=taped)
        if (shapes := [each.shape for each in outputs]) != (first := [each.shape for each in self._outputs]):
            raise InputError(f"The run's results have the shapes {shapes}, and had {first}. JAX needs them fixed.")
        return [*(each.astype(self._dtype) for each in outputs), np.array(call.checksums, _WORD)]

    def backward(self, kept: Any, weights: Sequence[Any]) -> tuple[jax.Array | None, ...]:
        (arrays, checksums, flags), inputs = kept, self.calls.inputs
        wanted = [each for each, flag in zip(inputs, flags, strict=True) if flag is not None]
        counted = [place for place, each in enumerate(weights) if not isinstance(each, SymbolicZero)]

        def on_host(given: Arrays) -> Arrays:
            floats = [np.array(each, np.float64) for each in given[1:]]
            call = Call(dict(zip(inputs, floats, strict=False)), given[0].tolist(), None)
            by_place = dict(zip(counted, floats[len(inputs) :], strict=True))
            found = self.calls.backward(call, [by_place.get(place) for place in range(len(self._outputs))], wanted)
            return [found[each].astype(self._dtype) for each in wanted]

        shapes = [_shaped(each.shape, self._dtype) for each in wanted]
        gradients = _called(on_host, shapes, [checksums, *arrays, *(weights[place] for place in counted)])
        return tuple(map(dict(zip(wanted, gradients, strict=True)).get, inputs))


def _called(on_host: Callable[[Arrays], Arrays], shapes: Sequence[Any], arrays: Sequence[Any]) -> list[jax.Array]:
    """A callback's arrays travel as 32-bit words. JAX's threads would round float64 if x64 is on in ours alone."""
    if not any(isinstance(each, jax.core.Tracer) for each in arrays):
        return [jnp.asarray(each) for each in on_host([np.asarray(each) for each in arrays])]
    likes = [(each.dtype, each.shape) for each in arrays]
    words = [_shaped(each.shape + (2,) * (each.dtype.itemsize == 8), _WORD) for each in shapes]

    def callback(*given: Any) -> Arrays:
        results = on_host([_viewed(np.asarray(each), *like) for each, like in zip(given, likes, strict=True)])
        return [_viewed(each, _WORD, like.shape) for each, like in zip(results, words, strict=True)]

    sent = [jax.lax.bitcast_convert_type(each, _WORD) for each in arrays]
    results = jax.pure_callback(callback, words, *sent, vmap_method="sequential")
    return [jax.lax.bitcast_convert_type(each, like.dtype) for each, like in zip(results, shapes, strict=True)]


def _viewed(array: NDArray[Any], dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.ravel(array).view(dtype).reshape(shape)
