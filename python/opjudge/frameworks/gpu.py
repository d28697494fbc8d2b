"""What the frameworks' adapters ask of the GPU itself."""

from __future__ import annotations

import ctypes
from functools import cache

from opjudge.call import Call, Declined

_CAPABILITY_MAJOR = 75  # of CUdevice_attribute
_FIRST_WITH_BF16 = 8


@cache
def _capability(ordinal: int) -> int:
    driver, device, major = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    if status := driver.cuDeviceGet(ctypes.byref(device), ordinal) or driver.cuDeviceGetAttribute(
        ctypes.byref(major), _CAPABILITY_MAJOR, device
    ):
        raise OSError(f"the CUDA driver gives error {status} for GPU {ordinal}")
    return major.value


def check_capability(call: Call) -> None:
    """Declines bf16 before Ampere, where NVIDIA's libraries have no kernels for it."""
    tensors = filter(None, [*call.inputs.values(), *call.outputs.values()])
    if any(t.dtype == "bf16" for t in tensors) and _capability(call.device_id) < _FIRST_WITH_BF16:
        raise Declined("bf16 needs a GPU of compute capability 8.0")
