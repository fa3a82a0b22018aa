"""One shot of waveform inversion: the gradient of half the traces' sum of squares with respect to the speed.

The equation is p_tt / speed² + damping p_t = laplacian(p) + source, at order 8 in space and in float32. Lengths are
in metres and times in milliseconds. Arrays have the depth last.
"""

import functools

import numpy as np

import oceanhalo as oh
from benchmarks.gradients.contest import difference, in_turns

SPACING, DT, FREQUENCY, WATER = 10.0, 1.6, 0.02, 1.5
WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
_REACH = len(WEIGHTS) - 1


class Shot:
    """A source and a line or a plane of receivers, in water over a gradient, within a layer that damps."""

    def __init__(self, axes, cells, steps):
        self.shape, self.steps, layer = (cells,) * axes, steps, max(8, min(40, cells // 8))
        index = np.indices(self.shape, sparse=True)
        self.speed = np.broadcast_to(WATER + np.clip(index[-1] - layer - 8, 0, None) / cells, self.shape)
        inward = functools.reduce(np.minimum, (np.minimum(each, cells - 1 - each) for each in index))
        # The outermost cells are damped so hard that they stay still. Then both packages have the same edges.
        self.damping = np.where(inward < _REACH, 1e9, 0.05 * np.clip(1 - inward / layer, 0, None) ** 2)
        across = np.linspace(layer + 1.3, cells - layer - 2.3, (cells - 2 * layer) // (2 if axes == 2 else 4))
        self.source = SPACING * np.array([[cells / 2 + 0.3] * (axes - 1) + [layer + 2.4]])
        self.receivers = SPACING * np.stack(np.meshgrid(*[across] * (axes - 1), [layer + 4.7]), -1).reshape(-1, axes)
        phase = (np.pi * (FREQUENCY * DT * np.arange(steps)[:, None] - 1)) ** 2
        self.wavelet = (1 - 2 * phase) * np.exp(-phase)

    def __str__(self):
        return f"{'x'.join(map(str, self.shape))}, {self.steps} steps, {len(self.receivers)} receivers"

    def off_the_source(self, gradient):
        """Devito scales the source by the speed in its cells, where we scale the wavelet by that of water."""
        gradient = np.array(gradient)
        gradient[tuple(slice(int(at), int(at) + 2) for at in self.source[0] / SPACING)] = 0
        return gradient


class Ours:
    def __init__(self, shot):
        axes = "xyz"[: len(shot.shape)]
        axis = oh.Axis(shot.shape[0], bounds=(-SPACING / 2, (shot.shape[0] - 0.5) * SPACING))
        self._domain = domain = oh.Domain(
            oh.Grid(**dict.fromkeys(axes, axis)), dtype="float32", device="cpu", threads=1
        )
        self._fields, self._shot = [domain.field("p"), domain.field("old")], shot
        domain.field("speed", shot.speed, constant=True)
        domain.field("damping", shot.damping, constant=True)
        self._source, self._receivers = (oh.Points(domain, each[:, ::-1]) for each in (shot.source, shot.receivers))

        def wave(p, old, speed, damping):
            rings = (sum(p.at(**{axis: side * n}) for axis in axes for side in (-1, 1)) for n in range(1, _REACH + 1))
            curvature = sum((w * ring for w, ring in zip(WEIGHTS[1:], rings, strict=True)), len(axes) * WEIGHTS[0] * p)
            change = p - old + (DT / SPACING) ** 2 * speed**2 * curvature
            return {"p": p + change / (1 + DT * damping * speed**2), "old": p}

        self._wave = oh.stencil(wave)

    def reset(self):
        for field in self._fields:
            field.set(0.0)

    def value_and_gradient(self):
        traces, source = self._receivers.record("p"), self._source.inject("p", (WATER * DT) ** 2 * self._shot.wavelet)
        with oh.Tape(self._domain) as tape:
            self._domain.apply([traces, self._wave, source], steps=self._shot.steps)
        residual = traces.values
        return np.sum(residual**2) / 2, tape.gradient([(traces, residual)], wrt=["speed"])["speed"]


def _against_devito(shot, rounds):
    from benchmarks.gradients.in_devito import Devito

    ours, theirs = Ours(shot), Devito(shot)
    choices = theirs.tune()
    theirs.reset()
    (value, gradient), (their_value, their_gradient) = ours.value_and_gradient(), theirs.value_and_gradient()
    difference(value, their_value, 1e-3)
    apart = difference(shot.off_the_source(gradient.gather()), shot.off_the_source(their_gradient), 1e-3)
    own, other = in_turns(rounds, *((each.value_and_gradient, each.reset) for each in (ours, theirs)))
    return (
        f"{shot}: {own:.3g} s, {other / own:.2f} times as fast as Devito's {other:.3g} s ({choices}); "
        f"the gradients differ by {apart:.0e}"
    )


def in_2d(small, rounds):
    return _against_devito(Shot(2, 64, 200) if small else Shot(2, 1024, 600), rounds)


def in_3d(small, rounds):
    return _against_devito(Shot(3, 40, 100) if small else Shot(3, 160, 150), rounds)
