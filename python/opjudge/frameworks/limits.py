"""What more than one framework lacks."""

from __future__ import annotations

from opjudge.call import Call


def beyond_plain_attention(call: Call) -> str | None:
    attrs, mask = call.attrs, call.inputs["mask"]
    if attrs["window"] or (attrs["is_causal"] and attrs["diagonal"] == "bottom_right"):
        return "there is no window, and a causal mask starts at the top left"
    if mask and mask.dtype == "f32" and call.dtype in ("f16", "bf16"):
        return "a floating mask has the dtype of q"
    return "the log-sum-exp is not returned" if attrs["return_lse"] else None
