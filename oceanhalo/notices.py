"""Lines on standard error that say what is running. OCEANHALO_QUIET=1 leaves only the warnings."""

import os
import sys

_said: set[str] = set()


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")


def say(text: str) -> None:
    # One write, so that the lines of different ranks do not run into each other.
    sys.stderr.write(f"oceanhalo: {text}\n")
    sys.stderr.flush()


def warn_once(text: str) -> None:
    _say_once(f"warning: {text}")


def note_once(text: str) -> None:
    if not switched_on("OCEANHALO_QUIET"):
        _say_once(text)


def _say_once(text: str) -> None:
    if text not in _said:
        _said.add(text)
        say(text)
