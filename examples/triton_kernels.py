"""A softmax in Triton, a program for each row: opjudge run --backend examples/triton_kernels.py"""

import triton
import triton.language as tl

import opjudge

LONGEST_ROW = 16384


@triton.jit
def softmax_rows(x, y, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * length + columns
    row = tl.load(x + at, mask=columns < length, other=-float("inf")).to(tl.float32)
    e = tl.exp(row - tl.max(row, axis=0))
    tl.store(y + at, e / tl.sum(e, axis=0), mask=columns < length)


def softmax(x, *, dim, out):
    if x.numel():
        length = x.shape[-1]
        softmax_rows[(x.numel() // length,)](x, out, length, BLOCK=triton.next_power_of_2(length))


def supports(call):
    shape = call["x"].shape
    if not shape or call.attrs["dim"] not in (-1, len(shape) - 1) or shape[-1] > LONGEST_ROW:
        return f"only along a last axis of up to {LONGEST_ROW} elements"
    return None


backend = opjudge.Kernels(
    forward={"softmax": softmax},
    arrays="torch",
    device="cuda",
    dtypes=["f32", "f16", "bf16"],
    contiguous_only=True,
    supports=supports,
)
