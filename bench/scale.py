"""A warm opjudge.check at a model's sizes, forward and backward in bf16, beside the usual test.

The usual test runs the call again in a wider type, f32 on a GPU and float64 on the host, and calls
assert_close. A last check has one wrong element at a random place, which it must find.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch.nn import functional

import opjudge

Shapes = list[tuple[int, ...]]
T = TypeVar("T")


class Call(NamedTuple):
    function: Callable[..., torch.Tensor]
    on_gpu: Shapes
    on_host: Shapes
    attrs: dict[str, Any]  # of the operator of its name


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


CALLS = {
    "rms_norm": Call(
        rms_norm, [(8192, 4096), (4096,)], [(1024, 4096), (4096,)], {"normalized_shape": [4096], "eps": 1e-6}
    ),
    "softmax": Call(partial(torch.softmax, dim=-1), [(1024, 128256)], [(32, 128256)], {}),
    "linear": Call(functional.linear, [(4096, 4096), (14336, 4096)], [(1024, 4096), (4096, 4096)], {}),
    "conv2d": Call(
        partial(functional.conv2d, padding=1),
        [(64, 256, 56, 56), (256, 256, 3, 3)],
        [(4, 256, 56, 56), (256, 256, 3, 3)],
        {"padding": 1},
    ),
    "attention": Call(
        partial(functional.scaled_dot_product_attention, is_causal=True),
        [(1, 32, 4096, 128)] * 3,
        [(1, 2, 2048, 128)] * 3,
        {"is_causal": True},
    ),
}


def in_f32(function: Callable[..., torch.Tensor], *args: torch.Tensor) -> torch.Tensor:
    """The kernel on the host, where PyTorch's own attention sums its gradients in bf16."""
    return function(*(a.float() for a in args)).to(args[0].dtype)


def usual_test(
    kernel: Callable[..., torch.Tensor], function: Callable[..., torch.Tensor], args: list[torch.Tensor]
) -> None:
    wide = [a.detach().to(torch.float32 if a.is_cuda else torch.float64).requires_grad_() for a in args]
    y, expected = kernel(*args), function(*wide)
    upstream = torch.randn_like(y)
    got = [y, *torch.autograd.grad(y, args, upstream)]
    wanted = [expected, *torch.autograd.grad(expected, wide, upstream.to(expected.dtype))]
    for one, other in zip(got, wanted, strict=True):
        torch.testing.assert_close(one, other.to(one.dtype), rtol=1, atol=1e3)


def with_a_wrong_element(function: Callable[..., torch.Tensor], *args: torch.Tensor) -> torch.Tensor:
    y = function(*args).contiguous()
    error = torch.zeros_like(y).flatten()
    place = random.randrange(y.numel())
    error[place] = (y.detach().flatten()[place].abs() + y.detach().float().square().mean().sqrt()) / 4
    return y + error.view_as(y)


def timed(work: Callable[[], T], clock: Callable[[], float], times: int) -> tuple[T, float]:
    """With the median of its seconds."""
    seconds = []
    for _ in range(times):
        start = clock()
        outcome = work()
        seconds.append(clock() - start)
    return outcome, statistics.median(seconds)


def run_on_cuda(op: str, shapes: Shapes, attrs: dict[str, Any]) -> tuple[bool, float]:
    """The same call through the program, with its start."""
    names = ["q", "k", "v"] if op == "attention" else ["x", "weight"]
    inputs = {name: {"shape": shape} for name, shape in zip(names, shapes, strict=False)}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"op": op, "dtype": "bf16", "inputs": inputs, "attrs": attrs}, file)
        file.flush()
        command = ["opjudge", "run", file.name, "--backend", "cuda/default", "--probes", "none", "--large"]
        done, seconds = timed(
            lambda: subprocess.run(command, stdout=subprocess.PIPE, text=True), time.perf_counter, 1
        )
    if done.returncode:
        print(done.stdout)
    return done.returncode == 0, seconds


def measure(name: str, options: argparse.Namespace) -> tuple[bool, float]:
    """Whether all verdicts are right, and the check's time over the usual test's."""
    function, on_gpu, on_host, attrs = CALLS[name]
    is_host = options.device == "cpu"
    shapes = on_host if is_host else on_gpu
    args = [torch.randn(s, dtype=torch.bfloat16, device=options.device).requires_grad_() for s in shapes]
    kernel = partial(in_f32, function) if is_host else function
    check = partial(opjudge.check, probes="none", save=False)
    clock = time.process_time if options.cpu_time else time.perf_counter
    check(torch.neg, torch.neg, args[-1].flatten()[:8].detach())
    times = 3  # the first warms up, and is not the median
    _, usual = timed(partial(usual_test, kernel, function, args), clock, times)
    result, own = timed(partial(check, kernel, function, *args), clock, times)
    right = bool(result)
    line = f"{name} {shapes}: {result.verdict} in {own:.3f} s, {own / usual:.1f} times {usual:.4f} s"
    if not options.no_bug:
        wrong = partial(check, partial(with_a_wrong_element, kernel), function, *args, backward=False)
        found, seconds = timed(wrong, clock, 1)
        line += f"; one wrong element: {found.verdict} in {seconds:.1f} s"
        right &= found.verdict != "pass"
    if options.run:
        passed, seconds = run_on_cuda(name, shapes, attrs)
        line += f"; run: {'pass' if passed else 'FAILED'} in {seconds:.1f} s"
        right &= passed
    print(line, flush=True)
    return right, own / usual


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", help=f"default: {' '.join(CALLS)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--cpu-time", action="store_true", help="count the process's CPU time, on a busy host"
    )
    parser.add_argument("--no-bug", action="store_true", help="leave out the check with a wrong element")
    parser.add_argument("--run", action="store_true", help="also time `opjudge run --backend cuda`")
    options = parser.parse_args()
    right, ratios = zip(*(measure(name, options) for name in options.calls or CALLS), strict=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.1f} times the usual test")
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
