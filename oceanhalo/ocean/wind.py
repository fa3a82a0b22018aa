"""Wind as a velocity, and the drag laws that make a stress of it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from oceanhalo.errors import InputError, one_of, positive_number, require_takes
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.weather_inputs import WeatherInputs
from oceanhalo.stencils.functions import clip, minimum, sqrt

Drag = str | float | Callable[[Any], Any]
Vector = Callable[[Given], tuple[Any, Any]]
"""Two components at centres, from a stencil's parameters."""

_LAWS: dict[str, Callable[[Any], Any]] = {
    "garratt": lambda speed: minimum(0.75e-3 + 0.067e-3 * speed, 2.5e-3),
    "wu": lambda speed: minimum(0.8e-3 + 0.065e-3 * speed, 2.5e-3),
    "large-pond": lambda speed: clip(0.49e-3 + 0.065e-3 * speed, 1.2e-3, 2.115e-3),
    "zijlema": lambda speed: _zijlema(minimum(speed, 60.0) * (1 / 31.5)),
}
"""The drag coefficient, of the speed at 10 m. Each is held where its formula leaves the speeds that it was fit to."""
_MOST_DRAG = 0.1


@dataclass(frozen=True, eq=False)
class Wind:
    """A wind at 10 m and its drag law, for a model's `wind`.

    Its stress is `air_density * drag * speed * velocity`. The arguments are kept as read-only attributes of the same
    names.

    Args:
        u: The component along x, in m/s. It is a number, whatever starts a field, a function of time or of x, y and
            time, a `Series`, or a `Forcing` from `read_wind`.
        v: The component along y, in the same forms.
        drag: The drag law: `"garratt"`, `"wu"`, `"large-pond"` or `"zijlema"`. Or a coefficient, such as 1.3e-3. Or a
            function of the speed that gives one, which becomes part of a stencil.
        air_density: The air's density, in kg/m³.
    """

    u: Any
    v: Any
    _: KW_ONLY
    drag: Drag = "garratt"
    air_density: float = 1.2

    def __post_init__(self) -> None:
        if self.u is None or self.v is None:
            raise InputError("A wind has two components. Give 0 for one that is calm.")
        check_drag(self.drag, self.air_density)


def check_drag(drag: Drag, air_density: float) -> None:
    positive_number("air_density", air_density)
    if isinstance(drag, str):
        one_of("The wind's drag", drag, _LAWS)
    elif callable(drag):
        require_takes("The function for the wind's drag", drag, "the speed")
    elif positive_number("The wind's drag", drag, or_zero=True) > _MOST_DRAG:
        raise InputError(f"The wind's drag is a coefficient, such as 1.3e-3, and cannot be {drag!r}. Scale it.")


def stress_of(inputs: WeatherInputs, velocity: Vector, drag: Drag, air_density: float) -> Vector:
    """The stress in pascals that a drag law makes of a velocity. The law's scalars are added to `inputs`."""
    inputs.scalars["air_density"] = float(air_density)
    inputs.settings["the wind's drag law"] = drag if isinstance(drag, str) else "one's own"
    law = _LAWS[drag] if isinstance(drag, str) else drag
    if not callable(law):
        inputs.scalars["wind_drag"] = float(law)

    def stress(given: Given) -> tuple[Any, Any]:
        u, v = velocity(given)
        speed = sqrt(u * u + v * v)
        grip = given["air_density"] * (law(speed) if callable(law) else given["wind_drag"]) * speed
        return grip * u, grip * v

    return stress


def _zijlema(scaled: Any) -> Any:
    return 0.55e-3 + scaled * (2.97e-3 - 1.49e-3 * scaled)
