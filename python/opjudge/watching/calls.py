"""What kind of work an ATen operator does, and the tensors among its arguments."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

from opjudge.tracing import rows, table  # noqa: F401 (the rows fill the table)
from opjudge.tracing.recorder import tensors_in
from opjudge.watching import unfolding

_ALLOCATIONS = (
    "empty",
    "new_empty",
    "_efficientzerotensor",
    "_pin_memory",
    "record_stream",
    "resize_",
    "set_",
)
_UNMARKED_VIEWS = ("_unsafe_view", "unsafe_split", "lift_fresh", "_reshape_alias")
# Their kernels only call other operators.
_WRAPPERS = ("_native_multi_head_attention", "_transformer_encoder_layer_fwd")


class Kind(enum.Enum):
    IDLE = enum.auto()  # a view, an allocation or a question
    RANDOM = enum.auto()
    FOREIGN = enum.auto()  # a library's own operator
    WRAPPER = enum.auto()
    COMPUTES = enum.auto()


@cache
def kind_of(op: Any) -> Kind:
    schema, name = op._schema, op.overloadpacket.__name__
    gives_tensors = schema.is_mutable or any("Tensor" in str(result.type) for result in schema.returns)
    if op.is_view or torch.Tag.inplace_view in op.tags or not gives_tensors:
        return Kind.IDLE
    if op.namespace != "aten":
        return Kind.FOREIGN
    if name.startswith(_ALLOCATIONS + _UNMARKED_VIEWS):
        return Kind.IDLE
    if name in _WRAPPERS:
        return Kind.WRAPPER
    only_draws = not any(word in name for word in ("attention", "dropout", "rnn", "lstm", "rrelu"))
    return Kind.RANDOM if only_draws and torch.Tag.nondeterministic_seeded in op.tags else Kind.COMPUTES


@cache
def may_be_composite(op: Any) -> bool:
    return op.name() != "aten::detach" and _has_kernel(op, DispatchKey.CompositeImplicitAutograd)


def _has_kernel(op: Any, key: Any) -> bool:
    return bool(
        torch._C._dispatch_has_kernel(op.name())
        and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)
    )


def is_composite(op: Any, device: str) -> bool:
    """Whether the device has no kernel for it. Such a call arrives whole only in inference mode."""
    own = (torch._C._dispatch_key_for_device(device), DispatchKey.CompositeExplicitAutograd)
    return may_be_composite(op) and not any(_has_kernel(op, key) for key in own)


def keys_below_modes(tensors: list[Tensor]) -> Any:
    keys = reduce(or_, map(torch._C._dispatch_keys, tensors))
    return keys & torch._C._dispatch_keyset_full_after(DispatchKey.Python)


@cache
def _strict_positions(op: Any) -> list[int]:
    """Of the tensors for which the operator takes no number."""
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        return []
    if torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__):
        return []
    return [i for i, argument in enumerate(op._schema.arguments) if str(argument.type) == "Tensor"]


def as_given(op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A mode gets a number for a tensor that was made from one, such as a constant of torch.jit.trace."""
    given = list(args)
    for i in _strict_positions(op):
        if i < len(args) and isinstance(args[i], int | float):
            dtype = torch.float64 if isinstance(args[i], float) else None
            given[i] = torch.tensor(args[i], dtype=dtype, device="cpu")
    return tuple(given)


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    return [_mapped(item, function) for item in value] if isinstance(value, list | tuple) else function(value)


def _hashable(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.dtype, value.shape, value.stride(), value.is_cpu)
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return repr(value)  # which tells 1 from 1.0 and True


def _positions(index: Tensor | None) -> list[Tensor | None]:
    if index is None or index.dtype not in (torch.bool, torch.uint8) or not index.ndim:
        return [index]
    return [torch.from_numpy(axis.copy()) for axis in index.cpu().numpy().nonzero()]


@dataclass
class Call:
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @cached_property
    def tensors(self) -> list[Tensor]:
        return list(tensors_in((self.args, tuple(self.kwargs.values()))))

    @property
    def named(self) -> dict[str, Any]:
        names = (argument.name for argument in self.op._schema.arguments)
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for calls that differ only in their tensors' values."""
        return (self.op, _hashable(self.args), tuple(self.kwargs), _hashable(tuple(self.kwargs.values())))

    @cached_property
    def device(self) -> torch.device:
        devices = [self.kwargs.get("device"), *(tensor.device for tensor in self.tensors)]
        return next((d for d in devices if d is not None and d.type != "cpu"), torch.device("cpu"))

    def replaced(self, function: Callable[[Any], Any]) -> Call:
        """Each argument, or item of one, in the order of `tensors`."""
        args = tuple(_mapped(self.args, function))
        return Call(self.op, args, {name: _mapped(value, function) for name, value in self.kwargs.items()})

    @property
    def is_on_lists(self) -> bool:
        return bool(self.op.__name__.startswith(("_foreach_", "_fused_ada", "_fused_sgd")))

    def _without_masks(self) -> Call:
        """The same call with the positions of a mask's true elements, since its shapes depend on them."""
        op, args = self.op, self.args
        if op is torch.ops.aten.masked_select.default:
            x, mask = torch.broadcast_tensors(*(t.detach() for t in args))
            op, args = torch.ops.aten.index.Tensor, (x, [mask])
        if op.overloadpacket.__name__.strip("_") not in ("index", "index_put", "index_put_impl"):
            return self
        is_filling = len(args) > 2 and len(args[1]) == 1 and args[2].numel() == 1  # which needs no positions
        indices = args[1] if is_filling else [axis for index in args[1] for axis in _positions(index)]
        return Call(op, (args[0], indices, *args[2:]), self.kwargs)

    def _by_arithmetic(self) -> Iterator[Call]:
        """One declaration goes for all of a case, so gradients that need different ones are apart."""
        needs = unfolding.of_gradients(*self.args)
        for arithmetic in dict.fromkeys(needs.values()):
            mask = [needs.get(i) == arithmetic for i in range(len(self.args[-1]))]
            yield Call(self.op, (*self.args[:-1], mask), self.kwargs)

    def parts(self) -> Iterator[Call]:
        """An optimizer's call on lists is one for each item, on lists of that item alone.

        A convolution's backward is one for each arithmetic that its gradients need.
        """
        if self.op is torch.ops.aten.convolution_backward.default:
            yield from self._by_arithmetic()
            return
        if not self.is_on_lists:
            yield self._without_masks()
            return
        for i in range(len(next(a for a in self.args if isinstance(a, list | tuple)))):
            args = tuple(a[i : i + 1] if isinstance(a, list | tuple) else a for a in self.args)
            yield Call(self.op, args, self.kwargs)
