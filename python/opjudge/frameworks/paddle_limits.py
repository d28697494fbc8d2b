"""The calls that Paddle documents that it lacks, or gives another meaning. Each function is named
after an operator, and returns the reason to decline a call, if there is one."""

from __future__ import annotations

from opjudge.call import Call


def _batched(call: Call) -> str | None:
    return "x must have a batch axis" if call["x"].rank == 3 else None


def grid_sample(call: Call) -> str | None:
    return "there is no bicubic mode" if call.attrs["mode"] == "bicubic" else None


def interpolate(call: Call) -> str | None:
    mode = call.attrs["mode"]
    if mode == "nearest-exact":
        return "there is no mode nearest-exact"
    if mode == "nearest" and call["x"].rank == 3:
        return "nearest takes only 4-D and 5-D"
    if mode == "area" and call.attrs["size"] is None:
        return "area takes a size, and no scale_factor"
    return None


def conv2d(call: Call) -> str | None:
    return _batched(call)


def conv_transpose2d(call: Call) -> str | None:
    return _batched(call)


def attention(call: Call) -> str | None:
    q, k, v = (call[name].shape for name in "qkv")
    if len(q) not in (3, 4) or not q[:-2] == k[:-2] == v[:-2]:
        return "q, k and v must be 3-D or 4-D, with equal batches and heads"
    return None


def cross_entropy(call: Call) -> str | None:
    if call.attrs["label_smoothing"]:
        return "label_smoothing makes soft labels, for which ignore_index and weight mean something else"
    return None


def max_pool2d(call: Call) -> str | None:
    return "there is no dilation" if call.attrs["dilation"] != [1, 1] else _batched(call)


def avg_pool2d(call: Call) -> str | None:
    return _batched(call)


def adaptive_avg_pool2d(call: Call) -> str | None:
    return _batched(call)


def adaptive_max_pool2d(call: Call) -> str | None:
    return _batched(call)


def embedding(call: Call) -> str | None:
    if call.attrs["padding_idx"] is not None:
        return "padding_idx also makes that row of the result zero"
    return None
