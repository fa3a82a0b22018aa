"""The units that files come in."""

import re

from oceanhalo.errors import InputError

_SPELLINGS = {
    "length": {
        **dict.fromkeys(("m", "meter", "metre"), 1.0),
        **dict.fromkeys(("km", "kilometer", "kilometre"), 1e3),
        **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e-2),
        **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e-3),
        **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
        "ussurveyfoot": 1200 / 3937,
        **dict.fromkeys(("in", "inch", "inches"), 0.0254),
        "dm": 0.1,
        "fathom": 1.8288,
    },
    "time": {
        **dict.fromkeys(("s", "sec", "second"), 1.0),
        **dict.fromkeys(("min", "minute"), 60.0),
        **dict.fromkeys(("h", "hr", "hour"), 3600.0),
        **dict.fromkeys(("d", "day"), 86400.0),
        **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    },
    "stress": {
        **dict.fromkeys(("pa", "pascal", "nm-2", "n/m2", "kgm-1s-2"), 1.0),
        **dict.fromkeys(("hpa", "mb", "mbar", "millibar"), 100.0),
        **dict.fromkeys(("dyn/cm2", "dyne/cm2", "dynes/cm2"), 0.1),
        "kpa": 1e3,
    },
    "flow": {**dict.fromkeys(("m3/s", "m3s-1"), 1.0), **dict.fromkeys(("cfs", "ft3/s"), 0.3048**3), "l/s": 1e-3},
}


def factor(unit: str, *kinds: str) -> float | None:
    """To SI, or None if the unit is not of these kinds."""
    singular = re.sub(r"(?<=[a-z]{2})s$", "", unit.lower().strip())
    words = [re.sub(r"[\s^*._]", "", each).replace("²", "2").replace("³", "3") for each in (unit.lower(), singular)]
    return next((_SPELLINGS[kind][word] for kind in kinds for word in words if word in _SPELLINGS[kind]), None)


def to_si(unit: str, what: str, option: str, *kinds: str) -> float:
    found = factor(unit, *kinds)
    if found is None:
        known = ", ".join(name for kind in kinds for name in _SPELLINGS[kind] if len(name) < 5)
        raise InputError(f"{what} is in {unit!r}, which is no {' or '.join(kinds)}. Set {option}= to one of {known}.")
    return found


def in_heading(heading: str, *kinds: str) -> str | None:
    """The unit in "level (cm)", "level [cm]", "level_cm" or "level / cm". Brackets must hold one, known or not."""
    bracketed = re.search(r"[(\[]([^)\]]*)[)\]]", heading)
    inside = re.split(r"[,;]| (?:above|below|after|since|from|rel)", bracketed[1])[0].strip() if bracketed else None
    slashed = heading.partition("/")[2]
    words = re.split(r"[_ ,/]+", re.sub(r"[(\[].*", "", heading).strip())
    return next(
        (
            each
            for each in (inside, slashed, words[-1] * (len(heading) > 1 and words[-1] != "in"))
            if each and factor(each, *kinds)
        ),
        inside,
    )
