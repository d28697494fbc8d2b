"""Guards the memory that a kernel gets from PyTorch: it starts as poison, with more poison behind it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

_MARGIN_BYTES = 4096
_FACTORIES = ("empty.memory_format", "empty_strided")


@cache
def _originals(key: str) -> list[Any]:
    return [torch.library.get_kernel(f"aten::{name}", key) for name in _FACTORIES]


@cache
def _library() -> Any:
    """PyTorch never frees the file name of one."""
    return torch._C._dispatch_library("IMPL", "aten", "", __file__, 0)


class Allocations:
    def __init__(self, poison: Tensor) -> None:
        """`poison` is one int16 on the kernel's device, where reading it would wait for the stream."""
        self._poison = poison
        self._key = poison.device.type.upper()
        self._sizes: WeakKeyDictionary[torch.UntypedStorage, tuple[int, int]] = WeakKeyDictionary()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """It replaces the allocating operators themselves. A dispatch mode would miss those in C++
        extensions, and would turn torch.compile off."""
        originals, library = _originals(self._key), _library()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                for name, original in zip(_FACTORIES, originals, strict=True):
                    allocate = partial(self._allocate, original)
                    allocate = (
                        torch.compiler.disable(allocate) if "torch._dynamo" in sys.modules else allocate
                    )
                    library.impl(name, self._key, allocate, True)
            yield
        finally:
            library.reset()

    def _allocate(self, original: Any, keys: Any, *args: Any, **options: Any) -> Tensor:
        tensor = original.call_boxed(keys, *args, **options)
        used = tensor.untyped_storage().nbytes()
        if not used or options.get("pin_memory") or tensor.device != self._poison.device:
            return tensor
        count = (used + 1) // 2 + _MARGIN_BYTES // 2
        shape, strides = tensor.shape, tensor.stride()
        tensor.untyped_storage().resize_(0)
        block = _originals(self._key)[0].call_boxed(keys, [count], dtype=torch.int16, device=tensor.device)
        storage = block.fill_(self._poison).untyped_storage()
        self._sizes[storage] = (used, storage.nbytes())
        return tensor.set_(storage, 0, shape, strides)

    def overrun(self, tensor: Tensor) -> int:
        """How many bytes past the end of the tensor's allocation the farthest write went."""
        storage = tensor.untyped_storage()
        used, whole = self._sizes.get(storage, (0, 0))
        last = tensor.storage_offset() + sum(
            (n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True)
        )
        if whole != storage.nbytes() or not whole or (last + 1) * tensor.itemsize > used:  # it was resized
            return 0
        margin = self._poison.new_empty(0).set_(storage, (used + 1) // 2, (_MARGIN_BYTES // 2,))
        changed = (margin != self._poison).nonzero()
        return 2 * (int(changed[-1]) + 1) if len(changed) else 0
