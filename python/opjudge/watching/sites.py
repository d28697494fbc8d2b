"""Finds a call's module, lines and step on Python's stack.

Hooks would be simpler, but they turn PyTorch's fast paths off and are traced by its compiler.
"""

from __future__ import annotations

import enum
import sys
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from types import CodeType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from opjudge.watching.events import Site
from opjudge.watching.lines import is_machinery, is_the_scripts, shown

_MOST_NODES = 1 << 18  # of autograd's, whose forward calls are remembered


class _Frame(enum.Enum):
    MODULE, OPTIMIZER, TUNER, MACHINERY, LIBRARY, SCRIPT = range(6)


@cache
def _kind_of_file(path: str) -> _Frame:
    if "/torch/_inductor/runtime/" in path or path.endswith("/triton/testing.py"):
        return _Frame.TUNER
    return (
        _Frame.MACHINERY if is_machinery(path) else _Frame.SCRIPT if is_the_scripts(path) else _Frame.LIBRARY
    )


def _kind(code: CodeType) -> _Frame:
    if code is nn.Module._call_impl.__code__:
        return _Frame.MODULE
    if code.co_name == "wrapper" and code.co_filename.endswith("/torch/optim/optimizer.py"):
        return _Frame.OPTIMIZER
    return _kind_of_file(code.co_filename)


def _line(frame: FrameType | None) -> str:
    return f"{shown(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def _plain(name: str) -> str:
    return f"{name}.".replace("_orig_mod.", "").rstrip(".")


class Locator:
    def __init__(self) -> None:
        self._step = 1
        self._has_optimized = False
        self._entered: set[int] = set()  # the outermost modules that this step has called
        self._entry: FrameType | None = None  # the frame of the latest
        self._modules: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()
        self._parameters = WeakIdKeyDictionary()
        self._nodes: OrderedDict[int, Site] = OrderedDict()  # by their sequence number
        self._owners: dict[int, str] = {}  # in an optimizer's step: by a tensor's id, its parameter
        self._owners_of = (0, 0, 0)  # an optimizer fills its state during its first step
        self._last_owners: dict[int, str] = {}  # by part

    def locate(self) -> tuple[Site, torch.optim.Optimizer | None] | None:
        """None within a compiler's timing of its kernels, which is none of the script's work."""
        innermost: dict[_Frame, FrameType] = {}
        outermost, frame = None, sys._getframe().f_back
        while frame:
            kind = _kind(frame.f_code)
            if kind is not _Frame.LIBRARY or _Frame.SCRIPT not in innermost:
                innermost.setdefault(kind, frame)
            # The script may call `forward` itself.
            if kind is _Frame.MODULE or (frame.f_code.co_name == "forward" and _has_module(frame)):
                outermost = frame
            frame = frame.f_back
        if _Frame.TUNER in innermost:
            return None
        script, library = _line(innermost.get(_Frame.SCRIPT)), _line(innermost.get(_Frame.LIBRARY))
        lines = (script, library) if script else (library, "")
        module = innermost.get(_Frame.MODULE, outermost)
        if node := torch._C._current_autograd_node():
            recomputed = module and self._modules.get(module.f_locals["self"])
            return self._in_backward(node, Site("backward", self._step, recomputed or "", "", *lines)), None
        if _Frame.OPTIMIZER in innermost and not module:
            self._has_optimized, self._entry = True, None
            optimizer = innermost[_Frame.OPTIMIZER].f_locals["args"][0]
            return Site("optimizer", self._step, "", type(optimizer).__name__, *lines), optimizer
        self._advance(outermost)
        named = self._name(module.f_locals["self"], outermost) if module and outermost else ("", "")
        return Site("forward", self._step, *named, *lines), None

    def _advance(self, entry: FrameType | None) -> None:
        """A step ends with the optimizer's, or when the model is called again."""
        model = id(entry.f_locals["self"]) if entry and entry is not self._entry else None
        if self._has_optimized or model in self._entered:
            self._step, self._has_optimized, self._entered = self._step + 1, False, set()
        if model:
            self._entered.add(model)
        self._entry = entry

    def _name(self, module: nn.Module, entry: FrameType) -> tuple[str, str]:
        if module not in self._modules:
            model = entry.f_locals["self"]
            for name, member in model.named_modules():
                self._modules[member] = _plain(name) or type(getattr(member, "_orig_mod", member)).__name__
            for name, parameter in model.named_parameters():
                self._parameters[parameter] = _plain(name)
        kind = type(getattr(module, "_orig_mod", module)).__name__
        return self._modules.setdefault(module, kind), kind

    def note_node(self, site: Site, sequence_number: int) -> None:
        self._nodes.setdefault(sequence_number, site)
        if len(self._nodes) > _MOST_NODES:
            self._nodes.popitem(last=False)

    def _in_backward(self, node: Any, here: Site) -> Site:
        if here.module:
            return here
        if forward := self._nodes.get(node._sequence_nr()):
            return forward._replace(phase="backward", step=here.step)
        leaf = getattr(node, "variable", None)
        return here if leaf is None else here._replace(module=self._parameters.get(leaf, ""))

    def parameter(self, optimizer: torch.optim.Optimizer, tensors: Sequence[Tensor], part: int) -> str:
        """The one that these tensors belong to. A temporary belongs to that of the call before."""
        if self._owners_of != (state := (id(optimizer), self._step, len(optimizer.state))):
            self._owners_of, self._owners = (
                state,
                {
                    id(tensor): self._parameters.get(p, "")
                    for group in optimizer.param_groups
                    for p in group["params"]
                    for tensor in (p, p.grad, *optimizer.state.get(p, {}).values())
                },
            )
        for tensor in tensors:
            if id(tensor) in self._owners:
                self._last_owners[part] = self._owners[id(tensor)]
                break
        return self._last_owners.get(part, "")


def _has_module(frame: FrameType) -> bool:
    return frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), nn.Module)
