"""The NumPy reference's stencils in PyTorch, whose autograd gives gradients to compare with."""

import numpy as np
import torch

from tests.support.reference import Reference, padded


def _root(a):
    """With a slope of 0 at 0."""
    return torch.where(a == 0, 0, torch.sqrt(torch.where(a == 0, 1, a)))


_FUNCTIONS = {"sqrt": _root, "minimum": lambda a, b: torch.where(a < b, a, b), "power": torch.pow}


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values, names):
        self.values, self.names = values, names

    def at(self, **offsets):
        axes = [-1 - self.names.index(name) for name in offsets]
        return Tensor(torch.roll(self.values, [-n for n in offsets.values()], axes), self.names) if offsets else self

    def __array_ufunc__(self, function, method, *args):
        tensors = (arg.values if isinstance(arg, Tensor) else torch.tensor(arg, dtype=torch.float64) for arg in args)
        return Tensor((_FUNCTIONS.get(function.__name__) or getattr(torch, function.__name__))(*tensors), self.names)

    def __array_function__(self, function, types, args, options):
        return self.__array_ufunc__(function, None, *args)


class Autograd:
    """It begins with a Reference's fields. `start` has their tensors, and `values` the present ones."""

    def __init__(self, reference):
        self.grid, self._options, self.time = reference.grid, reference._options, reference.time
        self.start = {name: torch.tensor(v, requires_grad=True) for name, v in reference.values.items()}
        self.values = {name: self._padded(name, tensor, 0) for name, tensor in self.start.items()}

    def apply(self, stencils, steps=1, **scalars):
        """A scalar is a tensor with no axes, or with a value for each step."""
        depth, names = Reference.DEPTH, list(self.grid.axes)
        for step in range(steps):
            now = {name: v[step] if np.ndim(v) else v for name, v in scalars.items()}
            self.time = float(now.pop("time", self.time))
            for stencil in stencils:
                given = {name: self._whole(name) for name in self.values} | now
                for name, result in stencil(**{name: Tensor(v, names) for name, v in given.items()}).items():
                    inside = tuple(slice(depth, depth + n) for n in self.values[name].shape)
                    self.values[name] = self._padded(name, result.values[inside], 0)

    def _whole(self, name):
        depth = Reference.DEPTH
        values = self._padded(name, self.values[name], depth + 1)
        return values[tuple(slice(1, n + 2 * depth + 1) for n in self.grid.shape)]

    def _padded(self, name, tensor, depth):
        """Each ghost is a number plus or minus one entry. Padding the entries' numbers shows which."""
        numbers = np.arange(1.0, tensor.numel() + 1).reshape(tensor.shape)
        offset, marks = (padded(v, self.grid, depth, *self._options[name], self.time) for v in (0 * numbers, numbers))
        marks = np.rint(marks - offset).astype(int)
        return torch.tensor(np.sign(marks)) * tensor.ravel()[abs(marks) - 1] + torch.tensor(offset)
