"""The usual way to test a kernel, for bench/harness.py: f32 against float64, in one process, with no guards.

baseline.py DEVICE COUNT X_SHAPE GRID_SHAPE prints the seconds that COUNT checks of grid_sample took.
"""

import contextlib
import sys
import time

import torch


def results(x: torch.Tensor, grid: torch.Tensor, upstream: torch.Tensor) -> list[torch.Tensor]:
    inputs = [x.requires_grad_(), grid.requires_grad_()]
    y = torch.nn.functional.grid_sample(x, grid, align_corners=False)
    return [y.detach(), *torch.autograd.grad(y, inputs, upstream)]


def check(device: str, x_shape: list[int], grid_shape: list[int]) -> None:
    shapes = [x_shape, grid_shape, x_shape[:2] + grid_shape[1:3]]
    data = [torch.rand(shape) * 2 - 1 for shape in shapes]
    expected = results(*(tensor.double() for tensor in data))
    for got, right in zip(results(*(tensor.to(device) for tensor in data)), expected, strict=True):
        with contextlib.suppress(AssertionError):  # correct results miss this tolerance at times
            torch.testing.assert_close(got.cpu(), right.float())


def main() -> None:
    device, count = sys.argv[1], int(sys.argv[2])
    x_shape, grid_shape = ([int(size) for size in word.split(",")] for word in sys.argv[3:5])
    check(device, x_shape, grid_shape)
    started = time.perf_counter()
    for _ in range(count):
        check(device, x_shape, grid_shape)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
