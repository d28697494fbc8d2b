"""Writes records as case files, one a call, and keeps count of what could not be written."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from opjudge.call import Failure
from opjudge.recording.record import Inexpressible, Record, Value
from opjudge.terminal import shell_word

_MOST_INLINE_ELEMENTS = 32
_MOST_PLACES_SHOWN = 3


def _plain(value: Any) -> Any:
    """As a case file spells it."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _render(value: Any, levels: int, indent: str = "") -> str:
    """JSON with a line for each member of the first `levels` levels of objects."""
    if not levels or not isinstance(value, dict) or not any(isinstance(v, dict) for v in value.values()):
        return json.dumps(value)
    inner = indent + "  "
    members = (f"{inner}{json.dumps(k)}: {_render(v, levels - 1, inner)}" for k, v in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _render_definition(definition: dict[str, Any]) -> str:
    """With a line for each input and each step."""
    inputs = (f"{json.dumps(name)}: {json.dumps(rule)}" for name, rule in definition["inputs"].items())
    steps = (json.dumps(step) for step in definition["steps"])
    members = {key: json.dumps(value) for key, value in definition.items()}
    members["inputs"] = "{" + ",".join(f"\n      {line}" for line in inputs) + "}"
    members["steps"] = "[" + ",".join(f"\n      {line}" for line in steps) + "]"
    return "{" + ",".join(f'\n    "{key}": {text}' for key, text in members.items()) + "\n  }"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class CaseFolder:
    def __init__(self, path: Path, program: str) -> None:
        if any(path.glob("*.json")):
            raise Failure(f"{path} already holds cases; remove it, or name another folder with --out")
        self._shown = path
        self._path = path.resolve()  # a script may change the working folder
        self._program = program
        self._stems: dict[str, str] = {}  # of the files, by the case's name
        self._files: defaultdict[str, dict[str, Path]] = defaultdict(
            dict
        )  # by the case's stem and their ending
        self._judges: dict[str, str] = {}  # by the case's name: the backend that judges the framework on it
        self._numbers: Counter[str] = Counter()
        self._left_out: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._unknown: Counter[str] = Counter()

    @property
    def case_count(self) -> int:
        return len(self._stems)

    def new_name(self, origin: str, op: str) -> str:
        name = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', origin)}/{op}"
        self._numbers[name] += 1
        return f"{name}-{self._numbers[name]}"

    def write(self, name: str, record: Record) -> None:
        """Writes a case, or writes it anew."""
        stem = self._stems.setdefault(name, name.replace("/", "."))
        self._path.mkdir(parents=True, exist_ok=True)
        case: dict[str, Any] = {"name": name, "note": record.note, "op": record.op, "dtype": record.dtype}
        case["attrs"] = {key: _plain(value) for key, value in record.attrs.items()}
        case["inputs"] = {
            key: self._tensor(stem, key, value, record.dtype) for key, value in record.inputs.items()
        }
        if record.opset:
            case["opset"] = record.opset
        if record.grads is not None:
            case["grads"] = record.grads
        if record.is_observed:
            observed: dict[str, Any] = {"arithmetic": list(record.arithmetic)} if record.arithmetic else {}
            observed |= {key: self._tensor(stem, key, t, t.dtype) for key, t in record.results.items()}
            case["observed"] = {record.observer: observed}
        text = _render(case, 3)
        if record.operators:
            definitions = ", ".join(map(_render_definition, record.operators))
            text = text.removesuffix("\n}") + f',\n  "operators": [{definitions}]\n}}'
        self._file(stem, ".json").write_text(text + "\n")
        shows_framework = record.is_observed and record.observer != "expected"
        self._judges[name] = "observed" if shows_framework else record.backend

    def _file(self, stem: str, ending: str) -> Path:
        """One of a case's files. A name that something else has taken gets a number."""
        files = self._files[stem]
        if ending not in files:
            names = (f"{stem}{f'+{n}' if n else ''}{ending}" for n in itertools.count())
            files[ending] = next(
                self._path / name for name in names if not os.path.lexists(self._path / name)
            )
        return files[ending]

    def _tensor(self, stem: str, key: str, value: Value, usual_dtype: str) -> dict[str, Any]:
        tensor: dict[str, Any] = {"shape": value.shape}
        if value.array is not None and value.array.size <= _MOST_INLINE_ELEMENTS:
            tensor["data"] = _plain(value.array.ravel().tolist())
        elif value.array is not None:
            path = self._file(stem, f".{key}.npy")
            tensor = {"file": path.name}
            np.save(path, np.ascontiguousarray(value.array))
        elif value.fill:
            tensor["fill"] = value.fill
        if value.dtype != usual_dtype:
            tensor["dtype"] = value.dtype
        if value.strides is not None:
            tensor["strides"] = value.strides
        if value.resolution:
            tensor["resolution"] = value.resolution
        return tensor

    def validate(self, name: str) -> None:
        """Removes a case that the operator's definition forbids, and raises Inexpressible with the
        program's reason. So the rules stay in one place."""
        stem = self._stems[name]
        command = [self._program, "validate", str(self._file(stem, ".json"))]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            self.remove(name)
            message = (done.stderr or done.stdout).partition("\n")[0]
            raise Inexpressible(message.rpartition(f'case "{name}": ')[2])

    def remove(self, name: str) -> None:
        if stem := self._stems.pop(name, None):
            self._judges.pop(name, None)
            for path in self._files.pop(stem, {}).values():
                path.unlink()

    def leave_out(self, function: str, reason: str, place: str) -> None:
        self._left_out[function, reason][place] += 1

    def count_unknown(self, function: str) -> None:
        self._unknown[function] += 1

    def summary(self) -> str:
        lines = ["Calls that no case can express:"] if self._left_out else []
        for (function, reason), places in sorted(self._left_out.items()):
            shown = list(places)[:_MOST_PLACES_SHOWN] + ["..."] * (len(places) > _MOST_PLACES_SHOWN)
            lines.append(f"  {function}: {reason} ({_counted(places.total(), 'call')}: {', '.join(shown)})")
        if self._unknown:
            counts = ", ".join(f"{function} ({count})" for function, count in sorted(self._unknown.items()))
            lines.append(f"Operators that opjudge does not have: {counts}")
        if not self._stems:
            return "\n".join([*lines, "No case was written."])
        backends = ",".join(sorted(set(self._judges.values())))
        folder = f"./{self._shown}" if str(self._shown).startswith("-") else str(self._shown)
        command = f"opjudge run {shell_word(folder)} --backend {backends}"
        return "\n".join([*lines, f"Wrote {_counted(self.case_count, 'case')}. To judge them: {command}"])
