"""Runs PyTorch code on its real tensors, and follows what it computes."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from opjudge.errors import Inexpressible, Untraceable
from opjudge.tracing import graph, rows, table  # noqa: F401 (the rows fill the table)
from opjudge.tracing.contents import Contents, as_real, constant
from opjudge.tracing.functions import Functions
from opjudge.tracing.graph import Line, Value
from opjudge.tracing.lines import refusal, users_line
from opjudge.tracing.recorder import Recorder, tensors_in
from opjudge.tracing.running import run

aten = torch.ops.aten

_UNINITIALIZED = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")


class _Kind(enum.Enum):
    COMPOSITE, STAND_IN, VIEW, WRITES, READS, ALLOCATES, COMPUTES = range(7)


@cache
def _kind(op: Any) -> _Kind:
    name = op.overloadpacket.__name__
    if op._schema.is_mutable and op.__name__ in table.ATEN:
        return _Kind.COMPUTES
    if op._can_decompose() and not table.own_row(op):
        return _Kind.COMPOSITE
    if op.namespace == "aten" and name in table.STAND_INS:
        return _Kind.STAND_IN
    if op.is_view or torch.Tag.inplace_view in op.tags or name.startswith(("_unsafe_view", "unsafe_split")):
        return _Kind.VIEW
    if op._schema.is_mutable:
        return _Kind.WRITES
    if torch.Tag.data_dependent_output in op.tags:
        return _Kind.READS
    return _Kind.ALLOCATES if name in _UNINITIALIZED else _Kind.COMPUTES


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """Bind the arguments in `contents`, run the code within `following`, and ask for each `result`."""

    def __init__(self) -> None:
        super().__init__()
        self.contents = Contents()
        self.without_their_grad: list[Tensor] = []
        self._open: list[Any] = []  # the call that the user made, and those that it is taken apart into
        self._line: Line | None = None
        self._suspended = False
        self._uninitialized: dict[Value, Line | None] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        with Functions(self), self:
            yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        before, self._suspended = self._suspended, True
        try:
            yield
        finally:
            self._suspended = before

    def result(self, tensor: Tensor) -> Value:
        """What the tensor holds at the end, with a gradient only where autograd has one."""
        hidden = self.contents.has_hidden_write(tensor)
        if hidden and tensor.grad_fn:
            raise refusal("returns a tensor that it changed out of autograd's sight")
        try:
            value = self.contents.read(tensor)
        except Inexpressible as error:
            raise refusal(f"has a result that opjudge cannot express: {error}") from None
        if self._uninitialized and value.floating and tensor.isnan().any():
            for line in filter(None, map(self._uninitialized.get, graph.ancestry([value]))):
                raise Untraceable(
                    f"{line}: a result may hold memory that the reference never wrote; use zeros"
                )
        return (
            graph.stop_gradient(value)
            if value.differentiable and (hidden or not tensor.requires_grad)
            else value
        )

    def __torch_dispatch__(self, op: Any, _types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs, kind = kwargs or {}, _kind(op)
        if self._suspended or kind is _Kind.VIEW:
            returned = run(op, args, kwargs)
            if op is aten.lift_fresh.default:  # torch.tensor(...), which the reference may write into
                self.contents.bind(returned, constant(as_real(returned).clone()))
            return returned
        if kind in (_Kind.COMPOSITE, _Kind.STAND_IN):
            with self:
                if kind is _Kind.COMPOSITE:
                    return op.decompose(*args, **kwargs)
                return table.STAND_INS[op.overloadpacket.__name__](*args, **kwargs)
        given, outermost = args, not self._open
        if outermost:
            self._line, args = users_line(), self._as_autograd_sees(args)
        self._open.append(op)
        try:
            if kind is _Kind.COMPUTES:
                return self._compute(op, args, kwargs)
            if kind is _Kind.WRITES:
                return self._write(op, given, args, kwargs, outermost)
            returned = op(*args, **kwargs)
            if kind is _Kind.READS:
                self.observe(args, returned)
            else:
                self._leave_unwritten(returned)
            return returned
        except Inexpressible as error:
            raise refusal(f"calls {self._open[0]}, which opjudge cannot express: {error}") from None
        finally:
            self._open.pop()

    def _as_autograd_sees(self, argument: Any) -> Any:
        """Whatever stopped a gradient (detach, .data, no_grad), it shows where the tensor is next used."""
        if isinstance(argument, list | tuple):
            return type(argument)(map(self._as_autograd_sees, argument))
        if not isinstance(argument, Tensor):
            return argument
        if argument.requires_grad and torch.is_grad_enabled():
            if self.contents.has_hidden_write(argument):
                raise refusal("differentiates a tensor that it changed out of autograd's sight")
            return argument
        if not self.contents.is_differentiable(argument):
            return argument
        if argument.requires_grad and not (
            torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
        ):
            raise refusal("calls an autograd.Function, whose gradient does not follow from its steps")
        stopped = argument.detach().clone()
        self.contents.bind(stopped, graph.stop_gradient(self.contents.read(argument)))
        return stopped

    def _meaning(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        row = table.row_for(op)
        if not row or (self._open.count(op) > 1 and not table.own_row(op)):
            return Inexpressible("")
        try:
            with self:
                meaning = row(*args, **kwargs)
        except (Inexpressible, NotImplementedError) as error:
            return Inexpressible(error)
        except Untraceable:
            raise
        except Exception as error:  # if the call is invalid, PyTorch says so next
            return Inexpressible(f"taking it apart raised {error!r}")
        for tensor in meaning.updates.values() if isinstance(meaning, table.Use) else ():
            self._check_owned(tensor)
        return Inexpressible("") if meaning is NotImplemented else meaning

    def _compute(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        meaning = self._meaning(op, args, kwargs)
        if op is aten.binary_cross_entropy.default:  # PyTorch refuses a target beyond 0 and 1
            graph.pin(self.contents.read(args[1]))
        returned = run(op, args, kwargs)
        recorder = Recorder(self.contents, self._open[0], self._line, (args, tuple(kwargs.values())))
        if isinstance(meaning, Inexpressible) and (op.namespace != "aten" or _is_random(op)):
            for tensor in tensors_in(returned):
                self.contents.bind(tensor, recorder.unexpressed(tensor, _why(op, meaning), repeatable=False))
        else:
            recorder.record(meaning, returned)
        return returned

    def _leave_unwritten(self, tensor: Tensor) -> None:
        """It holds NaN, which `result` looks for."""
        value = math.nan if tensor.is_floating_point() else 0
        Recorder(self.contents, self._open[0], self._line, ()).record(
            table.Use("fill", {}, {"value": value}), tensor.fill_(value)
        )
        self._uninitialized[self.contents.read(tensor)] = self._line

    def _check_owned(self, tensor: Tensor) -> None:
        if not self.contents.owns(tensor):
            raise refusal("changes a tensor that is no argument; pass it, or the module that holds it")

    def _write(self, op: Any, given: Any, args: Any, kwargs: dict[str, Any], outermost: bool) -> Any:
        """An operator that works in place, or has `out`, is its plain form and then a copy."""
        named = dict(zip((argument.name for argument in op._schema.arguments), given, strict=False)) | kwargs
        written = [a for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
        targets = list(tensors_in([named.get(argument.name) for argument in written]))
        for target in targets:
            self._check_owned(target)
        hidden = [outermost and not (t.requires_grad and torch.is_grad_enabled()) for t in targets]
        plain = _plain_form(op, written)
        if not plain:
            recorder = Recorder(self.contents, self._open[0], self._line, args)
            returned = op(*given, **kwargs)
            for target in targets:
                self.contents.write(target, recorder.unexpressed(target, _why(op, ""), repeatable=False))
            for result in (t for t in tensors_in(returned) if not any(t is target for target in targets)):
                self.contents.bind(result, recorder.unexpressed(result, _why(op, ""), repeatable=False))
            return returned
        with self:
            sources = plain(*args, **{k: v for k, v in kwargs.items() if k not in {a.name for a in written}})
        for target, source, unseen in zip(targets, tensors_in(sources), hidden, strict=True):
            value = self.contents.read(source)
            if target.shape != source.shape and written[0].is_out:
                self.contents.bind(target.resize_(source.shape), graph.fill(value.shape, value.dtype, 0))
            if unseen and target.requires_grad and not target.is_leaf:  # as cosine_similarity clamps a norm
                value, unseen = graph.straight_through(self.contents.read(target), value), False
            self.contents.write(target.copy_(source), value, hidden=unseen)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def observe(self, tensors: Any, seen: Any) -> None:
        """Python has read these tensors, so the trace holds only for the elements that went into them."""
        for tensor in tensors_in(tensors):
            value = self.contents.read(tensor)
            if _is_rounded(tensor, value, seen) and not (tensor.itemsize >= 4 and graph.is_constant(value)):
                raise refusal("reads a rounded result as a Python number; keep it a tensor")
            for step in (v.step for v in graph.ancestry([value]) if v.step and v.step.failure):
                if not isinstance(seen, bool) or "random" in str(step.failure):
                    raise Untraceable(f"{step.line}: {step.failure}")
            graph.pin(value)

    def item(self, tensor: Tensor) -> Any:
        """A rounded result stays a tensor, which does in arithmetic what a number does."""
        with self.suspended():
            rounded = _is_rounded(tensor, self.contents.read(tensor), tensor.item())
        wide = torch.promote_types(tensor.dtype, torch.float32) if rounded else None
        return tensor.detach().reshape(()).to(wide, copy=True) if rounded else tensor.item()

    def call_whole(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            use = table.WHOLE[function](*args, **kwargs)
        except (Inexpressible, TypeError, AttributeError):  # ATen sees its parts, or PyTorch refuses it
            return function(*args, **kwargs)
        with self.suspended():
            returned = function(*args, **kwargs)
            use.inputs = {name: self._as_autograd_sees(tensor) for name, tensor in use.inputs.items()}
            Recorder(self.contents, function.__name__, users_line(), args).record(use, returned)
        return returned


def _is_rounded(tensor: Tensor, value: Value, seen: Any) -> bool:
    counts = isinstance(seen, float) and seen.is_integer() and tensor.itemsize >= 4
    return value.floating and not isinstance(seen, bool) and not counts and not graph.is_exact(value)


def _is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def _why(op: Any, reason: object) -> str:
    return str(reason) or ("it is random" if _is_random(op) else "")


def _plain_form(op: Any, written: list[Any]) -> Any:
    if op.namespace != "aten" or _is_random(op) or any(str(a.type) != "Tensor" for a in written):
        return None
    if written[0].is_out:
        return op.overloadpacket
    packet = getattr(aten, op.overloadpacket.__name__[:-1], None) if len(written) == 1 else None
    namesake = packet and getattr(packet, op._overloadname, None)  # pow.Scalar has the number first
    return namesake if namesake and str(namesake._schema.arguments[0].type) == "Tensor" else packet
