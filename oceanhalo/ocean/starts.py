"""A sea's gradients with respect to what `set` and the constructor take, from those of the fields that it keeps.

Both models mask what they are given, so that dry cells stay dry and still. These are the adjoints of that.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oceanhalo.domain.catalogue import Start
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.stencil import taking

Given = Mapping[str, Any]


def start(weights: Sequence[str], reads: Sequence[str], rule: Callable[[Given], Any], **scalars: float) -> Start:
    """It lies like the first of the fields whose `weights` the rule is given."""
    names = [*reads, *scalars, *(f"by_{name}" for name in weights)]
    return Start(weights[0], weights, taking(names, lambda **given: rule(given), "gradient"), scalars)


def of_surface(given: Given, name: str, surface: Any) -> Any:
    """The weight of the field that holds the surface, and that of the tracked `highest` where it is that surface."""
    weight = given[f"by_{name}"]
    return weight + where(given["highest"] == surface, given["by_highest"], 0) if "by_highest" in given else weight
