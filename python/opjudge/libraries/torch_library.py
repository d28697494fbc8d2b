"""PyTorch's tensors and autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from opjudge.call import Failure, Tensor
from opjudge.libraries import POISON, Library, dlpack_capsule

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "bool": torch.bool,
    "i8": torch.int8,
    "e4m3fn": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "e8m0": torch.float8_e8m0fnu,
    "e2m1x2": torch.float4_e2m1fn_x2,
}


class TorchLibrary(Library):
    def start(self) -> dict[str, str]:
        versions = {"torch": torch.__version__.partition("+")[0]}
        if self.device == "cuda":
            if not torch.cuda.is_available():
                raise Failure(f"PyTorch {torch.__version__} cannot use a CUDA device here")
            self._canary = torch.zeros(1, device="cuda")
            if cudnn := torch.backends.cudnn.version():
                versions["cudnn"] = f"{cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}"
        return versions

    def dtype(self, name: str) -> torch.dtype:
        """PyTorch keeps packed integers as bytes."""
        return DTYPES.get(name, torch.uint8)

    def empty(self, like: Tensor) -> torch.Tensor:
        return torch.empty(like.shape, dtype=self.dtype(like.dtype), device=self.device)

    def wrap(self, tensor: Tensor) -> torch.Tensor:
        if not tensor.count:
            return self.empty(tensor)
        array = torch.from_dlpack(dlpack_capsule(tensor, self.device))
        return array.view(self.dtype(tensor.dtype)) if array.dtype == torch.uint8 else array

    def accept(self, value: Any) -> torch.Tensor | None:
        if isinstance(value, torch.Tensor):
            return value
        return torch.from_dlpack(value) if hasattr(value, "__dlpack__") else None

    def copy(self, array: torch.Tensor, to: Tensor) -> None:
        held = torch.uint8 if to.itemsize == 1 else array.dtype
        self.wrap(to).view(held).copy_(array.detach().view(held))

    def poison(self, arrays: Sequence[torch.Tensor], spared: Sequence[torch.Tensor]) -> None:
        kept = {array.untyped_storage().data_ptr() for array in spared}
        for array in arrays:
            storage = array.untyped_storage()
            if storage.data_ptr() not in kept:
                storage.fill_(POISON)

    def track(self, array: torch.Tensor) -> None:
        array.requires_grad_()

    def differentiate(
        self, results: list[Any], inputs: list[Any], upstream: list[Any]
    ) -> Callable[[], Sequence[Any]]:
        pairs = [(y, g) for y, g in zip(results, upstream, strict=True) if getattr(y, "requires_grad", False)]
        if not pairs:
            raise Failure("autograd cannot differentiate y: give a backward function, or set autograd=False")
        tracked, gradients = zip(*pairs, strict=True)
        return partial(torch.autograd.grad, tracked, inputs, gradients, retain_graph=True)

    def use_stream(self, stream: int) -> None:
        if self.device == "cuda":
            torch.cuda.set_stream(
                torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
            )

    def synchronize(self) -> None:
        if self.device == "cuda":
            # An unchecked launch leaves its error with PyTorch's runtime, for the next operator.
            self._canary.neg_()
            torch.cuda.synchronize()


class OtherDevice(TorchLibrary):
    """Any device that PyTorch has, for tensors that lie on the host."""

    shares_memory = False

    def __init__(self, device: str) -> None:
        super().__init__("cpu")
        self._target, self._host = device, TorchLibrary("cpu")

    def start(self) -> dict[str, str]:
        try:
            torch.zeros(1).to(self._target).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).partition("\n")[0]
            raise Failure(
                f"PyTorch cannot use the device {self._target} ({reason}); "
                "if a module registers it, give --preload MODULE"
            ) from None
        return super().start()

    def wrap(self, tensor: Tensor) -> torch.Tensor:
        """With the same strides."""
        array = self._host.wrap(tensor)
        if array.is_contiguous():
            return array.to(self._target)
        span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))
        return array.as_strided([span], [1]).to(self._target).as_strided(tensor.shape, tensor.strides)

    def copy(self, array: torch.Tensor, to: Tensor) -> None:
        self._host.copy(array.detach().cpu(), to)

    def poison(self, arrays: Sequence[torch.Tensor], spared: Sequence[torch.Tensor]) -> None:
        """Not every device lets its storage be written as bytes."""
