"""The benchmark's case for diffusion."""

from typing import Any

from oceanhalo.diffusion.model import Diffusion
from oceanhalo.domain.domain import Domain
from oceanhalo.run.benchmark import SPACING, ModelCase, wave


class Heat(ModelCase):
    def __init__(self, domain: Domain) -> None:
        def temperature(**coordinates: Any) -> Any:
            return 10 + sum(wave(along, 50 * SPACING) for along in coordinates.values())

        super().__init__(Diffusion(domain, diffusivity=SPACING**2), 0.125, {"T": temperature})


CASES = {"diffusion": Heat}
