"""Matrix products, convolutions and attention."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.rows.pointwise import held
from opjudge.tracing.table import Use, aten, whole

# PyTorch stores the sum after each product of a batch. A longer one loses digits.
_MOST_STORED_SUMS = 32


@whole(F.linear)
@aten("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Use:
    require(weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]), "an operand is broadcast")
    return Use("linear", {"x": input, "weight": weight, "bias": bias})


@whole(torch.matmul, Tensor.matmul, Tensor.__matmul__)
@aten("matmul", "mm", "bmm", "mv", "dot", "vdot")
def _matmul(input: Tensor, other: Tensor, out_dtype: Any = None) -> Use:
    if other.ndim == 2 and other.stride(0) == 1:  # saves the judge a transposed copy of a weight
        return _linear(input, other.t())
    return Use("matmul", {"a": input, "b": other})


def _scaled_sum(x: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    """A beta of 0 hides whatever x holds. PyTorch may first store x times beta in the result."""
    if not product.is_floating_point():
        return product * int(alpha) + x * int(beta)
    wide = torch.promote_types(product.dtype, torch.float32)
    term = product.to(wide) if alpha == 1 else product.to(wide) * held(alpha, product)
    return term + (x if beta == 1 else x * held(beta, x)) if beta else term


@aten("addmm.default", "addmv", "baddbmm.default")
def _add_product(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Use | Tensor:
    if beta == alpha == 1 and b.ndim == 2 and x.shape == b.shape[1:]:
        return _linear(a, b.t(), x)
    return _scaled_sum(x, a @ b, beta, alpha)


@aten("addbmm")
def _addbmm(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    if x.itemsize == 2 and 0 < len(a) <= _MOST_STORED_SUMS:
        for i, (left, right) in enumerate(zip(a, b, strict=True)):
            x = _scaled_sum(x, left @ right, 1 if i else beta, alpha).to(a.dtype)
        return x
    return _scaled_sum(x, a.transpose(0, 1).flatten(1) @ b.flatten(0, 1), beta, alpha)


@aten("_grouped_mm")
def _grouped_mm(a: Tensor, b: Tensor, offs: Tensor | None = None, *_bias_and_dtype: Any) -> Tensor:
    """The offsets cut the inner axis of two matrices, or else the outer axis of the one matrix."""
    if offs is None:
        return a @ b
    ends = offs.tolist()
    groups = list(map(slice, [0, *ends], ends))
    if a.ndim == b.ndim:
        return torch.stack([a[:, group] @ b[group] for group in groups])
    require(ends[-1] == (len(a) if a.ndim == 2 else b.shape[1]), "a part of its result is left unwritten")
    if a.ndim == 2:
        return torch.cat([a[group] @ b[i] for i, group in enumerate(groups)])
    return torch.cat([a[i] @ b[:, group] for i, group in enumerate(groups)], 1)


@aten("_trilinear")
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """What F.bilinear calls. Its axes are those that each factor lacks, then those that are summed."""
    rank = a.ndim + len(axes[0])
    own = [[axis for axis in range(rank) if axis not in listed] for listed in axes[:4]]
    return torch.einsum(a, own[0], b, own[1], c, own[2], own[3])


@aten("convolution", "_convolution")
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Use:
    stride, padding, dilation, transposed, output_padding, groups = settings[:6]
    attrs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    attrs |= {"output_padding": output_padding} if transposed else {}
    op = f"conv{'_transpose' if transposed else ''}{weight.ndim - 2}d"
    return Use(op, {"x": x, "weight": weight, "bias": bias}, attrs)


@whole(F.scaled_dot_product_attention)
@aten("scaled_dot_product_attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Use:
    require(not dropout_p, "its dropout is random")
    attrs: dict[str, Any] = {"scale": scale}
    if is_causal:
        attrs |= {"is_causal": True} if attn_mask is None else {"window": [-1, 0]}
    mask = attn_mask if attn_mask is None or attn_mask.ndim > 1 else attn_mask.reshape(1, -1)
    return Use("attention", {"q": query, "k": key, "v": value, "mask": mask}, attrs, as_is=("mask",))


@aten("_scaled_dot_product_flash_attention", "_scaled_dot_product_flash_attention_for_cpu")
def _flash(q: Tensor, k: Tensor, v: Tensor, *settings: Any, attn_mask: Any = None, scale: Any = None) -> Use:
    return _attention(q, k, v, attn_mask, *settings[:2], scale=scale)  # type: ignore[misc]


@aten("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def _biased(q: Tensor, k: Tensor, v: Tensor, bias: Any, _lse: bool, *settings: Any, scale: Any = None) -> Use:
    return _flash(q, k, v, *settings, attn_mask=bias, scale=scale)


@aten("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """A row that sees nothing is kept from the softmax, so that its gradient is 0 and not NaN."""
    hidden = (x == -torch.inf).all(dim, keepdim=True)
    return x.masked_fill(hidden, 0).softmax(dim, dtype).masked_fill(hidden, 0)
