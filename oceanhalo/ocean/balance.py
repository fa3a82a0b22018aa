"""Checking a sea's start against the air pressure along its sides."""

from typing import Any

from oceanhalo.errors import InputError
from oceanhalo.notices import warn_once
from oceanhalo.ocean.holland import ATMOSPHERE
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.stencil import taking

_CLEARLY_OFF = 0.02
"""Metres out of balance with the barometer, which 2 hPa make."""


def check(core: Any, *, may_resume: bool) -> None:
    """Refuse or warn of a start that is out of balance. No warning if a checkpoint may replace it. Collective."""
    if "reference_pressure" in core.scalars:
        if _imbalance(core) > ATMOSPHERE / 2 / (core.scalar_now("gravity") * core.scalar_now("density")):
            raise InputError(
                "reference_pressure is over half an atmosphere from the pressure at the sides. "
                "Give both in pascals, and both absolute or both as anomalies."
            )
    elif not may_resume and (off := _imbalance(core)) > _CLEARLY_OFF and core.domain.rank == 0:
        warn_once(
            f"along an open side the sea starts up to {off:.2g} m out of balance with the air pressure, and will "
            "flow. Start eta at sea_level + (reference_pressure - pressure) / (density * gravity), or give "
            f"reference_pressure, which is {ATMOSPHERE:g} Pa by default, or 0 for anomalies."
        )


def _imbalance(core: Any) -> float:
    outside, cell = core.outside, core.cell

    def imbalance(**given: Any) -> Any:
        eta, depth, *_ = cell(given)
        return where(depth > 0, outside.imbalance(given, eta - given["sea_level"]), 0).located("")

    names = [*core.surface_names, "gravity", *outside.weather.names, *outside.edges.names]
    return float(core.now(taking(names, imbalance, "imbalance")).max())
