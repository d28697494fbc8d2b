"""What a module keeps between its calls, beside its parameters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn
from torch.utils import _pytree as pytree

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


def module_of(function: Any) -> nn.Module | None:
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


def _tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, Tensor) and leaf.ndim]


class Attributes:
    """Those of a function's module and its parts, as they are now. A call may add a cache to them."""

    def __init__(self, function: Any) -> None:
        module = module_of(function)
        self._saved: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        for part in module.modules() if module else ():
            own = [v for name, v in vars(part).items() if name not in _OF_EVERY_MODULE and type(v) is dict]
            self._saved += [(holder, dict(holder)) for holder in (vars(part), part._buffers, *own)]

    def gained(self) -> list[Tensor]:
        return [
            tensor
            for holder, before in self._saved
            for name, value in holder.items()
            if not _tensors_in(before.get(name)) and name not in _OF_EVERY_MODULE
            for tensor in _tensors_in(value)
        ]

    def close(self) -> None:
        """Puts them back."""
        for holder, before in self._saved:
            holder.clear()
            holder.update(before)

    def drop_views_of(self, tensors: Iterable[Tensor]) -> None:
        kept = {tensor.untyped_storage().data_ptr() for tensor in self.gained()}
        if kept and any(tensor.untyped_storage().data_ptr() in kept for tensor in tensors):
            self.close()
