"""A sea's bed, and which of the ground below sea level starts dry."""

import numbers
from typing import Any

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, one_of
from oceanhalo.ocean.dikes import WithCrests, note_lost_crests
from oceanhalo.ocean.polders import Polders, note_flooded_polders, points_in_the_sea
from oceanhalo.readers.layers import is_layered, samples_of


def bed_of(domain: Domain, bed: Any, sea_level: float, dikes: str) -> Any:
    """What starts the field `bed`."""
    if one_of("dikes", dikes, ("averaged", "kept")) == "averaged" or isinstance(bed, numbers.Real):
        return bed
    if not (_is_mapped(bed) or callable(bed)):
        raise InputError(
            'dikes="kept" needs a bed that is known more finely than the cells, which an array of the cells is not. '
            "Give a map, as from oh.Bathymetry.from_arrays, or a function."
        )
    return WithCrests(bed, sea_level)


def has_polders(polders: Any) -> bool:
    return not (isinstance(polders, str) and polders == "flooded")


def start(core: Any, polders: Any, bed: Any, dikes: str) -> None:
    """Dry the polders of a model that has just been made, or say what the defaults have done. Collective."""
    points = points_in_the_sea(core.domain.grid, polders)
    if points is not None:
        core.polders = Polders(core, points)
        core.notice_sets()
    elif "bed" in core.domain and not isinstance(bed, numbers.Real):
        note_flooded_polders(core)
    if dikes == "averaged" and _is_mapped(bed):
        note_lost_crests(core, bed)


def _is_mapped(bed: Any) -> bool:
    return is_layered(bed) or samples_of(bed) is not None
