"""The backends onnxruntime:cpu and onnxruntime:cuda. A call becomes a model.
Its inputs and results are bound to the worker's own memory, so that every guard applies."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import onnxruntime
from onnx import ModelProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from opjudge import abi
from opjudge.adapter import Adapter, Job, Support
from opjudge.call import Call, Declined, Failure, Tensor
from opjudge.frameworks.gpu import check_capability
from opjudge.frameworks.onnx_graph import ELEMENT_TYPES
from opjudge.frameworks.onnx_model import DTYPES, OPS, model_of, steps_of, weights_of
from opjudge.frameworks.onnx_opsets import USUAL_OPSET

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_FATAL_ONLY = 4

CPU_ARITHMETIC = ("rounds_stages", "absolute_activations")
_CONVOLUTIONS = {f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)}
_SCATTERS = {"scatter_add", "scatter", "scatter_reduce"}
_MATRIX_PRODUCTS = {"matmul", "linear", "attention"}


def _arithmetic(op: str, dtype: str, device: str) -> list[str]:
    declared = list(CPU_ARITHMETIC)
    if device == "cuda" and op in _CONVOLUTIONS | _MATRIX_PRODUCTS and dtype != "f64":
        declared += ["truncates", *(["tf32"] if dtype == "f32" else [])]  # use_tf32 is on by default
    if device == "cuda" and op in _MATRIX_PRODUCTS and dtype in ("f16", "bf16"):
        declared.append("half_partial_sums")  # cuBLAS's default mode may add a split sum in the half type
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


def _new_session(model: bytes, device: str, device_id: int) -> Any:
    provider = (PROVIDERS[device], {"device_id": device_id} if device == "cuda" else {})
    return onnxruntime.InferenceSession(model, session_options(device), [provider], enable_fallback=False)


_session: Callable[[bytes, str, int], Any] = lru_cache(maxsize=8)(_new_session)


def _with_constants(model: ModelProto, call: Call, names: list[str]) -> ModelProto:
    held = ModelProto()
    held.CopyFrom(model)
    del held.graph.input[:]
    for value in model.graph.input:
        if value.name in names:
            tensor = call[value.name]
            data = ctypes.string_at(tensor.address, tensor.count * tensor.itemsize)
            held.graph.initializer.add(
                name=value.name, data_type=ELEMENT_TYPES[tensor.dtype], dims=tensor.shape, raw_data=data
            )
        else:
            held.graph.input.append(value)
    return held


def _place(device: str, tensor: Tensor) -> tuple[Any, ...]:
    return device, tensor.device_id, ELEMENT_TYPES[tensor.dtype], tensor.shape, tensor.address


def copying_model(dtype: str) -> bytes:
    x, y = ([helper.make_tensor_value_info(name, ELEMENT_TYPES[dtype], None)] for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "copy", x, y)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", USUAL_OPSET)])
    return bytes(model.SerializeToString())


def _copy(value: Any, device: str, to: Tensor) -> None:
    """By a model, which serves any device."""
    session = _session(copying_model(to.dtype), device, to.device_id)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", *_place(device, to))
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()


@dataclass
class _Run(Job):
    session: Any
    binding: Any
    device: str
    call: Call
    _has_run: bool = False

    def run(self) -> None:
        try:
            self.session.run_with_iobinding(self.binding)
            self._has_run = True
        except RuntimeError as error:
            requested = re.search(r"Requested shape:\{(.*?)\}", str(error))
            if requested and not self.call.steps:
                found, expected = requested[1].replace(",", ", "), list(self.call.outputs["y"].shape)
                raise Failure(f"y has shape [{found}], expected {expected}") from None
            raise

    def finish(self) -> None:
        """A result that replaces an input goes there last, since any node may still read the input."""
        self.binding.synchronize_outputs()
        for position, output in enumerate(self.session.get_outputs() if self.call.updates else ()):
            if output.name in self.call.updates and self._has_run:
                _copy(self.binding.get_outputs()[position], self.device, self.call.outputs[output.name])


class FrameworkAdapter(Adapter):
    ops = OPS
    dtypes = DTYPES
    flags = abi.VALIDATES | abi.WHOLE_GRAPH | abi.CONTIGUOUS_ONLY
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
        def described(c: Call) -> Any:
            return c.op, c.attrs, c.dtype, {name: t and (t.dtype, t.shape) for name, t in c.inputs.items()}

        steps = [(described(step.call), step.arguments, step.results) for step in call.steps]
        key = repr([described(call), call.opset, steps, list(call.outputs)])
        if not self._model_of or self._model_of[0] != key:
            self._model_of = key, model_of(call)
        return self._model_of[1]

    def supports(self, call: Call) -> Support:
        if call.op not in OPS and not call.steps:
            raise Declined("the call does not fit its definition")
        calls = [step.call for step in steps_of(call)]
        for step in calls if self.device == "cuda" else ():
            check_capability(step)
        model = self._model(call)
        try:
            _session(model.SerializeToString(), self.device, call.device_id)
        except Exception as error:  # any other error is the verdict, once `prepare` meets it
            if _lacks_kernel(error) and (call.steps or not call.may_be_invalid):
                what = f"a step of {call.op}" if call.steps else call.op
                raise Declined(f"ONNX Runtime has no kernel for {what} in {call.dtype}") from None
        return Support(
            {declared for step in calls for declared in _arithmetic(step.op, step.dtype, self.device)},
            atomics=self.device == "cuda" and any(step.op in _CONVOLUTIONS | _SCATTERS for step in calls),
            omitted=call.outputs.keys() - {output.name for output in model.graph.output},
        )

    def prepare(self, call: Call) -> Job:
        model, make_session = self._model(call), _session
        if self.device == "cpu" and (weights := weights_of(call)):
            model, make_session = _with_constants(model, call, weights), _new_session
        session = make_session(model.SerializeToString(), self.device, call.device_id)
        binding = session.io_binding()
        for value in model.graph.input:
            binding.bind_input(value.name, *_place(self.device, call[value.name]))
        for value in model.graph.output:
            is_its_own = value.name in call.updates or (call.may_be_invalid and not call.steps)
            place = (
                (self.device, call.device_id) if is_its_own else _place(self.device, call.outputs[value.name])
            )
            binding.bind_output(value.name, *place)
        binding.synchronize_inputs()
        return _Run(session, binding, self.device, call)
