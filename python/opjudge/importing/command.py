"""The command `import`. The program has already checked its usage."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from opjudge.call import Failure
from opjudge.importing import inputs
from opjudge.importing.account import Account, counted
from opjudge.importing.folder import CaseFolder, Source
from opjudge.importing.model import Model, find_models
from opjudge.importing.nodes import Nodes
from opjudge.importing.tensors import Array, Inexpressible
from opjudge.importing.walk import walk_through
from opjudge.terminal import say, shell_word

_FINDING, _USAGE_ERROR = 1, 2


def _in_parts(nodes: Nodes, positions: list[int], write: Callable[[list[int]], object]) -> None:
    """In halves where the whole is too much, for a definition or for the memory."""
    if len(positions) < 2 or not nodes.results_of(positions):
        return
    try:
        write(positions)
    except Inexpressible as error:
        say(f"{nodes.model.path}: taking {len(positions)} nodes in two halves: {error}")
        for half in (positions[: len(positions) // 2], positions[len(positions) // 2 :]):
            _in_parts(nodes, half, write)


def _import_described(model: Model, expected: dict[str, Array], folder: CaseFolder, account: Account) -> None:
    def write(positions: list[int]) -> None:
        arrays = {t.name: expected[t.name] for t in nodes.results_of(positions) if t.name in expected}
        nodes.write_joined(positions, arrays, "model")

    walk_through(model, None, expected)
    nodes = Nodes(model, Source(model.origin, model.opset, "expected" if expected else ""), folder)
    nodes.write_each(account)
    _in_parts(nodes, nodes.joinable(), write)


def _import_run(model: Model, folder: CaseFolder, account: Account) -> None:
    from opjudge.frameworks.onnxruntime_adapter import CPU_ARITHMETIC
    from opjudge.importing.fusions import Judge
    from opjudge.importing.runtime import Refused, Runtime  # nothing else needs ONNX Runtime

    def run(positions: Sequence[int], outputs: Sequence[str]) -> dict[str, Any]:
        try:
            return runtime.run(positions, outputs)
        except Refused as error:
            say(
                f"opjudge: {model.path}: ONNX Runtime cannot run {nodes.describe(positions)}: {error}",
                file=sys.stderr,
            )
            account.is_incomplete = True
            return {}

    nodes = Nodes(model, Source(model.origin, model.opset, "onnxruntime", CPU_ARITHMETIC), folder)
    inputs.draw_inputs(model)
    with closing(Runtime(model)) as runtime:
        walk_through(model, run, {})
        nodes.write_each(account)
        have_run = [
            p for p in nodes.joinable() if all(model.tensors[n].is_recorded for n in model.written_by([p]))
        ]
        _in_parts(nodes, have_run, Judge(nodes, runtime, account).judge_model)


def _import(path: Path, options: argparse.Namespace, folder: CaseFolder, account: Account) -> None:
    sizes, model = inputs.parse_sizes(options.size), Model(path)
    expected = inputs.read_test_data(model)
    if assumed := sorted(inputs.fix_sizes(model, sizes) - sizes.keys()):
        say(f"{path}: taking 1 for {', '.join(assumed)}; set a size with --size NAME=NUMBER")
    if options.tensors:
        _import_run(model, folder, account)
    else:
        _import_described(model, expected or {}, folder, account)


def _last_line(folder: CaseFolder) -> str:
    if not folder.cases:
        return "No case was written."
    backends = ",".join(sorted({case.backend for case in folder.cases}))
    path = f"./{folder.path}" if str(folder.path).startswith("-") else str(folder.path)
    command = f"opjudge run {shell_word(path)} --backend {backends}"
    return f"Wrote {counted(len(folder.cases), 'case')}. To judge them: {command}"


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("program")
    parser.add_argument("--out", type=Path, default=Path("imported"))
    parser.add_argument("--tensors", action="store_true")
    parser.add_argument("--size", action="append", default=[])
    end = words.index("--")
    options, account = parser.parse_args(words[:end]), Account()
    try:
        folder = CaseFolder(options.out, options.program)
        for path in [found for word in words[end + 1 :] for found in find_models(Path(word))]:
            _import(path, options, folder, account)
    except (Failure, MemoryError, OSError) as error:
        say(f"opjudge: {error}", file=sys.stderr)
        return _USAGE_ERROR
    say("\n".join([*account.lines(), _last_line(folder)]))
    if account.is_incomplete or not folder.cases:
        return _USAGE_ERROR
    return _FINDING if account.has_lost_finding else 0
