"""The part of tracing that goes on above ATen."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from opjudge.tracing import table
from opjudge.tracing.lines import refusal

if TYPE_CHECKING:
    from opjudge.tracing.tracer import Tracer

_PRINTS = {Tensor.__repr__, Tensor.__format__}
_READS = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr}
_PACKS = {Tensor.data_ptr, torch._cudnn_rnn_flatten_weight}
_GATHERS = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}


class GradWanted(Exception):
    """The code reads the `.grad` of an argument, as an optimizer does, and its copy has none."""


def _unfolded(operator: Any, *args: Any, **kwargs: Any) -> Any:
    """An operator that takes functions, as the calls that it stands for."""
    if operator.name() == "cond":
        condition, if_true, if_false, operands = args
        return (if_true if condition else if_false)(*operands)
    if operator.name() == "flex_attention":
        from torch._higher_order_ops.flex_attention import math_attention

        return math_attention(*args, **kwargs)
    raise refusal(f"calls {operator.name()}, which opjudge cannot express")


class Functions(TorchFunctionMode):  # type: ignore[misc]
    """Sees what never reaches ATen whole, and the ways in which elements leave PyTorch."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, tracer = kwargs or {}, self._tracer
        if function in table.WHOLE and all(kind is Tensor for kind in types):
            return tracer.call_whole(function, args, kwargs)
        if isinstance(function, torch._ops.HigherOrderOperator) and function.name() != "custom_function_call":
            with self:
                return _unfolded(function, *args, **kwargs)
        if function in _PACKS and sys._getframe(1).f_code.co_filename == torch.nn.modules.rnn.__file__:
            return id(args[0])  # on a GPU, a layer moves its weights into one block, which changes no value
        if function is Tensor.register_hook:
            raise refusal("changes a gradient in a hook, which does not follow from its steps")
        if function == Tensor.grad.__get__ and any(args[0] is t for t in tracer.without_their_grad):
            raise GradWanted
        if function is Tensor.item and args[0].is_floating_point():
            return tracer.item(args[0])
        if function in _PRINTS or function in _READS:
            with tracer.suspended():
                if function in _READS and tracer.contents.owns(args[0]):
                    if function is not Tensor.tolist and args[0].is_floating_point():
                        raise refusal(f"computes outside PyTorch, through {function.__name__}")
                    tracer.observe(args[0], None)
                return function(*args, **kwargs)
        if function in _GATHERS:
            with tracer.suspended():
                tracer.observe([a for a in args if isinstance(a, list | tuple)], None)
        return function(*args, **kwargs)
