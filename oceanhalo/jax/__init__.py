"""oceanhalo with JAX. Importing this imports JAX, which `import oceanhalo` does not."""

import importlib.util

if importlib.util.find_spec("jax") is None:
    raise ModuleNotFoundError(
        "No module named 'jax', which oceanhalo.jax needs. Run pip install jax, or install the extra [jax].", name="jax"
    )

from oceanhalo.jax.runs import differentiable

__all__ = ["differentiable"]
