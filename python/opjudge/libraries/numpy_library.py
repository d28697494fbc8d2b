"""NumPy's arrays. They have bf16 and fp8 where ml_dtypes is installed. Packed values are bytes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opjudge.call import Declined, Tensor
from opjudge.libraries import Library

Array = NDArray[Any]

_CODES = {"f32": "f4", "f64": "f8", "f16": "f2", "i32": "i4", "i64": "i8", "u8": "u1", "bool": "?"}
_CODES |= {"i8": "i1", "e2m1x2": "u1", "i4x2": "u1", "u4x2": "u1"}
DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(code) for name, code in _CODES.items()}
with contextlib.suppress(ImportError):
    import ml_dtypes

    DTYPES["bf16"] = np.dtype(ml_dtypes.bfloat16)
    DTYPES["e4m3fn"] = np.dtype(ml_dtypes.float8_e4m3fn)
    DTYPES["e5m2"] = np.dtype(ml_dtypes.float8_e5m2)
    DTYPES["e8m0"] = np.dtype(ml_dtypes.float8_e8m0fnu)


class NumpyLibrary(Library):
    def start(self) -> dict[str, str]:
        np.seterr(all="ignore")  # cases hold infinities and NaNs on purpose
        return {"numpy": np.__version__}

    def dtype(self, name: str) -> np.dtype[Any]:
        if name not in DTYPES:
            raise Declined(f"NumPy has no {name} without the package ml_dtypes")
        return DTYPES[name]

    def empty(self, like: Tensor) -> Array:
        return np.empty(like.shape, DTYPES[like.dtype])

    def wrap(self, tensor: Tensor) -> Array:
        if not tensor.count:
            return self.empty(tensor)
        interface = {
            "version": 3,
            "data": (tensor.address, False),
            "shape": tensor.shape,
            "strides": tuple(stride * tensor.itemsize for stride in tensor.strides),
            "typestr": f"<u{tensor.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(DTYPES[tensor.dtype])

    def accept(self, value: Any) -> Array | None:
        return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None

    def copy(self, array: Array, to: Tensor) -> None:
        np.copyto(self.wrap(to), array)

    def poison(self, arrays: Sequence[Array], spared: Sequence[Array]) -> None:
        for array in arrays:
            if array.flags.writeable and not any(np.may_share_memory(array, other) for other in spared):
                array.view(f"i{array.itemsize}").fill(-1)
