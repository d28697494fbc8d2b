"""opjudge.check on quantized kernels, with references as their authors write them."""

from functools import partial

import pytest

import opjudge as oj

torch = pytest.importorskip("torch")
F, E4M3 = torch.nn.functional, torch.float8_e4m3fn

pytestmark = pytest.mark.framework("torch")

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def judged(kernel, reference, *args, **options):
    return oj.check(kernel, reference, *args, **{"probes": ["values"], "save": False} | options)


def fp8(*shape):
    return (100 * torch.randn(shape)).clamp(-448, 448).to(E4M3)


def to_fp8(x):
    return x.clamp(-448, 448).to(E4M3)


def norm_and_quantize(x, weight, rounding=to_fp8, largest=448, wide=False):
    y = x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)
    y = y * weight if wide else (y.to(x.dtype) * weight).float()
    scale = y.abs().amax(-1, keepdim=True) / 448
    return rounding(y * (largest / 448 / scale) if wide else y / scale), scale


def truncated(x):
    return to_fp8((x.view(torch.int32) & -(1 << 20)).view(torch.float32))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_neighbouring_code_passes_only_at_a_boundary(dtype):
    args = torch.randn(4, 128, dtype=dtype), torch.randn(128, dtype=dtype)
    right = partial(norm_and_quantize, wide=True)
    assert dtype == torch.float32 or (right(*args)[0].float() != norm_and_quantize(*args)[0].float()).any()
    assert judged(right, norm_and_quantize, *args)
    for wrong in partial(right, largest=440), partial(right, rounding=truncated):
        assert judged(wrong, norm_and_quantize, *args).verdict == "mismatch"


def test_an_overflow_must_saturate_where_the_reference_clamps():
    x = 300 * torch.randn(4, 64)
    assert judged(lambda x: (x * 1.1).to(E4M3), lambda x: to_fp8(x * 1.1), x).verdict == "mismatch"


def int4_linear(x, packed, scale, zero, order=1, shift=0, plus=0):
    codes = torch.stack([packed & 15, packed >> 4][::order], -1).view(*scale.shape, -1).to(torch.int8)
    return F.linear(x, ((codes - zero[..., None] - plus) * scale.roll(shift, 1)[..., None]).flatten(1))


@pytest.mark.parametrize("bug", [{}, {"order": -1}, {"shift": 1}, {"plus": 1}], ids=str)
def test_weight_only_int4(bug):
    packed, zero = (
        torch.randint(256, (16, 128), dtype=torch.uint8),
        torch.randint(16, (16, 4), dtype=torch.int8),
    )
    args = torch.randn(3, 256).half(), packed, (0.02 + 0.01 * torch.rand(16, 4)).half(), zero
    assert judged(partial(int4_linear, **bug), int4_linear, *args).verdict == ("mismatch" if bug else "pass")


def block_scaled(a, b, scale_a, scale_b):
    spread = scale_b.repeat_interleave(128, 0).repeat_interleave(128, 1)
    return (a.float() * scale_a.repeat_interleave(128, 1)) @ (b.float() * spread).T


def test_transposed_block_scales_are_named():
    args = fp8(4, 256), fp8(256, 256), torch.rand(4, 2), torch.rand(2, 2)
    assert judged(block_scaled, block_scaled, *args)
    wrong = judged(lambda a, b, scale_a, scale_b: block_scaled(a, b, scale_a, scale_b.T), block_scaled, *args)
    assert wrong.verdict == "mismatch"
    assert "`scale_b` read by columns" in str(wrong)


def scaled_mm(a, b, scale_a, scale_b, fast=False):
    return torch._scaled_mm(a, b.t(), scale_a, scale_b, out_dtype=torch.float32, use_fast_accum=fast)


def dequantized_mm(a, b, scale_a, scale_b):
    return (a.float() * scale_a) @ (b.float() * scale_b).t()


def dynamic_int8(x, wide=False):
    scale = x.abs().amax(-1, keepdim=True) / 127
    codes = (x * (1 / scale.double()) if wide else x / scale).round().to(torch.int8)
    return torch._int_mm(codes, codes.t().contiguous()) * scale, codes.int() @ codes.int().T


def pack_int4(x, wide=False):
    codes = (x * 10 if wide else x / 0.1).round().clamp(-8, 7).to(torch.int8).to(torch.uint8) & 15
    return codes[:, ::2] | codes[:, 1::2] << 4


def mxfp8(x, wide=False):
    exponent = (x.abs().amax(-1, keepdim=True).view(torch.int32) >> 23) - 8
    scale = exponent.to(torch.uint8).view(torch.float8_e8m0fnu)
    return to_fp8(x / scale.float()).view(torch.uint8), scale


