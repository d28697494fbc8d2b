"""The options of `check`, `assert_correct` and `fuzz`. docs/python.md explains each."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from opjudge import abi
from opjudge.kernels import check_names


class Keywords(TypedDict, total=False):
    probes: str | Collection[str]
    isolate: bool
    arithmetic: Collection[str]
    overwrites: int | str | Collection[int | str]
    fixed: int | str | Collection[int | str]
    save: str | os.PathLike[str] | bool | None
    atomics: bool | None
    backward: bool
    kwargs: Mapping[str, Any]
    seed: int
    timeout: float


@dataclass(kw_only=True)
class Options:
    probes: str | Collection[str] = "all"
    isolate: bool = False
    arithmetic: Collection[str] = ()
    overwrites: Any = ()
    fixed: Any = ()
    save: str | os.PathLike[str] | bool | None = True
    atomics: bool | None = None
    backward: bool = True
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    timeout: float = 60

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        for name in keywords:
            if name in ("atol", "rtol"):
                raise TypeError(
                    f"there is no {name}: the reference's dtypes say how precise the kernel must be"
                )
            if name not in Keywords.__annotations__:
                raise TypeError(
                    f"there is no option {name}; expected some of {', '.join(Keywords.__annotations__)}. "
                    f"To give it to both functions, pass kwargs={{{name!r}: ...}}"
                )
        return cls(**keywords)

    def __post_init__(self) -> None:
        check_names("arithmetic", self.arithmetic, abi.ARITHMETIC)
        if isinstance(self.overwrites, int | str):
            self.overwrites = [self.overwrites]
        if isinstance(self.fixed, int | str):
            self.fixed = [self.fixed]

    @property
    def probe_list(self) -> str:
        return (self.probes if isinstance(self.probes, str) else ",".join(self.probes)) or "none"

    @property
    def folder(self) -> str | None:
        if self.save is True:
            return os.path.join(tempfile.gettempdir(), f"opjudge-{os.getuid()}")
        return os.fspath(self.save) if self.save else None
