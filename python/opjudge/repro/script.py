"""The text of a reproducer. It ends with an exception or a signal for as long as the fault is there."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opjudge import preloading
from opjudge.abi import NARROW
from opjudge.call import Call, Step, Tensor
from opjudge.frameworks import functions_of
from opjudge.repro.finding import Finding, variable_of
from opjudge.repro.inline import inline, literal

_MOST_INLINE_ELEMENTS = 64
_MOST_EXCEPTIONS = 8
_ELEMENTS_A_LINE = 16
_SECONDS_FOR_A_HANG = 10
_DTYPES = {"f32": "float32", "f64": "float64", "f16": "float16", "bf16": "bfloat16"}
_DTYPES |= {"i32": "int32", "i64": "int64", "u8": "uint8", "bool": "bool", "i8": "int8"}
_DTYPES |= {"e4m3fn": "float8_e4m3fn", "e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}

_STANDARD_MODULES = ("ctypes", "faulthandler", "mmap")

_FENCED = '''def fenced(array):
    """A copy that {end}s at an unmapped page, with NaNs on its other side."""
    size = (array.nbytes // mmap.PAGESIZE + 3) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    memory[:] = 0xFF
    for page in (0, size - mmap.PAGESIZE):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page), mmap.PAGESIZE, 0)
    copy = np.ndarray(array.shape, array.dtype, memory, {offset})
    copy[...] = array
    return copy
'''


def _shortest(array: NDArray[Any]) -> Any:
    """Nested lists of the shortest decimals that give the same values."""
    if array.ndim:
        return [_shortest(np.asarray(row)) for row in array]
    return float(str(array)) if array.dtype.kind == "f" and np.isfinite(array) else array.item()


def _as_exceptions(array: NDArray[Any]) -> tuple[Any, list[tuple[list[int], Any]]] | None:
    """The value of most elements, and the others by index, where that is shorter than a list."""
    if not array.size:
        return 0, []
    bits = array.view(f"u{array.itemsize}")
    kinds, firsts, counts = np.unique(bits, return_index=True, return_counts=True)
    others = array.size - counts.max()
    if array.size == 1 or others > min(_MOST_EXCEPTIONS, array.size // _ELEMENTS_A_LINE):
        return None
    indices = np.argwhere(bits != kinds[counts.argmax()]).tolist()
    usual = _shortest(np.asarray(array.flat[firsts[counts.argmax()]]))
    return usual, [(index, _shortest(np.asarray(array[tuple(index)]))) for index in indices]


def _in_memory(array: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    """The elements where the strides put them, with zeros in the gaps."""
    extent = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))
    memory = np.zeros(extent, array.dtype)
    np.lib.stride_tricks.as_strided(memory, tensor.shape, [s * array.itemsize for s in tensor.strides])[
        ...
    ] = array
    return memory


def _one_or_list(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"[{', '.join(names)}]"


def _preloads() -> list[str]:
    lines = []
    for name, folder in map(preloading.locate, preloading.asked_for()):
        lines += [f"import sys; sys.path.insert(0, {folder!r})"] if folder else []
        lines.append(f"import {name}" if name.replace(".", "_").isidentifier() else f"__import__({name!r})")
    return lines


class Script(ABC):
    imports: tuple[str, ...]

    def __init__(self, finding: Finding, device: str) -> None:
        self.finding = finding
        self.call = finding.call
        self.device = device
        self.files: dict[str, NDArray[Any]] = {}  # the arrays that are too big for the text
        self._is_fenced = finding.facts.get("fault") == "out_of_bounds" and device == "cpu"

    @abstractmethod
    def tensor(self, values: str, dtype: str) -> str:
        """From a list or a NumPy array."""

    @abstractmethod
    def full(self, shape: list[int], value: str, dtype: str) -> str: ...

    @abstractmethod
    def primitive(self, call: Call, result_names: list[str]) -> list[str]:
        """Sets a variable for each result, from those that have the names of the inputs."""

    def computation(self) -> list[str]:
        """Sets a variable for each result, or for each gradient: `y`, `grad_x`."""
        return self.forward()

    def forward(self) -> list[str]:
        if not self.finding.steps:
            return self.primitive(self.call, self.finding.result_names)
        lines = []
        for step in self.finding.steps:
            lines.append(f"def step({', '.join(step.arguments)}):")
            lines += ["    " + line for line in self.primitive(step.call, step.result_names)]
            lines.append(f"    return {', '.join(step.results)}")
            lines.append(f"{', '.join(step.results.values())} = step({', '.join(step.arguments.values())})")
        return lines

    def sharing(self, array: str) -> str:
        """A tensor on a NumPy array's own memory."""
        return array

    def _contiguous(self, variable: str, array: NDArray[Any], dtype: str) -> list[str]:
        fenced = self._is_fenced and dtype not in ("bf16", *NARROW)
        if not fenced and (sparse := _as_exceptions(array)):
            usual, exceptions = sparse
            lines = [f"{variable} = {self.full(list(array.shape), literal(usual), _DTYPES[dtype])}"]
            return lines + [f"{variable}{index} = {literal(value)}" for index, value in exceptions]
        if 0 < array.size <= _MOST_INLINE_ELEMENTS:
            values = literal(_shortest(array))
        else:
            self.files[f"{variable}.npy"] = array
            values = f'np.load("{variable}.npy")'
        if fenced:
            return [f"{variable} = " + self.sharing(f'fenced(np.array({values}, "{_DTYPES[dtype]}"))')]
        return [f"{variable} = {self.tensor(values, _DTYPES[dtype])}"]

    def _define(self, name: str, tensor: Tensor) -> list[str]:
        variable, array = variable_of(name), self.finding.values[name]
        if tensor.is_contiguous:
            return self._contiguous(variable, array, tensor.dtype)
        view = f"{variable} = {variable}.as_strided({list(tensor.shape)}, {list(tensor.strides)})"
        return [*self._contiguous(variable, _in_memory(array, tensor), tensor.dtype), view]

    def _verdict(self) -> list[str]:
        facts, worst = self.finding.facts, self.finding.facts.get("worst")
        if self.finding.is_accepted_call:
            return ['raise AssertionError(f"an invalid call gave a result of shape {list(y.shape)}")']
        variable = variable_of(facts.get("tensor", ""))
        if worst:
            low, high, expected = (float(worst[key]) for key in ("low", "high", "expected"))
            test = f"got == {literal(low)}" if low == high else f"{literal(low)} <= got <= {literal(high)}"
            test = "got != got" if np.isnan(expected) else test
            read = f"got = {variable}{worst['index'] or ''}.item()"
            return [read, f'assert {test}, f"got {{got}}, expected {expected:.9g}"']
        if malformed := re.match(r"(\S+) (has shape|is NoneType)", facts.get("message", "")):
            variable, shape = variable_of(malformed[1]), list(self.call.results[malformed[1]].shape)
            return [f"assert {variable} is not None and list({variable}.shape) == {shape}, {variable}"]
        return []

    def _preamble(self) -> list[str]:
        if self.finding.facts.get("fault") == "timeout":
            return [f"faulthandler.dump_traceback_later({_SECONDS_FOR_A_HANG}, exit=True)"]
        if not self._is_fenced:
            return []
        if "before" in self.finding.summary:
            return ["", _FENCED.format(end="start", offset="mmap.PAGESIZE"), ""]
        return ["", _FENCED.format(end="end", offset="size - mmap.PAGESIZE - array.nbytes"), ""]

    def text(self) -> str:
        tensors = self.call.inputs | {
            f"grad.{name}": t for name, t in self.call.upstream.items() if self.call.backward
        }
        definitions = [
            line for name, tensor in tensors.items() if tensor for line in self._define(name, tensor)
        ]
        body = "\n".join([*self._preamble(), *definitions, *self.computation(), *self._verdict()])
        code = re.sub(r'""".*?"""|"[^"\n]*"', "", body, flags=re.DOTALL)  # without its strings
        needed = [f"import {module}" for module in _STANDARD_MODULES if f"{module}." in code]
        if constants := sorted(set(re.findall(r"\b(inf|nan)\b", code))):
            needed.append(f"from math import {', '.join(constants)}")
        needed += [""] * bool(needed) + ["import numpy as np"] * ("np." in code)
        imports = [line for line in self.imports if " as F" not in line or "F." in code]
        return "\n".join([*needed, *imports, *_preloads(), "", body, ""])


