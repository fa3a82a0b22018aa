"""oceanhalo with PyTorch. Importing this imports PyTorch, which `import oceanhalo` does not."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "No module named 'torch', which oceanhalo.torch needs. Run pip install torch, or install the extra [torch].",
        name="torch",
    )

from oceanhalo.torch.halo import region, with_halo
from oceanhalo.torch.runs import differentiable

__all__ = ["differentiable", "region", "with_halo"]
