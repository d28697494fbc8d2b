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
from arithmetic import Results, Tensor, by_autograd, rounded
from problems import DATA, DRAWN, EVERYWHERE, MORE_DATA, PROBLEMS, REGULAR_DATA, Form, Problem, attention_of

Squares = dict[tuple[str, int | None], Tensor]
HALVES = {"bf16": torch.bfloat16, "f16": torch.float16}


class Job(NamedTuple):
    problem: str
    dtype: str
    data: str
    seed: int
    drawn: bool = False
    with_bugs: bool = False
    fused: bool = False  # only the plain kernel and the bugs, which declare no more than it needs
    head: Results | None = None  # the inputs of a causal attention, in place of drawn ones

    @property
    def name(self) -> str:
        return f"{self.problem}/{self.dtype}/{self.data}"

    def call(self) -> Problem:
        if self.head:
            return attention_of(list(self.head["q"].shape), list(self.head["k"].shape), True)
        return DRAWN[self.problem](Random(self.seed)) if self.drawn else PROBLEMS[self.problem]


class Ratios(NamedTuple):
    """Of a bug's error to the plain kernel's, and to the coarsest right one's. 0 for a right form."""

    plain: float
    coarsest: float


class Outcome(NamedTuple):
    job: Job
    op: str
    form: str
    ratios: Ratios
    share: float
    findings: list[str]


def draw(job: Job, problem: Problem) -> Results:
    if job.head:
        return {name: rounded(x, HALVES[job.dtype]) for name, x in job.head.items()}
    torch.manual_seed(job.seed)
    fill = (DATA | MORE_DATA | REGULAR_DATA)[job.data]
    inputs = {name: rounded(fill(shape), HALVES[job.dtype]) for name, shape in problem.shapes.items()}
    if "target" in inputs:
        inputs["target"] = torch.randint(problem.shapes["x"][-1], problem.shapes["target"])
    return inputs


def mean_squares(results: Results, exact: Results) -> Squares:
    """Of each result's error, as a whole and in each row."""
    squares = {
        name: torch.atleast_2d(x - exact[name]).square().nan_to_num(np.inf) for name, x in results.items()
    }
    return {(name, dim): x.mean(dim) for name, x in squares.items() for dim in (None, -1)}


def rounded_once(x: Tensor, half: Any) -> Tensor:
    """Off by the deviation of one rounding, in every element."""
    step = torch.finfo(half).eps * torch.exp2(x.abs().clamp_min(torch.finfo(half).tiny).log2().floor())
    return x + step / 12**0.5


def times_the_error(wrong: Squares, right: list[Squares]) -> float:
    """The most that a kernel's error is of the largest of these others', overall or in some row."""
    ratios = (wrong[key] / torch.stack([errors[key] for errors in right]).amax(0) for key in wrong)
    return float(max(ratio.nan_to_num(0, np.inf).max().sqrt() for ratio in ratios))


def of_worst_rows(squares: Squares) -> Squares:
    return {key: x.max() for key, x in squares.items()}


def results_of(job: Job, problem: Problem, inputs: Results) -> Iterator[tuple[str, Ratios, Results]]:
    half = HALVES[job.dtype]

    def run(form: Form) -> Results:
        results = problem.family.kernel(inputs, half, *form.flags, **problem.attrs, **form.options)
        return {name: rounded(form.after(name, x.float(), half), half) for name, x in results.items()}

    right = []
    for name, form in ({"plain": Form()} | ({} if job.fused else problem.family.right)).items():
        results = run(form)
        # A decomposed norm overflows in f16 where the variance is small, and is then no right kernel.
        if name == "plain" or all(x.isfinite().all() for x in results.values()):
            right.append(results)
            yield name, Ratios(0, 0), results
    if not job.with_bugs:
        return
    exact = by_autograd(problem.exact, inputs, torch.float64)
    right.append({name: rounded_once(exact[name], half) for name in right[0]})
    usual = [mean_squares(results, exact) for results in right]
    for name, form in (problem.family.bugs | EVERYWHERE).items():
        results = run(form)
        errors = mean_squares(results, exact)
        coarsest = times_the_error(of_worst_rows(errors), list(map(of_worst_rows, usual)))
        ratios = Ratios(times_the_error(errors, usual[:1]), coarsest)
        if ratios.plain >= 2:
            yield name, ratios, results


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
        inputs, observed, staged = draw(job, problem), {}, problem.op == "attention" or not job.fused
        for i, (form, ratios, results) in enumerate(results_of(job, problem, inputs)):
            observed[f"form{i}"] = saved(results) | {"arithmetic": ["rounds_stages"] if staged else []}
            expected[f"{number}@observed:form{i}"] = Outcome(job, problem.op, form, ratios, 0, [])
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
