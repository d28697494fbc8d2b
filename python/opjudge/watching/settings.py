"""The options of `watch` and `capture`. docs/watch.md explains each."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from opjudge import abi
from opjudge.kernels import check_names
from opjudge.watching.events import Site


def _step_range(word: int | str) -> range:
    if not (found := re.fullmatch(r"([1-9]\d*)(-([1-9]\d*)?)?", str(word))):
        raise ValueError(f'a step is "{word}", expected a number from 1, or a range such as 3-5 or 100-')
    return range(int(found[1]), int(found[3] or (2**62 if found[2] else found[1])) + 1)


def _listed(given: int | str | Iterable[int | str]) -> list[str]:
    return [str(given)] if isinstance(given, int | str) else list(map(str, given))


@dataclass(kw_only=True)
class Settings:
    out: str | os.PathLike[str] = "watched"
    ops: str | Collection[str] = ()
    modules: str | Collection[str] = ()
    steps: int | str | Collection[int | str] = ()
    arithmetic: Collection[str] = ()
    timeout: float = 60
    json: str | os.PathLike[str] | None = None
    junit: str | os.PathLike[str] | None = None
    html: str | os.PathLike[str] | None = None
    preload: Collection[str] = ()
    folder: str = field(init=False)  # `out`, wherever the script may change its working folder to

    def __post_init__(self) -> None:
        check_names("arithmetic", self.arithmetic, abi.ARITHMETIC)
        self.ops, self.modules = _listed(self.ops), _listed(self.modules)
        self._steps = list(map(_step_range, _listed(self.steps)))
        self.folder = os.path.abspath(self.out)

    @property
    def is_limited(self) -> bool:
        return bool(self.ops or self.modules or self._steps)

    def takes_site(self, site: Site) -> bool:
        """A module stands for those within it too."""
        within = (fnmatchcase(f"{site.module}.", f"{glob}.*") or site.kind == glob for glob in self.modules)
        return (not self._steps or any(site.step in steps for steps in self._steps)) and (
            not self.modules or any(within)
        )

    def takes_op(self, call: str, op: str = "") -> bool:
        """By opjudge's name, or by PyTorch's with or without its namespace, overload and underscores."""
        short = call.split(".")[1] if "." in call else call
        names = {call, call.rpartition(".")[0], short, short.strip("_"), op}
        return not self.ops or any(fnmatchcase(name, glob) for glob in self.ops for name in names if name)
