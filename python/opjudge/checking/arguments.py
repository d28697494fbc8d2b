"""The inputs of a call: its tensor arguments, and the parameters and buffers of its modules."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from opjudge.checking.modules import module_of
from opjudge.checking.nesting import Replacer
from opjudge.tracing.contents import NAMES
from opjudge.tracing.graph import unique


@dataclasses.dataclass
class _Slot:
    """Stands for an input among the arguments."""

    name: str


@dataclasses.dataclass(eq=False)
class State:
    """A parameter or a buffer. Its tensor keeps its identity, so closures and tied weights follow it."""

    path: str
    holder: dict[str, Any]
    key: str
    tensor: Tensor

    def is_like(self, other: State) -> bool:
        mine, theirs = self.tensor, other.tensor
        return (mine.shape, mine.dtype, mine.device) == (theirs.shape, theirs.dtype, theirs.device)


def _state_of(module: nn.Module) -> list[State]:
    found = {}
    for prefix, part in module.named_modules():
        for holder in (part._parameters, part._buffers):
            for key, tensor in holder.items():
                if tensor is not None and tensor.dtype in NAMES and id(tensor) not in found:
                    path = f"{prefix}.{key}".replace("_orig_mod.", "").lstrip(".")
                    found[id(tensor)] = State(path, holder, key, tensor)
    return list(found.values())


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (ValueError, TypeError):  # a built-in function need not have a signature
        return []
    return [p.name for p in parameters if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]


def plain_name(words: Any) -> str:
    return re.sub(r"\W+", "_", str(words), flags=re.ASCII).strip("_") or "x"


def results_in(returned: Any, path: str = "") -> list[tuple[str, Any]]:
    """With their paths. A list counts as a tuple, and a mapping's order does not count."""
    if dataclasses.is_dataclass(returned) and not isinstance(returned, Mapping):
        returned = vars(returned)
    if isinstance(returned, Mapping):
        parts = sorted(((f"{path}_{key}", part) for key, part in returned.items()), key=lambda item: item[0])
    elif isinstance(returned, tuple | list):
        parts = [(f"{path or 'y'}{'_' * bool(path)}{i}", part) for i, part in enumerate(returned)]
    else:
        return [(plain_name(path or "y"), returned)]
    return [leaf for name, part in parts for leaf in results_in(part, name)]


