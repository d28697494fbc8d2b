#!/usr/bin/env python3
"""Judges PyTorch's right and wrong forms of defined operators as observed results, and prints a table.

The exit status is 1 if a right form is refused, or a wrong one is not a mismatch.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from forms import FORMS, TOO_LARGE, Form, Results, Sizes

SIZES = {
    "small": Sizes(rows=8, width=256, hidden=512, vocabulary=500, keys=96, depth=32),
    "model": Sizes(rows=8, width=4096, hidden=8192, vocabulary=8192, keys=1024, depth=128),
}
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
EAGER, F32_INSIDE = "eager", "f32 inside"


def results_of(form: Form, way: str, inputs: Results, dtype: torch.dtype, judged: set[str]) -> Results:
    """With the gradients. The upstream gradients are added to `inputs` by the first call."""
    leaves = {name: x.clone().requires_grad_() for name, x in inputs.items() if name in judged}
    given = {name: leaves.get(name, x) for name, x in inputs.items() if not name.startswith("grad.")}
    if way != EAGER and way not in form.others:
        given = {name: x.float() if x.is_floating_point() else x for name, x in given.items()}
    results = form.compute("" if way in (EAGER, F32_INSIDE, TOO_LARGE) else way, **given)
    if way == TOO_LARGE:
        first = next(iter(results))
        results[first] = results[first] + 0.03 * results[first].detach()
    results = {
        name: y.to(dtype) if y.is_floating_point() and name not in form.wide else y
        for name, y in results.items()
    }
    if not leaves:
        return results
    floating = {name: y for name, y in results.items() if y.is_floating_point()}
    for name, y in floating.items():
        inputs.setdefault(f"grad.{name}", torch.randn_like(y))
    tracked = {name: y for name, y in floating.items() if y.requires_grad}
    torch.autograd.backward(list(tracked.values()), [inputs[f"grad.{name}"] for name in tracked])
    return results | {f"grad.{name}": x.grad for name, x in leaves.items()}


def saved(folder: Path, prefix: str, tensors: Results) -> dict[str, Any]:
    for name, x in tensors.items():
        np.save(
            folder / f"{prefix}{name}.npy",
            (x.float() if x.dtype == torch.bfloat16 else x).detach().cpu().numpy(),
        )
    return {name: {"file": f"{prefix}{name}.npy"} for name in tensors}


def case_of(name: str, dtype: str, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    form = FORMS[name]
    torch.manual_seed(options.seed)
    sizes = SIZES[options.sizes]
    inputs = form.inputs(dataclasses.replace(sizes, hidden=options.hidden or sizes.hidden))
    inputs = {
        key: (x.abs() if options.positive else x).to(DTYPES[dtype]) if x.is_floating_point() else x
        for key, x in inputs.items()
    }
    floating = {key for key, x in inputs.items() if x.is_floating_point()}
    judged = set() if options.forward else floating - set(form.fixed)
    observed = {}
    for number, way in enumerate(
        [EAGER, F32_INSIDE, *form.others, *([] if options.right else [TOO_LARGE, *form.bugs])]
    ):
        results = results_of(form, way, inputs, DTYPES[dtype], judged)
        observed[way] = saved(folder, f"{number}-", results) | {"arithmetic": options.arithmetic}
    return {
        "name": name,
        "op": name,
        "dtype": dtype,
        "attrs": form.attrs,
        "inputs": saved(folder, "", inputs),
        "observed": observed,
    }


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def checks_of(name: str, dtype: str, options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as temporary:
        case, report = Path(temporary, "case.json"), Path(temporary, "report.json")
        case.write_text(json.dumps(case_of(name, dtype, options, case.parent)))
        words: list[str | Path] = [
            case,
            "--define",
            Path(__file__).with_name("spelled.json"),
            "--json",
            report,
            "--terse",
        ]
        words += ["--dump", case.with_name("dump")] if options.bounds else []
        done = subprocess.run([options.opjudge, "run", *words], capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stderr)
        for check in json.loads(report.read_text())["checks"]:
            if check["backend"].startswith("observed:"):
                yield check["backend"].removeprefix("observed:"), check
        for path in sorted(Path(temporary).glob("dump/*too_large*/*.radius.npy")):
            expected = np.load(path.with_name(path.name.replace("radius", "expected")))
            share = np.median(np.load(path)) / np.sqrt(np.mean(np.square(expected)))
            print_row(
                name, dtype, f"median bound on {path.name.split('.radius')[0]}", f"{share:.2%} of its RMS"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FORMS), help="default: all")
    parser.add_argument("--opjudge", default="opjudge")
    parser.add_argument("--sizes", choices=SIZES, default="model")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=["bf16", "f32"])
    parser.add_argument("--arithmetic", nargs="*", default=["rounds_stages"], help="what the results declare")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--positive", action="store_true", help="take the inputs' magnitudes")
    parser.add_argument("--right", action="store_true", help="leave the wrong forms out")
    parser.add_argument("--device", default="cpu", help="where PyTorch computes")
    parser.add_argument("--hidden", type=int, help="in place of the sizes' own")
    parser.add_argument("--forward", action="store_true", help="leave the gradients out")
    parser.add_argument("--bounds", action="store_true", help="also print the first result's median bound")
    options = parser.parse_args()
    torch.set_default_device(options.device)
    surprises = 0
    print("| Definition | Dtype | Form | Verdict | Bound used | Wrong results |\n|---|---|---|---|---|---|")
    for name in options.names:
        for dtype in options.dtypes:
            for way, check in checks_of(name, dtype, options):
                expected = "pass" if way in (EAGER, F32_INSIDE, *FORMS[name].others) else "mismatch"
                verdict = "weak" if check.get("weak") else check["verdict"]
                surprises += verdict != expected
                wrong = ", ".join(finding["tensor"] for finding in check.get("findings", []))
                mark = "" if verdict == expected else " (!)"
                print_row(name, dtype, way, verdict + mark, f"{float(check['bound_share']):.2f}", wrong)
    sys.exit(surprises > 0)


if __name__ == "__main__":
    main()
