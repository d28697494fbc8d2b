#!/usr/bin/env python3
"""Measures the harness against bench/baseline.py, and prints a table. The interpreter needs PyTorch."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

BENCH = Path(__file__).resolve().parent
Shapes = tuple[list[int], list[int]]
SMALL: Shapes = ([2, 3, 8, 8], [2, 5, 7, 2])
IMAGE: Shapes = ([10, 3, 256, 256], [10, 256, 256, 2])


def wall_seconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def peak_megabytes(command: list[str]) -> float:
    """The peaks of the process and its children, added up. rusage would count this interpreter's too."""
    peaks: dict[str, int] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in [str(process.pid), *children]:
                    peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
            except (OSError, IndexError):
                pass  # it has just ended
    return sum(peaks.values()) * 1024 / 1e6


def baseline(device: str, count: int, shapes: Shapes) -> list[str]:
    words = (",".join(map(str, shape)) for shape in shapes)
    return [sys.executable, str(BENCH / "baseline.py"), device, str(count), *words]


def baseline_seconds(device: str, count: int, shapes: Shapes) -> float:
    return float(subprocess.check_output(baseline(device, count, shapes))) / count


class Harness:
    def __init__(self, program: str, folder: Path, repeats: int) -> None:
        self.program, self.folder, self.repeats = program, folder, repeats

    def medians(self, own: Callable[[], float], other: Callable[[], float]) -> tuple[float, float]:
        """The two take turns, so that a shared machine's slow spells fall on both."""
        pairs = [(own(), other()) for _ in range(self.repeats)]
        return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)

    def command(self, count: int, shapes: Shapes, *options: str) -> list[str]:
        """A run of `count` checks, each on data of its own."""
        inputs = {"x": {"shape": shapes[0]}, "grid": {"shape": shapes[1]}}
        cases = [{"name": str(i), "op": "grid_sample", "inputs": inputs} for i in range(count)]
        path = self.folder / f"{count}-{shapes[0][0]}.json"
        path.write_text(json.dumps(cases))
        return [self.program, "run", str(path), *options]

    def first_verdict(self) -> None:
        ours, theirs = self.command(1, SMALL, "--backend", "cpu/default"), baseline("cpu", 0, SMALL)
        own, other = self.medians(lambda: wall_seconds(ours), lambda: wall_seconds(theirs))
        own_peak = max(peak_megabytes(ours) for _ in range(5))
        cells = f"{own * 1e3:.1f} ms, {own_peak:.0f} MB | {other:.2f} s, {peak_megabytes(theirs):.0f} MB"
        print(f"| start to first verdict | {cells} | {other / own:.0f} |")

    def seconds_a_check(self, device: str, shapes: Shapes, counts: tuple[int, int]) -> tuple[float, float]:
        """After start-up, which a run of one check measures."""
        options = ("--backend", f"{device}/default", "--probes", "none")
        one, many = self.command(1, shapes, *options), self.command(counts[0] + 1, shapes, *options)
        return self.medians(
            lambda: (wall_seconds(many) - wall_seconds(one)) / counts[0],
            lambda: baseline_seconds(device, counts[1], shapes),
        )

    def small_checks(self, device: str) -> None:
        own, other = self.seconds_a_check(device, SMALL, (20_000, 1_000))
        cells = f"{1 / own:,.0f} a second | {1 / other:,.0f} a second"
        print(f"| small checks on `{device}` | {cells} | {other / own:.1f} |")

    def large_check(self) -> None:
        ours = self.command(1, IMAGE, "--backend", "cpu/default", "--probes", "none")
        own, other = self.medians(lambda: wall_seconds(ours), lambda: baseline_seconds("cpu", 3, IMAGE))
        print(
            f"| one check of [10,3,256,256] | {own * 1e3:.0f} ms | {other * 1e3:.0f} ms | {other / own:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(BENCH.parent / "build/opjudge"))
    parser.add_argument(
        "--cuda", action="store_true", help="measure the small checks on a GPU, and nothing else"
    )
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(f"On {len(os.sched_getaffinity(0))} cores, medians of {options.repeats}.\n")
    print("| Work | opjudge | PyTorch | Times as fast |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        harness = Harness(options.program, Path(folder), options.repeats)
        if options.cuda:
            harness.small_checks("cuda")
            return
        harness.first_verdict()
        harness.small_checks("cpu")
        harness.large_check()


if __name__ == "__main__":
    main()
