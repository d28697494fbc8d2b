"""Attention and rotary embeddings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opjudge.importing.node import Node, Term
from opjudge.importing.rows.indexing import positions
from opjudge.importing.rows.movement import padded
from opjudge.importing.tensors import require


def heads_first(x: Term, shape: tuple[int, ...], heads: int) -> Term:
    """[batch, length, heads * size] as [batch, heads, length, size]."""
    return x.reshape(*shape[:2], heads, shape[2] // heads).permute(0, 2, 1, 3)


def _is_bool(mask: Term | None) -> bool:
    return not mask or mask.dtype == "bool"


def _mask(n: Node, queries: int, keys: int, diagonal: int | None) -> Term | None:
    """With all that hides a key. That is a causal mask too, if it has a diagonal."""
    mask, visible = n.optional(3), []
    is_bool = _is_bool(mask)
    if mask:
        require(is_bool or mask.dtype == n[0].dtype, "its mask is neither bool nor of the dtype of Q")
        short = keys - mask.shape[-1]
        mask = mask if mask.rank > 1 else mask.reshape(1, *mask.shape)
        if short and is_bool:
            mask = padded(mask.cast("f32"), [(0, short)]).cast("bool")
        elif short:
            mask = padded(mask, [(0, short)], -math.inf)
    if diagonal is not None:
        visible.append(n.constant(np.tri(queries, keys, diagonal), "bool"))
    if lengths := n.optional(6):
        require(not n.attrs.get("is_causal"), "versions of ONNX disagree on a causal mask over padded keys")
        visible.append(positions(n, (keys,), 0).with_other("lt", lengths.reshape(-1, 1, 1, 1)))
    for seen in visible:
        mask = (
            seen
            if not mask
            else seen.with_other("logical_and", mask)
            if is_bool
            else n.where(seen, mask, -math.inf)
        )
    return mask


def _spelt_out(n: Node, q: Term, k: Term, v: Term, mask: Term | None, sizes: tuple[int, ...]) -> Term:
    """ONNX has the scale in f32 and the scores in the dtype of Q. In `attention` neither is rounded."""
    batch, heads, key_heads, queries, keys, size = sizes
    root = n.step("fill", shape=[], value=n.attrs.get("scale") or size**-0.5, dtype="f32").then("sqrt")
    root = root.cast(n[0].dtype)
    q = (q * root).reshape(batch, key_heads, heads // key_heads * queries, size)
    scores = q.with_other("matmul", (k * root).permute(0, 1, 3, 2)).reshape(batch, heads, queries, keys)
    if mask:
        scores = n.where(mask, scores, -math.inf) if _is_bool(n.optional(3)) else scores + mask
    if cap := n.attrs.get("softcap"):
        scores = (scores / cap).then("tanh") * cap
    weights = scores.then("softmax").reshape(batch, key_heads, heads // key_heads * queries, keys)
    return weights.with_other("matmul", v).reshape(batch, heads, queries, -1)


def Attention(n: Node) -> list[Term | None]:
    """The scores, which ONNX shows for debugging, are left out."""
    q, k, v = n[0], n[1], n[2]
    if is_flat := q.rank == 3:
        q = heads_first(q, q.shape, n.attrs["q_num_heads"])
        k, v = (heads_first(x, x.shape, n.attrs["kv_num_heads"]) for x in (k, v))
    past = n[4].shape[2] if n.optional(4) else 0
    if n.optional(4):
        k, v = n.joined([n[4], k], 2), n.joined([n[5], v], 2)
    queries, keys, is_f32 = n[0].shape[-2], past + n[1].shape[-2], n[0].dtype == "f32"
    is_causal, softcap = bool(n.attrs.get("is_causal")), n.attrs.get("softcap") or None
    mask = _mask(n, queries, keys, past if is_causal and (past or not is_f32) else None)
    require(not (softcap and (mask or is_causal)), "it caps the scores after the mask is added")
    if not is_f32:
        heads = (
            (n.attrs["q_num_heads"], n.attrs["kv_num_heads"]) if is_flat else (n[0].shape[1], n[1].shape[1])
        )
        size = n[0].shape[-1] // (heads[0] if is_flat else 1)
        y = _spelt_out(n, q, k, v, mask, (n[0].shape[0], *heads, queries, keys, size))
    else:
        is_causal &= not past
        attrs: dict[str, Any] = {"window": [-1, 0]} if mask and is_causal else {"is_causal": is_causal}
        y = n.step(
            "attention", q=q, k=k, v=v, mask=mask, scale=n.attrs.get("scale"), softcap=softcap, **attrs
        )
    return [y.permute(0, 2, 1, 3).reshape(*n.y.shape) if is_flat else y, k, v]


def RotaryEmbedding(n: Node) -> Term:
    if is_flat := n[0].rank == 3:
        (batch, length, width), heads = n[0].shape, n.attrs["num_heads"]
        size = width // heads
        leading, angles = (batch, length, heads), (-1, length, 1)
    else:
        batch, heads, length, size = n[0].shape
        leading, angles = (batch, heads, length), (-1, 1, length)
    x, turned = n[0].reshape(*leading, size), n.attrs.get("rotary_embedding_dim") or size
    half, gap = turned // 2, 2 if n.attrs.get("interleaved") else 1
    caches = (n[i].then("index", index=n[3]) if n.optional(3) else n[i] for i in (1, 2))
    cos, sin = (cache.slice(2, 0, half).reshape(*angles, half) for cache in caches)
    starts = (0, 1 if gap == 2 else half)
    a, b = (x.then("slice", dim=3, start=at, end=at + gap * (half - 1) + 1, step=gap) for at in starts)
    pair = [a * cos - b * sin, a * sin + b * cos]
    if gap == 2:
        pair = [n.joined([part.reshape(*leading, half, 1) for part in pair], 4).reshape(*leading, turned)]
    y = n.joined(pair + [x.slice(3, turned, size) for _ in range(turned < size)], 3)
    return y.reshape(*n.y.shape) if is_flat else y
