"""The backends paddle:cpu and paddle:gpu, in dynamic mode and with Paddle's flags as they come."""

from __future__ import annotations

import warnings
from functools import partial

import paddle

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support, public_functions
from opjudge.call import Call, Declined
from opjudge.eager import autograd_job
from opjudge.frameworks import functions_of, paddle_limits
from opjudge.frameworks.gpu import check_capability
from opjudge.libraries.paddle_library import DTYPE_NAMES, PaddleLibrary

_OPS = functions_of("paddle")
_LIMITS = public_functions(paddle_limits)

# The kernels that an operator runs, where that is not the one of its own name.
_KERNELS = {
    "adaptive_avg_pool2d": ["pool2d"],
    "adaptive_avg_pool3d": ["pool3d"],
    "adaptive_max_pool2d": ["max_pool2d_with_index"],
    "adaptive_max_pool3d": ["max_pool3d_with_index"],
    "attention": ["matmul", "softmax"],
    "avg_pool2d": ["pool2d"],
    "avg_pool3d": ["pool3d"],
    "binary_cross_entropy": ["bce_loss"],
    "binary_cross_entropy_with_logits": ["sigmoid_cross_entropy_with_logits"],
    "cat": ["concat"],
    "clamp": ["clip"],
    "conv1d": ["conv2d"],
    "conv_transpose1d": ["conv2d_transpose"],
    "conv_transpose2d": ["conv2d_transpose"],
    "conv_transpose3d": ["conv3d_transpose"],
    "cross_entropy": ["cross_entropy_with_softmax"],
    "div": ["divide"],
    "eq": ["equal"],
    "fill": ["full"],
    "gather": ["take_along_axis"],
    "ge": ["greater_equal"],
    "gt": ["greater_than"],
    "kl_div": ["kldiv_loss"],
    "l1_loss": ["subtract", "abs"],
    "le": ["less_equal"],
    "linear": ["matmul"],
    "log_sigmoid": ["logsigmoid"],
    "lt": ["less_than"],
    "max_pool2d": ["max_pool2d_with_index"],
    "max_pool3d": ["max_pool3d_with_index"],
    "mse_loss": ["subtract", "square"],
    "mul": ["multiply"],
    "ne": ["not_equal"],
    "neg": ["scale"],
    "permute": ["transpose"],
    "pow": ["elementwise_pow"],
    "repeat": ["tile"],
    "scatter_add": ["put_along_axis"],
    "slice": ["strided_slice"],
    "sort": ["argsort"],
    "sub": ["subtract"],
}

_OMITTED = ["new_running_var"]  # Paddle updates it with the biased variance
_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_REDUCTIONS = {"any", "all", "argmax", "argmin"}  # their kernels go by the dtype of x
_MATRIX_PRODUCTS = {"matmul", "linear", "addmm", "baddbmm", "attention", "affine_grid"}


def _kernels(call: Call) -> list[str]:
    if call.op == "interpolate":
        mode = call.attrs["mode"]
        return ["pool3d" if call["x"].rank == 5 else "pool2d"] if mode == "area" else [f"{mode}_interp"]
    if call.op == "pad":
        spatial = len(call.attrs["pad"]) == 2 * (call["x"].rank - 2)
        return ["pad3d" if spatial or call.attrs["mode"] != "constant" else "pad"]
    return _KERNELS.get(call.op, [call.op])


def _gpu_arithmetic(op: str, dtype: str) -> list[str]:
    if op in _CONVOLUTIONS:
        # cuDNN chooses the algorithm, and Winograd and FFT are among them.
        tf32 = dtype == "f32" and paddle.base.core.get_cudnn_switch()
        return ["transform", "truncates", *(["tf32"] if tf32 else [])]
    if op not in _MATRIX_PRODUCTS or dtype == "f64":
        return []
    if dtype == "f32":
        return ["tf32", "truncates"] if paddle.base.core.get_cublas_switch() else []
    return ["truncates"]


class FrameworkAdapter(Adapter):
    ops = _OPS
    flags = abi.VALIDATES | abi.STEP_BY_STEP

    def __init__(self, device: str) -> None:
        paddle.disable_signal_handler()
        self.device = device
        self._library = PaddleLibrary(device)
        self._registered: dict[str, list[str]] = paddle.base.core._get_registered_phi_kernels()

    def start(self) -> dict[str, str]:
        warnings.simplefilter("ignore")
        return self._library.start()

    def _require_kernel(self, kernel: str, dtype: str) -> None:
        """A kernel's key reads "(CPU, Undefined(AnyLayout), float32)"."""
        place = "CPU" if self.device == "cpu" else "GPU"
        keys = self._registered.get(kernel, [])
        if not any(key.startswith(f"({place}") and key.endswith(f" {DTYPE_NAMES[dtype]})") for key in keys):
            raise Declined(f"Paddle has no {place} kernel {kernel} for {dtype}")

    def supports(self, call: Call) -> Support:
        if self.device == "cuda":
            check_capability(call)
        if call.op in _LIMITS and (reason := _LIMITS[call.op](call)):
            raise Declined(reason)
        dtype = call["x"].dtype if call.op in _REDUCTIONS else call.dtype
        for kernel in _kernels(call):
            has_own_backward = call.backward and kernel not in ("cast", "scale", "flip")
            self._require_kernel(f"{kernel}_grad" if has_own_backward else kernel, dtype)
        on_gpu = self.device == "cuda"
        return Support(
            ["rounds_stages", *(_gpu_arithmetic(call.op, call.dtype) if on_gpu else [])],
            atomics=on_gpu,  # Paddle promises equal bits only under FLAGS_cudnn_deterministic
            omitted=_OMITTED,
        )

    def prepare(self, call: Call) -> Job:
        call.omit(_OMITTED)
        function = partial(_OPS[call.op], **call.attrs)
        if not call.inputs:
            function = partial(function, dtype=self._library.dtype(call.dtype))
        return autograd_job(self._library, call, function)
