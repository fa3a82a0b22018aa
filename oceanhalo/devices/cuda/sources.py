"""The CUDA source that is not generated, and the options for all of it. This needs no CuPy."""

from importlib import resources
from types import ModuleType

from oceanhalo.compiler.cuda_text import C_TYPES
from oceanhalo.devices import summary, work

OPTIONS = ("--fmad=false", "--prec-div=true", "--prec-sqrt=true")
"""Each operation is rounded by itself, as on the CPU."""


def native_source(dtype: str) -> str:
    return f"typedef {C_TYPES[dtype]} real;\n{_constants(work)}\n{_text('native')}"


def summaries_source() -> str:
    return f"{_constants(summary)}\n{_text('summaries')}"


def routine_source(file: str, dtype: str, dimensions: int) -> str:
    return f"typedef {C_TYPES[dtype]} real;\nenum {{ DIMENSIONS = {dimensions} }};\n{_text('routines')}\n{_text(file)}"


def _constants(module: ModuleType) -> str:
    numbers = [f"{name} = {value}" for name, value in vars(module).items() if name[0].isupper() and type(value) is int]
    return f"enum {{ {', '.join(numbers)} }};"


def _text(name: str) -> str:
    return resources.files(__package__).joinpath(f"{name}.cu").read_text(encoding="utf-8")
