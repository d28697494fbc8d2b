"""Draws a call's data, runs its kernels, and has `opjudge run` judge their results."""

import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from arithmetic import Results, by_autograd, rounded
from problems import DATA, DRAWN, EVERYWHERE, MORE_DATA, PROBLEMS, Form, Problem

HALVES = {"bf16": torch.bfloat16, "f16": torch.float16}


class Job(NamedTuple):
    problem: str
    dtype: str
    data: str
    seed: int
    drawn: bool = False
    with_bugs: bool = False

    @property
    def name(self) -> str:
        return f"{self.problem}/{self.dtype}/{self.data}"

    def call(self) -> Problem:
        return DRAWN[self.problem](Random(self.seed)) if self.drawn else PROBLEMS[self.problem]


class Outcome(NamedTuple):
    job: Job
    op: str
    form: str
    ratio: float  # of a bug's error to the plain kernel's; 0 for a right form
    share: float
    findings: list[str]


def draw(job: Job, problem: Problem) -> Results:
    torch.manual_seed(job.seed)
    fill = (DATA | MORE_DATA)[job.data]
    inputs = {name: rounded(fill(shape), HALVES[job.dtype]) for name, shape in problem.shapes.items()}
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


def results_of(job: Job, problem: Problem, inputs: Results) -> Iterator[tuple[str, float, Results]]:
    half = HALVES[job.dtype]

    def run(form: Form) -> Results:
        results = problem.family.kernel(inputs, half, *form.flags, **problem.attrs, **form.options)
        return {name: rounded(form.after(name, x.float(), half), half) for name, x in results.items()}

    plain = run(Form())
    yield "plain", 0, plain
    for name, form in problem.family.right.items():
        results = run(form)
        # A decomposed norm overflows in f16 where the variance is small, and is then no right kernel.
        if all(x.isfinite().all() for x in results.values()):
            yield name, 0, results
    exact = by_autograd(problem.exact, inputs, torch.float64) if job.with_bugs else {}
    for name, form in (problem.family.bugs | EVERYWHERE).items() if exact else ():
        results = run(form)
        if (ratio := error_ratio(results, plain, exact, half)) >= 2:
            yield name, ratio, results


def write_cases(jobs: list[Job], folder: Path) -> dict[str, Outcome]:
    """Writes cases.json, and returns each check's outcome by its id, still without a verdict."""
    numbers, cases, expected = itertools.count(), [], {}

    def saved(tensors: Results) -> dict[str, Any]:
        files = {name: f"{next(numbers)}.npy" for name in tensors}
        for name, x in tensors.items():
            np.save(folder / files[name], x.numpy())
        return {name: {"file": file} for name, file in files.items()}

    for number, job in enumerate(jobs):
        problem = job.call()
        inputs, observed = draw(job, problem), {}
        for i, (form, ratio, results) in enumerate(results_of(job, problem, inputs)):
            observed[f"form{i}"] = saved(results)
            expected[f"{number}@observed:form{i}"] = Outcome(job, problem.op, form, ratio, 0, [])
        call = {"name": str(number), "op": problem.op, "dtype": job.dtype, "attrs": problem.attrs}
        cases.append(call | {"inputs": saved(inputs), "observed": observed})
    (folder / "cases.json").write_text(json.dumps(cases), encoding="utf-8")
    return expected


def judge(program: str, jobs: list[Job]) -> list[Outcome]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = write_cases(jobs, folder)
        options = ["--backend", "observed", "--terse", "--jobs", "1", "--json", "report.json"]
        command = [program, "run", "cases.json", *options]
        if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode > 1:
            raise SystemExit(f"opjudge could not judge {jobs[0].name}")
        checks = json.loads((folder / "report.json").read_text(encoding="utf-8"))["checks"]
    return [
        expected[check["id"]]._replace(
            share=float(check["bound_share"]), findings=[f["message"] for f in check.get("findings", [])]
        )
        for check in checks
    ]
