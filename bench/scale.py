"""A warm opjudge.check at a model's sizes, forward and backward in bf16, beside the usual test.

The usual test runs the call again in a wider type, f32 on a GPU and float64 on the host, and calls
assert_close. A last check has one wrong element at a random place, which it must find.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch.nn import functional

import opjudge

Shapes = list[tuple[int, ...]]


class Call(NamedTuple):
    function: Callable[..., torch.Tensor]
    on_gpu: Shapes
    on_host: Shapes


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


CALLS = {
    "rms_norm": Call(rms_norm, [(8192, 4096), (4096,)], [(1024, 4096), (4096,)]),
    "softmax": Call(partial(torch.softmax, dim=-1), [(1024, 128256)], [(32, 128256)]),
    "linear": Call(functional.linear, [(4096, 4096), (14336, 4096)], [(1024, 4096), (4096, 4096)]),
    "conv2d": Call(
        partial(functional.conv2d, padding=1),
        [(64, 256, 56, 56), (256, 256, 3, 3)],
        [(4, 256, 56, 56), (256, 256, 3, 3)],
    ),
    "attention": Call(
        partial(functional.scaled_dot_product_attention, is_causal=True),
        [(1, 32, 4096, 128)] * 3,
        [(1, 2, 2048, 128)] * 3,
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", help=f"default: {' '.join(CALLS)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--cpu-time", action="store_true", help="count the process's CPU time, on a busy host"
    )
    parser.add_argument("--no-bug", action="store_true", help="leave out the check with a wrong element")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    check = partial(opjudge.check, probes="none", save=False)
    missed = 0
    for name in options.calls or CALLS:
        function, on_gpu, on_host = CALLS[name]
        shapes = on_host if options.device == "cpu" else on_gpu
        args = [torch.randn(s, dtype=torch.bfloat16, device=options.device).requires_grad_() for s in shapes]
        kernel = partial(in_f32, function) if options.device == "cpu" else function
        check(torch.neg, torch.neg, args[-1].flatten()[:8].detach())
        if options.device != "cpu":
            usual_test(kernel, function, args)
        start = clock()
        usual_test(kernel, function, args)
        usual = clock() - start
        result = check(kernel, function, *args)
        own = clock() - start - usual
        line = f"{name} {shapes}: {result.verdict} in {own:.2f} s, {own / usual:.1f} times {usual:.3f} s"
        if not options.no_bug:
            wrong = check(partial(with_a_wrong_element, kernel), function, *args, backward=False)
            line += f"; one wrong element: {wrong.verdict}"
            missed += wrong.verdict == "pass"
        print(line, flush=True)
        missed += not result
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
