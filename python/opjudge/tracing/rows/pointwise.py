"""Functions of one element of each operand."""

from __future__ import annotations

import inspect
import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import decomposition_table

from opjudge.errors import require
from opjudge.tracing.table import ATEN, Use, aten, whole

_HALVES = (torch.float16, torch.bfloat16)

_ON_BOOLEANS = {"mul": "logical_and", "minimum": "logical_and", "add": "logical_or", "maximum": "logical_or"}

# With the names of the attributes that follow x, which are ATen's too.
_UNARY = dict.fromkeys(("abs", "ceil", "floor", "neg", "relu", "sign", "trunc"), "")
_UNARY |= dict.fromkeys(("exp", "exp2", "expm1", "log", "log1p", "log2", "reciprocal", "rsqrt", "sqrt"), "")
_UNARY |= dict.fromkeys(
    ("cos", "sin", "erf", "hardsigmoid", "hardswish", "mish", "sigmoid", "silu", "tanh"), ""
)
_UNARY |= {
    "elu": "alpha scale input_scale",
    "gelu": "approximate",
    "hardtanh": "min_val max_val",
    "leaky_relu": "negative_slope",
    "softplus": "beta threshold",
}


def _unary(op: str, x: Tensor, *values: Any, **attrs: Any) -> Use:
    return Use(op, {"x": x}, dict(zip(_UNARY.get(op, "").split(), values, strict=False)) | attrs)


@whole(F.softsign)
def _softsign(input: Tensor) -> Use:
    require(input.is_floating_point(), "its operand is not floating")
    return _unary("softsign", input)


def _binary(op: str, a: Any, b: Any) -> Use:
    if op in _ON_BOOLEANS and torch.result_type(a, b) == torch.bool:
        op = _ON_BOOLEANS[op]
    return Use(op, {"a": a, "b": b})


def _rounded(number: Any, dtype: torch.dtype) -> Any:
    """PyTorch converts a bound or a threshold to the tensor's dtype, where it may become equal."""
    if number is None or isinstance(number, Tensor) or not dtype.is_floating_point:
        return number
    with torch._C._DisableTorchDispatch():
        return torch.tensor(number, dtype=dtype, device="cpu").item()


def _comparison(op: str, a: Tensor, b: Any) -> Use:
    dtype = torch.result_type(a, b)
    return Use(op, {"a": a, "b": _rounded(b, dtype)}, dtype=dtype)


def _bitwise(name: str, a: Tensor, b: Any) -> Use:
    return _binary(f"logical_{name}" if torch.result_type(a, b) == torch.bool else f"bitwise_{name}", a, b)


