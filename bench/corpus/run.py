#!/usr/bin/env python3
"""Judges simulated half-precision kernels, right and wrong: see docs/calibration.md. It needs PyTorch.

A bug is a trial only where its error is at least twice the plain right kernel's, overall or in some row.
It is clear where its error, overall or in its worst row, is twice that of every right form and of one
rounding. Every kernel declares rounds_stages, as `observed` does by default.
Exits with 1 if a right form is a finding, or if fewer than 95% of the trials are.
"""

import argparse
import functools
import itertools
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from random import Random

from judging import HALVES, Job, Outcome, judge
from problems import DATA, DRAWN, MORE_DATA, PROBLEMS, REGULAR_DATA

DRAWN_IN_A_RUN = 100


def fixed_jobs(seeds: range, fused: bool, regular: bool) -> list[Job]:
    return [
        Job(problem, dtype, data, seed, with_bugs=seed == 0 and not regular, fused=fused)
        for seed, problem, dtype, data in itertools.product(
            seeds, PROBLEMS, HALVES, REGULAR_DATA if regular else DATA
        )
    ]


def drawn_jobs(seeds: range) -> list[Job]:
    kinds = list(itertools.product(DRAWN, HALVES, DATA | MORE_DATA))
    return [Job(*Random(f"kind {seed}").choice(kinds), seed, drawn=True) for seed in seeds]


def show_surprises(outcomes: list[Outcome]) -> None:
    for o in outcomes:
        if o.findings and not o.ratios.plain:
            print(f"refused  {o.job.name} seed {o.job.seed} {o.form}: {o.share:.2f} {'; '.join(o.findings)}")
        if o.ratios.plain and not o.findings:
            times = f"{o.ratios.plain:.3g} and {o.ratios.coarsest:.3g} times the error"
            print(f"missed   {o.job.name} {o.form}: {times}, {o.share:.2f} of the bound")


def add_row(name: str, outcomes: list[Outcome]) -> bool:
    """Prints a row of the table, and tells whether it meets the goal."""
    right, trials = [o for o in outcomes if not o.ratios.plain], [o for o in outcomes if o.ratios.plain]
    clear = [o for o in trials if o.ratios.coarsest >= 2]
    refused, found, found_clear = (sum(bool(o.findings) for o in part) for part in (right, trials, clear))
    forms = len({(o.op, o.form) for o in right})
    cells = (
        name,
        forms,
        f"{refused} of {len(right)}",
        f"{found} of {len(trials)}",
        f"{found_clear} of {len(clear)}",
    )
    print("| " + " | ".join(map(str, cells)) + " |")
    return not refused and found >= 0.95 * len(trials)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*", default=["*"], help="globs for CALL/DTYPE/DATA")
    parser.add_argument("--seeds", type=int, default=1, help="how many; the bugs get only seed 0")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--drawn", action="store_true", help="one small call a seed, with right forms only")
    parser.add_argument("--regular", action="store_true", help="ramps, signs and such, with right forms only")
    parser.add_argument("--fused", action="store_true", help="declare rounds_stages only for attention")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--opjudge", default="opjudge", help="the program")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    jobs, size = (
        (drawn_jobs(seeds), DRAWN_IN_A_RUN)
        if options.drawn
        else (fixed_jobs(seeds, options.fused, options.regular), 1)
    )
    jobs = [job for job in jobs if any(fnmatchcase(job.name, glob) for glob in options.only)]
    runs = [jobs[first : first + size] for first in range(0, len(jobs), size)]
    outcomes: list[Outcome] = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for part in pool.map(functools.partial(judge, options.opjudge), runs):
            show_surprises(part)
            outcomes += part
    print("\n| Call or data | Right forms | Refused | Bugs found | Clear bugs found |\n" + "|---" * 5 + "|")
    for name in dict.fromkeys(job.problem for job in jobs):
        add_row(name, [o for o in outcomes if o.job.problem == name])
    for data in dict.fromkeys(job.data for job in jobs):
        add_row(data, [o for o in outcomes if o.job.data == data])
    raise SystemExit(not add_row("all", outcomes))


if __name__ == "__main__":
    main()