class _EagerScript(Script):
    """Its call is the adapter's own."""

    module: str
    tracking: str
    differentiation: str
    synchronization: str

    def settings(self, call: Call) -> list[str]:
        """The variables that `fill` takes in place of an input."""
        return [f"dtype = {self.module}.{_DTYPES[call.dtype]}"]

    def primitive(self, call: Call, result_names: list[str]) -> list[str]:
        settings = [] if call.inputs else self.settings(call)
        return [*settings, *inline(functions_of(self.module)[call.op], call, result_names)]

    def computation(self) -> list[str]:
        call, wanted = self.call, [variable_of(name) for name in self.call.grads]
        lines = [name + self.tracking for name in wanted] + super().computation()
        if call.backward:
            results = [variable_of(name) for name in call.upstream]
            gradients = ", ".join(f"grad_{name}" for name in wanted)
            ys, upstream = _one_or_list(results), _one_or_list([f"grad_{name}" for name in results])
            lines.append(f"[{gradients}] = {self.differentiation}({ys}, [{', '.join(wanted)}], {upstream})")
        return lines if self.device == "cpu" else [*lines, self.synchronization]


class TorchScript(_EagerScript):
    imports = ("import torch", "import torch.nn.functional as F")
    module = "torch"
    tracking = ".requires_grad_()"
    differentiation = "torch.autograd.grad"
    synchronization = 'torch.zeros(1, device="cuda").item()  # raises an error that a launch has left'

    def __init__(self, finding: Finding, device: str) -> None:
        kind, _, rest = device.partition(":")
        self._compiles = kind == "compile"
        super().__init__(finding, (rest or "cpu") if self._compiles else device)
        self.synchronization = (
            f'torch.zeros(1).to("{self.device}").cpu()  # raises an error that a launch has left'
        )
        if self.device == "cuda":
            self.synchronization = TorchScript.synchronization

    def _aten_call(self) -> list[str]:
        from opjudge.frameworks.torch_aten import arguments_of

        arguments = {name: literal(value) for name, value in arguments_of(self.call, self.device).items()}
        outs = [
            name for name in arguments if f"new_{name}" in self.call.outputs and name not in self.call.inputs
        ]
        lines = [f"{name} = {arguments[name]}" for name in outs]
        listed = ", ".join(f"{name}={name if name in outs else value}" for name, value in arguments.items())
        lines.append(f"result = torch.ops.{self.call.op}({listed})")
        for name in self.call.outputs:
            item = f"result[{name[1:] or 0}] if isinstance(result, (tuple, list)) else result"
            lines.append(f"{name} = {name[4:] if name.startswith('new_') else item}")
        return lines

    def forward(self) -> list[str]:
        if not self._compiles:
            return self._aten_call() if self.call.op.startswith("aten.") else super().forward()
        inputs = ", ".join(variable_of(name) for name, tensor in self.call.inputs.items() if tensor)
        results = ", ".join(map(variable_of, self.call.outputs))
        body = ["    " + line for line in [*super().forward(), f"return {results}"]]
        return ["@torch.compile", f"def compiled({inputs}):", *body, f"{results} = compiled({inputs})"]

    def _options(self, dtype: str) -> str:
        return f", dtype=torch.{dtype}" + ("" if self.device == "cpu" else f', device="{self.device}"')

    def tensor(self, values: str, dtype: str) -> str:
        return f"torch.tensor({values}{self._options(dtype)})"

    def full(self, shape: list[int], value: str, dtype: str) -> str:
        return f"torch.full({shape}, {value}{self._options(dtype)})"

    def sharing(self, array: str) -> str:
        return f"torch.from_numpy({array})"

    def settings(self, call: Call) -> list[str]:
        return [*super().settings(call), f'device = "{self.device}"']


