"""Python's operators for building a graph from primitive operations, in one floating-point type.

Unlike a user's `Expression`, a `Real` knows its type and not its place in a cell, and each operator is just one node.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Ref
from oceanhalo.stencils.maths.constants import CONSTANTS


class Bits(NamedTuple):
    """The label of a "number" that is given by its bits, which may be those of a NaN or a subnormal."""

    pattern: int


class Format:
    """A floating-point type."""

    def __init__(self, dtype: str) -> None:
        info = np.finfo(dtype)
        self.dtype, self.constants = dtype, CONSTANTS[dtype]
        self.width, self.fraction_bits, self.bias = int(info.bits), int(info.nmant), int(info.maxexp) - 1
        self.precision = self.fraction_bits + 1
        self.tiny = float(info.tiny)
        """The least normal number."""
        self.rounder = 1.5 * 2.0**self.fraction_bits
        """Adding this to a smaller number rounds it to a whole one, which the sum's last bits then hold."""

    def bits(self, value: float) -> int:
        return int(np.array(value, self.dtype).view(f"u{self.width // 8}"))


format_of = functools.cache(Format)


def _binary(op: str, swap: bool = False) -> Callable[["Real", "Operand"], "Real"]:
    return lambda a, b: primitive(op, b, a) if swap else primitive(op, a, b)


class Real:
    """A number in every cell, or a comparison's truth value."""

    def __init__(self, ref: Ref, kind: Format) -> None:
        self.ref, self.kind = ref, kind

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swap=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swap=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swap=True)
    __lt__, __gt__ = _binary("less"), _binary("less", swap=True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", swap=True)
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
    equals, differs_from = _binary("equal"), _binary("not_equal")

    def __neg__(self) -> "Real":
        return primitive("negative", self)

    def __abs__(self) -> "Real":
        return primitive("absolute", self)

    @property
    def word(self) -> "Word":
        return Word(self)


def _on_words(op: str) -> Callable[["Word", "Word | int"], "Word"]:
    def method(a: "Word", b: "Word | int") -> "Word":
        other = b.real if isinstance(b, Word) else Real(graph.leaf("number", Bits(b)), a.real.kind)
        return Word(primitive(op, a.real, other))

    return method


class Word:
    """A real's bits as an unsigned integer."""

    def __init__(self, real: Real) -> None:
        self.real = real

    __add__ = _on_words("word_add")
    __and__, __or__, __xor__ = _on_words("word_and"), _on_words("word_or"), _on_words("word_xor")
    __lshift__, __rshift__ = _on_words("word_left"), _on_words("word_right")


Operand = Real | float


def primitive(op: str, *args: Operand) -> Real:
    """An operation of the table. At least one argument is no plain number."""
    kind = next(arg.kind for arg in args if isinstance(arg, Real))
    return Real(graph.operation(op, *(arg.ref if isinstance(arg, Real) else graph.number(arg) for arg in args)), kind)


def expanded(function: Callable[..., Real], arguments: Sequence[Ref], dtype: str) -> Ref:
    """The graph of a function of reals."""
    return function(*(Real(argument, format_of(dtype)) for argument in arguments)).ref


def fma(a: Operand, b: Operand, c: Operand) -> Real:
    """a * b + c, rounded once."""
    return primitive("fma", a, b, c)


def where(test: Real, a: Operand, b: Operand) -> Real:
    return primitive("where", test, a, b)


def copysign(size: Operand, sign: Real) -> Real:
    return primitive("copysign", size, sign)


def sqrt(x: Real) -> Real:
    return primitive("sqrt", x)


def rint(x: Real) -> Real:
    return primitive("rint", x)


def floor(x: Real) -> Real:
    return primitive("floor", x)
