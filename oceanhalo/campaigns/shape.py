"""A job's shape: its nodes, and its ranks on each."""

import re
from typing import NamedTuple

from oceanhalo.errors import InputError

_SHAPE = re.compile(r"([1-9][0-9]{0,6})x([1-9][0-9]{0,6})")


class Shape(NamedTuple):
    nodes: int
    ranks_per_node: int

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    def __str__(self) -> str:
        return f"{self.nodes}x{self.ranks_per_node}"


def is_shape(text: str) -> bool:
    return _SHAPE.fullmatch(text) is not None


def parse_shape(text: str) -> Shape:
    found = _SHAPE.fullmatch(str(text).strip().lower())
    if found is None:
        raise InputError(f"A shape is nodes x ranks per node, as in 2x4; got {text!r}.")
    return Shape(*map(int, found.groups()))


def parse_shapes(text: str) -> list[Shape]:
    return list(dict.fromkeys(map(parse_shape, text.strip().rstrip(",").split(","))))
