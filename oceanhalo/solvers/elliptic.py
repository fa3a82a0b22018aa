"""The elliptic solver."""


class Elliptic:
    """To be written."""
