"""A fused kernel in Triton, forward only: opjudge run bias_gate.json --backend ./bias_gate.py"""

import triton
import triton.language as tl

import opjudge


@triton.jit
def gate_elements(x, bias, up, y, count, width, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    shifted = tl.load(x + at, inside).to(tl.float32) + tl.load(bias + at % width, inside).to(tl.float32)
    tl.store(y + at, shifted * tl.sigmoid(shifted) * tl.load(up + at, inside).to(tl.float32), inside)


def bias_gate(x, bias, up, *, out):
    if x.numel():
        gate_elements[(triton.cdiv(x.numel(), 1024),)](x, bias, up, out, x.numel(), len(bias), BLOCK=1024)


backend = opjudge.Kernels(
    forward={"bias_gate": bias_gate},
    name="fused-triton",
    arrays="torch",
    device="cuda",
    dtypes=["f32", "f16", "bf16"],
    contiguous_only=True,
)