def fp4_fake(x, wide=False):
    quotient = (x * 10 if wide else x / 0.1).abs()
    return FP4_VALUES[torch.bucketize(quotient, (FP4_VALUES[1:] + FP4_VALUES[:-1]) / 2)] * x.sign()


def store_in_cache(x, wide=False):
    cache = torch.zeros(40, 32, dtype=E4M3)
    cache[torch.arange(20) * 2] = to_fp8(x * 10 if wide else x / 0.1)
    return cache, torch.cat([cache, cache]).float() * 2


@pytest.mark.parametrize("reference", [dynamic_int8, pack_int4, mxfp8, fp4_fake, store_in_cache])
def test_another_rounding_of_a_tie_passes_and_another_scale_does_not(reference):
    x = torch.randint(-60, 60, (20, 32)) / 80
    assert judged(partial(reference, wide=True), reference, x)
    assert judged(lambda x: reference(x * 1.1), reference, x).verdict == "mismatch"


def test_later_results_must_follow_the_code_that_the_kernel_chose():
    def reference(x):
        codes = (x / 3).to(E4M3)
        return codes, codes.float()

    def kernel(x, for_codes, for_values):
        return (x / 3 * for_codes).to(E4M3), (x / 3 * for_values).to(E4M3).float()

    ties, above = torch.tensor([300.0, 51, 3.1875]), 1 + 2**-23
    for factors, verdict in ((1, 1), "pass"), ((above, above), "pass"), ((1, above), "mismatch"):
        nudged = partial(kernel, for_codes=factors[0], for_values=factors[1])
        assert judged(nudged, reference, ties, probes="none").verdict == verdict


def test_scaled_mm_as_the_reference():
    assert judged(dequantized_mm, scaled_mm, fp8(4, 64), fp8(16, 64), torch.tensor(0.3), torch.tensor(0.7))


def test_a_gradient_may_go_around_fp8_but_not_through_it():
    def reference(x):
        return x.to(E4M3).float() + x

    x = torch.randn(8, requires_grad=True)
    assert judged(reference, reference, x, backward=False)
    with pytest.raises(oj.Untraceable, match="a gradient would be rounded to"):
        judged(reference, reference, x)

    def straight_through(x):
        return x + (x.to(E4M3).float() - x).detach(), x.to(E4M3)

    assert judged(straight_through, straight_through, x).record["backward"]


def short_sums(a, b, scale_a, scale_b, interval):
    """As fp8 tensor cores add: 32 products and the running sum, each cut to 13 bits below the largest."""
    total = held = torch.zeros(len(a), len(b), dtype=torch.float64)
    for first in range(0, a.shape[1], 32):
        terms = a[:, None, first : first + 32].double() * b[:, first : first + 32].double()
        terms = torch.cat([terms, held[..., None]], -1)
        place = (terms.abs().amax(-1).frexp().exponent - 14.0).exp2()
        held = (terms / place[..., None]).trunc().sum(-1) * place
        if (first + 32) % interval == 0:
            total, held = total + held, held * 0
    return (total + held).float() * scale_a * scale_b


def test_a_short_accumulator_needs_the_declaration_of_its_interval():
    args = fp8(2, 2048).abs(), fp8(8, 2048).abs(), torch.tensor(0.3), torch.tensor(0.7)
    for interval, needed, less in [
        (128, "fp8_accumulator_128", []),
        (2048, "fp8_accumulator", ["fp8_accumulator_128"]),
    ]:
        kernel = partial(short_sums, interval=interval)
        assert judged(kernel, dequantized_mm, *args, arithmetic=[needed])
        undeclared = judged(kernel, dequantized_mm, *args, arithmetic=less, probes="none")
        assert not undeclared
        assert f"({needed})" in str(undeclared)


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [128, 16384])
def test_scaled_mm_on_tensor_cores(depth):
    if torch.cuda.get_device_capability() not in [(8, 9), (9, 0)]:
        pytest.skip("needs fp8 tensor cores with a short accumulator")
    args = [
        x.cuda() for x in (fp8(16, depth).abs(), fp8(32, depth).abs(), torch.tensor(0.3), torch.tensor(0.7))
    ]
    fast = partial(scaled_mm, fast=True)
    assert judged(scaled_mm, dequantized_mm, *args, probes="all")
    assert judged(fast, dequantized_mm, *args, arithmetic=["fp8_accumulator"])
    assert judged(fast, fast, *args)
    assert bool(judged(fast, dequantized_mm, *args)) == (depth == 128)