class PaddleScript(_EagerScript):
    module = "paddle"
    tracking = ".stop_gradient = False"
    differentiation = "paddle.grad"
    synchronization = "paddle.zeros([1]).item()  # raises an error that a launch has left"

    def __init__(self, finding: Finding, device: str) -> None:
        super().__init__(finding, device)
        self.imports = (
            "import paddle",
            "import paddle.nn.functional as F",
            "",
            f'paddle.set_device("{device}")',
        )

    def tensor(self, values: str, dtype: str) -> str:
        return f'paddle.to_tensor({values}, "{dtype}")'

    def full(self, shape: list[int], value: str, dtype: str) -> str:
        return f'paddle.full({shape}, {value}, "{dtype}")'

    def sharing(self, array: str) -> str:
        return f"paddle.from_dlpack({array})"


class OnnxRuntimeScript(Script):
    imports = ("import onnx", "import onnxruntime")

    def tensor(self, values: str, dtype: str) -> str:
        return f'np.array({values}, "{dtype}")'

    def full(self, shape: list[int], value: str, dtype: str) -> str:
        return f'np.full({shape}, {value}, "{dtype}")'

    def primitive(self, call: Call, result_names: list[str]) -> list[str]:
        import onnx

        from opjudge.frameworks.onnx_model import model_of, weights_of
        from opjudge.frameworks.onnxruntime_adapter import PROVIDERS

        model, weights = model_of(call), weights_of(call) if self.device == "cpu" else []
        results = ", ".join(value.name for value in model.graph.output)
        constants = {value.name: value.name for value in model.graph.input if value.name in weights}
        for value in [value for value in model.graph.input if value.name in weights]:
            model.graph.input.remove(value)
        for held in [held for held in model.graph.initializer if held.data_type == onnx.TensorProto.FLOAT16]:
            constants[held.name] = self.tensor(literal(onnx.numpy_helper.to_array(held).tolist()), "float16")
            model.graph.initializer.remove(held)  # ONNX's text has no f16 numbers
        text = re.sub(r" +\n", "\n", onnx.printer.to_text(model))
        feed = ", ".join(f'"{value.name}": {value.name}' for value in model.graph.input)
        return [
            f'model = onnx.parser.parse_model("""\n{text}""")',
            *(
                f'model.graph.initializer.append(onnx.numpy_helper.from_array({v}, "{k}"))'
                for k, v in constants.items()
            ),
            f'providers = ["{PROVIDERS[self.device]}"]',
            "session = onnxruntime.InferenceSession(model.SerializeToString(), providers=providers)",
            f"[{results}] = session.run(None, {{{feed}}})",
        ]

    def computation(self) -> list[str]:
        """A definition is one model, as in the backend."""
        whole = replace(
            self.call,
            inputs={variable_of(name): tensor for name, tensor in self.call.inputs.items()},
            outputs={variable_of(name): tensor for name, tensor in self.call.outputs.items()},
            steps=[Step(step.call, step.arguments, step.results) for step in self.finding.steps],
        )
        return self.primitive(whole, self.finding.result_names)


SCRIPTS: dict[str, type[Script]] = {
    "torch": TorchScript,
    "paddle": PaddleScript,
    "onnxruntime": OnnxRuntimeScript,
}
