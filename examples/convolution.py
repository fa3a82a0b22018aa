"""A periodic convolution with a stride, from 2 channels to 3, of an input that no rank holds whole.

The Domain has the output's grid, and a channel is one field for each place in a stride. So no skipped output is
computed, and each rank holds only its share. New weights compile nothing.
"""

import numpy as np

import oceanhalo as oh

STRIDE, RADIUS, INPUTS, OUTPUTS = 2, 2, 2, 3


def picture(channel, x, y):
    return np.sin(2 * np.pi * (channel + 1) * x / 192) * np.cos(2 * np.pi * y / 128) + (x + 3 * y) % 5 / 10


def part(channel, j, i):
    return domain.field(
        f"in_{channel}_{j}_{i}", lambda x, y: picture(channel, x // 1 * STRIDE + i, y // 1 * STRIDE + j)
    )


def convolve(parts, weights):
    def tap(channel, j, i):
        return parts[channel, j % STRIDE, i % STRIDE].at(y=j // STRIDE, x=i // STRIDE)

    taps = np.array([tap(channel, RADIUS - j, RADIUS - i) for channel, j, i in np.ndindex(weights.shape[1:])])
    return {f"out_{n}": (weights[n].ravel() * taps).sum() for n in range(OUTPUTS)}


domain = oh.Domain(oh.Grid(x=oh.Axis(192 // STRIDE, periodic=True), y=oh.Axis(128 // STRIDE, periodic=True)))
parts = np.reshape([part(*index) for index in np.ndindex(INPUTS, STRIDE, STRIDE)], (INPUTS, STRIDE, STRIDE))
outputs = [domain.field(f"out_{n}") for n in range(OUTPUTS)]
weights = np.random.default_rng(0).normal(size=(OUTPUTS, INPUTS, 2 * RADIUS + 1, 2 * RADIUS + 1))

domain.apply(convolve, parts=parts, weights=weights)
outputs[0].plot("convolution.png")
