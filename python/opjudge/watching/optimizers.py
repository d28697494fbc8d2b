"""PyTorch's fused optimizers, as the calls that they stand for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opjudge.errors import require


def _adam(is_decoupled: bool, *lists: list[Tensor], lr: Any, eps: float, **options: Any) -> None:
    """On lists of one tensor."""
    require(options.get("grad_scale") is options.get("found_inf") is None, "it unscales its gradients")
    [weight], [grad], [mean], [square], largest, [step] = lists
    wide = torch.promote_types(weight.dtype, torch.float32)

    def held(number: float) -> Tensor:
        """Some kernels keep a setting in f64, and some round it first."""
        return torch.scalar_tensor(number, dtype=torch.float64, device=weight.device).to(wide)

    beta1, beta2, decay = held(options["beta1"]), held(options["beta2"]), options["weight_decay"]
    w, g = weight.to(wide), -grad.to(wide) if options["maximize"] else grad.to(wide)
    if decay and is_decoupled:
        w = w - w * (lr * decay)
    elif decay:
        g = g + w * decay
    m = mean.to(wide) * beta1 + g * (1 - beta1)
    v = square.to(wide) * beta2 + g * (1 - beta2) * g
    mean.copy_(m)
    square.copy_(v)
    if options["amsgrad"]:
        v = torch.maximum(largest[0].to(wide), v)
        largest[0].copy_(v)
    first, second = (1 - beta ** step.to(wide) for beta in (beta1, beta2))
    weight.copy_(w - (lr / first) * m / (v.sqrt() / second.sqrt() + eps))


OPTIMIZERS: dict[str, Callable[..., None]] = {
    "_fused_adam_": partial(_adam, False),
    "_fused_adamw_": partial(_adam, True),
}
