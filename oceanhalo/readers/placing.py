"""Puts a map in degrees or metres, by what its coordinates, its system and its user say."""

import math

from oceanhalo.errors import InputError, one_of
from oceanhalo.notices import note_once, warn_once
from oceanhalo.readers.projections import TO_DEGREES
from oceanhalo.readers.stored import Stored
from oceanhalo.readers.systems import System

_BEYOND_THE_POLE = 95.0


def placed(stored: Stored, coordinates: str | None = None) -> Stored:
    """The user's word comes first, then the units of the coordinates, then the system."""
    wanted = None if coordinates is None else one_of("coordinates", coordinates, ("degrees", "metres")) == "degrees"
    degrees, system = stored.degrees if wanted is None else wanted, stored.system
    if system is None or system.degrees is None:
        return stored._replace(degrees=degrees)
    if degrees and system.projection and not could_be_degrees(stored):
        degrees = wanted = None  # eastings stay metres, whatever they are called
    if degrees is not None and degrees != system.degrees:  # the system is left over from before a regridding
        return _without_plan(stored, system)._replace(degrees=degrees)
    system = system._replace(overruled=wanted is not None)
    converted = _converted(stored, system)
    if degrees is None and system.degrees and abs(converted.y).max() > _BEYOND_THE_POLE:
        warn_once(f"{stored.label} has y that are no latitudes, so its system, {system.name}, is ignored")
        return _without_plan(stored, system)
    _require_oriented(stored.label, system)
    if system.meridian:
        note_once(f"{stored.label} is in {system.name}; its longitudes are now counted from Greenwich")
    return converted._replace(x=converted.x + system.meridian, degrees=system.degrees, system=system)


def could_be_degrees(stored: Stored) -> bool:
    return bool(abs(stored.x).max() <= 360 and abs(stored.y).max() <= 90)


def _without_plan(stored: Stored, system: System) -> Stored:
    """Keeps only what the system says about heights."""
    return stored._replace(system=System(system.name, None, heights=system.heights, positive=system.positive))


def _converted(stored: Stored, system: System) -> Stored:
    """By the system's unit, unless the coordinates have one of their own."""
    length = 1.0 if system.degrees else system.factor
    if stored.degrees == system.degrees:
        if stored.length == 1 and not math.isclose(length, 1):
            warn_once(
                f"{stored.label} has x and y in metres, but the unit of {system.name} is {length:.6g} m. "
                "They are taken as metres; mend their units if they are not"
            )
        return stored
    if system.overruled and length != 1:
        warn_once(
            f"{stored.label} is in {system.name}, whose unit is {length:.6g} m, so x and y are converted to metres. "
            "Remove the system if they are metres already"
        )
    return stored._replace(x=stored.x * system.factor, y=stored.y * system.factor, length=length)


def _require_oriented(label: str, system: System) -> None:
    """A map that is only turned keeps its physics. In a mirrored one, the Earth would spin the wrong way."""
    if system.rotated:
        fault = f"{label} is in {system.name}, with a rotated pole, so its y are not latitudes."
    elif system.axes:
        fault = f"{label} is in {system.name}, whose axes point {' and '.join(system.axes)}."
    else:
        return
    if system.axes == ("west", "south") and not system.degrees:
        warn_once(f"{fault} The model's east and north, for edges, winds and faults, are the map's west and south")
    elif system.overruled:
        warn_once(f"{fault} As coordinates= is set, they are taken as eastward and northward")
    else:
        raise InputError(f"{fault} Reproject it: {TO_DEGREES}.")
