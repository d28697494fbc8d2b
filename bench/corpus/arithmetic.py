"""The pieces that simulated kernels are made of. Tensors are f32, and `half` is the storage type."""

from typing import Any

import torch

Tensor = Any
Results = dict[str, Tensor]


def rounded(x: Tensor, half: Any) -> Tensor:
    return x.to(half).to(x.dtype)


def truncated(x: Tensor, half: Any) -> Tensor:
    nearest = x.to(half)
    beyond = nearest.float().abs() > x.abs()
    return (nearest.view(torch.int16) - beyond.short()).view(half).float()


def summed(x: Tensor, half: Any = None, block: int = 64, dim: int = -1) -> Tensor:
    """In f32; or block by block, with the running sum kept in `half`. The axis stays."""
    if half is None:
        return x.sum(dim, keepdim=True)
    total = torch.zeros_like(x.narrow(dim, 0, 1))
    for part in x.split(block, dim):
        total = rounded(total + part.sum(dim, keepdim=True), half)
    return total


def in_lanes(x: Tensor, lanes: int) -> Tensor:
    """Each lane adds every lanes-th term in order, in f32, and then the lanes are added."""
    return torch.from_numpy(x.unflatten(-1, (-1, lanes)).numpy().cumsum(-2, dtype="f4")[..., -1, :]).sum(-1)


def by_autograd(function: Any, inputs: Results, dtype: Any) -> Results:
    """y and the gradients, with every step of `function` rounded to `dtype`."""
    leaves = {
        name: x.to(dtype, copy=True).requires_grad_() if x.is_floating_point() else x
        for name, x in inputs.items()
        if name != "grad.y"
    }
    y = function(**leaves)
    y.backward(inputs["grad.y"].to(y.dtype))
    return {"y": y.detach()} | {f"grad.{name}": x.grad for name, x in leaves.items() if x.grad is not None}
