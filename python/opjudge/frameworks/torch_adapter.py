"""The backends torch:cpu and torch:cuda, with PyTorch's settings as they come."""

from __future__ import annotations

import warnings
from functools import partial

import torch

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support, public_functions
from opjudge.call import Call, Declined
from opjudge.eager import autograd_job
from opjudge.frameworks import functions_of, torch_limits
from opjudge.frameworks.gpu import check_capability
from opjudge.libraries.torch_library import TorchLibrary

_OPS = functions_of("torch")
_LIMITS = public_functions(torch_limits)

_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_MATRIX_PRODUCTS = {"matmul", "linear", "addmm", "baddbmm", "attention", "affine_grid"}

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
        tf32 = dtype == "f32" and torch.backends.cudnn.allow_tf32
        return ["transform", "truncates", *(["tf32"] if tf32 else [])]
    if op == "scaled_matmul":
        return ["fp8_accumulator_128"]
    if op not in _MATRIX_PRODUCTS or dtype == "f64":
        return []
    settings = torch.backends.cuda.matmul
    if dtype == "f32":
        if settings.allow_tf32:
            return ["tf32", "truncates"]
        # The fused attention kernel builds each f32 product from three on tensor cores.
        return ["truncates"] if op == "attention" else []
    reduced = getattr(settings, f"allow_{'fp16' if dtype == 'f16' else dtype}_reduced_precision_reduction")
    return ["truncates", *(["half_accumulator"] if reduced and op != "attention" else [])]


def arithmetic(op: str, dtype: str, device: str) -> list[str]:
    return ["rounds_stages", *(_cuda_arithmetic(op, dtype) if device == "cuda" else [])]


class FrameworkAdapter(Adapter):
    ops = _OPS
    dtypes = tuple(name for name in abi.DTYPES if name not in abi.PACKED)
    flags = abi.VALIDATES | abi.STEP_BY_STEP

    def __init__(self, device: str) -> None:
        self.device = device
        self._library = TorchLibrary(device)

    def start(self) -> dict[str, str]:
        warnings.simplefilter("ignore")
        return self._library.start()

    def supports(self, call: Call) -> Support:
        if self.device == "cuda":
            check_capability(call)
        if call.op in _LIMITS and (reason := _LIMITS[call.op](call, self.device)):
            raise Declined(reason)
        atomics = self.device == "cuda" and call.op in (
            _ATOMIC_BACKWARD if call.backward else _ATOMIC_FORWARD
        )
        return Support(arithmetic(call.op, call.dtype, self.device), atomics)

    def prepare(self, call: Call) -> Job:
        function = partial(_OPS[call.op], **call.attrs)
        if not call.inputs:
            function = partial(function, dtype=self._library.dtype(call.dtype), device=self.device)
        return autograd_job(self._library, call, function)
