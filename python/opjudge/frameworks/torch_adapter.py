"""The backends torch:cpu, torch:cuda and torch:DEVICE, with PyTorch's settings as they come."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support, public_functions
from opjudge.call import Call, Declined
from opjudge.eager import autograd_job
from opjudge.frameworks import functions_of, torch_aten, torch_limits
from opjudge.frameworks.gpu import check_capability
from opjudge.libraries.torch_library import OtherDevice, TorchLibrary

_OPS = functions_of("torch")
_LIMITS = public_functions(torch_limits)

_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_MATRIX_PRODUCTS = {"matmul", "linear", "addmm", "baddbmm", "attention", "affine_grid"}

# These declarations go for every sum of a call, so a call of several steps does not get them from one.
HALF_SUMS = {"half_accumulator", "half_partial_sums"}

# What the documentation of torch.use_deterministic_algorithms lists for CUDA.
_ATOMIC_FORWARD = _CONVOLUTIONS | {
    "scatter_add",
    "scatter",
    "scatter_reduce",
    "index_put",
    "index_add",
    "cumsum",
    "cross_entropy",
    "nll_loss",
}
_ATOMIC_BACKWARD = _ATOMIC_FORWARD | {
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool3d",
    "avg_pool3d",
    "max_pool3d",
    "index",
    "index_select",
    "attention",
    "embedding",  # from 2.11 on, though only later releases list it
    "gather",
    "grid_sample",
    "interpolate",
    "pad",
}


def _cuda_arithmetic(op: str, dtype: str) -> list[str]:
    """From "CUDA semantics" and "Numerical accuracy" in PyTorch's notes."""
    if op in _CONVOLUTIONS:
        # cuDNN chooses the algorithm, and Winograd and FFT are among them.
        tf32 = dtype == "f32" and torch.backends.cudnn.conv.fp32_precision == "tf32"
        return ["transform", "truncates", *(["tf32"] if tf32 else [])]
    if op == "scaled_matmul":
        return ["fp8_accumulator_128"]
    if op not in _MATRIX_PRODUCTS or dtype == "f64":
        return []
    settings = torch.backends.cuda.matmul
    if dtype == "f32":
        if settings.fp32_precision == "tf32":
            return ["tf32", "truncates"]
        # The fused attention kernel builds each f32 product from three on tensor cores.
        return ["truncates"] if op == "attention" else []
    reduced = getattr(settings, f"allow_{'fp16' if dtype == 'f16' else dtype}_reduced_precision_reduction")
    if op == "attention":
        return ["truncates"]
    if dtype == "f16" and settings.allow_fp16_accumulation:
        return ["truncates", "half_accumulator"]
    return ["truncates", *(["half_partial_sums"] if reduced else [])]


def _cpu_arithmetic(op: str, dtype: str) -> list[str]:
    if dtype != "f32" or op not in _CONVOLUTIONS | _MATRIX_PRODUCTS:
        return []
    onednn = torch.backends.mkldnn
    precision = (onednn.conv if op in _CONVOLUTIONS else onednn.matmul).fp32_precision
    if precision == "bf16" and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        raise Declined("fp32_precision lets f32 factors be rounded to bf16, which no declaration allows")
    return ["tf32"] if precision == "tf32" else []


def arithmetic(op: str, dtype: str, device: str) -> list[str]:
    """What PyTorch's settings allow at this moment. Raises Declined where no declaration says that."""
    of_device = {"cuda": _cuda_arithmetic, "cpu": _cpu_arithmetic}.get(device)
    return ["rounds_stages", *(of_device(op, dtype) if of_device else [])]


class FrameworkAdapter(Adapter):
    ops = (*_OPS, f"{torch_aten.PREFIX}*")
    dtypes = tuple(name for name in abi.DTYPES if name not in abi.PACKED)
    flags = abi.VALIDATES | abi.STEP_BY_STEP

    def __init__(self, device: str) -> None:
        """opjudge has no hooks for any other device, so its tensors are copied there from the host."""
        self._target, is_shared = device, device in abi.DEVICES
        self.device = device if is_shared else "cpu"
        self._library = TorchLibrary(device) if is_shared else OtherDevice(device)
        self.flags |= 0 if is_shared else abi.OWN_MEMORY

    def start(self) -> dict[str, str]:
        warnings.simplefilter("ignore")
        return self._library.start()

    def supports(self, call: Call) -> Support:
        if self.device == "cuda":
            check_capability(call)
        kind = self._target.partition(":")[0]
        if call.op.startswith(torch_aten.PREFIX):
            torch_aten.operator_of(call)
            if call.backward or call.may_be_invalid:
                raise Declined("it stands for one valid call of a kernel, below autograd")
            like = "matmul" if "mm" in call.op or "mv" in call.op else call.op
            return Support(arithmetic(like, call.dtype, kind), atomics=True)
        if call.op in _LIMITS and (reason := _LIMITS[call.op](call, kind)):
            raise Declined(reason)
        atomics = kind != "cpu" and call.op in (_ATOMIC_BACKWARD if call.backward else _ATOMIC_FORWARD)
        return Support(arithmetic(call.op, call.dtype, kind), atomics)

    def function(self, call: Call) -> Callable[..., Any]:
        if call.op.startswith(torch_aten.PREFIX):
            return torch_aten.function_of(call, self._target)
        function = partial(_OPS[call.op], **call.attrs)
        if call.inputs:
            return function
        return partial(function, dtype=self._library.dtype(call.dtype), device=self._target)

    def prepare(self, call: Call) -> Job:
        return autograd_job(self._library, call, self.function(call))
