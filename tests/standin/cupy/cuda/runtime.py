import os
import weakref

_device = 0
_events = weakref.WeakValueDictionary()
sticky_error = 0
"""A test sets this to a cudaError_t, as a kernel's fault would. Queries then return it for good."""


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__("cudaErrorIllegalAddress" if status == 700 else status)


def eventQuery(event):
    """As in CuPy, an error is returned and not raised. 600 is cudaErrorNotReady."""
    return sticky_error or (0 if _events[event]._poll() else 600)


def getDevice():
    return _device


def setDevice(device):
    global _device
    if os.environ.get("STANDIN_FAULT") == "old-driver":
        raise CUDARuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")
    if not 0 <= device < int(os.environ.get("STANDIN_GPUS", 8)):
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    _device = device


def getDeviceProperties(device):
    return {"name": b"Stand-in", "l2CacheSize": 2**22, "multiProcessorCount": 2}


def memGetInfo():
    return 2**32, 2**32


def runtimeGetVersion():
    return 12090
