"""The calls that PyTorch documents that it lacks, or gives another meaning. Each function is named
after an operator, and returns the reason to decline a call, if there is one."""

from __future__ import annotations

import math

from opjudge import abi
from opjudge.call import Call

_HALF = ("f16", "bf16")


def interpolate(call: Call, device: str) -> str | None:
    if call.attrs["antialias"] and device == "cpu" and call.dtype in _HALF:
        return f"antialias is not implemented for {call.dtype} on the CPU"
    return None


def conv2d(call: Call, device: str) -> str | None:
    if call.attrs["padding_end"] in (None, call.attrs["padding"]):
        return None
    if "transpose" in call.op:
        return "both sides of an axis are cut alike"
    return "uneven padding is a call of pad, which also crops" if call.may_be_invalid else None


conv1d = conv3d = conv_transpose1d = conv_transpose2d = conv_transpose3d = conv2d


def attention(call: Call, device: str) -> str | None:
    if call.attrs["softcap"] is not None or call.attrs["return_lse"]:
        return "scaled_dot_product_attention has no soft cap, and returns no log-sum-exp"
    if call.attrs["window"] and call.may_be_invalid:
        return "a window is made into a mask, so PyTorch does not check it"
    heads = [call[name].shape[-3:-2] for name in "qkv"]
    if () in heads and (1,) < max(heads[1:]) < heads[0]:
        return "with grouped heads, both k and v must have an axis for them"
    return None


def cross_entropy(call: Call, device: str) -> str | None:
    if call["target"].dtype == "i32":
        return "class indices must be i64"
    return None


def scatter_add(call: Call, device: str) -> str | None:
    if call.backward and "src" in call.grads and call["src"].shape != call["index"].shape:
        return "backward is implemented only where src has the shape of index"
    return None


scatter = scatter_reduce = scatter_add


def max_pool2d(call: Call, device: str) -> str | None:
    return (
        None
        if call.attrs["padding_end"] in (None, call.attrs["padding"])
        else "both sides of an axis are padded alike"
    )


max_pool1d = max_pool3d = avg_pool1d = avg_pool2d = max_pool2d


def avg_pool3d(call: Call, device: str) -> str | None:
    if device == "cpu" and call.dtype in ("f16", "bf16"):
        return "half precision is not implemented on the CPU"
    return avg_pool2d(call, device)


def vector_norm(call: Call, device: str) -> str | None:
    return "a count has no gradient" if call.backward and call.attrs["ord"] == 0 else None


def argmax(call: Call, device: str) -> str | None:
    return "bool is not supported" if call["x"].dtype == "bool" else None


argmin = argmax


def layer_norm(call: Call, device: str) -> str | None:
    if device == "cuda" and any(t is not None and t.dtype != call.dtype for t in call.inputs.values()):
        return "f32 parameters beside a half-precision x are implemented only on the CPU"
    return None


group_norm = layer_norm


def _scaling(call: Call) -> str | None:
    """Which of the kinds that _scaled_mm has."""
    a, b, scale_a, scale_b = (call.inputs[name] for name in ("a", "b", "scale_a", "scale_b"))
    if not (a and b and scale_a and scale_b) or {scale_a.dtype, scale_b.dtype} != {"f32"}:
        return None
    shapes, blocks = (scale_a.shape, scale_b.shape), (call.attrs["block_a"], call.attrs["block_b"])
    if shapes == ((), ()):
        return "tensor"
    if shapes == ((*a.shape[:1], 1), (*b.shape[:1], 1)):
        return "row"
    whole = (
        all(size % 128 == 0 for size in b.shape) and b.shape[1:] != (128,) and a.rank and a.shape[0] % 4 == 0
    )
    return "block" if whole and [list(block or ()) for block in blocks] == [[1, 128], [128, 128]] else None


def scaled_matmul(call: Call, device: str) -> str | None:
    a, b, bias, to, scaling = call["a"], call["b"], call.inputs["bias"], call.attrs["to"], _scaling(call)
    if not scaling or (device != "cuda" and scaling != "tensor"):
        return "the scales must be f32, one for each factor, or on CUDA for each row or whole block of 128"
    if {a.dtype, b.dtype} - {"e4m3fn", "e5m2"} or (device == "cuda" and b.dtype == "e5m2") or to == "f64":
        return "the factors must be fp8, on CUDA b must be e4m3fn, and the result cannot be f64"
    if device == "cuda" and (any(size % 16 for size in b.shape) or (scaling == "row" and to != "bf16")):
        return "the sizes of b must be multiples of 16, and scales by rows need a bf16 result"
    if bias and (bias.dtype != to or to == "f32" or scaling == "block"):
        return "a bias must have the half type of the result, and blocks take none"
    return None


def int_matmul(call: Call, device: str) -> str | None:
    if {call["a"].dtype, call["b"].dtype} != {"i8"}:
        return "the factors must be i8"
    odd = call["a"].shape[:1] <= (16,) or any(size % 8 or not size for size in call["b"].shape)
    return (
        "a needs more than 16 rows, and b sizes that are multiples of 8" if device == "cuda" and odd else None
    )


def _of_one_dtype(call: Call, device: str) -> str | None:
    dtypes = {t.dtype for t in call.inputs.values() if t and t.dtype.startswith(("f", "bf"))}
    return "the floating inputs must have one dtype" if len(dtypes) > 1 else None


addmm = baddbmm = lerp = binary_cross_entropy = _of_one_dtype


def nll_loss(call: Call, device: str) -> str | None:
    return cross_entropy(call, device) or _of_one_dtype(call, device)


def adam_step(call: Call, device: str) -> str | None:
    if device == "cuda" and not all(t.is_contiguous for t in call.inputs.values() if t):
        return "on CUDA a fused step takes only dense tensors of one layout"
    return _of_one_dtype(call, device)


def sgd_step(call: Call, device: str) -> str | None:
    if call.inputs["momentum_buffer"] and call.attrs["momentum"] <= 0:
        return "a momentum_buffer needs a momentum above 0"
    return adam_step(call, device)


adamw_step = adam_step


def instance_norm(call: Call, device: str) -> str | None:
    shape = call["x"].shape
    return "a plane needs more than one element" if len(shape) > 2 and math.prod(shape[2:]) == 1 else None


def tril(call: Call, device: str) -> str | None:
    return f"{call.op} is not implemented for {call.dtype}" if call.dtype in abi.NARROW else None


triu = arange = tril


def flip(call: Call, device: str) -> str | None:
    return tril(call, device) if device == "cpu" else None
