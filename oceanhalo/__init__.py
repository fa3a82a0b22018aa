"""Halo-exchange stencil simulations on many GPUs or CPUs. Importing this starts neither MPI nor a compiler."""

from oceanhalo.comm import failure as _failure
from oceanhalo.comm import launcher as _launcher
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.errors import Error
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.walls import Gradient, Value
from oceanhalo.models.diffusion import Diffusion
from oceanhalo.models.model import Model
from oceanhalo.models.shallow_water import ShallowWater
from oceanhalo.output.api import first_difference, inspect, plot
from oceanhalo.run.output import Output
from oceanhalo.run.simulation import Simulation
from oceanhalo.stencils.functions import (
    abs,
    cbrt,
    ceil,
    clip,
    cos,
    exp,
    floor,
    log,
    maximum,
    minimum,
    sign,
    sin,
    sqrt,
    tan,
    tanh,
    where,
)
from oceanhalo.stencils.scalars import per_step
from oceanhalo.stencils.staggered import average, derivative, difference, interpolate, spacing
from oceanhalo.stencils.stencil import stencil
from oceanhalo.version import __version__

__all__ = [
    "Axis",
    "Diffusion",
    "Domain",
    "Error",
    "Field",
    "Gradient",
    "Grid",
    "Model",
    "Output",
    "ShallowWater",
    "Simulation",
    "Value",
    "__version__",
    "abs",
    "average",
    "cbrt",
    "ceil",
    "clip",
    "cos",
    "derivative",
    "difference",
    "exp",
    "first_difference",
    "floor",
    "inspect",
    "interpolate",
    "log",
    "maximum",
    "minimum",
    "per_step",
    "plot",
    "sign",
    "sin",
    "spacing",
    "sqrt",
    "stencil",
    "tan",
    "tanh",
    "where",
]

if _launcher.size()[1] > 1:
    _failure.guard_job()
