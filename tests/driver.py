"""Runs the built program as a user does, and reads what it reports."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("OPJUDGE_BUILD", ROOT / "build")).resolve()

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error: ")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    report: dict | None = None

    def __repr__(self):
        return f"exit status {self.status}\n{self.stdout[-6000:]}{self.stderr[-3000:]}"

    @property
    def checks(self):
        assert self.report is not None, self
        return self.report["checks"]

    @property
    def check(self):
        """The only check."""
        assert len(self.checks) == 1, self
        return self.checks[0]

    @property
    def verdicts(self):
        """By id."""
        return {check["id"]: check["verdict"] for check in self.checks}

    @property
    def findings(self):
        return [finding for check in self.checks for finding in check.get("findings", [])]


class Program:
    """`opjudge("list", "ops")` runs a command; `opjudge.run(case)` also reads the report."""

    def __init__(self, path, folder):
        self.path = path
        self.folder = folder

    def __call__(self, *words, env=None, cwd=None, timeout=900, **options):
        done = subprocess.run(
            [self.path, *map(str, words)],
            env={**os.environ, **(env or {})},
            cwd=cwd or self.folder,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=False,
            **options,
        )
        outcome = Outcome(done.returncode, done.stdout, done.stderr)
        assert not SANITIZER_REPORT.search(done.stderr), outcome
        return outcome

    def reported(self, command, *words, **options):
        """For any command that takes --json."""
        path = self.folder / "last-report.json"
        path.unlink(missing_ok=True)
        outcome = self(command, "--json", path, *words, **options)
        if path.exists():
            outcome.report = json.loads(path.read_text(encoding="utf-8"))
        return outcome

    def run(self, *words, **options):
        return self.reported("run", *words, **options)
