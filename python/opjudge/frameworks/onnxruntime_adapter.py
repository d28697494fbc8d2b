"""The backends onnxruntime:cpu and onnxruntime:cuda. A call becomes a model of one node, or of a few.
Its inputs and results are bound to the worker's own memory, so that every guard applies."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import onnxruntime
from onnx import ModelProto
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support
from opjudge.call import Call, Declined, Failure, Tensor
from opjudge.eager import as_sequence
from opjudge.frameworks import functions_of
from opjudge.frameworks.gpu import check_capability
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES, Graph

_OPS = functions_of("onnxruntime")
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_FATAL_ONLY = 4

CPU_ARITHMETIC = ("rounds_stages", "absolute_activations")
_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_MATRIX_PRODUCTS = {"matmul", "linear", "attention"}


def model_of(call: Call) -> ModelProto:
    graph = Graph(call)
    inputs = (name if tensor else "" for name, tensor in call.inputs.items())
    values = as_sequence(_OPS[call.op](graph, *inputs, **call.attrs))
    return graph.model(dict(zip(call.outputs, values, strict=False)))


def _arithmetic(op: str, dtype: str, device: str) -> list[str]:
    declared = list(CPU_ARITHMETIC)
    if device == "cuda" and op in _CONVOLUTIONS | _MATRIX_PRODUCTS and dtype != "f64":
        declared += ["truncates", *(["tf32"] if dtype == "f32" else [])]  # use_tf32 is on by default
    if device == "cuda" and op in _MATRIX_PRODUCTS and dtype in ("f16", "bf16"):
        declared.append("half_accumulator")  # cuBLAS's default mode may add a split sum in the half type
    if device == "cuda" and op in _CONVOLUTIONS:
        declared.append("transform")
    return declared


def session_options(device: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # ONNX Runtime has a thread pool of its own, which gets the share of the machine that OpenMP's does.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").partition(",")[0] or 0)
    if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive":
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if device == "cuda":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def _lacks_kernel(error: Exception) -> bool:
    """ONNX may not define the operator for a dtype, or the provider may have no kernel for it."""
    signs = ("Type Error: Type 'tensor(", "fallback to CPU EP has been explicitly disabled")
    return isinstance(error, errors.NotImplemented) or any(sign in str(error) for sign in signs)


@lru_cache(maxsize=8)
def _session(model: bytes, device: str, device_id: int) -> Any:
    provider = (PROVIDERS[device], {"device_id": device_id} if device == "cuda" else {})
    return onnxruntime.InferenceSession(model, session_options(device), [provider], enable_fallback=False)


@dataclass
class _Run(Job):
    session: Any
    binding: Any
    shape: list[int]  # of y

    def run(self) -> None:
        try:
            self.session.run_with_iobinding(self.binding)
        except RuntimeError as error:
            if requested := re.search(r"Requested shape:\{(.*?)\}", str(error)):
                raise Failure(
                    f"y has shape [{requested[1].replace(',', ', ')}], expected {self.shape}"
                ) from None
            raise

    def finish(self) -> None:
        self.binding.synchronize_outputs()


class FrameworkAdapter(Adapter):
    ops = _OPS
    flags = abi.VALIDATES | abi.STEP_BY_STEP | abi.CONTIGUOUS_ONLY
    has_backward = False

    def __init__(self, device: str) -> None:
        self.device = device
        # Probes repeat a call, and building its model costs more than running it.
        self._model_of: tuple[str, ModelProto] | None = None

    def start(self) -> dict[str, str]:
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        if PROVIDERS[self.device] not in onnxruntime.get_available_providers():
            raise Failure(f"ONNX Runtime {onnxruntime.__version__} here has no {PROVIDERS[self.device]}")
        return {"onnxruntime": onnxruntime.__version__}

    def _model(self, call: Call) -> ModelProto:
        key = repr(
            [call.op, call.attrs, [t and (t.dtype, t.shape) for t in call.inputs.values()], call.dtype]
        )
        if not self._model_of or self._model_of[0] != key:
            self._model_of = key, model_of(call)
        return self._model_of[1]

    def supports(self, call: Call) -> Support:
        if self.device == "cuda":
            check_capability(call)
        model = self._model(call)
        try:
            _session(model.SerializeToString(), self.device, call.device_id)
        except Exception as error:  # any other error is the verdict, once `prepare` meets it
            if _lacks_kernel(error) and not call.may_be_invalid:
                raise Declined(f"ONNX Runtime has no kernel for {call.op} in {call.dtype}") from None
        return Support(
            _arithmetic(call.op, call.dtype, self.device),
            atomics=self.device == "cuda"
            and call.op in _CONVOLUTIONS | {"scatter_add", "scatter", "scatter_reduce"},
            omitted=call.outputs.keys() - {output.name for output in model.graph.output},
        )

    def prepare(self, call: Call) -> Job:
        model = self._model(call)
        session = _session(model.SerializeToString(), self.device, call.device_id)
        binding = session.io_binding()
        for value in model.graph.input:
            binding.bind_input(value.name, *self._place(call[value.name]))
        for value in model.graph.output:
            place = (
                (self.device, call.device_id)
                if call.may_be_invalid
                else self._place(call.outputs[value.name])
            )
            binding.bind_output(value.name, *place)
        binding.synchronize_inputs()
        return _Run(session, binding, list(call.outputs["y"].shape))

    def _place(self, tensor: Tensor) -> tuple[Any, ...]:
        return self.device, tensor.device_id, ELEMENT_TYPES[tensor.dtype], tensor.shape, tensor.address
