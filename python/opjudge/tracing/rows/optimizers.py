"""The calls on lists of tensors that optimizers and gradient scalers make."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opjudge.tracing.table import STAND_INS

# Tensor has no maximum that takes a number or works in place.
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}


def _each(name: str, *args: Any, **kwargs: Any) -> list[Tensor] | None:
    function = torch.pow if name == "pow" else getattr(Tensor, name)
    results = []
    for i in range(len(next(argument for argument in args if isinstance(argument, list)))):
        own = [argument[i] if isinstance(argument, list) else argument for argument in args]
        value = {"value": own.pop()} if name.startswith("addc") and len(own) == 4 else {}
        results.append(function(*own, **value, **kwargs))
    return None if name.endswith("_") else results


for _name in (name for name in dir(torch) if name.startswith("_foreach_")):
    _plain = _name.removeprefix("_foreach_").removesuffix("_")
    _method = _METHODS.get(_plain, _plain) + "_" * _name.endswith("_")
    if hasattr(Tensor, _method):
        STAND_INS[_name] = partial(_each, _method)


def _norms(tensors: list[Tensor], ord: float = 2, dtype: Any = None) -> list[Tensor]:
    return [torch.linalg.vector_norm(t, ord, dtype=dtype) for t in tensors]


STAND_INS["_foreach_norm"] = _norms


class _Step:
    """What the fused optimizers share, for one parameter. They compute in at least f32."""

    def __init__(self, weight: Tensor, grad: Tensor, options: dict[str, Any]) -> None:
        self._skips = options.get("found_inf")
        self._dtype, self._device = torch.promote_types(weight.dtype, torch.float32), weight.device
        self.weight, self.grad = self.wide(weight), self.wide(grad)
        if (scale := options.get("grad_scale")) is not None:
            self.grad = self.grad / scale.reshape(())
            self.store(grad, self.grad)
        self.grad = -self.grad if options["maximize"] else self.grad

    def wide(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._dtype)

    def held(self, number: float) -> Tensor:
        """Some kernels keep a setting in f64, and some round it first."""
        return self.wide(torch.scalar_tensor(number, dtype=torch.float64, device=self._device))

    def decayed_grad(self, decay: float) -> Tensor:
        return self.grad + self.weight * decay if decay else self.grad

    def store(self, target: Tensor, value: Tensor) -> None:
        skips = self._skips
        target.copy_(value if skips is None else torch.where(skips.reshape(()) == 1, target, value))


def _adam(decouples: bool, *tensors: Any, lr: Any, eps: float, weight_decay: float, **options: Any) -> None:
    weight, grad, mean, square, largest, count = tensors
    step = _Step(weight, grad, options)
    beta1, beta2 = step.held(options["beta1"]), step.held(options["beta2"])
    w, g = step.weight, step.decayed_grad(0 if decouples else weight_decay)
    w = w - w * (lr * weight_decay) if decouples and weight_decay else w
    m = step.wide(mean) * beta1 + g * (1 - beta1)
    v = step.wide(square) * beta2 + g * (1 - beta2) * g
    step.store(mean, m)
    step.store(square, v)
    if options["amsgrad"]:
        v = torch.maximum(step.wide(largest), v)
        step.store(largest, v)
    first, second = (1 - beta ** step.wide(count) for beta in (beta1, beta2))
    step.store(weight, w - (lr / first) * m / (v.sqrt() / second.sqrt() + eps))


def _sgd(weight: Tensor, grad: Tensor, velocity: Tensor | None, *, lr: Any, **options: Any) -> None:
    step, momentum = _Step(weight, grad, options), options["momentum"]
    g = v = step.decayed_grad(options["weight_decay"])
    if velocity is not None:
        if not options["is_first_step"]:
            v = step.wide(velocity) * momentum + g * (1 - step.held(options["dampening"]))
        step.store(velocity, v)
        g = g + v * momentum if options["nesterov"] else v
    step.store(weight, step.weight - g * lr)


def _adagrad(
    weight: Tensor, grad: Tensor, squares: Tensor, count: Tensor, *, lr: Any, **options: Any
) -> None:
    step = _Step(weight, grad, options)
    g = step.decayed_grad(options["weight_decay"])
    total = step.wide(squares) + g * g
    rate = lr / (1 + (step.wide(count) - 1) * options["lr_decay"])
    step.store(squares, total)
    step.store(weight, step.weight - rate * g / (total.sqrt() + options["eps"]))


def _for_each_parameter(update: Callable[..., None], *lists: list[Tensor], **options: Any) -> None:
    """The list of a state that is not kept is empty."""
    for i in range(len(lists[0])):
        update(*(tensors[i] if tensors else None for tensors in lists), **options)


def _unscale(grads: list[Tensor], found_inf: Tensor, inverse_scale: Tensor) -> None:
    for grad in grads:
        found_inf.masked_fill_(~grad.isfinite().all(), 1)
        grad.copy_(grad.to(torch.promote_types(grad.dtype, torch.float32)) * inverse_scale.reshape(()))


def _update_scale(scale: Tensor, streak: Tensor, found_inf: Tensor, *settings: Any) -> Tensor:
    growth, backoff, interval = settings
    overflowed, is_due, grown = found_inf.reshape(()) != 0, streak.reshape(()) + 1 == interval, scale * growth
    streak.add_(1).masked_fill_(overflowed | is_due, 0)
    return scale.copy_(
        torch.where(overflowed, scale * backoff, torch.where(is_due & grown.isfinite(), grown, scale))
    )


STAND_INS |= {
    "_fused_adam_": partial(_for_each_parameter, partial(_adam, False)),
    "_fused_adamw_": partial(_for_each_parameter, partial(_adam, True)),
    "_fused_sgd_": partial(_for_each_parameter, _sgd),
    "_fused_adagrad_": partial(_for_each_parameter, _adagrad),
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "_amp_update_scale_": _update_scale,
}
