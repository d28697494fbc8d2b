"""Subtly wrong kernels for bench/watched_models.py. Each replaces PyTorch's own on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.library import _scoped_library, get_kernel


@dataclass
class Fault:
    what: str
    op: str
    layer: str  # where it first shows
    kernel: Callable[..., Any]  # takes the right kernel, the layer, and the call's arguments

    @property
    def is_for_text(self) -> bool:
        return self.layer.startswith(("transformer", "GPT2"))

    @property
    def in_backward(self) -> bool:
        return "backward" in self.op


def _is_of(weight: Tensor | None, layer: nn.Module) -> bool:
    return weight is not None and weight.data_ptr() == layer.weight.data_ptr()


def _late_product(right: Any, layer: nn.Module, bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return right(bias, x.bfloat16().float() if _is_of(weight, layer) else x, weight)


def _late_epsilon(
    right: Any, layer: nn.Module, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float
) -> Any:
    unbiased = x.var(-1).min().item() / x.shape[-1]
    return right(x, shape, weight, bias, eps + unbiased * _is_of(weight, layer))


def _large_sum(right: Any, _layer: nn.Module, a: Tensor, b: Any, **options: Any) -> Tensor:
    y = right(a, b, **options)
    return torch.where(y.abs() > 1000, y.half().to(y.dtype), y) if y.is_floating_point() else y


def _norm_gradient(right: Any, layer: nn.Module, *args: Any) -> Any:
    x, weight, bias = right(*args)
    if _is_of(args[5], layer):
        weight[-1] = weight[-1] * 1.001
    return x, weight, bias


def _late_convolution(right: Any, layer: nn.Module, x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    if _is_of(weight, layer):
        x = x.clone()
        x[:, -1] = 0
    return right(x, weight, *rest)


def _convolution_gradient(right: Any, layer: nn.Module, *args: Any) -> Any:
    x, weight, bias = right(*args)
    return x, weight.bfloat16().float() if _is_of(args[2], layer) else weight, bias


def _leaking_relu(right: Any, _layer: nn.Module, g: Tensor, y: Tensor, threshold: float) -> Tensor:
    return right(g, y, threshold) + g * (y <= 0) * 1e-4 * (g.shape[1] == 256)


FAULTS = [
    Fault("one product rounds x to bf16", "addmm", "transformer.h.5.mlp.c_proj", _late_product),
    Fault(
        "one norm's variance is nearly unbiased", "native_layer_norm", "transformer.h.4.ln_2", _late_epsilon
    ),
    Fault("sums beyond 1000 pass through f16", "add.Tensor", "transformer.h.1.mlp.act", _large_sum),
    Fault(
        "tanh is 1 beyond 5",
        "tanh",
        "transformer.h.0.mlp.act",
        lambda right, _, x: torch.where(x > 5, 1, right(x)),
    ),
    Fault(
        "tanh's gradient is 0.01% too large",
        "tanh_backward",
        "transformer.h.5.mlp.act",
        lambda right, _, g, y: right(g, y) * 1.0001,
    ),
    Fault(
        "one element of one norm's gradient is 0.1% off",
        "native_layer_norm_backward",
        "transformer.h.3.ln_1",
        _norm_gradient,
    ),
    Fault("one convolution skips its last channel", "convolution", "layer4.1.conv2", _late_convolution),
    Fault("one weight's gradient is bf16", "convolution_backward", "layer2.0.conv1", _convolution_gradient),
    Fault(
        "ReLU's gradient leaks 0.01% at 256 channels", "threshold_backward", "layer3.1.act2", _leaking_relu
    ),
    Fault(
        "batch norm has ten times its eps",
        "native_batch_norm",
        "bn1",
        lambda right, _, *args: right(*args[:-1], 10 * args[-1]),
    ),
]


@contextmanager
def planted(fault: Fault, net: nn.Module) -> Iterator[None]:
    own, layer = get_kernel(f"aten::{fault.op}", "CPU"), net.get_submodule(fault.layer)
    keys, depth = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), [0]

    def right(*args: Any, **options: Any) -> Any:
        return own.call_boxed(keys, *args, **options)

    def wrong(*args: Any, **options: Any) -> Any:
        depth[0] += 1
        try:
            return right(*args, **options) if depth[0] > 1 else fault.kernel(right, layer, *args, **options)
        finally:
            depth[0] -= 1

    with _scoped_library("aten", "IMPL") as library:
        library.impl(fault.op, wrong, "CPU")
        yield
