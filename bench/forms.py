"""Defined operators as PyTorch code, with mistakes that kernels make. bench/definitions.py judges them.

Each function takes the name of a mistake, or "" for none, and then the definition's inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Results = dict[str, Tensor]


@dataclass
class Sizes:
    rows: int
    width: int
    hidden: int
    vocabulary: int
    keys: int
    depth: int


@dataclass
class Form:
    compute: Callable[..., Results]
    inputs: Callable[[Sizes], Results]
    bugs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    fixed: tuple[str, ...] = ()  # floating inputs without a gradient
    wide: tuple[str, ...] = ()  # results that are f32 in every call
    others: tuple[str, ...] = ()  # further right ways, named as the mistakes are


def normal(*shape: int, std: float = 1, mean: float = 0) -> Tensor:
    return torch.randn(shape) * std + mean


def weight(rows: int, columns: int) -> Tensor:
    return normal(rows, columns, std=columns**-0.5)


def without_gradient(x: Tensor, wrong: bool) -> Tensor:
    return x.detach() if wrong else x


def with_gradient_times(x: Tensor, factor: float) -> Tensor:
    return x.detach() + (x - x.detach()) * factor


def rms_normalized(bug: str, x: Tensor) -> Tensor:
    wide = x.float()
    squares = wide.square()
    if bug == "last vector not summed":
        squares = F.pad(squares[..., : -x.shape[-1] // 16], (0, x.shape[-1] // 16))
    rstd = torch.rsqrt(squares.mean(-1, keepdim=True) + 1e-6)
    return wide * without_gradient(rstd, bug == "statistics constant in backward")


def add_rms_norm(bug: str, x: Tensor, residual: Tensor, weight: Tensor) -> Results:
    total = x + residual
    if not bug:
        return {"y": F.rms_norm(total, weight.shape, weight, 1e-6), "total": total}
    y = rms_normalized(bug, x if bug == "residual not normalized" else total).to(x.dtype) * weight
    return {"y": y, "total": total}


def add_layer_norm(bug: str, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Results:
    total = x + residual
    y = F.layer_norm(total, weight.shape, weight, bias, 0.1 if bug == "eps too large" else 1e-5)
    if bug == "mean not taken off":
        y = rms_normalized(bug, total).to(x.dtype) * weight + bias
    return {"y": y, "total": without_gradient(total, bug == "grad.total ignored")}


def norm_inputs(s: Sizes, *names: str) -> Results:
    makers = {"x": normal(s.rows, s.width, mean=0.25), "residual": normal(s.rows, s.width)}
    makers |= {"weight": normal(s.width, std=0.25, mean=1), "bias": normal(s.width, std=0.25)}
    return {name: makers[name] for name in names}


def swiglu(bug: str, gate: Tensor, up: Tensor) -> Results:
    if bug == "halves swapped":
        gate, up = up, gate
    if bug == "sigmoid constant in backward":
        return {"y": gate * torch.sigmoid(gate).detach() * up}
    return {"y": F.silu(gate) * up}


def geglu(bug: str, gate: Tensor, up: Tensor) -> Results:
    if bug == "sigmoid for erf":
        return {"y": gate * torch.sigmoid(1.702 * gate) * up}
    return {"y": F.gelu(gate) * (with_gradient_times(up, 1.03) if bug == "grad.up 3% too large" else up)}


def halves(s: Sizes) -> Results:
    return {"gate": normal(s.rows, s.hidden), "up": normal(s.rows, s.hidden)}


def gated_mlp(bug: str, x: Tensor, gate_weight: Tensor, up_weight: Tensor, down_weight: Tensor) -> Results:
    activation = F.gelu if bug == "gelu for silu" else F.silu
    hidden = activation(F.linear(x, gate_weight)) * F.linear(x, up_weight)
    if bug == "a thousandth of the terms dropped":
        lost = max(hidden.shape[-1] // 1024, 1)
        hidden = F.pad(hidden[..., :-lost].detach(), (0, lost)) + (hidden - hidden.detach())
    return {"y": F.linear(hidden, down_weight)}


def mlp_inputs(s: Sizes) -> Results:
    weights = {"gate_weight": weight(s.hidden, s.width), "up_weight": weight(s.hidden, s.width)}
    return {"x": normal(s.rows, s.width), **weights, "down_weight": weight(s.width, s.hidden)}


def rotated(bug: str, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Results:
    if bug == "position off by one":
        cos, sin = cos.roll(1, 0), sin.roll(1, 0)
    interleaved ^= bug == "other pairing"
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    pair = [a * cos - b * sin, b * cos + a * sin]
    return {"y": torch.stack(pair, -1).flatten(-2) if interleaved else torch.cat(pair, -1)}


def rope_inputs(s: Sizes) -> Results:
    angles = torch.arange(s.rows)[:, None] * 10000 ** (-torch.arange(0, s.depth, 2) / s.depth)
    return {"x": normal(1, s.width // s.depth, s.rows, s.depth), "cos": angles.cos(), "sin": angles.sin()}


def linear_cross_entropy(bug: str, x: Tensor, weight: Tensor, target: Tensor) -> Results:
    logits = F.linear(x, weight).float()
    if bug == "last tile of classes lost":
        tile = torch.arange(len(weight)) >= len(weight) * 15 // 16
        logits = torch.where(tile & (torch.arange(len(weight)) != target[:, None]), -torch.inf, logits)
    if bug == "ignored rows counted":
        return {"loss": F.cross_entropy(logits, target, reduction="sum") / len(target)}
    return {"loss": F.cross_entropy(logits, target)}


def loss_inputs(s: Sizes) -> Results:
    target = torch.randint(s.vocabulary, (s.rows,))
    target[1] = -100
    return {"x": normal(s.rows, s.width), "weight": weight(s.vocabulary, s.width), "target": target}


def paged_attention(
    bug: str, q: Tensor, k_cache: Tensor, v_cache: Tensor, pages: Tensor, lengths: Tensor
) -> Results:
    rows, group = [], q.shape[1] // k_cache.shape[2]
    for item, length in enumerate(lengths.tolist()):
        if bug == "last page lost":
            length -= length % k_cache.shape[1]
        k, v = (cache[pages[item]].flatten(0, 1)[:length].transpose(0, 1) for cache in (k_cache, v_cache))
        k, v = (
            t.repeat(group, 1, 1) if bug == "heads grouped by stride" else t.repeat_interleave(group, 0)
            for t in (k, v)
        )
        scale = q.shape[-1] ** -0.5 * (1.1 if bug == "scale 10% off" else 1)
        rows.append(F.scaled_dot_product_attention(q[item, :, None], k, v, scale=scale)[:, 0])
    return {"y": torch.stack(rows)}


def paged_inputs(s: Sizes) -> Results:
    heads, count = s.width // s.depth, s.keys // 16
    caches = {name: normal(2 * count, 16, heads // 2, s.depth) for name in ("k_cache", "v_cache")}
    pages = {
        "pages": torch.randperm(2 * count).view(2, count),
        "lengths": torch.tensor([s.keys - 3, s.keys // 2 + 9]),
    }
    return {"q": normal(2, heads, s.depth), **caches, **pages}


def topk_routing(bug: str, logits: Tensor) -> Results:
    probabilities = torch.softmax(logits.float(), -1)
    if bug == "last expert never chosen":
        probabilities = F.pad(probabilities[..., :-1], (0, 1))
    top, experts = probabilities.topk(2)
    total = top.sum(-1, keepdim=True)
    return {"weights": top / without_gradient(total, bug == "sum constant in backward"), "experts": experts}


def adamw_step(bug: str, param: Tensor, gradient: Tensor, exp_avg: Tensor, exp_avg_sq: Tensor) -> Results:
    lr, step = 0.1, 3 - (bug == "step off by one")
    if bug == "decay in the gradient":
        gradient = gradient + 0.1 * param
    else:
        param = param * (1 - lr * 0.1)
    exp_avg = exp_avg.lerp(gradient, 0.1)
    exp_avg_sq = (exp_avg_sq * 0.999).addcmul(gradient, gradient, value=0.001)
    denominator = exp_avg_sq.sqrt() / (1 - 0.999**step) ** 0.5 + 1e-8
    param = param.addcdiv(exp_avg, denominator, value=-lr / (1 - 0.9**step))
    return {"new_param": param, "new_exp_avg": exp_avg, "new_exp_avg_sq": exp_avg_sq}


def adamw_inputs(s: Sizes) -> Results:
    count = s.rows * s.width
    moments = {"exp_avg": normal(count, std=0.2), "exp_avg_sq": normal(count, std=0.05).square()}
    return {"param": normal(count, std=0.1), "gradient": normal(count), **moments}


def spelled_layer_norm(bug: str, x: Tensor, weight: Tensor) -> Results:
    if bug == "fused":
        return {"y": F.layer_norm(x, weight.shape, weight, None, 1e-6)}
    return {"y": rms_normalized(bug, x.float() - x.float().mean(-1, keepdim=True)).to(x.dtype) * weight}


def spelled_softmax(bug: str, x: Tensor) -> Results:
    if bug == "fused":
        return {"y": torch.softmax(x, -1)}
    terms = (x - x.amax(-1, keepdim=True)).exp()
    total = terms[..., : -x.shape[-1] // 16 if bug == "last vector not summed" else None].sum(
        -1, keepdim=True
    )
    return {"y": terms / without_gradient(total, bug == "sum constant in backward")}


def spelled_attention(bug: str, q: Tensor, k: Tensor, v: Tensor) -> Results:
    scale = q.shape[-1] ** -0.5 * (1.1 if bug == "scale 10% off" else 1)
    if bug == "fused":
        return {"y": F.scaled_dot_product_attention(q, k, v, is_causal=True)}
    visible = torch.ones(q.shape[-2], q.shape[-2], dtype=torch.bool).tril(int(bug == "one key too many"))
    scores = torch.where(visible, q @ k.transpose(-1, -2) * scale, -torch.inf)
    return {"y": torch.softmax(scores.float(), -1).to(q.dtype) @ v}


def four_blocks(bug: str, x: Tensor, gate_weight: Tensor, up_weight: Tensor, down_weight: Tensor) -> Results:
    for block in range(4):
        normalized = F.rms_norm(x, x.shape[-1:], None, 1e-6)
        x = x + gated_mlp(bug if block == 1 else "", normalized, gate_weight, up_weight, down_weight)["y"]
    return {"y": x}


# Every form also has this mistake, in its first result.
TOO_LARGE = "3% too large"
NORM_BUGS = ["last vector not summed", "statistics constant in backward"]
ROPE_BUGS = ["position off by one", "other pairing"]

FORMS = {
    "add_rms_norm": Form(
        add_rms_norm,
        lambda s: norm_inputs(s, "x", "residual", "weight"),
        [*NORM_BUGS, "residual not normalized"],
        others=("spelled out",),
    ),
    "add_layer_norm": Form(
        add_layer_norm,
        lambda s: norm_inputs(s, "x", "residual", "weight", "bias"),
        ["eps too large", "mean not taken off", "grad.total ignored"],
    ),
    "swiglu": Form(swiglu, halves, ["halves swapped", "sigmoid constant in backward"]),
    "geglu": Form(geglu, halves, ["sigmoid for erf", "grad.up 3% too large"]),
    "gated_mlp": Form(gated_mlp, mlp_inputs, ["gelu for silu", "a thousandth of the terms dropped"]),
    "rope": Form(partial(rotated, interleaved=False), rope_inputs, ROPE_BUGS, fixed=("cos", "sin")),
    "rope_interleaved": Form(
        partial(rotated, interleaved=True), rope_inputs, ROPE_BUGS, fixed=("cos", "sin")
    ),
    "linear_cross_entropy": Form(
        linear_cross_entropy,
        loss_inputs,
        ["last tile of classes lost", "ignored rows counted"],
        wide=("loss",),
    ),
    "paged_attention": Form(
        paged_attention, paged_inputs, ["last page lost", "heads grouped by stride", "scale 10% off"]
    ),
    "topk_routing": Form(
        topk_routing,
        lambda s: {"logits": normal(s.keys, 16)},
        ["last expert never chosen", "sum constant in backward"],
        wide=("weights",),
    ),
    "adamw_step": Form(
        adamw_step,
        adamw_inputs,
        ["step off by one", "decay in the gradient"],
        {"lr": 0.1, "weight_decay": 0.1, "step": 3},
        ("param", "gradient", "exp_avg", "exp_avg_sq"),
    ),
    # These are defined in spelled.json.
    "spelled_layer_norm": Form(
        spelled_layer_norm, lambda s: norm_inputs(s, "x", "weight"), NORM_BUGS, others=("fused",)
    ),
    "spelled_softmax": Form(
        spelled_softmax,
        lambda s: {"x": normal(s.rows, s.width)},
        ["last vector not summed", "sum constant in backward"],
        others=("fused",),
    ),
    "spelled_attention": Form(
        spelled_attention,
        lambda s: {name: normal(1, 1, s.keys, s.depth) for name in "qkv"},
        ["scale 10% off", "one key too many"],
        others=("fused",),
    ),
    "four_blocks": Form(
        four_blocks,
        lambda s: mlp_inputs(Sizes(8 * s.rows, s.width // 4, s.hidden // 4, 0, 0, 0)),
        ["gelu for silu"],
    ),
}
