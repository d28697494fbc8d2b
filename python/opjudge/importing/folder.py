"""Writes cases into a folder, a file for each, and asks the program about them."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from opjudge.abi import FLOATING
from opjudge.call import Failure
from opjudge.importing.cases import Case, Value
from opjudge.importing.tensors import Array, Inexpressible, in_numpy_type

_MOST_INLINE_ELEMENTS = 32
_LONGEST_STEM = 100  # of a tensor's file, before the tensor's name
_FINDING = 1


def _plain(value: Any) -> Any:
    """As a case file spells it."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _render(value: Any, indent: str = "") -> str:
    """JSON with a line for each tensor and each step."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    is_line = (
        indent and isinstance(value, dict) and not isinstance(value.get("op", value.get("shape", {})), dict)
    )
    if is_line or not any(isinstance(member, dict) for member in members):
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, list):
        return "[" + ",".join(f"\n{inner}{_render(item, inner)}" for item in value) + f"\n{indent}]"
    lines = (f"\n{inner}{json.dumps(key)}: {_render(item, inner)}" for key, item in value.items())
    return "{" + ",".join(lines) + f"\n{indent}}}"


@dataclass
class Source:
    """What all cases of a model share."""

    origin: str
    opset: int
    observer: str = ""
    arithmetic: tuple[str, ...] = ()


@dataclass
class Written:
    name: str
    backend: str  # the one that judges ONNX Runtime on it
    files: list[Path] = field(default_factory=list)  # that it added, the case file last


class CaseFolder:
    def __init__(self, path: Path, program: str) -> None:
        if any(path.glob("*.json")):
            raise Failure(f"{path} already holds cases; remove it, or name another folder with --out")
        self.path = path
        self.cases: list[Written] = []
        self._program = program
        self._numbers: Counter[str] = Counter()
        self._tensor_files: dict[tuple[Any, ...], Path] = {}  # by contents: a weight serves several cases

    def new_file(self, name: str, ending: str) -> Path:
        """A name that something else has taken gets a number."""
        self.path.mkdir(parents=True, exist_ok=True)
        stem = name.replace("/", ".")[-_LONGEST_STEM:].lstrip(".")
        paths = (self.path / f"{stem}{f'+{n}' if n else ''}{ending}" for n in itertools.count())
        return next(path for path in paths if not os.path.lexists(path))

    def _save(self, written: Written, key: str, array: Array) -> Path:
        array = np.ascontiguousarray(array)
        contents = array.dtype, array.shape, hashlib.sha256(array.data).digest()
        if contents not in self._tensor_files:
            self._tensor_files[contents] = path = self.new_file(written.name, f".{key}.npy")
            written.files.append(path)
            np.save(path, array)
        return self._tensor_files[contents]

    def _tensor(self, written: Written, key: str, value: Value, usual_dtype: str | None) -> dict[str, Any]:
        tensor: dict[str, Any] = {"shape": value.shape}
        if value.array is not None and value.array.size <= _MOST_INLINE_ELEMENTS and _fits_json(value.array):
            tensor["data"] = in_numpy_type(value.array).ravel().tolist()
        elif value.array is not None:
            tensor["file"] = self._save(written, key, in_numpy_type(value.array)).name
        if value.dtype != usual_dtype:
            tensor["dtype"] = value.dtype
        if value.resolution:
            tensor["resolution"] = value.resolution
        return tensor

    def write(self, source: Source, title: str, note: str, case: Case) -> Written:
        """Raises Inexpressible, with the program's reason, for a case that it refuses. So the operators'
        rules stay in one place."""
        name = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', source.origin)}/{title}"
        self._numbers[name] += 1
        shows_runtime = case.results and source.observer != "expected"
        written = Written(f"{name}-{self._numbers[name]}", "observed" if shows_runtime else "onnxruntime:cpu")
        tensors = [*case.inputs.values(), *case.results.values()]
        dtype = next((t.dtype for t in tensors if t.dtype in FLOATING), "f32")
        text: dict[str, Any] = {"name": written.name, "note": note, "op": case.op, "dtype": dtype}
        text |= {"opset": source.opset or None, "attrs": case.attrs}
        text["inputs"] = {key: self._tensor(written, key, t, dtype) for key, t in case.inputs.items()}
        if case.results:
            observed: dict[str, Any] = {"arithmetic": source.arithmetic} if source.arithmetic else {}
            observed |= {key: self._tensor(written, key, t, None) for key, t in case.results.items()}
            text["observed"] = {source.observer: observed}
        if case.definition:
            text |= {"grads": [], "operators": [case.definition]}
        written.files.append(self.new_file(written.name, ".json"))
        written.files[-1].write_text(_render(_plain(text)) + "\n")
        self.cases.append(written)
        if (done := self._ask("validate", written)).returncode:
            self.take_back()
            raise Inexpressible(_reason(done, written))
        return written

    def take_back(self) -> None:
        """Removes the last case. No other one can have come to need its files."""
        written = self.cases.pop()
        self._numbers[written.name.rpartition("-")[0]] -= 1
        self._tensor_files = {key: p for key, p in self._tensor_files.items() if p not in written.files}
        for path in written.files:
            path.unlink()

    def shows_finding(self, written: Written) -> bool:
        """For the last case. One that cannot be judged is removed."""
        done = self._ask("run", written, "--backend", "observed")
        if done.returncode not in (0, _FINDING):
            self.take_back()
            raise Inexpressible(_reason(done, written))
        return done.returncode == _FINDING

    def _ask(self, command: str, written: Written, *options: str) -> subprocess.CompletedProcess[str]:
        words = [self._program, command, *options, str(written.files[-1].absolute())]
        return subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)


def _fits_json(array: Array) -> bool:
    return array.dtype != np.int64 or bool((abs(array.astype(np.float64)) < 2**53).all())


def _reason(done: subprocess.CompletedProcess[str], written: Written) -> str:
    """Without its places in a file that may be gone."""
    message = (done.stderr or done.stdout).partition("\n")[0].rpartition(f'case "{written.name}": ')[2]
    message = re.sub(r"^.*\.json:\d+:\d+: ", "", message) if "step " not in message else message
    return re.sub(r'step ".*" \((\w+)\) at .*:\d+:\d+: ', r"\1: ", message).removeprefix("opjudge: ")
