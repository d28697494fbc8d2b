"""Everyday fused kernels: a reference that can have a bug planted, its arguments, and the bugs."""

import torch
import torch.nn.functional as F


def add_rms_norm(x, residual, weight, bug=None):
    total = x + (residual * 0.97 if bug == "residual" else residual)
    wide = total.float()
    squares = wide[..., :-8] if bug == "tail" else wide
    scale = torch.rsqrt(squares.square().mean(-1, keepdim=True) + 1e-6)
    return (wide * (scale.detach() if bug == "gradient" else scale)).to(x.dtype) * weight, total


def swiglu(gate, up, bug=None):
    return (F.gelu(gate) if bug == "gelu" else F.silu(gate)) * up * (1.03 if bug == "gain" else 1)


def rope(x, positions, bug=None):
    half = x.shape[-1] // 2
    angles = (positions + (bug == "position"))[:, None, None] * 1000 ** (-torch.arange(half) / half)
    a, b = x.float().chunk(2, -1)
    cos, sin = angles.cos(), -angles.sin() if bug == "sign" else angles.sin()
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(x.dtype)


def windowed_attention(q, k, v, bug=None):
    groups, at = q.shape[1] // k.shape[1], torch.arange(q.shape[2])
    k, v = (t.repeat(1, groups, 1, 1) if bug == "heads" else t.repeat_interleave(groups, 1) for t in (k, v))
    behind = at[:, None] - at
    scores = (q @ k.mT).float() * q.shape[-1] ** -0.5
    scores = scores.masked_fill((behind < 0) | (behind >= 8 + (bug == "window")), -torch.inf)
    return scores.softmax(-1).to(q.dtype) @ v


def linear_cross_entropy(x, weight, target, bug=None):
    logits = F.linear(x, weight).float()
    if bug == "count":
        return F.cross_entropy(logits, target, reduction="sum") / len(target)
    return F.cross_entropy(logits, target, label_smoothing=0.1 if bug == "smoothing" else 0)


@torch.no_grad()
def adamw(p, grad, mean, square, step, bug=None):
    if bug != "decay":
        p.mul_(1 - 0.1 * 0.5)
    mean.lerp_(grad, 0.1)
    square.mul_(0.99).addcmul_(grad, grad, value=0.01)
    correction = 1 if bug == "correction" else 1 - 0.99 ** step.item()
    p.addcdiv_(mean, (square / correction).sqrt().add_(1e-8), value=-0.1 / (1 - 0.9 ** step.item()))


def ragged_softmax_pool(x, scores, offsets, bug=None):
    out = x.new_empty(len(offsets) - 1, x.shape[1])
    for i in range(len(out)):
        start, end = offsets[i].item(), offsets[i + 1].item() - (bug == "last" and i == 2)
        out[i] = scores[start:end].softmax(0) @ x[start:end]
    return out.flip(0) if bug == "order" else out


def _normal(dtype, *shapes):
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def _loss_arguments(dtype):
    x, weight = _normal(dtype, (12, 32), (50, 32))
    return (
        x,
        (weight.detach() / 6).requires_grad_(),
        torch.randint(50, (12,)).index_fill(0, torch.tensor(3), -100),
    )


def _optimizer_arguments(dtype):
    p, grad, mean = _normal(dtype, *[(300,)] * 3)
    return p, grad.detach(), mean.detach(), torch.rand(300).to(dtype), torch.tensor(3.0)


KERNELS = {
    add_rms_norm: (lambda t: _normal(t, (5, 96), (5, 96), (96,)), ["residual", "tail", "gradient"]),
    swiglu: (lambda t: _normal(t, (5, 96), (5, 96)), ["gelu", "gain"]),
    rope: (lambda t: (*_normal(t, (6, 2, 16)), torch.arange(6) * 3), ["position", "sign"]),
    windowed_attention: (lambda t: _normal(t, (1, 4, 20, 16), *[(1, 2, 20, 16)] * 2), ["heads", "window"]),
    linear_cross_entropy: (_loss_arguments, ["count", "smoothing"]),
    adamw: (_optimizer_arguments, ["decay", "correction"]),
    ragged_softmax_pool: (
        lambda t: (*_normal(t, (20, 16), (20,)), torch.tensor([0, 3, 4, 11, 20])),
        ["last", "order"],
    ),
}


def in_f32(function):
    """The same function with f32 inside, and one rounding of each result, as a fused kernel has."""

    def fused(*args):
        wide = [a.float() if a.is_floating_point() else a for a in args]
        returned = function(*wide)
        if returned is None:
            for narrow, changed in zip(args, wide, strict=True):
                narrow.data.copy_(changed.detach())
            return None
        dtype = torch.float32 if function is linear_cross_entropy else args[0].dtype
        return [t.to(dtype) for t in returned] if isinstance(returned, tuple) else returned.to(dtype)

    return fused
