"""The type of a stencil's arguments, for the sea's stencils whose parameters depend on the model's options."""

from collections.abc import Mapping
from typing import Any

Given = Mapping[str, Any]
"""The fields and scalars that a stencil was called with, by name."""
