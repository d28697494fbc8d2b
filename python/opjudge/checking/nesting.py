"""The tensors within an argument: in lists, tuples and dicts, and among the attributes of an object."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from torch.utils import _pytree as pytree

# Beyond so many objects, one within another, lies the rest of the program.
_DEEPEST = 3


def _attributes(item: Any) -> dict[str, Any]:
    if inspect.isclass(item) or inspect.ismodule(item) or inspect.isroutine(item):
        return {}
    if dataclasses.is_dataclass(item) and not hasattr(item, "__dict__"):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return getattr(item, "__dict__", {})


class Replacer:
    """Copies an argument, with `change(name, item)` for each item that is one of `kinds`. An object that
    holds none stays itself."""

    def __init__(self, kinds: tuple[type, ...], change: Callable[[str, Any], Any]) -> None:
        self._kinds, self._change, self._found = kinds, change, 0

    def __call__(self, name: str, argument: Any, depth: int = 0) -> Any:
        if isinstance(argument, self._kinds):
            self._found += 1
            return self._change(name, argument)
        if type(argument) is dict:
            return {key: self(f"{name}_{key}", part, depth) for key, part in argument.items()}
        if not pytree.tree_is_leaf(argument):
            leaves, spec = pytree.tree_flatten(argument)
            return spec.unflatten([self(f"{name}_{i}", leaf, depth) for i, leaf in enumerate(leaves)])
        before, attributes = self._found, _attributes(argument) if depth < _DEEPEST else {}
        parts = {key: self(f"{name}_{key}", part, depth + 1) for key, part in attributes.items()}
        if self._found == before:
            return argument
        twin = copy.copy(argument)
        for key, part in parts.items():
            object.__setattr__(twin, key, part)  # a dataclass may be frozen
        return twin
