"""The calls, and the right forms and the bugs of each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

import simulated
import torch
from arithmetic import Results, Tensor, truncated

F = torch.nn.functional
Kernel = Callable[..., Results]

DATA: dict[str, Callable[[list[int]], Tensor]] = {
    "normal": torch.randn,
    "positive": torch.rand,
    "offset": lambda shape: 2 + torch.randn(shape) / 2,
    "sparse": lambda shape: torch.randn(shape) * (torch.rand(shape) < 0.1),
    "constant": lambda shape: torch.full(shape, 0.1 + torch.rand(()).item()),
}
# For the drawn calls too.
MORE_DATA: dict[str, Callable[[list[int]], Tensor]] = {
    "wide": lambda shape: 3 * torch.randn(shape),
    "small": lambda shape: torch.randn(shape) / 16,
    "eighths": lambda shape: (16 * torch.randn(shape)).round() / 8,
    "outliers": lambda shape: torch.randn(shape) * (1 + 9 * (torch.rand(shape) < 0.02)),
}


def _any_of(*choices: float) -> Any:
    return choices[torch.randint(len(choices), ())]


def _by_position(value_at: Callable[[Tensor], Tensor]) -> Callable[[list[int]], Tensor]:
    return lambda shape: value_at(torch.arange(math.prod(shape))).reshape(shape)


# Values that repeat or lie close, and so round alike.
REGULAR_DATA: dict[str, Callable[[list[int]], Tensor]] = {
    "ramp": _by_position(lambda i: i / len(i)),
    "line": _by_position(lambda i: 2 * i / len(i) - 1),
    "waves": _by_position(lambda i: (i * _any_of(1, 0.37, 0.1, 0.01)).sin()),
    "tiles": _by_position(lambda i: torch.randn(50)[i % _any_of(3, 6, 9, 24, 50)]),
    "rows": lambda shape: torch.randn(shape[-1:]).expand(shape).clone(),
    "signs": lambda shape: torch.randn(shape).sign(),
    "bits": lambda shape: torch.rand(shape).round(),
    "steps": lambda shape: 0.31 * (2 * torch.randn(shape)).round(),
    "tiny": lambda shape: torch.randn(shape) / 50,
    "near-1": lambda shape: 1 + torch.randn(shape) / 50,
}


@dataclass
class Form:
    """Arguments for a kernel, and what then happens to its results."""

    flags: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    after: Callable[[str, Tensor, Any], Tensor] = lambda name, x, half: x


def form(*flags: str, **options: Any) -> Form:
    return Form(flags, options)


def _last_row(x: Tensor, gain: float) -> Tensor:
    x = x.clone()
    x.view(-1, x.shape[-1] if x.dim() else 1)[-1] *= gain
    return x


def _gradients_by(gain: float) -> Form:
    return Form(after=lambda name, x, half: x * (1 if name == "y" else gain))


EVERYWHERE = {
    "truncates": Form(after=lambda name, x, half: truncated(x, half)),
    "result-1%-large": Form(after=lambda name, x, half: x * (1.01 if name == "y" else 1)),
    "last-row-2%-small": Form(after=lambda name, x, half: _last_row(x, 0.98)),
    "gradient-1%-large": _gradients_by(1.01),
    "gradient-2%-small": _gradients_by(0.98),
    "gradient-5%-large": _gradients_by(1.05),
}


@dataclass
class Family:
    kernel: Kernel
    right: dict[str, Form]  # besides the plain one
    bugs: dict[str, Form]


ATTENTION = Family(
    simulated.attention,
    {
        "f32-weights": form("f32-weights"),
        "sums-rounded-weights": form("sums-rounded"),
        "normalized-first": form("normalized-first"),
        "prescaled-q": form(prescale="q"),
        "prescaled-k-in-base-2": form(prescale="k-base-2"),
        "prescaled-both": form(prescale="both"),
        "rounded-backward": form("rounded-dp"),
        "all-roundings": form("rounded-dp", "normalized-first", prescale="both"),
        "all-roundings-fused": form("rounded-dp", "sums-rounded", prescale="k-base-2"),
    },
    {
        **{name: form(name) for name in ("half-accumulator", "half-total", "half-lse", "half-gradient")},
        **{name: form(name) for name in ("missed-rescale", "lost-query")},
        "lost-key": form(lost_keys=1),
        "lost-8-keys": form(lost_keys=8),
        "late-mask": form(late_mask=1),
        "scale-1%-off": form(scale=1.01),
        "scale-10%-off": form(scale=1.1),
    },
)
NORM = Family(
    simulated.norm,
    {
        "decomposed": form("decomposed"),
        "decomposed-f32-statistics": form("decomposed", "f32-statistics"),
        "stored-statistics": form("half-statistics"),
    },
    {
        **{name: form(name) for name in ("half-accumulator", "half-gradient", "lost-row", "no-projection")},
        "lost-tail": form(lost_tail=32),
    },
)
SOFTMAX = Family(
    simulated.softmax,
    {
        "pytorch": form("pytorch"),
        "rounded-powers": form("rounded-powers"),
        "rounded-total": form("rounded-powers", "rounded-total"),
        "regrouped": form("regrouped"),
    },
    {
        **{name: form(name) for name in ("half-accumulator", "half-lse", "half-gradient", "missed-rescale")},
        "lost-tail": form(lost_tail=848),
    },
)
LOSS = Family(
    simulated.cross_entropy,
    {"rounded-logs": form("rounded-logs"), "rounded-total": form("rounded-powers", "rounded-total")},
    {
        name: form(name)
        for name in ("half-accumulator", "half-lse", "half-loss", "missed-rescale", "lost-rows")
    },
)
SUM = Family(
    simulated.total,
    {f"{lanes}-lanes": form(lanes=lanes) for lanes in (1, 2, 32)},
    {
        "half-accumulator": form("half-accumulator"),
        "lost-term": form(lost_tail=1),
        "lost-tail": form(lost_tail=64),
    },
)
LINEAR = Family(
    simulated.linear,
    {"split": form(split=8), "bias-after": form("bias-after")},
    {
        "half-split": form("half-accumulator", split=16),
        "half-accumulator": form("half-accumulator", split=128),
        "lost-term": form(lost_tail=1),
    },
)
SILU = Family(simulated.silu, {"rounded-gate": form("rounded-gate")}, {})


@dataclass
class Problem:
    op: str
    family: Family
    exact: Callable[..., Tensor]
    shapes: dict[str, list[int]]
    attrs: dict[str, Any] = field(default_factory=dict)


def attention_of(queries: list[int], keys: list[int], causal: bool) -> Problem:
    def exact(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    shapes = {"q": queries, "k": keys, "v": keys, "grad.y": queries}
    return Problem("attention", ATTENTION, exact, shapes, {"is_causal": causal})


def _norm(op: str, rows: int, width: int) -> Problem:
    def exact(x: Tensor, **parameters: Tensor) -> Tensor:
        return getattr(F, op)(x, [width], **parameters, eps=1e-5)

    shapes = {"x": [rows, width], "weight": [width], "grad.y": [rows, width]}
    bias = {"bias": [width]} if op == "layer_norm" else {}
    return Problem(op, NORM, exact, shapes | bias, {"normalized_shape": [width], "eps": 1e-5})


def _softmax(shape: list[int]) -> Problem:
    return Problem("softmax", SOFTMAX, lambda x: x.softmax(-1), {"x": shape, "grad.y": shape})


def _loss(rows: int, classes: int, reduction: str) -> Problem:
    def exact(x: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(x, target, reduction=reduction)

    shapes = {"x": [rows, classes], "target": [rows], "grad.y": [rows] if reduction == "none" else []}
    return Problem("cross_entropy", LOSS, exact, shapes, {"reduction": reduction})


def _sum(rows: int, terms: int) -> Problem:
    return Problem("sum", SUM, lambda x: x.sum(-1), {"x": [rows, terms], "grad.y": [rows]}, {"dim": [-1]})


def _linear(rows: int, depth: int, width: int) -> Problem:
    shapes = {"x": [rows, depth], "weight": [width, depth], "bias": [width], "grad.y": [rows, width]}
    return Problem("linear", LINEAR, lambda x, weight, bias: x @ weight.T + bias, shapes)


def _silu(shape: list[int]) -> Problem:
    return Problem("silu", SILU, lambda x: x * x.sigmoid(), {"x": shape, "grad.y": shape})


PROBLEMS = {
    "decode": attention_of([2, 8, 64], [2, 2048, 64], False),
    "causal": attention_of([1, 384, 128], [1, 384, 128], True),
    "short": attention_of([3, 5, 16], [3, 12, 16], True),
    "rms-wide": _norm("rms_norm", 32, 4096),
    "rms-tall": _norm("rms_norm", 2048, 64),
    "layer-wide": _norm("layer_norm", 32, 4096),
    "layer-tall": _norm("layer_norm", 2048, 64),
    "vocabulary": _softmax([3, 50_000]),
    "softmax-rows": _softmax([128, 1024]),
    "loss-wide": _loss(3, 50_000, "none"),
    "loss-tall": _loss(4096, 32, "mean"),
    "sum": _sum(64, 8192),
    "linear": _linear(16, 4096, 32),
    "silu": _silu([16, 1024]),
}


def _size(random: Random, most: int, least: int = 1) -> int:
    return round(least * math.pow(most / least, random.random()))


def _any_attention(r: Random) -> Problem:
    heads, depth = _size(r, 3), _size(r, 64)
    return attention_of([heads, _size(r, 40), depth], [heads, _size(r, 200), depth], r.random() < 0.5)


# Small calls of any size, where a statistic has the fewest errors to go by.
DRAWN: dict[str, Callable[[Random], Problem]] = {
    "attention": _any_attention,
    "rms_norm": lambda r: _norm("rms_norm", _size(r, 100), _size(r, 300, 2)),
    "layer_norm": lambda r: _norm("layer_norm", _size(r, 100), _size(r, 300, 3)),
    "softmax": lambda r: _softmax([_size(r, 100), _size(r, 500)]),
    "cross_entropy": lambda r: _loss(_size(r, 100), _size(r, 500, 2), r.choice(["none", "mean"])),
    "sum": lambda r: _sum(_size(r, 50), 32 * _size(r, 100)),
    "linear": lambda r: _linear(_size(r, 40), _size(r, 500), _size(r, 40)),
    "silu": lambda r: _silu([_size(r, 50), _size(r, 200)]),
}
