"""The shipped definitions that Paddle has as operators of its own, written as paddle_ops.py says."""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor


def addmm(x: Tensor, mat1: Tensor, mat2: Tensor, **attrs: Any) -> Tensor:
    return paddle.addmm(x, mat1, mat2, **attrs)


def baddbmm(x: Tensor, batch1: Tensor, batch2: Tensor, **attrs: Any) -> Tensor:
    return paddle.baddbmm(x, batch1, batch2, **attrs)


def lerp(x: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    return paddle.lerp(x, end, weight)


def masked_fill(x: Tensor, mask: Tensor, *, value: float) -> Tensor:
    return paddle.masked_fill(x, mask, value)


def mse_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.mse_loss(x, target, **attrs)


def l1_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
    return F.l1_loss(x, target, **attrs)


def huber_loss(x: Tensor, target: Tensor, **attrs: Any) -> Tensor:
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
