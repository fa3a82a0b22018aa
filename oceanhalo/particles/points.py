"""Fixed points."""


class Points:
    """To be written."""
