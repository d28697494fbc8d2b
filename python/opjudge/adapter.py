"""What a Python backend implements: oj_backend's hooks, with exceptions in place of statuses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from opjudge import abi
from opjudge.call import Call


@dataclass(slots=True)
class Support:
    """What a backend declares about a call that it takes."""

    arithmetic: Collection[str] = ()
    atomics: bool = False
    omitted: Collection[str] = ()  # the results after `y` that it does not compute


class Job(ABC):
    """One phase of a call, ready to run."""

    @abstractmethod
    def run(self) -> None:
        """The kernel alone: a benchmark repeats and times this."""

    @abstractmethod
    def finish(self) -> None:
        """Leaves the last run's results in the call's tensors."""


class Adapter(ABC):
    name: str
    ops: Collection[str] | None  # None: it is asked about every operator
    device: str = "cpu"
    dtypes: Collection[str] = abi.FLOATING
    flags: int = 0
    has_backward: bool = True
    revision: int = abi.REVISION

    @abstractmethod
    def start(self) -> dict[str, str]:
        """Runs once the device is open, and returns the libraries' versions."""

    @abstractmethod
    def supports(self, call: Call) -> Support:
        """Raises Declined for a call that the backend does not take. No tensor has data yet."""

    @abstractmethod
    def prepare(self, call: Call) -> Job: ...


def public_functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """A module that has a function for each operator, as a table."""
    return {
        name: value
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and name[0].islower()
    }
