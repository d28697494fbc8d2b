"""Writes repro.py, runs it alone, and writes issue.md with what it printed."""

from __future__ import annotations

import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opjudge.call import Failure
from opjudge.repro.finding import Finding, read_finding
from opjudge.repro.script import SCRIPTS, Script
from opjudge.terminal import escaped, say

_SECONDS_TO_RUN = 60
_HUNG = 256  # beyond every exit status
_LINES_SHOWN = 12
_FRAMES_SHOWN = 6


@dataclass
class _Outcome:
    status: int
    printed: str

    @property
    def ending(self) -> str:
        if self.status == _HUNG:
            return f"does not end within {_SECONDS_TO_RUN} seconds"
        if self.status < 0:
            return f"dies of {signal.Signals(-self.status).name}"
        return f"exits with status {self.status}"

    def shows(self, finding: Finding) -> bool:
        """A script that fails in another way is no reproducer."""
        fault, summary = finding.facts.get("fault"), finding.summary
        if fault == "timeout":
            return "Timeout (" in self.printed
        if fault in ("crash", "out_of_bounds", "device_error") and "worst" not in finding.facts:
            return self.status < 0 or (self.status > 0 and "CUDA" in self.printed)
        if fault == "error" and not summary.startswith(tuple(f"{name} " for name in finding.call.results)):
            return self.status > 0 and summary.partition(":")[0].rpartition(".")[2] in self.printed
        return self.status > 0 and "AssertionError" in self.printed


def _run(folder: Path) -> _Outcome:
    try:
        done = subprocess.run(
            [sys.executable, "-W", "ignore", "repro.py"],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_SECONDS_TO_RUN,
            check=False,
        )
        status, output = done.returncode, done.stdout
    except subprocess.TimeoutExpired as expired:
        status, output = _HUNG, expired.stdout or b""
    printed = output.decode(errors="replace").replace(f"{folder.resolve()}/", "")
    return _Outcome(status, printed.replace(sys.prefix, "...").strip())


def _fenced(text: str, language: str = "") -> list[str]:
    fence = "```"
    while fence in text:
        fence += "`"
    return [fence + language, text.rstrip(), fence, ""]


def _issue(script: Script, text: str, outcome: _Outcome) -> str:
    finding, facts = script.finding, script.finding.facts
    phase = " backward" if finding.call.backward else ""
    lines = [f"# {finding.call.op}{phase} in {finding.call.dtype} on {script.device}: {finding.summary}", ""]
    lines += _fenced(text, "python")
    if script.files:
        lines += [f"It reads {', '.join(script.files)}, to be attached.", ""]
    lines += [f"The script {outcome.ending}{':' if outcome.printed else '.'}", ""]
    if outcome.printed:
        lines += _fenced("\n".join(outcome.printed.splitlines()[-_LINES_SHOWN:]))
    if "worst" in facts and "count" in facts:
        lines.append(f"{facts['count']} of the {facts['total']} elements of {facts['tensor']} are wrong.")
        lines += [
            "The expected value is computed in float64, and the accepted range allows for rounding.",
            "",
        ]
    if "stack" in facts:
        frames = facts["stack"].splitlines()
        lines += ["The stack:", "", *_fenced("\n".join(frames[:_FRAMES_SHOWN]))]
    environment = finding.report["environment"]
    table = finding.versions | {"python": platform.python_version()}
    table |= {key: environment[key] for key in ("system", "processor", "opjudge") if key in environment}
    return "\n".join(
        [*lines, "| Environment | |", "|---|---|", *(f"| {k} | {v} |" for k, v in table.items()), ""]
    )


@dataclass
class _Folder:
    path: Path
    replaces: bool
    inputs: tuple[str, ...]  # the names of the files in it that the run has read

    def take(self, draft: Path) -> None:
        """Copies all the files, or none."""
        files = {self.path / file.name: file.read_bytes() for file in draft.iterdir() if file.is_file()}
        differing = [path for path, data in files.items() if path.exists() and path.read_bytes() != data]
        if (self.path / "issue.md").exists() and not (draft / "issue.md").exists():
            differing.append(self.path / "issue.md")
        for path in differing:
            if path.name in self.inputs:
                raise Failure(f"writing {path} would replace the input; name another folder")
            if not self.replaces:
                raise Failure(f"{path} exists and differs; name another folder with --out, or give --force")
        self.path.mkdir(parents=True, exist_ok=True)
        for path in differing:
            path.unlink()
        for path, data in files.items():
            if not path.exists():
                path.write_bytes(data)


def _write(finding: Finding, draft: Path, folder: _Folder) -> bool:
    framework, _, device = finding.check["backend"].partition(":")
    script = SCRIPTS[framework](finding, device)
    text = script.text()
    (draft / "repro.py").write_text(text, encoding="utf-8")
    for name, array in script.files.items():
        np.save(draft / name, array)
    outcome = _run(draft)
    shows = outcome.shows(finding)
    if shows:
        (draft / "issue.md").write_text(escaped(_issue(script, text, outcome)), encoding="utf-8")
    folder.take(draft)
    out = folder.path
    say(
        f"{finding.facts['verdict']}: {finding.check['id']}".replace("\n", "\\x0a") + f"\n  {finding.summary}"
    )
    if not shows:
        say(f"{out / 'repro.py'} {outcome.ending} and does not show that.")
        say("The fault may depend on where the tensors lie, or on what their memory held before.")
        return False
    say(f"{out / 'repro.py'} shows it without opjudge. The bug report is {out / 'issue.md'}.")
    if script.files:
        say(f"The script reads {', '.join(script.files)}; `opjudge shrink` may find a smaller case.")
    return True


def main(dump: str, out: str, mode: str, *inputs: str) -> int:
    try:
        finding, draft = read_finding(Path(dump)), Path(tempfile.mkdtemp(dir=dump))
        return 0 if _write(finding, draft, _Folder(Path(out), mode == "replace", inputs)) else 1
    except (Failure, OSError) as error:
        say(f"opjudge: {error}", file=sys.stderr)
        return 2
    finally:
        shutil.rmtree(dump, ignore_errors=True)
