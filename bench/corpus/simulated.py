"""Kernels as people write them, right by default. Each keyword is another usual form, or a bug."""

import math
from typing import Any

import torch
from arithmetic import Results, Tensor, by_autograd, in_lanes, rounded, summed

F = torch.nn.functional


def _scores(inputs: Results, half: Any, causal: bool, prescale: str, scale: float, late_mask: int) -> Tensor:
    q, k = inputs["q"], inputs["k"]
    if prescale == "q":
        scores = rounded(q * scale, half) @ k.mT
    elif prescale == "k-base-2":
        scores = q @ rounded(k * (scale / math.log(2)), half).mT * math.log(2)
    elif prescale == "both":
        scores = rounded(q * scale**0.5, half) @ rounded(k * scale**0.5, half).mT
    else:
        scores = q @ k.mT * scale
    rows, columns = torch.arange(q.shape[-2])[:, None], torch.arange(k.shape[-2])
    last = rows + late_mask * (rows >= 3 * len(rows) // 4)
    return scores.masked_fill(columns > last, -math.inf) if causal else scores


def _online(scores: Tensor, v: Tensor, half: Any, how: set[str]) -> tuple[Tensor, Tensor]:
    """y and the log-sum-exp, a tile of keys at a time."""
    top = torch.full_like(scores[..., :1], -math.inf)
    total, y = torch.zeros_like(top), 0 * v[..., :1, :]
    tiles = list(zip(scores.split(64, -1), v.split(64, -2), strict=True))
    for number, (tile, values) in enumerate(tiles):
        new_top = torch.maximum(top, tile.amax(-1, keepdim=True))
        rescale, powers = (top - new_top).exp(), (tile - new_top).exp()
        stored = powers if "f32-weights" in how else rounded(powers, half)
        total = total * rescale + (stored if "sums-rounded" in how else powers).sum(-1, keepdim=True)
        missed = "missed-rescale" in how and number == len(tiles) // 2
        y = y * (1 if missed else rescale) + stored @ values
        y = rounded(y, half) if "half-accumulator" in how else y
        total = rounded(total, half) if "half-total" in how else total
        top = new_top
    return y / total, top + total.log()


def attention(
    inputs: Results, half: Any, *flags: str, is_causal: bool = False, prescale: str = "", **bugs: Any
) -> Results:
    how, (q, k, v) = set(flags), (inputs[name] for name in "qkv")
    scale = q.shape[-1] ** -0.5 * bugs.get("scale", 1)
    scores = _scores(inputs, half, is_causal, prescale, scale, bugs.get("late_mask", 0))
    scores[..., k.shape[-2] - bugs.get("lost_keys", 0) :] = -math.inf
    y, lse = _online(scores, v, half, how)
    p = (scores - (rounded(lse, half) if "half-lse" in how else lse)).exp()
    if "normalized-first" in how:
        y = rounded(p, half) @ v
    g = inputs["grad.y"]
    dp = rounded(g @ v.mT, half) if "rounded-dp" in how else g @ v.mT
    mean = (p * dp if "normalized-first" in how else g * rounded(y, half)).sum(-1, keepdim=True)
    ds = rounded((rounded(p, half) if "rounded-dp" in how else p) * (dp - mean), half)
    if "lost-query" in how:
        ds[..., -1, :] = p[..., -1, :] = 0
    factor = rounded(k * scale, half) if prescale == "k-base-2" else k * scale
    grad_q = ds @ factor
    if "half-gradient" in how:
        tiles = [a @ b for a, b in zip(ds.split(32, -1), factor.split(32, -2), strict=True)]
        grad_q = summed(torch.stack(tiles), half, 1, 0)[0]
    return {"y": y, "grad.q": grad_q, "grad.k": ds.mT @ q * scale, "grad.v": rounded(p, half).mT @ g}


def norm(
    inputs: Results, half: Any, *flags: str, eps: float, normalized_shape: list[int], **bugs: Any
) -> Results:
    how, centered = set(flags), "bias" in inputs

    def decomposed(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        wide = x.float() if "f32-statistics" in how else x
        wide = wide - wide.mean(-1, keepdim=True) if centered else wide
        y = (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(half) * weight
        return y + bias if centered else y

    if "decomposed" in how:
        return by_autograd(decomposed, inputs, half)
    x, weight, g, n = inputs["x"], inputs["weight"], inputs["grad.y"], normalized_shape[0]
    narrow, kept = half if "half-accumulator" in how else None, n - bugs.get("lost_tail", 0)
    mean = summed(x[:, :kept], narrow, 16) / n if centered else torch.zeros(1)
    rstd = torch.rsqrt(summed((x - mean)[:, :kept].square(), narrow, 16) / n + eps)
    y = (x - mean) * rstd * weight + inputs.get("bias", 0)
    if "half-statistics" in how:
        mean, rstd = rounded(mean, half), rounded(rstd, half)
    z, h = (x - mean) * rstd, g * weight
    along, plain = (h * z).mean(-1, keepdim=True), h.mean(-1, keepdim=True) * centered
    rows, narrow = len(x) - ("lost-row" in how), half if "half-gradient" in how else None
    results = {
        "y": y,
        "grad.x": (h - plain - z * along * ("no-projection" not in how)) * rstd,
        "grad.weight": summed((g * z)[:rows], narrow, 16, 0)[0],
    }
    return results | ({"grad.bias": summed(g[:rows], narrow, 16, 0)[0]} if centered else {})


def _total(x: Tensor, half: Any, how: set[str], lost_tail: int) -> tuple[Tensor, Tensor]:
    """The largest logit, and the sum of the powers."""
    top = x.amax(-1, keepdim=True)
    powers = (x - top).exp()
    powers = rounded(powers, half) if "rounded-powers" in how else powers
    if "missed-rescale" in how:
        first = x[:, : x.shape[-1] // 2]
        powers[:, : first.shape[-1]] = (first - first.amax(-1, keepdim=True)).exp()
    total = summed(powers[:, : x.shape[-1] - lost_tail], half if "half-accumulator" in how else None, 256)
    return top, rounded(total, half) if "rounded-total" in how else total


def softmax(inputs: Results, half: Any, *flags: str, lost_tail: int = 0) -> Results:
    how, x, g = set(flags), inputs["x"], inputs["grad.y"]
    if "pytorch" in how:
        return by_autograd(lambda x: x.softmax(-1), inputs, half)
    top, total = _total(x, half, how, lost_tail)
    y = (rounded((x - top).exp(), half) if "rounded-powers" in how else (x - top).exp()) / total
    if "half-lse" in how:
        y = (x - rounded(top + total.log(), half)).exp()
    saved = rounded(y, half)
    if "regrouped" in how:
        terms = rounded(g * saved, half)
        return {"y": y, "grad.x": terms - rounded(saved * rounded(summed(terms), half), half)}
    return {"y": y, "grad.x": saved * (g - summed(g * saved, half if "half-gradient" in how else None, 256))}


def cross_entropy(inputs: Results, half: Any, *flags: str, reduction: str, lost_tail: int = 0) -> Results:
    how, x, target = set(flags), inputs["x"], inputs["target"]
    top, total = _total(x, half, how, lost_tail)
    lse = rounded(top + total.log(), half) if "half-lse" in how else top + total.log()
    logs = rounded(x - lse, half) if "rounded-logs" in how else x - lse
    losses, g = -logs.gather(-1, target[:, None])[:, 0], inputs["grad.y"]
    if reduction == "mean":
        kept = losses[: len(x) - len(x) // 32 * ("lost-rows" in how)]
        losses, g = summed(kept, half if "half-loss" in how else None, 4)[0] / len(x), g / len(x)
    g = rounded(g, half) if "rounded-logs" in how else g
    return {"y": losses, "grad.x": (logs.exp() - F.one_hot(target, x.shape[-1])) * g[..., None]}


def total(
    inputs: Results, half: Any, *flags: str, dim: list[int], lanes: int = 0, lost_tail: int = 0
) -> Results:
    x = inputs["x"][:, : inputs["x"].shape[dim[0]] - lost_tail]
    return {
        "y": in_lanes(x, lanes) if lanes else summed(x, half if "half-accumulator" in flags else None)[:, 0]
    }


def linear(inputs: Results, half: Any, *flags: str, split: int = 1, lost_tail: int = 0) -> Results:
    def product(a: Tensor, b: Tensor) -> Tensor:
        a, b = a[:, : len(b) - lost_tail], b[: len(b) - lost_tail]
        parts = torch.stack([p @ q for p, q in zip(a.chunk(split, 1), b.chunk(split), strict=True)])
        return summed(parts, half if "half-accumulator" in flags else None, 1, 0)[0]

    x, weight, g = inputs["x"], inputs["weight"], inputs["grad.y"]
    y = rounded(product(x, weight.T), half) if "bias-after" in flags else product(x, weight.T)
    return {"y": y + inputs["bias"], "grad.x": g @ weight, "grad.weight": g.T @ x}


def silu(inputs: Results, half: Any, *flags: str) -> Results:
    x, gate = inputs["x"], inputs["x"].sigmoid()
    y = x * (rounded(gate, half) if "rounded-gate" in flags else gate)
    return {"y": y, "grad.x": inputs["grad.y"] * gate * (1 + x * (1 - gate))}
