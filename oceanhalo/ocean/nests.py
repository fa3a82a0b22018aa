"""The edges of a finer sea inside a coarser one."""

import os
from collections.abc import Mapping
from pathlib import Path

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.guards import Settled
from oceanhalo.models.model import Model
from oceanhalo.ocean.nesting import Nesting
from oceanhalo.ocean.parents import InModel


class Nest(Settled):
    """Sides of an `Inundation` that a coarser sea drives, for its `edges`.

    The coupling is one-way, so nothing goes back to the parent. Unless it is `set`, the nest starts with its parent's
    water::

        harbour = oh.Inundation(oh.Domain(fine), bed=lidar, edges=oh.Nest(ocean))

    Args:
        parent: A `ShallowWater` or an `Inundation` on the same ranks, which the nest then advances as far as it needs.
            Or the path of the output of one, with `eta`, `u` and `v`, no stride and no means.
        name: The label of the nest's outline on its parents' maps.

    Attributes:
        parent: The model, or the output's absolute path.
        name: The label.
    """

    def __init__(self, parent: Model | str | os.PathLike[str], *, name: str = "") -> None:
        is_sea = isinstance(parent, Model) and hasattr(core_of(parent), "outside")
        if not (is_sea or isinstance(parent, str | os.PathLike)):
            raise InputError(
                f"A nest's parent is a ShallowWater, an Inundation or the path of one's output; got {parent!r}."
            )
        if not isinstance(name, str):
            raise InputError(f"A nest's name is text; got {name!r}.")
        self.parent, self.name = parent if isinstance(parent, Model) else Path(parent).resolve(), name

    def __repr__(self) -> str:
        return f"Nest({self.parent!r})" if isinstance(self.parent, Model) else f"Nest({str(self.parent)!r})"


def nesting(domain: Domain, nests: Mapping[str, Nest]) -> Nesting:
    """Make the source of values for these sides, from a model or from a file. Collective."""
    first = next(iter(nests.values()))
    if any(each.parent != first.parent for each in nests.values()):
        raise InputError("A nest has one parent. Give the same to all its sides.")
    if isinstance(first.parent, Model):
        return InModel(domain, list(nests), first.parent, first.name)
    from oceanhalo.ocean.parent_files import InFile  # h5py is slow to import

    return InFile(domain, list(nests), first.parent, first.name)