class Arguments:
    """Everything about a call but the elements of its tensor arguments, which are in `given`."""

    def __init__(self, reference: Any, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.given: dict[str, Tensor] = {}
        self.state: dict[str, list[State]] = {}
        self.positions: list[list[str]] = []  # the inputs within each argument
        self.grads: dict[str, str] = {}  # by input, the one that is its `.grad`
        self._names: dict[int, str] = {}
        self._keywords = list(kwargs)
        module = module_of(reference) or module_of(kernel)
        self._own = self._add_module(module) if module else []
        names = _parameter_names(reference)[: len(args)]
        names += [f"x{i}" if len(args) > 1 else "x" for i in range(len(names), len(args))] + self._keywords
        self._forms, hollow = [], Replacer((Tensor, nn.Module), self._slot)
        for name, argument in zip(names, (*args, *kwargs.values()), strict=True):
            self.positions.append([])
            self._forms.append(hollow(name, argument))
        self._by_name = dict(zip(names, self.positions, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"given": {}}

    def _add(self, name: str, tensor: Tensor) -> str:
        if id(tensor) not in self._names:
            name = self._names[id(tensor)] = unique(plain_name(name), {*self.given, "grad"})
            self.given[name] = tensor
        return self._names[id(tensor)]

    def add_grads(self) -> None:
        """Only on demand: most are left over from an earlier backward."""
        for name, tensor in list(self.given.items()):
            if tensor.is_leaf and tensor.grad is not None:
                self.grads[name] = self._add(f"{name}_grad", tensor.grad)

    def is_parameter(self, name: str) -> bool:
        """Or a buffer, or a parameter's gradient."""
        return name in self.state or name in self.grads or name in self.grads.values()

    def _add_module(self, module: nn.Module) -> list[str]:
        names = []
        for state in _state_of(module):
            if nn.parameter.is_lazy(state.tensor):
                raise TypeError(f"the lazy module has no {state.path} yet; call it once first")
            names.append(self._add(state.path, state.tensor))
            self.state.setdefault(names[-1], [state])
        return names

    def _slot(self, name: str, leaf: Any) -> Any:
        if isinstance(leaf, nn.Module):
            self.positions[-1] += self._add_module(leaf)
        elif leaf.layout != torch.strided or leaf.is_nested:
            raise TypeError(f"{name} is sparse or nested; pass its values and its indices or offsets")
        elif leaf.dtype in NAMES:
            self.positions[-1].append(self._add(name, leaf))
            return _Slot(self.positions[-1][-1])
        return leaf

    def named(self, option: str, items: Collection[int | str]) -> list[str]:
        """The inputs that an option means by an argument's position or name, or by an input's own name."""
        for item in items:
            if not self._inputs_of(item):
                names = ", ".join(self.given)
                raise ValueError(f"{option} has {item!r}, expected the position or name of a tensor: {names}")
        return [name for item in items for name in self._inputs_of(item)]

    def _inputs_of(self, item: int | str) -> list[str]:
        if isinstance(item, int):
            return self.positions[item] if -len(self.positions) <= item < len(self.positions) else []
        return self._by_name.get(item) or [name for name in self.given if name == plain_name(item)]

    def share_with(self, kernel: Any) -> list[str] | None:
        """Pairs the reference's parameters with those of a kernel that is a module, and returns the inputs
        that have no partner. None means that the kernel has all and nothing else."""
        if not (module := module_of(kernel)):
            return None
        left, lone = _state_of(module), list(self._own)
        for pairs in _PAIRINGS:
            for name in list(lone):
                mine = self.state[name][0]
                if theirs := next((s for s in left if s.is_like(mine) and pairs(mine, s)), None):
                    self.state[name] += [theirs] if theirs.tensor is not mine.tensor else []
                    left.remove(theirs)
                    lone.remove(name)
        derived = any(
            isinstance(v, Tensor) and v.ndim for part in module.modules() for v in vars(part).values()
        )
        return lone if lone or left or derived else None

    @contextmanager
    def filled(self, tensors: dict[str, Tensor]) -> Iterator[Filled]:
        """Meanwhile the modules hold these tensors, and afterwards their own again."""
        states = [(state, tensors[name]) for name, group in self.state.items() for state in group]
        before = [(state.tensor.data, state.tensor.requires_grad, state.tensor.grad) for state, _ in states]
        torch.clear_autocast_cache()  # it knows a parameter by its identity
        try:
            for state, tensor in states:
                state.tensor.grad, state.tensor.data = None, tensor.data
                if state.tensor.is_leaf:
                    state.tensor.requires_grad_(tensor.requires_grad)
            live = tensors | {name: group[-1].tensor for name, group in self.state.items()}
            for name, grad in self.grads.items():
                for tensor in [state.tensor for state in self.state.get(name, ())] or [live[name]]:
                    tensor.grad = tensors[grad]
            fill = Replacer((_Slot, Tensor, nn.Module), lambda _, slot: _fill(slot, live))
            values = [fill("", form) for form in self._forms]
            count = len(values) - len(self._keywords)
            yield Filled(
                values[:count], dict(zip(self._keywords, values[count:], strict=True)), live, self.state
            )
        finally:
            for (state, _), (data, requires_grad, grad) in zip(states, before, strict=True):
                state.holder[state.key] = state.tensor
                state.tensor.data, state.tensor.grad = data, None
                state.tensor.grad = grad
                if state.tensor.is_leaf:
                    state.tensor.requires_grad_(requires_grad)
            torch.clear_autocast_cache()


def _fill(slot: Any, tensors: dict[str, Tensor]) -> Any:
    """A tensor of a dtype that opjudge lacks is a constant, of which each run gets a copy."""
    if isinstance(slot, _Slot):
        return tensors[slot.name]
    return slot.detach().clone() if isinstance(slot, Tensor) else slot


_PAIRINGS: tuple[Callable[[State, State], bool], ...] = (
    lambda a, b: a.tensor is b.tensor,
    lambda a, b: a.path == b.path,
    lambda a, b: a.key == b.key and torch.equal(a.tensor, b.tensor),
    lambda a, b: torch.equal(a.tensor, b.tensor),
)


class Filled(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]
    tensors: dict[str, Tensor]
    state: dict[str, list[State]]

    def afterwards(self, name: str, side: int) -> Tensor:
        """A module may have replaced its buffer. `side` is 0 for the reference, and -1 for the kernel."""
        if name not in self.state:
            return self.tensors[name]
        state = self.state[name][side]
        return state.holder[state.key]
