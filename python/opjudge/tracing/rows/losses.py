"""The losses."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

from opjudge.errors import require
from opjudge.tracing.rows.pointwise import held
from opjudge.tracing.table import Use, aten, whole


@whole(F.cross_entropy)
def _cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, **attrs: Any) -> Use:
    require(attrs.pop("size_average", None) is attrs.pop("reduce", None) is None, "it has old options")
    require(target.dtype == torch.int64, "the target holds probabilities")
    require(not torch.is_autocast_enabled(input.device.type), "autocast gives its parts different dtypes")
    return Use("cross_entropy", {"x": input, "target": target, "weight": weight}, attrs, as_is=("target",))


def _reduced(loss: Tensor, reduction: int) -> Tensor:
    return loss.mean() if reduction == 1 else loss.sum() if reduction == 2 else loss


# PyTorch's decompositions of the losses keep f32 throughout, where its kernels store each element's loss.
@aten("mse_loss")
def _mse_loss(x: Tensor, target: Tensor, reduction: int = 1) -> Tensor:
    return _reduced((x - target) ** 2, reduction)


@aten("huber_loss")
def _huber_loss(x: Tensor, target: Tensor, reduction: int = 1, delta: float = 1.0) -> Tensor:
    distance = (x - target).abs()
    inner = distance.clamp(max=held(delta, distance))  # no branch: a comparison would count as a jump
    return _reduced(inner * (distance - inner / 2), reduction)


@aten("smooth_l1_loss")
def _smooth_l1_loss(x: Tensor, target: Tensor, reduction: int = 1, beta: float = 1.0) -> Tensor:
    return _reduced(_huber_loss(x, target, 0, beta) / beta if beta else (x - target).abs(), reduction)


def _require_one_shape(has_no_batch: bool, reduction: int) -> None:
    require(
        reduction or not has_no_batch, "PyTorch's kernel gives it no axis, and its rule for the shape one"
    )


@aten("multi_margin_loss")
def _multi_margin_loss(
    x: Tensor, target: Tensor, p: float = 1, margin: float = 1, weight: Any = None, reduction: int = 1
) -> Any:
    _require_one_shape(not target.ndim, reduction)
    return decomposition_table[torch.ops.aten.multi_margin_loss.default](
        x, target, p, margin, weight, reduction
    )


@aten("multilabel_margin_loss_forward")
def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """The labels end at the first -1. PyTorch's decomposition also counts the places after it."""
    _require_one_shape(x.ndim < 2, reduction)
    scores, labels = torch.atleast_2d(x), torch.atleast_2d(target)
    counts = (labels < 0).cumsum(-1) == 0
    classes = torch.arange(scores.shape[-1], device=x.device)
    is_target = ((labels[..., None] == classes) & counts[..., None]).any(1)
    margins = (1 - scores.gather(-1, labels * counts)[..., None] + scores[:, None]).relu()
    loss = margins.masked_fill(~counts[..., None] | is_target[:, None], 0).sum((1, 2)) / len(classes)
    return _reduced(loss, reduction), is_target.to(x.dtype)


def _weighted(loss: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    return _reduced(loss if weight is None else loss * weight, reduction)


@aten("binary_cross_entropy")
def _binary_cross_entropy(x: Tensor, target: Tensor, weight: Any = None, reduction: int = 1) -> Tensor:
    loss = (target - 1) * (-x).log1p().clamp(min=-100) - target * x.log().clamp(min=-100)
    return _weighted(loss, weight, reduction)


@aten("binary_cross_entropy_with_logits")
def _with_logits(
    x: Tensor, target: Tensor, weight: Any = None, pos_weight: Any = None, reduction: int = 1
) -> Tensor:
    """Written so that its gradient is sigmoid(x) less the target, which cancels as PyTorch's does."""
    softplus = x - F.logsigmoid(x)
    if pos_weight is None:
        return _weighted(softplus - x * target, weight, reduction)
    both = (pos_weight - 1) * target + 1
    return _weighted(softplus * both - x * (both - (1 - target)), weight, reduction)
