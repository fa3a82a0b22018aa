"""From Numba source to a C function, by way of the disk cache."""

import functools
import hashlib
import importlib.util
import pickle
import sys
from pathlib import Path
from typing import Any

from oceanhalo.devices import cache
from oceanhalo.errors import SetupError

_HERE = Path(__file__).parent


@functools.cache
def compiled(source: str) -> Any:
    """The source's cfunc, which is named `kernel`.

    The file is named by a hash of all that decides the machine code, and holds one signature. So it is never
    stale, and ranks that race can only write the same thing.
    """
    name = "k" + hashlib.sha256((_toolchain() + source).encode()).hexdigest()[:32]
    path = cache.folder() / f"{name}.py"
    try:
        with cache.locked(path.with_suffix(".lock")):
            cache.ensure_text(path, source)
            try:
                return _load(path)
            except (EOFError, pickle.UnpicklingError):  # cut short by a crash of the machine
                for damaged in (path.parent / "__pycache__").glob(f"{name}.*"):
                    damaged.unlink(missing_ok=True)
                return _load(path)
    except OSError as error:
        raise SetupError(
            f"A kernel could not be saved in {path.parent}: {error}. Make room, or set OCEANHALO_CACHE."
        ) from error


@functools.cache
def native(name: str, dtype: str) -> Any:
    return compiled(native_source(name, dtype))


def native_source(name: str, dtype: str) -> str:
    source = (_HERE / "native" / f"{name}.py").read_text(encoding="utf-8")
    return source.replace("import float64 as real", f"import {dtype} as real")


def _load(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"oceanhalo_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


@functools.cache
def _toolchain() -> str:
    import llvmlite.binding
    import numba

    if numba.config.DISABLE_JIT:
        raise SetupError("NUMBA_DISABLE_JIT is set, and kernels cannot run uncompiled. Unset it.")
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    settings = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.OPT, numba.config.LOOP_VECTORIZE
    imported = [_HERE / "intrinsics.py", _HERE / "tables.py", _HERE.parent / "work.py", _HERE.parent / "summary.py"]
    texts = [path.read_text(encoding="utf-8") for path in imported]
    return repr((sys.version, numba.__version__, llvmlite.__version__, processor, settings, texts))
