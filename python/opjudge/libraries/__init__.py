"""The array libraries in whose tensors a kernel can be written."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from opjudge import abi
from opjudge.call import Tensor

# All bits set: NaN in every floating dtype, and no valid index.
POISON = 0xFF


class Library(ABC):
    shares_memory = True  # otherwise `wrap` gives a copy

    def __init__(self, device: str) -> None:
        self.device = device

    @abstractmethod
    def start(self) -> dict[str, str]:
        """Checks that the device can be used, and returns versions."""

    @abstractmethod
    def dtype(self, name: str) -> Any:
        """The library's own dtype for one of ours. Raises Declined where it has none."""

    @abstractmethod
    def empty(self, like: Tensor) -> Any:
        """A new array of that shape and dtype."""

    @abstractmethod
    def wrap(self, tensor: Tensor) -> Any:
        """An array on the tensor's own memory, with its strides."""

    @abstractmethod
    def accept(self, value: Any) -> Any:
        """What a kernel returned, as an array; None if it is something else."""

    @abstractmethod
    def copy(self, array: Any, to: Tensor) -> None: ...

    @abstractmethod
    def poison(self, arrays: Sequence[Any], spared: Sequence[Any]) -> None:
        """Overwrites results, since an allocator can hand the right answer to a kernel that writes
        nothing. A result may be a view of one of `spared`, which stay as they are."""

    def track(self, array: Any) -> None:
        """Asks autograd for the array's gradient."""
        raise NotImplementedError

    def differentiate(
        self, results: list[Any], inputs: list[Any], upstream: list[Any]
    ) -> Callable[[], Sequence[Any]]:
        """A function that runs backward, as often as it is called."""
        raise NotImplementedError

    def use_device(self, ordinal: int) -> None:  # noqa: B027
        """For a library that does not follow the thread's current device."""

    def use_stream(self, stream: int) -> None:  # noqa: B027
        """Queues the work that follows on a device's stream."""

    def synchronize(self) -> None:  # noqa: B027
        """Waits for the device, and raises any error that a launch has left."""


_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_CAPSULE_NAME = b"dltensor"

# A consumer copies the description at once, but looks for a deleter when its array dies. So one
# struct that has none, and is never freed, serves every tensor.
_shape = (ctypes.c_int64 * abi.MAX_RANK)()
_strides = (ctypes.c_int64 * abi.MAX_RANK)()
_managed = abi.DLManagedTensor(abi.DLTensor(lanes=1, shape=_shape, strides=_strides))


def dlpack_capsule(tensor: Tensor, device: str) -> object:
    """It must be consumed before the next one is made. A narrow or packed dtype goes as bytes."""
    described, rank = _managed.tensor, tensor.rank
    described.data = tensor.address
    described.device_type = abi.DEVICES[device]
    described.device_id = tensor.device_id
    described.ndim = rank
    described.code, described.bits = abi.DTYPES[
        "u8" if tensor.dtype in abi.NARROW + abi.PACKED else tensor.dtype
    ]
    _shape[:rank] = list(tensor.shape)
    _strides[:rank] = list(tensor.strides)
    return _new_capsule(ctypes.addressof(_managed), _CAPSULE_NAME, None)
