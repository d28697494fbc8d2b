"""What the recorder tells of each call. It may go to another process, which has no PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple


class Site(NamedTuple):
    """Where a call was made. A call in backward has the module and the lines of its forward call."""

    phase: str = "forward"  # or "backward", or "optimizer"
    step: int = 1
    module: str = ""  # in the optimizer, the parameter
    kind: str = ""  # the module's class
    line: str = ""  # of the script
    library_line: str = ""  # of an installed package that the script called

    def __str__(self) -> str:
        module = self.module + (f" ({self.kind})" if self.kind and self.kind != self.module else "")
        lines = self.line + (f", through {self.library_line}" if self.library_line else "")
        return ", ".join(filter(None, [module, self.phase, f"step {self.step}", lines]))


class Called(NamedTuple):
    name: str  # PyTorch's, as "aten.addmm.default"
    site: Site
    device: str = "cpu"
    part: int = 0  # a call on lists of tensors is judged an item at a time

    @property
    def is_region(self) -> bool:
        return self.name.startswith("compiled.")

    def __str__(self) -> str:
        return f"{self.name} in {self.site}" if self.site.module else f"{self.name}, {self.site}"


@dataclass
class Judged:
    call: Called
    op: str
    dtype: str
    bound_share: float
    weak: bool
    record: dict[str, Any] | None = None  # of a finding: the check, as the JSON report has it
    details: str = ""
    saved: str | None = None


@dataclass
class LeftOut:
    call: Called
    reason: str
    computes: bool = True  # a draw of random numbers has no right value


@dataclass
class Wrote:
    """A case of `capture`."""

    backend: str  # the one that judges PyTorch on it


Event = Judged | LeftOut | Wrote
