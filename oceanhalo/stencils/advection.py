"""Advection."""


def advection() -> None:
    """To be written."""
