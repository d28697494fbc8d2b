"""The cost of a warm opjudge.check beside assert_close, and what a thousand checks leave behind."""

from __future__ import annotations

import gc
import os
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import opjudge

CHECKS = 1000


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6) * weight


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return torch.nn.functional.silu(gate) * up


SHAPES: dict[Callable[..., Tensor], list[tuple[int, ...]]] = {
    swiglu: [(8, 128), (8, 128)],
    add_rms_norm: [(8, 128), (8, 128), (128,)],
}


def by_tolerance(function: Callable[..., Tensor], args: list[Tensor]) -> None:
    got, expected = function(*args), function(*(a.double() for a in args)).float()
    torch.testing.assert_close(got, expected)
    if got.requires_grad:
        upstream = torch.randn_like(got)
        gradients = (torch.autograd.grad(y, args, upstream) for y in (got, expected))
        torch.testing.assert_close(*gradients)


def milliseconds(run: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(run, number=1, repeat=100)) * 1e3


def usage() -> str:
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text(encoding="utf-8").split()[1])
    threads, descriptors = (len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd"))
    return (
        f"{pages * os.sysconf('SC_PAGESIZE') / 2**20:.1f} MiB, {threads} threads, {descriptors} descriptors"
    )


def main() -> None:
    for function, shapes in SHAPES.items():
        for backward in (False, True):
            args = [torch.randn(shape, requires_grad=backward) for shape in shapes]
            judged = partial(opjudge.assert_correct, function, function, *args)
            plain = milliseconds(partial(by_tolerance, function, args))
            alone, probed = milliseconds(partial(judged, probes="none")), milliseconds(judged)
            print(
                f"{function.__name__}{' with gradients' * backward}: assert_close {plain:.2f} ms; "
                f"no probes {alone:.2f} ms, {alone / plain:.1f} times as long; all probes {probed:.1f} ms"
            )
    print("before:", usage())
    for _ in range(2):
        for _ in range(CHECKS):
            judged(probes="none")
        print(f"{CHECKS} checks later:", usage())


if __name__ == "__main__":
    main()