ATEN |= {op: partial(_unary, op) for op in _UNARY}
ATEN |= {
    op: partial(_binary, op) for op in ("maximum", "minimum", "bitwise_left_shift", "bitwise_right_shift")
}
ATEN |= {op: partial(_comparison, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")}
ATEN |= {f"logical_{name}": partial(_binary, f"logical_{name}") for name in ("and", "or", "xor")}
ATEN |= {f"bitwise_{name}": partial(_bitwise, name) for name in ("and", "or", "xor")}
ATEN |= {
    "sgn": ATEN["sign"],
    "round.default": partial(_unary, "round"),
    "log_sigmoid_forward": partial(_unary, "log_sigmoid"),
    "logical_not": partial(_unary, "logical_not"),
    "__lshift__": ATEN["bitwise_left_shift"],
    "__rshift__": ATEN["bitwise_right_shift"],
    "isnan": lambda x: Use("isnan", {"x": x}, dtype=x.dtype),
    "isinf": lambda x: Use("isinf", {"x": x}, dtype=x.dtype),
    "bitwise_not": lambda x: _unary("logical_not" if x.dtype == torch.bool else "bitwise_not", x),
}


def stored(number: Any, dtype: torch.dtype) -> Any:
    """A number that a kernel may keep in a half type."""
    if isinstance(number, Tensor) or dtype not in _HALVES or _rounded(number, dtype) == number:
        return number
    return torch.scalar_tensor(number, dtype=torch.float32, device="cpu").to(dtype)


def held(number: Any, beside: Any) -> Any:
    """On the CPU, a term or an exponent beside a half-precision tensor is itself such a tensor."""
    return stored(number, beside.dtype) if isinstance(beside, Tensor) and beside.is_cpu else number


def _sum(op: str, a: Any, b: Any, alpha: float = 1) -> Use:
    return _binary(op, held(a, b), held(b if alpha == 1 else b * held(alpha, b), a))


ATEN |= {"add": partial(_sum, "add"), "sub": partial(_sum, "sub")}


@aten("rsub")
def _rsub(a: Tensor, b: Any, alpha: float = 1) -> Use:
    return _sum("sub", b, a, alpha)


@aten("mul")
def _mul(a: Tensor, b: Any) -> Use | Tensor:
    if not (a.is_complex() or (isinstance(b, Tensor) and b.is_complex())):
        return _binary("mul", a, b)
    require(isinstance(b, Tensor) and a.is_complex() and b.is_complex(), "only one factor is complex")
    return _complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@aten("complex")
def _complex(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


@aten("polar")
def _polar(length: Tensor, angle: Tensor) -> Tensor:
    return _complex(length * angle.cos(), length * angle.sin())


def _has_gradient(*operands: Any) -> bool:
    return any(isinstance(t, Tensor) and t.requires_grad for t in operands)


@aten("div")
def _div(a: Tensor, b: Any, rounding_mode: str | None = None) -> Use | Tensor:
    if not rounding_mode:
        return _binary("div", a, b)
    if torch.result_type(a, b).is_floating_point:
        whole_part = getattr(a / b, rounding_mode)()
        # Its slope is 0, also for a divisor of 0.
        return Use("stop_gradient", {"x": whole_part}) if _has_gradient(a, b) else whole_part
    return _binary(f"{rounding_mode}_divide", a, b)


ATEN["floor_divide"] = partial(_div, rounding_mode="floor")


def _remainder(rounding_mode: str, a: Any, b: Any) -> Use | Tensor:
    if rounding_mode == "floor" and not torch.result_type(a, b).is_floating_point:
        return _binary("remainder", a, b)
    return a - torch.div(a, b, rounding_mode=rounding_mode) * b


ATEN |= {"remainder": partial(_remainder, "floor"), "fmod": partial(_remainder, "trunc")}


@aten("pow")
def _pow(a: Any, b: Any) -> Use | Tensor:
    if isinstance(a, Tensor) and a.dtype in _HALVES and not isinstance(b, Tensor):
        if b in (3, -2):
            return a**2 * a if b == 3 else (a**2).reciprocal()  # PyTorch rounds the square
        if b == -0.5 and a.is_cpu:
            return a.sqrt().reciprocal()  # and there the root
    return _binary("pow", held(a, b), held(b, a))


@aten("clamp", "clamp_min")
def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Use | Tensor:
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        x = x if min is None else torch.maximum(x, min)
        return x if max is None else torch.minimum(x, max)
    return _unary("clamp", x, min=_rounded(min, x.dtype), max=_rounded(max, x.dtype))


@aten("clamp_max")
def _clamp_max(x: Tensor, max: Any) -> Use | Tensor:
    return _clamp(x, None, max)


@aten("where.self")
def _where(condition: Tensor, a: Any, b: Any) -> Use:
    return Use("where", {"condition": condition.bool(), "a": a, "b": b}, as_is=("condition",))


@aten("masked_fill")
def _masked_fill(x: Tensor, mask: Tensor, value: Any) -> Use:
    return _where(mask, _rounded(value, x.dtype), x)


def _wide(formula: Any, x: Tensor) -> Tensor:
    """With one rounding at the end, as PyTorch's own kernels have."""
    return formula(x.float() if x.dtype in _HALVES or not x.is_floating_point() else x)


ATEN |= {
    "log10": partial(_wide, lambda x: x.log() / math.log(10)),
    "tan": partial(_wide, lambda x: x.sin() / x.cos()),
    "sinh": partial(_wide, lambda x: (x.expm1() - (-x).expm1()) / 2),
    "cosh": partial(_wide, lambda x: (x.exp() + (-x).exp()) / 2),
    "erfc": partial(_wide, lambda x: 1 - x.erf()),
}


def _unwidened(op: Any, *arguments: Any, **options: Any) -> Any:
    """PyTorch's decomposition keeps f32 throughout, where its kernel or its backward rounds each step."""
    formula = decomposition_table[op]
    dtypes = {a.dtype if isinstance(a, Tensor) else None for a in arguments[: _OPERANDS[op]]}
    return (inspect.unwrap(formula) if len(dtypes) == 1 and dtypes <= {*_HALVES} else formula)(
        *arguments, **options
    )


_OPERANDS = {
    torch.ops.aten.logaddexp.default: 2,
    torch.ops.aten.logit.default: 1,
    torch.ops.aten.special_entr.default: 1,
    torch.ops.aten.linalg_cross.default: 2,
    torch.ops.aten.addr.default: 3,
    torch.ops.aten.soft_margin_loss.default: 2,
}
ATEN |= {op.__name__: partial(_unwidened, op) for op in _OPERANDS}


def _times_logarithm(function: Any, pole: int, a: Tensor, b: Tensor) -> Tensor:
    logarithm = function(b.to(torch.result_type(a * 1.0, b)))
    return a * logarithm.masked_fill((a == 0) & ((b <= pole) | b.isinf()), 0)


ATEN["xlogy.Tensor"] = partial(_times_logarithm, torch.log, 0)
ATEN["special_xlog1py.default"] = partial(_times_logarithm, torch.log1p, -1)


@aten("round.decimals")
def _round(x: Tensor, decimals: int) -> Tensor:
    """PyTorch's decomposition multiplies by the reciprocal, where its kernel divides."""
    power = 10.0 ** abs(decimals)
    return _wide(lambda x: (x * power).round() / power if decimals >= 0 else (x / power).round() * power, x)


@aten("lerp.Tensor")
def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """For a weight beyond 1/2 or -1/2 PyTorch starts at the end, which loses more only in the second case."""
    return torch.where(weight > -0.5, start + weight * (end - start), end - (1 - weight) * (end - start))


def _beside(x: Tensor, *operands: Tensor) -> list[Tensor]:
    """One without axes is rounded to the dtype of a tensor that has some."""
    return [t.to(torch.result_type(x, t)) for t in operands]


@aten("addcdiv")
def _addcdiv(x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Tensor:
    """Backward stores the reciprocal."""
    a, b = _beside(x, a, b)
    if _has_gradient(a, b):
        return x + a * b.reciprocal() * value
    return x + _wide(lambda dividend: dividend * value / b, a)


@aten("addcmul")
def _addcmul(x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Any:
    """Backward stores a factor times the value."""
    a, b = _beside(x, a, b)
    if value != 1 and _has_gradient(a, b):
        return x + a * b * value
    return decomposition_table[torch.ops.aten.addcmul.default](x, a, b, value=value)


@aten("glu")
def _glu(x: Tensor, dim: int = -1) -> Tensor:
    """Backward stores the sigmoid."""
    value, gate = x.chunk(2, dim)
    return value * gate.sigmoid() if x.requires_grad else value * _wide(torch.sigmoid, gate)


@aten("rrelu_with_noise.default")
def _rrelu(x: Tensor, _noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, *rest: Any) -> Use:
    require(not (rest and rest[0]), "it is random")
    return _unary("leaky_relu", x, (lower + upper) / 2)


@aten("copysign")
def _copysign(a: Tensor, b: Any) -> Tensor:
    b = torch.as_tensor(b, device=a.device)
    return torch.where((b < 0) | (b.reciprocal() < 0), -a.abs(), a.abs())


def _passing_over_nan(choose: Any, a: Tensor, b: Tensor) -> Tensor:
    return choose(torch.where(a != a, b, a), torch.where(b != b, a, b))


ATEN |= {"fmax": partial(_passing_over_nan, torch.maximum), "fmin": partial(_passing_over_nan, torch.minimum)}
