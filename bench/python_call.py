"""The cost of a warm opjudge.check beside assert_close, and what a thousand checks leave behind."""

import gc
import os
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import torch

import opjudge

CHECKS = 1000


def add_rms_norm(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6) * weight


def milliseconds(run: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(run, number=1, repeat=200)) * 1e3


def usage() -> str:
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text(encoding="utf-8").split()[1]) * os.sysconf(
        "SC_PAGESIZE"
    )
    threads, descriptors = (len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd"))
    return f"{resident / 2**20:.1f} MiB, {threads} threads, {descriptors} descriptors"


def main() -> None:
    args = torch.randn(8, 128), torch.randn(8, 128), torch.randn(128)

    def by_tolerance() -> None:
        torch.testing.assert_close(add_rms_norm(*args), add_rms_norm(*(a.double() for a in args)).float())

    def judged(probes: str = "none") -> None:
        opjudge.assert_correct(add_rms_norm, add_rms_norm, *args, probes=probes)

    plain, alone, probed = map(milliseconds, (by_tolerance, judged, lambda: judged("all")))
    print(f"assert_close: {plain:.2f} ms")
    print(f"no probes: {alone:.2f} ms, {alone / plain:.1f} times as long; all probes: {probed:.1f} ms")
    print("before:", usage())
    for _ in range(CHECKS):
        judged()
    print(f"after {CHECKS} checks:", usage())


if __name__ == "__main__":
    main()
