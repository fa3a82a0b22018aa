"""The reference: a page for each public name, which Sphinx fills from the docstrings."""

import inspect
import re

import oceanhalo as oh
from oceanhalo.cosmology.lensing import LightCone
from oceanhalo.domain.derived import Derived
from oceanhalo.domain.description import Description
from oceanhalo.inversion.taylor import TaylorTest
from oceanhalo.ocean.fault import Fault
from oceanhalo.ocean.tide_atlas import TideAtlas
from oceanhalo.particles.points import Traces
from oceanhalo.run.gauge_records import GaugeRecord
from oceanhalo.solvers.solve import Result
from oceanhalo.spectral.estimator import PowerSpectrum
from oceanhalo.stencils.expression import Expression
from scripts.manual import ROOT

RETURNED = (
    Derived,
    Description,
    Expression,
    Fault,
    GaugeRecord,
    LightCone,
    PowerSpectrum,
    Result,
    TaylorTest,
    TideAtlas,
    Traces,
)
"""Public classes that users get from calls, and do not make."""
NOT_CALLED = (oh.Bathymetry, oh.Error, oh.Field, oh.Forcing)
"""Exported classes whose constructors are internal."""
API = ROOT / "docs/api.md"
SUBPACKAGES = ("torch", "jax")


def page(title: str, directive: str) -> str:
    return f"{title}\n{'=' * len(title)}\n\n.. {directive}\n"


def topics(name: str) -> str:
    """Links to the pages that the name's row in the API's table leads to."""
    row = next(line for line in API.read_text().splitlines() if line.startswith("|") and f"`oh.{name}`" in line)
    links = [f":doc:`/docs/{stem}`" for stem in dict.fromkeys(re.findall(r"\]\(([\w-]+)\.md", row))]
    return f"\nIn the manual: {', '.join(links)}.\n" if links else ""


def is_ours(name: str) -> bool:
    """Constants and NumPy's functions have no docstring of ours."""
    return getattr(getattr(oh, name), "__module__", "").startswith("oceanhalo")


def reference_pages() -> dict[str, str]:
    """By path. Classes have a folder of their own, since some file systems take `Plot` and `plot` for one name."""
    pages = {}
    for name in sorted(filter(is_ours, oh.__all__), key=str.lower):
        kind = "class" if inspect.isclass(getattr(oh, name)) else "function"
        signature = "()" if getattr(oh, name) in NOT_CALLED else ""
        directive = f"auto{kind}:: oceanhalo.{name}{signature}"
        pages[f"reference/{kind}/{name}.rst"] = page(name, directive) + topics(name)
    for each in RETURNED:
        name = each.__name__
        pages[f"reference/class/{name}.rst"] = page(name, f"autoclass:: {each.__module__}.{name}()")
    for name in SUBPACKAGES:
        pages[f"reference/{name}.rst"] = page(f"oceanhalo.{name}", f"automodule:: oceanhalo.{name}")
    return pages
