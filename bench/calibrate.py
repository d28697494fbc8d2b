#!/usr/bin/env python3
"""Measures how much of the typical bound real and simulated kernels use: see docs/calibration.md.

bench/calibrate.py sums --backend cpu/default,torch:cpu
bench/calibrate.py transforms --backend cudnn
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Case = dict[str, Any]
Save = Callable[[Array], dict[str, str]]

RANDOM = np.random.default_rng(0)
FILLS: dict[str, Callable[[tuple[int, ...]], Any]] = {
    "signed": lambda shape: RANDOM.uniform(-1, 1, shape),
    "normal": lambda shape: RANDOM.normal(0, 1, shape),
    "positive": lambda shape: RANDOM.uniform(0, 1, shape),
    "constant": lambda shape: np.full(shape, 0.3),
}

# The matrices of Winograd's F(4, 3) at the points 0, 1, -1, 2, -2 and infinity.
TO_TILE = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
TO_FILTER = np.divide(
    [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], 24, dtype=np.float32
)
FROM_TILE = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)


def to_tf32(values: Array) -> Array:
    return ((values.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


def in_lanes(a: Array, b: Array, lanes: int) -> Array:
    """Each lane adds every lanes-th term in order, and then the lanes are added."""
    sums = np.zeros((lanes, len(a), b.shape[1]), np.float32)
    for k in range(0, len(b), lanes):
        sums += a.T[k : k + lanes, :, None] * b[k : k + lanes, None, :]
    total: Array = sums.sum(0)
    return total


def winograd(x: Array, weight: Array, rounded: Callable[[Array], Array]) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(x, (6, 6), (2, 3))[:, :, ::4, ::4]
    tiles, filters = rounded(TO_TILE @ windows @ TO_TILE.T), rounded(TO_FILTER @ weight @ TO_FILTER.T)
    y: Array = FROM_TILE @ np.einsum("ncijst,ocst->noijst", tiles, filters) @ FROM_TILE.T
    return y.transpose(0, 1, 2, 4, 3, 5).reshape(len(x), len(weight), x.shape[2] - 2, x.shape[3] - 2)


def sum_cases(save: Save) -> Iterator[Case]:
    for (fill, draw), depth in itertools.product(FILLS.items(), (16, 256, 4096, 65536)):
        a, b = (draw(shape).astype(np.float32) for shape in ((32, depth), (depth, 32)))
        case = {"op": "matmul", "inputs": {"a": save(a), "b": save(b)}, "grads": []}
        simulated = {
            "serial": in_lanes(a, b, 1),
            "backwards": in_lanes(a[:, ::-1], b[::-1], 1),
            "16-lanes": in_lanes(a, b, 16),
            "undeclared-tf32": to_tf32(a) @ to_tf32(b),
        }
        observed = {label: {"y": save(y), "arithmetic": []} for label, y in simulated.items()}
        yield case | {"name": f"f32 {fill} {depth}", "observed": observed}
        for dtype in ("f16", "bf16", "f64"):
            yield case | {"name": f"{dtype} {fill} {depth}", "dtype": dtype}


def transform_cases(save: Save) -> Iterator[Case]:
    for (fill, draw), channels in itertools.product(FILLS.items(), (1, 16, 256)):
        x, weight = (
            draw(shape).astype(np.float32) for shape in ((4, channels, 26, 26), (16, channels, 3, 3))
        )
        observed = {
            "winograd": {"y": save(winograd(x, weight, np.asarray)), "arithmetic": ["transform"]},
            "winograd-tf32": {"y": save(winograd(x, weight, to_tf32)), "arithmetic": ["transform", "tf32"]},
        }
        inputs = {"x": save(x), "weight": save(weight)}
        yield {"name": f"f32 {fill} {channels}", "op": "conv2d", "inputs": inputs, "observed": observed}


def run(program: str, backends: str, cases_of: Callable[[Save], Iterator[Case]]) -> list[Case]:
    with tempfile.TemporaryDirectory() as name:
        folder, numbers = Path(name), itertools.count()

        def save(array: Array) -> dict[str, str]:
            file = f"{next(numbers)}.npy"
            np.save(folder / file, np.ascontiguousarray(array))
            return {"file": file}

        cases, report = folder / "cases.json", folder / "report.json"
        cases.write_text(json.dumps(list(cases_of(save))), encoding="utf-8")
        command = [
            program,
            "run",
            str(cases),
            "--backend",
            backends,
            "--probes",
            "none",
            "--json",
            str(report),
        ]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode not in (0, 1):
            raise SystemExit("opjudge could not run the cases")
        checks: list[Case] = json.loads(report.read_text(encoding="utf-8"))["checks"]
        return checks


def print_table(checks: list[Case]) -> None:
    shares: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for check in checks:
        if check["verdict"] in ("pass", "imprecise", "mismatch"):
            dtype, fill, _ = check["case"].split()
            shares[check["id"].split("@")[1], dtype][fill].append(float(check["bound_share"]))
    print("| Kernel | dtype | " + " | ".join(FILLS) + " |\n" + "|---" * (2 + len(FILLS)) + "|")
    for (kernel, dtype), row in sorted(shares.items()):
        cells = (f"{min(row[fill]):.2f} to {max(row[fill]):.2f}" if row[fill] else "" for fill in FILLS)
        print(f"| `{kernel}` | {dtype} | " + " | ".join(cells) + " |")


def main() -> None:
    studies = {"sums": sum_cases, "transforms": transform_cases}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--backend", default="cpu/default", help="judged beside the simulated kernels")
    parser.add_argument("--opjudge", default="opjudge", help="the program")
    options = parser.parse_args()
    print_table(run(options.opjudge, f"{options.backend},observed", studies[options.study]))


if __name__ == "__main__":
    main()
