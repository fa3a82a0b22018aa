import numpy


def empty_pinned(shape, dtype=float, order="C"):
    return numpy.full(shape, numpy.nan, dtype)
