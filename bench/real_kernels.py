"""Judges kernels that people ship, on a GPU: Liger-Kernel's, torch.compile's and PyTorch's fused attentions.

python bench/real_kernels.py [--filter REGEX] [--shard 0/4] [--save FOLDER]
"""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import opjudge

Function = Callable[..., Any]
Entry = tuple[
    str, Function, Function, list[Any], dict[str, Any]
]  # name, kernel, reference, arguments, options

DEVICE = "cuda"
TOKENS, WIDTH, HIDDEN, CLASSES, LENGTH = 37, 384, 704, 1999, 150


def normal(dtype: torch.dtype, *shapes: tuple[int, ...], scale: float = 1) -> list[Tensor]:
    return [(torch.randn(shape) * scale).to(DEVICE, dtype).requires_grad_() for shape in shapes]


def weights(dtype: torch.dtype, *shapes: tuple[int, int]) -> list[Tensor]:
    return [normal(dtype, shape, scale=shape[1] ** -0.5)[0] for shape in shapes]


def normalized(x: Tensor) -> Tensor:
    wide = x.float()
    return wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return normalized(x).to(x.dtype) * weight


def gemma_norm(x: Tensor, weight: Tensor) -> Tensor:
    return (normalized(x) * (1 + weight.float())).to(x.dtype)


def add_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return rms_norm(total, weight), total


