"""The command `import`. The program has already checked its usage."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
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


def _write_model(nodes: Nodes, expected: dict[str, Array]) -> None:
    positions = nodes.joinable()
    results = [tensor.name for tensor in nodes.results_of(positions)]
    if results and len(positions) > 1:
        nodes.write_joined(positions, {name: expected[name] for name in results if name in expected}, "model")


def _import_described(model: Model, expected: dict[str, Array], folder: CaseFolder, account: Account) -> None:
    walk_through(model, None, expected)
    nodes = Nodes(model, Source(model.origin, model.opset, "expected" if expected else ""), folder)
    nodes.write_each(account)
    _write_model(nodes, expected)


def _import_run(model: Model, folder: CaseFolder, account: Account) -> None:
    from opjudge.frameworks.onnxruntime_adapter import CPU_ARITHMETIC
    from opjudge.importing.fusions import judge_model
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
        results = nodes.results_of(positions := nodes.joinable())
        if not all(tensor.is_recorded for tensor in results):
            _write_model(nodes, {})
        elif results and len(positions) > 1:
            judge_model(nodes, positions, runtime, account)


def _import(path: Path, options: argparse.Namespace, folder: CaseFolder, account: Account) -> None:
    sizes, model = inputs.parse_sizes(options.size), Model(path)
    expected = inputs.read_test_data(model)
    if assumed := sorted(inputs.fix_sizes(model, sizes) - sizes.keys()):
        say(f"{path}: taking 1 for {', '.join(assumed)}; set a size with --size NAME=NUMBER")
    try:
        if options.tensors:
            _import_run(model, folder, account)
        else:
            _import_described(model, expected or {}, folder, account)
    except Inexpressible as error:
        say(f"opjudge: {path}: its nodes cannot be judged together: {error}", file=sys.stderr)
        account.is_incomplete = True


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
    except (Failure, OSError) as error:
        say(f"opjudge: {error}", file=sys.stderr)
        return _USAGE_ERROR
    say("\n".join([*account.lines(), _last_line(folder)]))
    if account.is_incomplete or not folder.cases:
        return _USAGE_ERROR
    return _FINDING if account.has_lost_finding else 0
