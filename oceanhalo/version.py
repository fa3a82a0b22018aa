"""The versions that output and records name."""

import platform
import sys
from importlib import metadata

__version__ = "0.2.0"
_LIBRARIES = ("numpy", "llvmlite", "mpi4py", "cupy", "dpctl", "dpnp")


def versions() -> dict[str, str]:
    """Of this package, Python, and those of its libraries that this process has loaded."""
    loaded = [name for name in _LIBRARIES if sys.modules.get(name)]
    libraries: dict[str, str] = {name: sys.modules[name].__version__ for name in loaded}
    if "llvmlite" in libraries:  # Numba's kernels then run too, though from the cache they run without importing it
        libraries["numba"] = metadata.version("numba")
    return {"oceanhalo": __version__, "python": platform.python_version(), **libraries}
