#!/usr/bin/env python3
"""Judges simulated half-precision kernels, right and wrong: see docs/calibration.md. It needs PyTorch.

A bug is a trial only where its error is at least twice the plain right kernel's, overall or in some row.
Every kernel declares rounds_stages, as `observed` does by default. Exits with 1 if a right form is a finding,
or if fewer than 95% of the trials are.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from arithmetic import Results, by_autograd, rounded
from problems import DATA, EVERYWHERE, PROBLEMS, Form, Problem

HALVES = {"bf16": torch.bfloat16, "f16": torch.float16}


class Job(NamedTuple):
    problem: str
    dtype: str
    data: str
    seed: int
    with_bugs: bool
    program: str

    @property
    def name(self) -> str:
        return f"{self.problem}/{self.dtype}/{self.data}"


class Outcome(NamedTuple):
    job: Job
    form: str
    ratio: float  # of a bug's error to the plain kernel's; 0 for a right form
    share: float
    findings: list[str]


def draw(problem: Problem, data: str, half: Any) -> Results:
    inputs = {name: rounded(DATA[data](shape), half) for name, shape in problem.shapes.items()}
    if "target" in inputs:
        inputs["target"] = torch.randint(problem.shapes["x"][-1], problem.shapes["target"])
    return inputs


def error_ratio(got: Results, plain: Results, exact: Results, half: Any) -> float:
    """A right kernel's error counts as no less than that of one rounding, which it may miss by luck."""
    ratios = [0.0]
    for name, x in got.items():
        truth = torch.atleast_2d(exact[name])
        step = torch.finfo(half).eps * torch.exp2(
            truth.abs().clamp_min(torch.finfo(half).tiny).log2().floor()
        )
        error, usual = (x - truth).square().nan_to_num(np.inf), (plain[name] - truth).square()
        for dims in (None, -1) if truth.shape[-1] >= 32 else (None,):
            least = (step.square() / 12).mean(dims).maximum(1e-12 * truth.square().mean()).clamp_min(1e-14)
            ratios.append((error.mean(dims) / usual.mean(dims).maximum(least)).max().sqrt().item())
    return max(ratios)


def results_of(job: Job, inputs: Results) -> Iterator[tuple[str, float, Results]]:
    problem, half = PROBLEMS[job.problem], HALVES[job.dtype]

    def run(form: Form) -> Results:
        results = problem.family.kernel(inputs, half, *form.flags, **problem.attrs, **form.options)
        return {name: rounded(form.after(name, x.float(), half), half) for name, x in results.items()}

    plain = run(Form())
    yield "plain", 0, plain
    for name, form in problem.family.right.items():
        yield name, 0, run(form)
    exact = by_autograd(problem.exact, inputs, torch.float64) if job.with_bugs else {}
    for name, form in (problem.family.bugs | EVERYWHERE).items() if exact else ():
        results = run(form)
        if (ratio := error_ratio(results, plain, exact, half)) >= 2:
            yield name, ratio, results


def judge(job: Job) -> list[Outcome]:
    torch.set_num_threads(1)
    torch.manual_seed(job.seed)
    problem = PROBLEMS[job.problem]
    inputs = draw(problem, job.data, HALVES[job.dtype])
    with tempfile.TemporaryDirectory() as name:
        folder, numbers = Path(name), itertools.count()

        def saved(tensors: Results) -> dict[str, Any]:
            files = {name: f"{next(numbers)}.npy" for name in tensors}
            for name, x in tensors.items():
                np.save(folder / files[name], x.numpy())
            return {name: {"file": file} for name, file in files.items()}

        forms = {label: (ratio, saved(results)) for label, ratio, results in results_of(job, inputs)}
        case = {
            "name": "case",
            "op": problem.op,
            "dtype": job.dtype,
            "attrs": problem.attrs,
            "inputs": saved(inputs),
        }
        labels = {f"form{i}": label for i, label in enumerate(forms)}
        case["observed"] = {key: forms[label][1] for key, label in labels.items()}
        (folder / "case.json").write_text(json.dumps(case), encoding="utf-8")
        command = [
            job.program,
            "run",
            "case.json",
            "--backend",
            "observed",
            "--terse",
            "--jobs",
            "1",
            "--json",
            "report.json",
        ]
        if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode > 1:
            raise SystemExit(f"opjudge could not judge {job.name}")
        checks = json.loads((folder / "report.json").read_text(encoding="utf-8"))["checks"]
    found = {labels[check["backend"].removeprefix("observed:")]: check for check in checks}
    return [
        Outcome(
            job,
            label,
            forms[label][0],
            float(check["bound_share"]),
            [f["message"] for f in check.get("findings", [])],
        )
        for label, check in found.items()
    ]


def show_surprises(outcomes: list[Outcome]) -> None:
    for o in outcomes:
        if o.findings and not o.ratio:
            print(f"refused  {o.job.name} seed {o.job.seed} {o.form}: {o.share:.2f} {'; '.join(o.findings)}")
        if o.ratio and not o.findings:
            print(
                f"missed   {o.job.name} {o.form}: {o.ratio:.1f} times the error, {o.share:.2f} of the bound"
            )


def add_row(name: str, outcomes: list[Outcome]) -> bool:
    """Prints a row of the table, and tells whether it meets the goal."""
    right, trials = [o for o in outcomes if not o.ratio], [o for o in outcomes if o.ratio]
    forms = {(PROBLEMS[o.job.problem].op, o.form) for o in right}
    refused, found = (sum(bool(o.findings) for o in part) for part in (right, trials))
    print(f"| {name} | {len(forms)} | {len(right)} | {refused} | {len(trials)} | {found} |")
    return not refused and found >= 0.95 * len(trials)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*", default=["*"], help="globs for CALL/DTYPE/DATA")
    parser.add_argument("--seeds", type=int, default=1, help="for the right forms; the bugs get the first")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--opjudge", default="opjudge", help="the program")
    options = parser.parse_args()
    jobs = [
        Job(problem, dtype, data, seed, seed == 0, options.opjudge)
        for seed, problem, dtype, data in itertools.product(range(options.seeds), PROBLEMS, HALVES, DATA)
    ]
    jobs = [job for job in jobs if any(fnmatchcase(job.name, glob) for glob in options.only)]
    outcomes: list[Outcome] = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for part in pool.map(judge, jobs):
            show_surprises(part)
            outcomes += part
    print("\n| Call | Right forms | Their checks | Refused | Bugs | Found |\n" + "|---" * 6 + "|")
    for name in dict.fromkeys(job.problem for job in jobs):
        add_row(name, [o for o in outcomes if o.job.problem == name])
    raise SystemExit(not add_row("all", outcomes))


if __name__ == "__main__":
    main()
