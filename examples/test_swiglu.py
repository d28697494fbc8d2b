"""A Triton kernel with its gradient, and the tests that judge it: pytest test_swiglu.py."""

import pytest
import torch
import triton
import triton.language as tl

import opjudge

BLOCK = 1024


@triton.jit
def forward_kernel(gate, up, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + at, mask=at < count).to(tl.float32)
    u = tl.load(up + at, mask=at < count).to(tl.float32)
    tl.store(y + at, g * tl.sigmoid(g) * u, mask=at < count)


@triton.jit
def backward_kernel(grad_y, gate, up, grad_gate, grad_up, count, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    d = tl.load(grad_y + at, mask=at < count).to(tl.float32)
    g = tl.load(gate + at, mask=at < count).to(tl.float32)
    u = tl.load(up + at, mask=at < count).to(tl.float32)
    s = tl.sigmoid(g)
    tl.store(grad_gate + at, d * u * s * (1 + g * (1 - s)), mask=at < count)
    tl.store(grad_up + at, d * g * s, mask=at < count)


def launch(kernel, *tensors):
    count = tensors[0].numel()
    kernel[(triton.cdiv(count, BLOCK),)](*tensors, count, BLOCK)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(context, gate, up):
        gate, up = gate.contiguous(), up.contiguous()
        context.save_for_backward(gate, up)
        y = torch.empty_like(gate)
        launch(forward_kernel, gate, up, y)
        return y

    @staticmethod
    def backward(context, grad_y):
        gate, up = context.saved_tensors
        grads = torch.empty_like(gate), torch.empty_like(up)
        launch(backward_kernel, grad_y.contiguous(), gate, up, *grads)
        return grads


def reference(gate, up):
    return torch.nn.functional.silu(gate) * up


def make(tokens, width, dtype):
    return [torch.randn(tokens, width, dtype=dtype, device="cuda", requires_grad=True) for _ in range(2)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_at_a_models_width(dtype):
    opjudge.assert_correct(SwiGLU.apply, reference, *make(7, 14336, dtype))


def test_at_the_edges():
    sizes = {"tokens": (1, 9), "width": (1, 5000), "dtype": [torch.float32, torch.bfloat16]}
    failures = opjudge.fuzz(SwiGLU.apply, reference, make, sizes, seconds=10)
    assert not failures, str(failures[0])
