"""The shipped definitions that PyTorch has as operators of its own, written as torch_ops.py says."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def addmm(x: Tensor, mat1: Tensor, mat2: Tensor, **attrs: Any) -> Tensor:
    return torch.addmm(x, mat1, mat2, **attrs)


def baddbmm(x: Tensor, batch1: Tensor, batch2: Tensor, **attrs: Any) -> Tensor:
    return torch.baddbmm(x, batch1, batch2, **attrs)


def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float) -> Tensor:
    return torch.addcmul(x, tensor1, tensor2, value=value)


def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float) -> Tensor:
    return torch.addcdiv(x, tensor1, tensor2, value=value)


def lerp(x: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    return torch.lerp(x, end, weight)


def masked_fill(x: Tensor, mask: Tensor, *, value: float) -> Tensor:
    return torch.masked_fill(x, mask, value)


def dropout(x: Tensor, mask: Tensor, *, p: float) -> Any:
    return torch.ops.aten.native_dropout_backward(x, mask, 0.0 if p == 1 else 1 / (1 - p))


def mse_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.mse_loss(x, target, **attrs)


def l1_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.l1_loss(x, target, **attrs)


def huber_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.huber_loss(x, target, **attrs)


def smooth_l1_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.smooth_l1_loss(x, target, **attrs)


def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, **attrs: Any) -> Tensor:
    return F.binary_cross_entropy(x, target, weight, **attrs)


def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, **attrs: Any
) -> Tensor:
    return F.binary_cross_entropy_with_logits(x, target, weight, pos_weight=pos_weight, **attrs)


def kl_div(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.kl_div(x, target, **attrs)


def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, **attrs: Any) -> Tensor:
    return F.nll_loss(x, target, weight, **attrs)


def sgd_step(
    param: Tensor, gradient: Tensor, momentum_buffer: Any, *, momentum: float, first_step: bool, **attrs: Any
) -> Any:
    torch._fused_sgd_(
        [param],
        [gradient],
        [] if momentum_buffer is None else [momentum_buffer],
        momentum=0 if momentum_buffer is None else momentum,
        is_first_step=first_step,
        **attrs,
    )
    return param, momentum_buffer


def adam_step(
    param: Tensor,
    gradient: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    max_exp_avg_sq: Any,
    *,
    step: float,
    decoupled_weight_decay: bool,
    **attrs: Any,
) -> Any:
    (torch._fused_adamw_ if decoupled_weight_decay else torch._fused_adam_)(
        [param],
        [gradient],
        [exp_avg],
        [exp_avg_sq],
        [] if max_exp_avg_sq is None else [max_exp_avg_sq],
        [torch.tensor(step, dtype=torch.float32, device=param.device)],
        amsgrad=max_exp_avg_sq is not None,
        **attrs,
    )
    return param, exp_avg, exp_avg_sq, max_exp_avg_sq


def adamw_step(
    param: Tensor, gradient: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor, *, step: float, **attrs: Any
) -> Any:
    steps = [torch.tensor(step, dtype=torch.float32, device=param.device)]
    torch._fused_adamw_(
        [param], [gradient], [exp_avg], [exp_avg_sq], [], steps, amsgrad=False, maximize=False, **attrs
    )
    return param, exp_avg, exp_avg_sq