def poly_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return (sum(weight[i] * normalized(x.float() ** (3 - i)) for i in range(3)) + bias).to(x.dtype)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    def turned(x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    return [turned(q), turned(k)]


def jensen_shannon(log_q: Tensor, log_p: Tensor) -> Tensor:
    q, p = log_q.float().exp(), log_p.float().exp()
    log_mean = ((p + q) / 2).log()
    return ((p * (log_p - log_mean) + q * (log_q - log_mean)).sum() / (2 * len(q))).to(log_q.dtype)


def sparsemax(x: Tensor) -> Tensor:
    ordered = x.float().sort(descending=True).values
    thresholds = (ordered.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1, device=x.device)
    return (x - thresholds.amax(-1, keepdim=True)).relu().to(x.dtype)


def mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return (F.silu(x @ gate.T) * (x @ up.T)) @ down.T


def relu_mlp(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return (x @ first.T).relu() @ second.T


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores, at = q.float() @ k.float().mT * q.shape[-1] ** -0.5, torch.arange(q.shape[-2], device=q.device)
    return (torch.where(at > at[:, None], -torch.inf, scores).softmax(-1) @ v.float()).to(q.dtype)


def linear_loss(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    logits = (x @ weight.T).float()
    return (logits.logsumexp(-1) - logits.gather(1, target[:, None])[:, 0]).mean()


def blocks(x: Tensor, weight: Tensor, *matrices: Tensor) -> Tensor:
    for _ in range(4):
        x = x + mlp(rms_norm(x, weight), *matrices)
    return x


def liger(dtype: torch.dtype) -> Iterator[Entry]:
    from liger_kernel.transformers import functional as L

    def linear_loss_of_liger(*args: Tensor, **options: Any) -> Tensor:
        return L.liger_fused_linear_cross_entropy(*args, **options).float()

    x, other, weight, bias = normal(dtype, (TOKENS, WIDTH), (TOKENS, WIDTH), (WIDTH,), (WIDTH,))
    logits, target = normal(dtype, (TOKENS, CLASSES))[0], torch.randint(CLASSES, (TOKENS,), device=DEVICE)
    target[5] = -100
    log_q, log_p = (t.detach().log_softmax(-1) for t in (x, other))
    q, k = normal(dtype, (2, 4, 19, 64), (2, 2, 19, 64))
    angles = torch.rand(1, 19, 32, device=DEVICE).repeat(1, 1, 2) * 6
    both: dict[str, Any] = {"overwrites": [0, 1, "grad"]}
    upstream: dict[str, Any] = {"overwrites": "grad"}
    loss: dict[str, Any] = {"label_smoothing": 0.1}
    yield "rms_norm", partial(L.liger_rms_norm, eps=1e-6), rms_norm, [x, weight], upstream
    gemma = partial(L.liger_rms_norm, eps=1e-6, offset=1.0, casting_mode="gemma", in_place=False)
    yield "gemma_norm", gemma, gemma_norm, [x, weight], {}
    yield "add_norm", partial(L.liger_fused_add_rms_norm, eps=1e-6), add_norm, [x, other, weight], upstream
    yield (
        "layer_norm",
        partial(L.liger_layer_norm, eps=1e-5),
        lambda x, weight, bias: F.layer_norm(x, [WIDTH], weight, bias),
        [x, weight, bias],
        {},
    )
    yield (
        "group_norm",
        partial(L.liger_group_norm, num_channels=12, num_groups=3, eps=1e-5),
        lambda x, weight, bias: F.group_norm(x, 3, weight, bias),
        normal(dtype, (3, 12, 50), (12,), (12,)),
        {},
    )
    yield "poly_norm", L.liger_poly_norm, poly_norm, [x, *normal(dtype, (3,), ())], upstream
    yield (
        "dyt",
        L.liger_dyt,
        lambda x, alpha, gain, bias: (alpha * x).tanh() * gain + bias,
        [x, *normal(dtype, (1,)), weight, bias],
        {},
    )
    yield "swiglu", L.liger_swiglu, lambda a, b: F.silu(a) * b, [x, other], both
    yield "geglu", L.liger_geglu, lambda a, b: F.gelu(a, approximate="tanh") * b, [x, other], both
    yield "relu_squared", L.liger_relu_squared, lambda x: x.relu().square(), [x], {}
    yield "softmax", L.liger_softmax, lambda x: x.softmax(-1), [x], {}
    yield "sparsemax", L.liger_sparsemax, sparsemax, [x], {}
    yield (
        "rope",
        L.liger_rope,
        rope,
        [q, k, angles.cos().to(dtype), angles.sin().to(dtype)],
        both,
    )
    yield (
        "cross_entropy",
        L.liger_cross_entropy,
        F.cross_entropy,
        [logits, target],
        {"overwrites": 0, "kwargs": loss},
    )
    for name, accumulator in {"linear_loss": None, "linear_loss_f32_sum": torch.float32}.items():
        yield (
            name,
            partial(linear_loss_of_liger, accum_dtype=accumulator),
            lambda x, weight, target: F.cross_entropy((x @ weight.T).float(), target),
            [x, *weights(dtype, (CLASSES, WIDTH)), target],
            {},
        )
    pair = [log_q.requires_grad_(), log_p.exp()]
    mean: dict[str, Any] = {"kwargs": {"reduction": "batchmean"}}
    yield "kl_div", lambda *a, **k: L.liger_kl_div(*a, **k).to(dtype), F.kl_div, pair, mean
    yield "jsd", L.liger_jsd, jensen_shannon, [log_q, log_p], {}
    yield (
        "tvd",
        lambda p, q: L.liger_tvd(p, q).to(dtype),
        lambda p, q: ((p - q).abs() / 2).mean(),
        [log_q.detach().exp().requires_grad_(), log_p.exp()],
        {},
    )


def compiled(dtype: torch.dtype) -> Iterator[Entry]:
    x, other, weight = normal(dtype, (TOKENS, WIDTH), (TOKENS, WIDTH), (WIDTH,))
    matrices = weights(dtype, (HIDDEN, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN))
    arguments: dict[Function, list[Tensor]] = {
        add_norm: [x, other, weight],
        mlp: [x, *matrices],
        relu_mlp: [x, *matrices[1:]],
        attention: normal(dtype, *[(1, 2, LENGTH, 128)] * 3),
        linear_loss: [x, *weights(dtype, (CLASSES, WIDTH)), torch.randint(CLASSES, (TOKENS,), device=DEVICE)],
        blocks: [x, weight, *matrices],
    }
    for function, args in arguments.items():
        yield function.__name__, torch.compile(function, dynamic=False), function, args, {}


def attentions(dtype: torch.dtype) -> Iterator[Entry]:
    def fused(backend: SDPBackend, *args: Tensor, **options: Any) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(*args, **options)

    plain, (bias,) = F.scaled_dot_product_attention, normal(dtype, (1, 2, LENGTH, 136))
    q, k, v, keys, values = normal(dtype, *[(1, 2, LENGTH, 64)] * 3, *[(1, 2, 136, 64)] * 2)
    # A misaligned view spoils the process's CUDA context: see docs/findings.md.
    aligned: dict[str, Any] = {"probes": ["grads", "repeat", "stream", "values"]}
    halves = [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION] if dtype != torch.float32 else []
    for backend in [SDPBackend.EFFICIENT_ATTENTION, *halves]:
        name, kernel = backend.name.split("_")[0].lower(), partial(fused, backend)
        yield f"{name}/causal", partial(kernel, is_causal=True), attention, [q, k, v], aligned
        yield f"{name}/cross", kernel, plain, [q, keys, values], aligned
        if backend != SDPBackend.FLASH_ATTENTION:
            yield f"{name}/bias", kernel, plain, [q, keys, values, bias.detach()], aligned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="")
    parser.add_argument("--shard", default="0/1")
    parser.add_argument("--save", default=False)
    options = parser.parse_args()
    shard, shards = map(int, options.shard.split("/"))
    chosen: list[Entry] = []
    for dtype in (torch.bfloat16, torch.float32):
        for group in (liger, attentions, compiled):
            torch.manual_seed(0)
            named = ((f"{group.__name__}/{entry[0]}/{str(dtype)[6:]}", *entry[1:]) for entry in group(dtype))
            chosen += [entry for entry in named if re.search(options.filter, entry[0])]
    for name, kernel, reference, args, keywords in chosen[shard::shards]:
        start = time.perf_counter()
        result = opjudge.check(kernel, reference, *args, save=options.save, **keywords)
        print(f"== {name}, {time.perf_counter() - start:.1f} s\n{result}", flush=True)


if __name__ == "__main__":
    main()
