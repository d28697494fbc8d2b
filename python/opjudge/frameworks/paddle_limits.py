"""The calls that Paddle documents that it lacks, or gives another meaning. Each function is named
after an operator, and returns the reason to decline a call, if there is one."""

from __future__ import annotations

from opjudge.call import Call
from opjudge.frameworks.limits import beyond_plain_attention


def _batched(call: Call) -> str | None:
    return "x must have a batch axis" if call["x"].rank == int(call.op[-2]) + 1 else None


def _pooled(call: Call) -> str | None:
    if call.attrs["padding_end"] not in (None, call.attrs["padding"]):
        return "pooling with indices pads both sides of an axis alike"
    padded = zip(call.attrs["padding"], call.attrs["kernel_size"], strict=False)
    if any(2 * padding > kernel > 0 for padding, kernel in padded):
        return "a padding of more than half the window is allowed"
    if call.attrs["ceil_mode"] and not call.may_be_invalid and not _batched(call):
        sizes = call["x"].shape[2:], call.outputs["y"].shape[2:]
        window = (call.attrs[name] for name in ("kernel_size", "stride", "padding"))
        for size, count, kernel, stride, padding in zip(*sizes, *window, strict=True):
            if (count - 1) * stride + kernel < size + 2 * padding:
                return "ceil_mode keeps a last window that starts beyond x"
    return _batched(call)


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


def pad(call: Call) -> str | None:
    mode, amounts = call.attrs["mode"], call.attrs["pad"]
    if min(amounts, default=0) < 0 and mode in ("constant", "circular"):
        return "a negative amount is refused, or wraps what it has cropped"
    if mode != "constant" and call.attrs["value"]:
        return "value is allowed, and unused, in every mode"
    return None


def conv2d(call: Call) -> str | None:
    return _batched(call)


def conv_transpose2d(call: Call) -> str | None:
    sizes = zip(call.attrs["output_padding"], call.attrs["stride"], strict=False)
    if any(extra >= stride for extra, stride in sizes) and not call.may_be_invalid:
        return "output_padding must be less than the stride"
    return _batched(call)


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d


def attention(call: Call) -> str | None:
    if reason := beyond_plain_attention(call):
        return reason
    if call.attrs["softcap"] is not None:
        return "there is no soft cap"
    q, k, v = (call[name].shape for name in "qkv")
    if len(q) not in (3, 4) or not q[:-2] == k[:-2] == v[:-2]:
        return "q, k and v must be 3-D or 4-D, with equal batches and heads"
    return None


def batch_norm(call: Call) -> str | None:
    if call.may_be_invalid and not (call.inputs["running_mean"] and call.inputs["running_var"]):
        return "the running statistics are required arguments"
    if call.attrs["training"] and call["x"].count in call["x"].shape[1:2]:
        return "training on one value a channel is allowed"
    return None


def layer_norm(call: Call) -> str | None:
    if call.attrs["eps"] > 1e-3:
        return "eps must be at most 0.001"
    if len(call.attrs["normalized_shape"]) == call["x"].rank:
        return "x must have an axis that is not normalized"
    return None


def argmax(call: Call) -> str | None:
    return "x may have at most 6 axes" if call["x"].rank > 6 and call.attrs["dim"] is not None else None


def topk(call: Call) -> str | None:
    return "k must be at least 1" if call.attrs["k"] == 0 else None


def gather(call: Call) -> str | None:
    return None if call["x"].rank and call["index"].rank else "a tensor of rank 0 has no axis in Paddle"


scatter_add = gather


def cross_entropy(call: Call) -> str | None:
    if call["target"].rank == call["x"].rank:
        return "target may keep the axis of the classes, with size 1"
    if call.attrs["label_smoothing"]:
        return "label_smoothing makes soft labels, for which ignore_index and weight mean something else"
    return None


def max_pool2d(call: Call) -> str | None:
    return "there is no dilation" if set(call.attrs["dilation"]) != {1} else _pooled(call)


def avg_pool2d(call: Call) -> str | None:
    return _pooled(call)


def adaptive_avg_pool2d(call: Call) -> str | None:
    return _batched(call)


def adaptive_max_pool2d(call: Call) -> str | None:
    return _batched(call)


max_pool3d = max_pool2d
avg_pool3d = avg_pool2d
adaptive_avg_pool3d = adaptive_max_pool3d = adaptive_avg_pool2d
argmin = argmax


def embedding(call: Call) -> str | None:
    if call.attrs["padding_idx"] is not None:
        return "padding_idx also makes that row of the result zero"
    return None


def elu(call: Call) -> str | None:
    return None if call.attrs["scale"] == call.attrs["input_scale"] == 1 else "there is no scale"


def clamp(call: Call) -> str | None:
    low, high = call.attrs["min"], call.attrs["max"]
    if low is None or high is None:
        return "both bounds may be left out" if low is high else None
    return "min must be at most max" if low > high else None


def cast(call: Call) -> str | None:
    return "there is no saturate" if call.attrs["saturate"] else None


def slice(call: Call) -> str | None:
    return "a negative step is allowed" if call.attrs["step"] < 0 else None


def reshape(call: Call) -> str | None:
    return "a size of 0 stands for the size that x has there" if 0 in call.attrs["shape"] else None


def repeat(call: Call) -> str | None:
    return "fewer repeats than axes are allowed" if len(call.attrs["repeats"]) < call["x"].rank else None


def tril(call: Call) -> str | None:
    return "diagonal has 32 bits" if abs(call.attrs["diagonal"]) >= 2**31 else None


triu = tril


def addmm(call: Call) -> str | None:
    rank = 2 if call.op == "addmm" else 3
    return f"x must have {rank - 1} or {rank} axes" if call["x"].rank < rank - 1 else None


baddbmm = addmm


def lerp(call: Call) -> str | None:
    return "weight has no gradient" if call.backward and "weight" in call.grads else None


def kl_div(call: Call) -> str | None:
    return "target has no gradient" if call.backward and "target" in call.grads else None


binary_cross_entropy = binary_cross_entropy_with_logits = kl_div


def nll_loss(call: Call) -> str | None:
    return "class indices must be i64" if call["target"].dtype == "i32" else None


def logsumexp(call: Call) -> str | None:
    return "x may have at most 4 axes" if call["x"].rank > 4 else None
