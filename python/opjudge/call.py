"""One call of an operator, read out of the worker's structs into Python values."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from opjudge import abi

_DTYPE_NAMES = {layout: name for name, layout in abi.DTYPES.items()}


class Declined(Exception):
    """Raised while a backend is asked whether it takes a call. The message is the reason."""


class Failure(Exception):
    """An error whose message says it all, so that it is reported without a traceback."""


class Misdeclared(Failure):
    """A backend is put together wrongly, so that a part of it could never be judged. It ends the run."""


class Overran(Failure):
    """A kernel wrote outside memory that it had allocated itself."""


@dataclass(slots=True)
class Tensor:
    """Where a tensor lies in the worker's memory. Strides count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    device_id: int = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Even the stride of an axis of size 1 counts: PyTorch chooses a kernel by it."""
        dense = tuple(math.prod(self.shape[axis + 1 :]) for axis in range(self.rank))
        return self.strides == dense or not self.count

    @property
    def itemsize(self) -> int:
        return max(abi.DTYPES[self.dtype][1] // 8, 1)


@dataclass(slots=True)
class Call:
    """Names are those of `opjudge describe OP`, in its order."""

    op: str
    backward: bool
    inputs: dict[str, Tensor | None]  # None where an optional input is absent
    attrs: dict[str, Any]  # None where an attribute is unset
    outputs: dict[str, Tensor]  # those that this call produces
    grads: dict[str, Tensor]  # those asked for, by input
    upstream: dict[str, Tensor]  # by result; none where no gradient is asked for
    stream: int
    output_names: Collection[str] = ()  # all that the operator has
    updates: dict[str, str] = field(default_factory=dict)  # by result, the input that it is written over
    opset: int = 0  # of the ONNX model that the case came from
    steps: list[Step] = field(default_factory=list)  # of a defined operator, with the flag WHOLE_GRAPH

    @property
    def grad_y(self) -> Tensor | None:
        """The first upstream gradient."""
        return next(iter(self.upstream.values()), None)

    def __getitem__(self, name: str) -> Tensor:
        """An input that is present."""
        tensor = self.inputs[name]
        if tensor is None:
            raise Declined(f"the call cannot be written without {name}")
        return tensor

    @property
    def dtype(self) -> str:
        """That of the first floating input, or else of the result."""
        floating = (t.dtype for t in self.inputs.values() if t and t.dtype in abi.FLOATING)
        return next(floating, next(iter(self.outputs.values())).dtype)

    @property
    def device_id(self) -> int:
        return next(iter(self.outputs.values())).device_id

    @property
    def may_be_invalid(self) -> bool:
        """An invalid call has no shape for its result, and comes with a `y` of shape [0]."""
        first, *others = self.outputs.values()
        return first.shape == (0,) and not any(t.count for t in others)

    def omit(self, names: Collection[str]) -> None:
        """Forgets results that the backend has said that it does not compute."""
        self.outputs = {name: t for name, t in self.outputs.items() if name not in names}

    @property
    def results(self) -> dict[str, Tensor]:
        """What this phase writes, under the names that reports use."""
        return {f"grad.{name}": t for name, t in self.grads.items()} if self.backward else self.outputs


@dataclass(slots=True)
class Step:
    """A primitive of a defined operator. The operator's inputs and results have their own names."""

    call: Call
    arguments: dict[str, str]  # by each input that is present, its tensor's name
    results: dict[str, str]


def _read_tensor(pointer: Any) -> Tensor | None:
    if not pointer:
        return None
    t = pointer[0]
    rank = t.ndim
    shape, strides = tuple(t.shape[:rank]), tuple(t.strides[:rank])
    return Tensor(_DTYPE_NAMES[t.code, t.bits], shape, strides, t.data or 0, t.device_id)


def _read_present(names: list[str], pointers: Any) -> dict[str, Tensor]:
    return {name: t for i, name in enumerate(names) if (t := _read_tensor(pointers[i]))}


def _read_attr(attr: abi.Attr) -> Any:
    if not attr.is_set:
        return None
    match attr.kind:
        case abi.ATTR_BOOL:
            return bool(attr.ints[0])
        case abi.ATTR_INT:
            return attr.ints[0]
        case abi.ATTR_FLOAT:
            return attr.floats[0]
        case abi.ATTR_ENUM:
            return attr.text.decode()
        case abi.ATTR_INTS:
            return attr.ints[: attr.count]
        case _:
            return attr.floats[: attr.count]


def spell_out_axes(call: Call) -> None:
    """Gives every per-axis attribute a value for each axis, since libraries differ in what they take."""
    if call.op == "interpolate":
        axes, names = call["x"].rank - 2, ["size", "scale_factor"]
    elif call.op.endswith(("1d", "2d", "3d")):
        axes, names = int(call.op[-2]), list(call.attrs)
    elif call.op == "attention":
        axes, names = 2, list(call.attrs)
    else:
        return
    for name in names:
        if isinstance(call.attrs[name], list) and len(call.attrs[name]) == 1:
            call.attrs[name] *= axes
    if "kernel_size" in call.attrs and call.attrs["stride"] is None:
        call.attrs["stride"] = call.attrs["kernel_size"]


def _read_steps(raw: abi.Call, input_names: list[str], output_names: list[str]) -> list[Step]:
    def addresses(names: Collection[str], pointers: Any) -> dict[str, int]:
        return {name: ctypes.addressof(p.contents) for name, p in zip(names, pointers, strict=False) if p}

    def tensor_names(names: Collection[str], pointers: Any) -> dict[str, str]:
        return {key: known.setdefault(at, f"#{len(known)}") for key, at in addresses(names, pointers).items()}

    known = {at: name for name, at in addresses(input_names, raw.inputs).items()}
    known |= {at: name for name, at in addresses(output_names, raw.step_results).items()}
    steps = []
    for step in map(abi.Call.from_address, raw.steps[: raw.step_count]):
        call = read_call(step)
        arguments = tensor_names(call.inputs, step.inputs)
        steps.append(Step(call, arguments, tensor_names(call.output_names, step.outputs)))
    return steps


def read_call(raw: abi.Call) -> Call:
    input_names = [name.decode() for name in raw.input_names[: raw.input_count]]
    output_names = [name.decode() for name in raw.output_names[: raw.output_count]]
    attrs = (pointer[0] for pointer in raw.attrs[: raw.attr_count])
    call = Call(
        op=raw.op.decode(),
        backward=raw.phase == abi.BACKWARD,
        inputs={name: _read_tensor(raw.inputs[i]) for i, name in enumerate(input_names)},
        attrs={attr.name.decode(): _read_attr(attr) for attr in attrs},
        outputs=_read_present(output_names, raw.outputs),
        grads=_read_present(input_names, raw.grad_inputs),
        upstream=_read_present(output_names, raw.grad_outputs),
        stream=raw.stream or 0,
        output_names=output_names,
        opset=raw.opset,
    )
    if raw.steps:
        call.steps = _read_steps(raw, input_names, output_names)
    if raw.updates:
        positions = zip(output_names, raw.updates[: raw.output_count], strict=True)
        call.updates = {name: input_names[position] for name, position in positions if position >= 0}
    if not raw.is_defined:
        spell_out_axes(call)
    return call
