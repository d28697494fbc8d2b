"""What became of every node."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

_MOST_PLACES_SHOWN = 3


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@dataclass
class Account:
    computing: int = 0
    constants: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    left_out: defaultdict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    is_incomplete: bool = False  # ONNX Runtime could not run a node
    has_lost_finding: bool = False  # one that no case shows

    def leave_out(self, kind: str, reason: str, place: str) -> None:
        self.left_out[kind, reason][place] += 1

    def lines(self) -> list[str]:
        lines = ["Calls that no case can express:"] if self.left_out else []
        for (kind, reason), places in sorted(self.left_out.items()):
            shown = list(places)[:_MOST_PLACES_SHOWN] + ["..."] * (len(places) > _MOST_PLACES_SHOWN)
            lines.append(f"  {kind}: {reason} ({counted(places.total(), 'call')}: {', '.join(shown)})")
        if self.unknown:
            counts = ", ".join(f"{kind} ({count})" for kind, count in sorted(self.unknown.items()))
            lines.append(f"Operators that opjudge does not have: {counts}")
        expressed = self.computing + self.constants
        total = expressed + self.unknown.total() + sum(places.total() for places in self.left_out.values())
        share = f" ({1000 * expressed // total / 10:g}%)" if total else ""
        folded = f", {self.constants} of them as constants" if self.constants else ""
        return [*lines, f"Expressed {expressed} of {counted(total, 'node')}{share}{folded}."]
