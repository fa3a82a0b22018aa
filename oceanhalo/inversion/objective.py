"""A run's loss and its gradient as a function of one flat array, which is what scipy.optimize takes."""

import itertools
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of, in_turn
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.inversion.arrays import Floats, fitted, floats
from oceanhalo.inversion.function import RunFunction
from oceanhalo.inversion.inputs import Input, by_input
from oceanhalo.inversion.losses import loss_and_gradients
from oceanhalo.models.model import Model


class _Block(NamedTuple):
    """One input's share of the flat array: its free entries, each divided by its scale."""

    start: Floats
    free: NDArray[np.bool_]
    scales: Floats
    low: Floats
    high: Floats

    def packed(self, values: Floats) -> Floats:
        return values[self.free] / self.scales[self.free]

    def unpacked(self, part: Floats) -> Floats:
        """An entry that is on its bound stays on it, whatever scaling rounds it to."""
        values = self.start.copy()
        values[self.free] = part * self.scales[self.free]
        for bound in (self.low, self.high):
            values[self.free] = np.where(part == self.packed(bound), bound[self.free], values[self.free])
        return values


class ObjectiveCore:
    def __init__(self, function: RunFunction, bounds: Any, scales: Any, masks: Any) -> None:
        self.function, self.turn = function, function.core.turn
        options = {"bounds": bounds, "scales": scales, "masks": masks}
        given = [by_input(what, option, function.inputs) for what, option in options.items()]
        self.blocks = {
            each: _block(each.name, start, *(option.get(each) for option in given))
            for each, start in function.present().items()
        }
        self._ends = list(itertools.accumulate(int(block.free.sum()) for block in self.blocks.values()))

    def flat(self, pick: Callable[[_Block], Floats]) -> Floats:
        return np.concatenate([block.packed(pick(block)) for block in self.blocks.values()])

    def values(self, x: ArrayLike) -> dict[Input, Floats]:
        if (flat := floats("The entries of x", x)).shape != (self._ends[-1],):
            raise InputError(f"x must be a flat array like start, of {self._ends[-1]} number(s); got {flat.shape}.")
        parts = zip(self.blocks.items(), np.split(flat, self._ends[:-1]), strict=True)
        return {each: block.unpacked(part) for (each, block), part in parts}

    def evaluate(self, x: ArrayLike) -> tuple[float, Floats]:
        loss, found = loss_and_gradients(self.function, self.values(x))
        return loss, np.concatenate([np.asarray(found[each] * b.scales)[b.free] for each, b in self.blocks.items()])


class Objective(Settled, Unpicklable):
    """A run's loss and its gradient as a function of one flat array, which is what `scipy.optimize` takes.

    Each call starts from the state that the model has then, and puts that state back. Every rank makes the same calls
    with the same whole arrays, and gets the same results::

        objective = oh.Objective(model, run, wrt=["diffusivity"])
        result = scipy.optimize.minimize(objective, objective.start, jac=True, bounds=objective.bounds)

    Args:
        model: The `Model`, `ParticleMesh` or `Domain` that is run.
        run: A function that takes the steps and returns the loss. That is a field or a derived quantity, whose sum is
            meant; an `oh.Misfit`; a pair `(values, weights)`; or a list of these. A list of such functions, as for
            several shots, adds their losses up.
        wrt: A list of the inputs. It takes fields or their names; names of a model's scalars; sources that
            `Points.inject` returned; and names of parameters of `run`, which start at their defaults.
        bounds: By input, a pair `(low, high)` in its own units. Each is None, a number or an array.
        scales: By input, the size of a typical change, as a number or an array. The optimiser sees value / scale.
        masks: By input, an array that is true where it may change. The other entries are not in the flat array.
        memory: The most bytes that the tape keeps on each rank, as for `Tape`.
    """

    def __init__(
        self,
        model: Model | Domain,
        run: Callable[..., Any] | Sequence[Callable[..., Any]],
        *,
        wrt: Any,
        bounds: Mapping[Any, Any] | None = None,
        scales: Mapping[Any, Any] | None = None,
        masks: Mapping[Any, Any] | None = None,
        memory: float | None = None,
    ) -> None:
        self._oh_core = ObjectiveCore(RunFunction(model, run, wrt, memory), bounds, scales, masks)

    @property
    def start(self) -> NDArray[np.float64]:
        """The inputs as they were when the objective was made, as one flat array in the order of `wrt`."""
        return core_of(self).flat(lambda block: block.start)

    @property
    def bounds(self) -> Any:
        """The bounds on the flat array, as a `scipy.optimize.Bounds`."""
        from scipy.optimize import Bounds  # scipy is slow to import

        return Bounds(core_of(self).flat(lambda block: block.low), core_of(self).flat(lambda block: block.high))

    @in_turn
    def __call__(self, x: ArrayLike, /) -> tuple[float, NDArray[np.float64]]:
        """Run the model from the inputs that a flat array stands for. Collective.

        Args:
            x: A flat array like `start`.

        Returns:
            The loss, and its gradient as a flat array, on all ranks.
        """
        return core_of(self).evaluate(x)

    def unpack(self, x: ArrayLike, /) -> dict[Any, Any]:
        """Turn a flat array into the inputs that it stands for, in their own units. Not collective.

        Args:
            x: A flat array like `start`, such as the optimiser's result.

        Returns:
            A dict with a whole array or a float for each thing in `wrt`.
        """
        values, inputs = core_of(self).values(x), core_of(self).function.inputs
        return {key: values[each] if each.shape else float(values[each]) for key, each in inputs.items()}

    @in_turn
    def set(self, x: ArrayLike, /) -> None:
        """Give the fields, the model's scalars and the sources the values that a flat array stands for. Collective.

        They keep those values. The run's own parameters are not set.

        Args:
            x: A flat array like `start`, such as the optimiser's result.
        """
        core_of(self).function.set(core_of(self).values(x))

    def __repr__(self) -> str:
        counts = (f"{each.name} ({block.free.sum()})" for each, block in core_of(self).blocks.items())
        return f"<Objective of {', '.join(counts)}>"


def _block(name: str, start: Floats, bounds: Any, scale: Any, mask: Any) -> _Block:
    free = fitted(f"The mask of {name}", True if mask is None else mask, start.shape)
    if not np.isin(free, (0, 1)).all() or not free.any():
        raise InputError(
            f"The mask of {name} must be true where it may change, and false elsewhere, but not all false."
        )
    scales = fitted(f"The scale of {name}", 1.0 if scale is None else scale, start.shape)
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise InputError(f"The scale of {name} must be positive and finite. To hold entries fixed, use masks=.")
    if bounds is not None and not (isinstance(bounds, list | tuple) and len(bounds) == 2):
        raise InputError(
            f"The bounds of {name} are a pair (low, high), with None for none; got {reprlib.repr(bounds)}."
        )
    ends = zip(bounds or (None, None), (-math.inf, math.inf), strict=True)
    low, high = (fitted(f"A bound of {name}", none if end is None else end, start.shape) for end, none in ends)
    if not (low <= high).all():
        raise InputError(f"The bounds of {name} must be numbers with low <= high.")
    return _Block(start, np.asarray(free != 0), scales, low, high)
