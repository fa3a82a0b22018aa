"""MacDonald's steady channels with Manning friction: the depth is chosen, and the bed that gives it is derived."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

import oceanhalo as oh
from benchmarks.validation.exact import G, run

LENGTH, MIDDLE = 1000.0, 500.0
_RUN_IN = 200.0
"""An inflow brings no momentum, so it enters this far upstream, and the stream has forgotten it by x = 0."""
_CRITICAL = (4 / G) ** (1 / 3)
"""The critical depth of 2 m2/s."""


class Channel(NamedTuple):
    discharge: float
    manning: float
    shape: Callable
    """The depth over _CRITICAL, of x / LENGTH - 1/2."""

    def depth(self, x):
        return _CRITICAL * self.shape(np.asarray(x) / LENGTH - 0.5)

    def bed(self, x):
        """The total head falls by friction, and in a jump by its loss. The outlet is 1 m above sea level."""
        fine = np.linspace(-_RUN_IN, LENGTH, 240_001)
        friction = (self.manning * self.discharge) ** 2 / self.depth(fine) ** (10 / 3)
        lost = cumulative_trapezoid(friction, fine, initial=0)
        jump = self._energy(MIDDLE - 1e-9) - self._energy(MIDDLE + 1e-9)
        head = 1 + self._energy(LENGTH) + lost[-1] - np.interp(x, fine, lost) + jump * (x <= MIDDLE)
        return head - self._energy(x)

    def _energy(self, x):
        return self.depth(x) + (self.discharge / self.depth(x)) ** 2 / (2 * G)


def _with_a_jump(s):
    fading = sum(a * np.exp(-20 * k * abs(s)) for k, a in enumerate((-0.348427, 0.552264, -0.55558), start=1))
    return np.where(s <= 0, 0.9 - np.exp(-4 * s - 2) / 6, 1 + fading + 0.8 * np.exp(s - 0.5))


CHANNELS = {
    "subcritical": Channel(2.0, 0.033, lambda s: 1 + 0.5 * np.exp(-16 * s**2)),
    "supercritical": Channel(2.5, 0.04, lambda s: 1 - 0.2 * np.exp(-36 * s**2)),
    "transcritical": Channel(2.0, 0.0218, lambda s: 1 - np.where(s <= 0, np.tanh(3 * s) / 3, np.tanh(6 * s) / 6)),
    "jump": Channel(2.0, 0.0218, _with_a_jump),
}


def macdonald(name, cells, until=3000.0):
    """x, the depth and the exact depth, from a dry start. A subcritical outlet is held at its level."""
    channel = CHANNELS[name]
    axis = oh.Axis(round(cells * (1 + _RUN_IN / LENGTH)), bounds=(-_RUN_IN, LENGTH))
    last = float(channel.depth(LENGTH))
    model = oh.Inundation(
        oh.Domain(oh.Grid(x=axis)),
        bed=channel.bed(axis.centres),
        manning=channel.manning,
        edges={"east": oh.Driven(1 + last) if channel.discharge**2 < G * last**3 else "open"},
        inflows=[oh.Inflow(x=axis.centres[0], rate=channel.discharge)],
    )
    run(model, until)
    x = axis.centres[-cells:]
    return x, model.h.gather()[-cells:], channel.depth(x)
