#!/usr/bin/env python3
"""Sums up reports of `opjudge bench` as a Markdown table: one backend's speed over another's, by operator.

Each cell is the geometric mean over the operator's cases, with the least where they differ. A case's
ratio is taken within each report, and then the median over the reports.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

PHASES = ("forward_us", "backward_us")


def dtype_of(combination: str) -> str:
    found = re.search(r"\bdtype=(\w+)", combination)
    return found[1] if found else "f32"


def read_ratios(paths: list[Path], own: str, other: str) -> dict[tuple[str, str, str], list[float]]:
    """By operator, dtype and phase."""
    runs = defaultdict(list)
    for path in paths:
        checks = [check for check in json.loads(path.read_text())["checks"] if PHASES[0] in check]
        theirs = {check["id"].rpartition("@")[0]: check for check in checks if check["backend"] == other}
        for check in checks:
            combination = check["id"].rpartition("@")[0]
            base = theirs.get(combination)
            for phase in PHASES:
                if check["backend"] == own and base and check[phase] > 0 and base[phase] > 0:
                    runs[check["op"], dtype_of(combination), phase, check["id"]].append(
                        base[phase] / check[phase]
                    )
    ratios = defaultdict(list)
    for (op, dtype, phase, _), values in runs.items():
        ratios[op, dtype, phase].append(median(values))
    return ratios


def cell(ratios: list[float]) -> str:
    if not ratios:
        return ""
    mean, least = f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"
    return mean if mean == least else f"{mean} ({least})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    parser.add_argument("own")
    parser.add_argument("other")
    parser.add_argument(
        "--apart", default="", help="OP or OP:backward, with commas: left out of the last row"
    )
    parser.add_argument(
        "--views", default="", help="OP, with commas: for a gradient of these, `other` only returns a view"
    )
    options = parser.parse_args()
    ratios = read_ratios(options.reports, options.own, options.other)
    views = options.views.split(",")
    apart = options.apart.split(",") + [f"{op}:backward" for op in views]
    dtypes = sorted({dtype for _, dtype, _ in ratios}, key=lambda dtype: (dtype != "f32", dtype))
    print("| Operator |" + "".join(f" {dtype} forward | backward |" for dtype in dtypes))
    print("|---|" + "---|---|" * len(dtypes))
    for op in sorted({op for op, _, _ in ratios}):
        cells = (
            "view" if op in views and phase == "backward_us" else cell(ratios[op, dtype, phase])
            for dtype in dtypes
            for phase in PHASES
        )
        print(f"| {op} | {' | '.join(cells)} |")
    print()
    for wanted in dtypes:
        counted = [
            ratio
            for (op, dtype, phase), values in ratios.items()
            if dtype == wanted and op not in apart and f"{op}:{phase.removesuffix('_us')}" not in apart
            for ratio in values
        ]
        print(f"Over {len(counted)} times in {wanted}: {cell(counted)}")


if __name__ == "__main__":
    main()
