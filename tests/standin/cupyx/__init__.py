import numpy


def empty_pinned(shape, dtype=float, order="C"):
    return numpy.full(shape, numpy.nan if numpy.dtype(dtype).kind == "f" else -1, dtype)
