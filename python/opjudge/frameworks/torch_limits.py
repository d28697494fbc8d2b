"""The calls that PyTorch documents that it lacks, or gives another meaning. Each function is named
after an operator, and returns the reason to decline a call, if there is one."""

from __future__ import annotations

from opjudge.call import Call

_HALF = ("f16", "bf16")


def interpolate(call: Call, device: str) -> str | None:
    if call.attrs["antialias"] and device == "cpu" and call.dtype in _HALF:
        return f"antialias is not implemented for {call.dtype} on the CPU"
    return None


def cross_entropy(call: Call, device: str) -> str | None:
    if call["target"].dtype == "i32":
        return "class indices must be i64"
    return None


def scatter_add(call: Call, device: str) -> str | None:
    if call.backward and "src" in call.grads and call["src"].shape != call["index"].shape:
        return "backward is implemented only where src has the shape of index"
    return None


def layer_norm(call: Call, device: str) -> str | None:
    if device == "cuda" and any(t is not None and t.dtype != call.dtype for t in call.inputs.values()):
        return "f32 parameters beside a half-precision x are implemented only on the CPU"
    return None


group_norm = layer_norm
