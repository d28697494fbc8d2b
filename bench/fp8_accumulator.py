"""What the accumulator of a GPU's fp8 tensor cores keeps, and how torch._scaled_mm fares under each bound."""

import itertools
from functools import partial

import torch
from torch import Tensor

import opjudge

DEPTHS = (128, 512, 2048, 16384)
BLOCK, FRACTION_BITS = 32, 13
SIDE = 64


def product(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, *, fast: bool) -> Tensor:
    return torch._scaled_mm(a, b.t(), scale_a, scale_b, out_dtype=torch.float32, use_fast_accum=fast)


def reference(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
    return (a.float() * scale_a) @ (b.float() * scale_b).t()


def fp8(x: Tensor) -> Tensor:
    return x.clamp(-448, 448).to(torch.float8_e4m3fn).cuda()


def unscaled(a: Tensor, b: Tensor, *, fast: bool) -> Tensor:
    one = torch.ones((), device="cuda")
    return product(fp8(a), fp8(b), one, one, fast=fast).double().cpu()


def fraction_bits(*, fast: bool) -> int:
    """Sum i has 256 and 256 / 2^i. The last one that is not 256 shows how many bits are kept."""
    a, b = torch.zeros(16, 128), torch.zeros(16, 128)
    a[:, 0], b[:, 0] = 16, 16
    a[:, 1], b[:, 1] = 256 / 2 ** torch.arange(16), 1
    return int((unscaled(a, b, fast=fast)[:, 0] > 256).nonzero().max())


def interval(depth: int, *, fast: bool) -> int | None:
    """Sum i has a small term at position i, which survives only once the large first term has left."""
    a, b = torch.eye(depth), torch.ones(16, depth)
    a[:, 0], b[:, 0] = 256, 256
    kept = (unscaled(a, b, fast=fast)[:, 0] > 65536).nonzero()
    return int(kept.min()) if len(kept) else None


def _exponents(x: Tensor, least: int) -> Tensor:
    return torch.where(x == 0, -200, (x.frexp().exponent - 1).clamp(min=least))


def _cut(x: Tensor, exponent: Tensor) -> Tensor:
    place = (exponent.double() - FRACTION_BITS).exp2()
    return (x / place).trunc() * place


def modelled(a: Tensor, b: Tensor, promoted_after: int) -> Tensor:
    """The published model. A product's exponent is the sum of its factors', and is not normalized."""
    total = torch.zeros(len(a), len(b))
    for first in range(0, a.shape[1], promoted_after):
        held = torch.zeros_like(total).double()
        for k in range(first, min(first + promoted_after, a.shape[1]), BLOCK):
            left, right = a[:, None, k : k + BLOCK].double(), b[None, :, k : k + BLOCK].double()
            top = (_exponents(left, -6) + _exponents(right, -6)).amax(-1).maximum(_exponents(held, -126))
            held = _cut(left * right, top[..., None]).sum(-1) + _cut(held, top)
            held = _cut(held, _exponents(held, -126))
        total += held.float()
    return total.double()


def verdict(args: list[Tensor], *, fast: bool, declared: list[str]) -> str:
    kernel = partial(product, fast=fast)
    result = opjudge.check(kernel, reference, *args, probes="none", arithmetic=declared, save=False)
    return f"{result.verdict} ({result.record['bound_share']:.2f})"


def main() -> None:
    torch.manual_seed(0)
    print(torch.cuda.get_device_name(), torch.__version__)
    for fast in (False, True):
        bits, after = fraction_bits(fast=fast), [interval(depth, fast=fast) for depth in DEPTHS[1:3]]
        print(f"fast={fast}: {bits} fraction bits, promoted after {after} terms at K of {DEPTHS[1:3]}")
    print("| Data | K | Fast | Bits as modelled | RMS error | fp8_accumulator_128 | fp8_accumulator |")
    for positive, depth, fast in itertools.product((False, True), DEPTHS, (False, True)):
        a, b = (
            fp8(448 * torch.rand(SIDE, depth) if positive else 100 * torch.randn(SIDE, depth)) for _ in "ab"
        )
        values = a.float().cpu(), b.float().cpu()
        got, exact = unscaled(*values, fast=fast), values[0].double() @ values[1].double().t()
        same = (got == modelled(*values, depth if fast else 128)).double().mean()
        error = (got - exact).norm() / exact.norm()
        args = [a, b, *(0.001 + 0.01 * torch.rand((), device="cuda") for _ in "ab")]
        verdicts = " | ".join(verdict(args, fast=fast, declared=names) for names in ([], ["fp8_accumulator"]))
        data = "positive" if positive else "normal"
        print(f"| {data} | {depth} | {fast} | {same:.0%} | {error:.3%} | {verdicts} |")


if __name__ == "__main__":
    main()
