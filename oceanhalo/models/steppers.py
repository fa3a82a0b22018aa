"""Time steppers. All have one form, and so one kernel:

    state += w0 * tendency + w1 * (the tendency before) + w2 * (the one before that)

A stepper only chooses the weights, and how many such evaluations make a step.
"""

from typing import NamedTuple, Protocol

Gaps = tuple[float, ...]
"""How long before the present time the kept tendencies were evaluated, the latest first."""

_LONGEST_JUMP = 4.0


class Evaluation(NamedTuple):
    delay: float
    """The time from the start of the step to the time of the state that is evaluated."""
    weights: tuple[float, ...]


class Stepper(Protocol):
    @property
    def kept(self) -> int: ...

    @property
    def wave_limit(self) -> float:
        """The largest stable frequency times dt."""

    @property
    def decay_limit(self) -> float:
        """The largest stable rate of decay times dt."""

    def step(self, dt: float, gaps: Gaps) -> tuple[list[Evaluation], Gaps]: ...


class Euler:
    kept, wave_limit, decay_limit = 0, 0.0, 2.0

    def step(self, dt: float, gaps: Gaps) -> tuple[list[Evaluation], Gaps]:
        return [Evaluation(0.0, (dt,))], ()


class Midpoint(Euler):
    """Euler's step with the forcing taken at its middle, for a scheme that makes its own half step."""

    def step(self, dt: float, gaps: Gaps) -> tuple[list[Evaluation], Gaps]:
        return [Evaluation(dt / 2, (dt,))], ()


class RungeKutta3:
    """Wray's low-storage scheme."""

    kept, wave_limit, decay_limit = 1, 3**0.5, 2.51

    def step(self, dt: float, gaps: Gaps) -> tuple[list[Evaluation], Gaps]:
        stages = ((0.0, 8 / 15, 0.0), (8 / 15, 5 / 12, -17 / 60), (2 / 3, 3 / 4, -5 / 12))
        return [Evaluation(delay * dt, (new * dt, old * dt)) for delay, new, old in stages], ()


class AdamsBashforth3:
    """Integrates the parabola through the last three tendencies, however they are spaced."""

    kept, wave_limit, decay_limit = 2, 0.72, 6 / 11

    def step(self, dt: float, gaps: Gaps) -> tuple[list[Evaluation], Gaps]:
        # A midpoint step starts it, and leaves two tendencies behind. One step of second order keeps the whole
        # run third order. It also starts afresh after a very short step, from which one cannot extrapolate.
        if not gaps or dt > _LONGEST_JUMP * min(gaps[0], gaps[1] - gaps[0]):
            return [Evaluation(0.0, (dt / 2, 0.0, 0.0)), Evaluation(dt / 2, (dt, -dt / 2, 0.0))], (dt / 2, dt)
        a, b = gaps
        cube, square = dt**3 / 3, dt**2 / 2
        weights = (
            (cube + (a + b) * square) / (a * b) + dt,
            (cube + b * square) / (a * (a - b)),
            (cube + a * square) / (b * (b - a)),
        )
        return [Evaluation(0.0, weights)], (dt, dt + a)


STEPPERS: dict[str, Stepper] = {"euler": Euler(), "rk3": RungeKutta3(), "ab3": AdamsBashforth3()}
