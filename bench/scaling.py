#!/usr/bin/env python3
"""Shows that time and memory grow linearly with the number of checks and of inline values.

Each workload runs at two sizes, the second ten times the first. The exit status is 1 where its CPU
time or its peak memory grows more than fifteenfold.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TextIO

GROWTH, MOST_GROWTH = 10, 15
RUN = ["run", "--backend", "cpu/default", "--probes", "none", "--jobs", "1"]
REPORTS = ["--json", "report.json", "--junit", "report.xml", "--html", "report.html"]


def write_matrix(file: TextIO, checks: int) -> None:
    case = {"op": "leaky_relu", "inputs": {"x": {"shape": ["N"]}}}
    matrix = {"N": list(range(1, 101)), "negative_slope": [slope / 1024 for slope in range(checks // 100)]}
    json.dump({**case, "matrix": matrix}, file)


def write_cases(file: TextIO, checks: int) -> None:
    file.write("[")
    for number in range(checks):
        case = {"name": f"case {number}", "op": "relu", "inputs": {"x": {"shape": [1 + number % 100]}}}
        file.write("," * (number > 0) + json.dumps(case))
    file.write("]")


def write_values(file: TextIO, values: int) -> None:
    generator = random.Random(0)
    file.write('{"op": "relu", "inputs": {"x": {"data": [')
    for row in range(values // 1000):
        file.write("," * (row > 0) + json.dumps([round(generator.uniform(-1, 1), 7) for _ in range(1000)]))
    file.write("]}}}")


class Workload(NamedTuple):
    title: str
    write: Callable[[TextIO, int], None]  # piece by piece: a child's peak memory starts at its parent's
    size: int
    command: list[str]


WORKLOADS = [
    Workload("`validate`, combinations of one matrix", write_matrix, 10_000, ["validate"]),
    Workload("`run` with three reports, checks of one matrix", write_matrix, 10_000, RUN + REPORTS),
    Workload("`run` with three reports, separate cases", write_cases, 10_000, RUN + REPORTS),
    Workload("`run`, inline values", write_values, 400_000, RUN),
]


def measure(program: Path, workload: Workload, size: int) -> tuple[float, float]:
    """CPU seconds of the program and its workers, and the largest resident size among them, in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder) / "cases.json", "w", encoding="utf-8") as file:
            workload.write(file, size)
        with subprocess.Popen(
            [program, *workload.command, "cases.json"], cwd=folder, stdout=subprocess.DEVNULL
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{workload.title}: opjudge ended with status {os.waitstatus_to_exitcode(status)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", type=Path, default=Path(__file__).parents[1] / "build/opjudge")
    program = parser.parse_args().program.resolve()
    print("| Workload | Size | CPU seconds | Peak MiB |\n|---|---|---|---|")
    growths = []
    for workload in WORKLOADS:
        small, large = (measure(program, workload, workload.size * factor) for factor in (1, GROWTH))
        print(
            f"| {workload.title} | {workload.size:,} to {workload.size * GROWTH:,} "
            f"| {small[0]:.2f} to {large[0]:.2f} | {small[1]:.0f} to {large[1]:.0f} |",
            flush=True,
        )
        growths += [large[0] / small[0], large[1] / small[1]]
    print(f"\nThe steepest growth is {max(growths):.1f}-fold, for {GROWTH} times the size.")
    return int(max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
