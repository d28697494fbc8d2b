"""`opjudge check`: a problem file, and perhaps a solution. The program has already checked the usage."""

from __future__ import annotations

import argparse
import ast
import copy
import sys
import types
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from opjudge import abi
from opjudge.call import Failure
from opjudge.checking.judging import judge
from opjudge.checking.places import Deferred
from opjudge.errors import CheckError, Untraceable
from opjudge.libraries.torch_library import DTYPES
from opjudge.options import Options
from opjudge.result import Result
from opjudge.server import explain
from opjudge.terminal import say

_REPORTS = ("json", "junit", "html")


def _resize(tree: ast.Module, sizes: Mapping[str, Any]) -> set[str]:
    """Follows each top-level assignment to one of the names with another, so derived sizes change too."""
    body, found = [], set()
    for statement in tree.body:
        nodes = ast.walk(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else ()
        names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)} & set(sizes)
        body += [statement, *(ast.parse(f"{name} = {sizes[name]!r}").body[0] for name in names)]
        found |= names
    tree.body = body
    return found


def load(path: Path, wanted: list[str], sizes: Mapping[str, Any], *, strict: bool = True) -> types.ModuleType:
    """As a module that stays imported: Triton looks a function's module up by name."""
    tree = ast.parse(path.read_bytes(), path)
    if (missing := set(sizes) - _resize(tree, sizes)) and strict:
        raise Failure(f"--size: {path} does not assign {', '.join(sorted(missing))} at its top level")
    module = sys.modules[f"opjudge_{wanted[0]}"] = types.ModuleType(f"opjudge_{wanted[0]}")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))
    exec(compile(tree, path, "exec"), vars(module))
    for name in wanted:
        if not callable(getattr(module, name, None)):
            raise Failure(f"{path} does not define {name}")
    return module


def _placed(tensor: torch.Tensor, o: argparse.Namespace) -> torch.Tensor:
    if not tensor.is_floating_point() or tensor.itemsize == 1:
        return tensor.to(o.device)
    return tensor.detach().to(o.device, DTYPES.get(o.dtype)).requires_grad_(o.backward)


def _build(kind: Any, init: list[Any], o: argparse.Namespace) -> Any:
    torch.manual_seed(o.seed)
    model = kind(*copy.deepcopy(init)).to(o.device, DTYPES.get(o.dtype))
    return model.eval() if o.eval else model


def _build_solution(init: list[Any], o: argparse.Namespace) -> Any:
    name = "ModelNew" if o.solution else "Model"
    return _build(getattr(load(o.solution or o.problem, [name], o.size, strict=False), name), init, o)


def _size(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        raise Failure(
            f"--size is {text!r}, expected a name and a Python value, such as batch_size=4"
        ) from None


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("problem", type=Path)
    parser.add_argument("solution", type=Path, nargs="?")
    for name in ("backward", "eval"):
        parser.add_argument(f"--{name}", action="store_true")
    for name in ("probes", "arithmetic", "overwrites", "fixed", "size"):
        parser.add_argument(f"--{name}", action="append", default=[])
    for name in ("device", "dtype", "save", *_REPORTS):
        parser.add_argument(f"--{name}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=Options.timeout)
    o = parser.parse_args(words)
    if o.dtype not in (None, *abi.FLOATING):
        raise Failure(f"--dtype is {o.dtype!r}, expected one of {', '.join(abi.FLOATING)}")
    o.size, o.device = dict(map(_size, o.size)), o.device or ("cuda" if torch.cuda.is_available() else "cpu")
    return o


def set_up(o: argparse.Namespace) -> tuple[Any, list[Any], tuple[Any, ...]]:
    """The problem's model, the arguments that built it, and those of its call."""
    problem = load(o.problem, ["Model", "get_inputs", "get_init_inputs"], o.size)
    torch.manual_seed(o.seed)
    init = list(problem.get_init_inputs())
    torch.manual_seed(o.seed)
    args = pytree.tree_map_only(torch.Tensor, partial(_placed, o=o), tuple(problem.get_inputs()))
    return _build(problem.Model, init, o), init, args


def _check(o: argparse.Namespace) -> Result:
    options = Options(
        probes=o.probes or "all",
        isolate=True,
        arithmetic=o.arithmetic,
        overwrites=[int(item) if item.isdigit() else item for item in o.overwrites],
        fixed=[int(item) if item.isdigit() else item for item in o.fixed],
        save=o.save or True,
        backward=o.backward,
        seed=o.seed,
        timeout=o.timeout,
    )
    model, init, args = set_up(o)
    try:
        return judge(Deferred(partial(_build_solution, init, o)), model, args, options)
    except Untraceable as error:
        if "random" in str(error) and not o.eval:
            raise Untraceable(f"{error}. --eval turns dropout off") from None
        raise


def main(words: list[str]) -> int:
    try:
        o = parse(words)
        result = _check(o)
        say(str(result))
        for form in _REPORTS:
            if path := getattr(o, form):
                Path(path).write_text(result.report(form), encoding="utf-8")
    except (Exception, SystemExit) as error:
        say(f"opjudge: {error if isinstance(error, CheckError) else explain(error)}", sys.stderr)
        return 2
    return {"pass": 0, "unsupported": 2}.get(result.verdict, 1)
