"""What a check found."""

from __future__ import annotations

import html
import json
from functools import cached_property
from pathlib import Path
from typing import Any

from opjudge.checking.libopjudge import Conclusion


class Result:
    """True for a pass that is not weak. It prints as the console does."""

    def __init__(self, conclusion: Conclusion) -> None:
        self._conclusion = conclusion
        self.verdict = conclusion.verdict
        self.weak = conclusion.weak is not None
        self.saved = Path(conclusion.saved) if conclusion.saved else None
        self.hints: list[str] = []
        # Of a call that `fuzz` made.
        self.sizes: dict[str, Any] = {}
        self.args: tuple[Any, ...] = ()
        self.values = ""

    @cached_property
    def record(self) -> dict[str, Any]:
        """The check, as the JSON report has it."""
        return dict(json.loads(self.report("json"))["checks"][0])

    @property
    def findings(self) -> list[dict[str, Any]]:
        return list(self.record.get("findings", []))

    def report(self, form: str) -> str:
        """As "text", "json", "junit" or "html"."""
        return self._conclusion.show(form)

    def __bool__(self) -> bool:
        return self.verdict == "pass" and not self.weak

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self.sizes.items())
        lines = [f"{sizes or 'no sizes'}; values {self.values}"] if self.values else []
        return "\n".join(
            [*lines, self.report("text").strip("\n"), *(f"  hint: {hint}" for hint in self.hints)]
        )

    def _repr_html_(self) -> str:
        if not self.findings:
            return f"<pre>{html.escape(repr(self))}</pre>"
        page = html.escape(self.report("html"))
        return f'<iframe srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'
