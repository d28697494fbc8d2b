"""Paddle's tensors and autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import paddle

from opjudge.call import Failure, Tensor
from opjudge.libraries import POISON, Library, dlpack_capsule

DTYPE_NAMES = {
    "f32": "float32",
    "f64": "float64",
    "f16": "float16",
    "bf16": "bfloat16",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "bool": "bool",
}


def _extent(array: Any) -> range:
    """The addresses that an array covers."""
    reach = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return range(array.data_ptr(), array.data_ptr() + (reach + 1) * array.element_size())


class PaddleLibrary(Library):
    _canary: Any = None
    _ordinal = 0

    def start(self) -> dict[str, str]:
        versions = {"paddle": paddle.__version__}
        if self.device == "cpu":
            paddle.set_device("cpu")
            return versions
        if not paddle.is_compiled_with_cuda() or not paddle.device.cuda.device_count():
            raise Failure(f"Paddle {paddle.__version__} cannot use a CUDA device here")
        return versions | {"cudnn": str(paddle.version.cudnn())}

    def dtype(self, name: str) -> Any:
        return getattr(paddle, DTYPE_NAMES[name])

    def empty(self, like: Tensor) -> Any:
        return paddle.empty(like.shape, self.dtype(like.dtype))

    def wrap(self, tensor: Tensor) -> Any:
        if not tensor.count:
            return self.empty(tensor)
        return paddle.from_dlpack(dlpack_capsule(tensor, self.device))

    def accept(self, value: Any) -> Any:
        holds_values = isinstance(value, paddle.Tensor) and (value._is_initialized() or 0 in value.shape)
        return value if holds_values else None

    def copy(self, array: Any, to: Tensor) -> None:
        if to.count:
            self.wrap(to).copy_(array.detach().contiguous(), True)

    def poison(self, arrays: Sequence[Any], spared: Sequence[Any]) -> None:
        kept = [_extent(array) for array in spared if 0 not in array.shape]
        for extent in (_extent(array) for array in arrays if 0 not in array.shape):
            if not any(extent.start in other for other in kept):
                self.wrap(Tensor("u8", (len(extent),), (1,), extent.start, self._ordinal)).fill_(POISON)

    def track(self, array: Any) -> None:
        array.stop_gradient = False

    def differentiate(
        self, results: list[Any], inputs: list[Any], upstream: list[Any]
    ) -> Callable[[], Sequence[Any]]:
        return partial(paddle.grad, results, inputs, upstream, retain_graph=True)

    def use_device(self, ordinal: int) -> None:
        if self.device == "cuda" and self._canary is None:
            paddle.set_device(f"gpu:{ordinal}")
            self._ordinal, self._canary = ordinal, paddle.zeros([1])

    def use_stream(self, stream: int) -> None:
        # Paddle's kernels run on a non-blocking stream of its own, which must wait for the inputs.
        if self.device == "cuda":
            paddle.device.synchronize()

    def synchronize(self) -> None:
        if self.device == "cuda":
            # An unchecked launch leaves its error with Paddle's runtime, for the next operator.
            self._canary.scale_(1.0)
            paddle.device.synchronize()
