"""A trace means what its reference does: PyTorch passes against it. What cannot be traced says so."""

import math
import random

import pytest

import opjudge as oj

torch = pytest.importorskip("torch")
F, nn = torch.nn.functional, torch.nn

pytestmark = pytest.mark.framework("torch")


def assert_traced(function, *args):
    oj.assert_correct(function, function, *args, probes=["values"], save=False)


def random_view(x, choose):
    for _ in range(3):
        axis = choose.randrange(x.ndim)
        size, kind = x.shape[axis], choose.randrange(5)
        start = choose.randrange(size)
        if kind == 0:
            x = x.transpose(axis, choose.randrange(x.ndim))
        elif kind == 1 and x.ndim > 1:
            x = x.select(axis, start)
        elif kind == 2 and x.ndim > 1:
            x = x.diagonal(0, 0, 1).unsqueeze(0)
        elif kind == 3 and x.is_contiguous():
            x = x.view(-1)
        else:
            x = x[(*[slice(None)] * axis, slice(start, None, choose.randint(1, 3)))]
    return x


@pytest.mark.parametrize("seed", range(8))
def test_reads_and_writes_through_random_views(seed):
    def reference(x):
        choose, y = random.Random(seed), x * 2
        for _ in range(5):
            view = random_view(y, choose)
            view += random_view(x, choose).sum() * random_view(x, choose).flatten()[0]
        return y, random_view(y, choose).unsqueeze(1), x.unfold(1, 3, 1), x[:, :1].expand(-1, 2, -1)

    assert_traced(reference, torch.randn(5, 6, 4, requires_grad=True).permute(2, 0, 1))


@pytest.mark.parametrize("seed", range(6))
def test_many_writes_are_put_together(seed):
    def reference(x):
        choose, y = random.Random(seed), x * 2
        parts = y if seed % 2 else y.transpose(0, 1)
        for i in choose.sample(range(12), 9):
            parts[i] = x[i].tanh()
            parts[i] += x[0]
            parts[i, choose.randrange(12)] *= 3
        return y

    assert_traced(reference, torch.randn(12, 12, 2, requires_grad=True))


def test_a_loop_over_rows_does_not_copy_its_result_for_each():
    from opjudge.tracing import graph, tracer

    with (following := tracer.Tracer()).following():
        y = torch.zeros(100, 50)
        for i in range(100):
            y[i] += i
    assert sum(math.prod(value.shape) for value in graph.ancestry([following.result(y)])) < 10 * y.numel()


def test_a_large_half_precision_product_is_traced_with_its_dtype():
    x, weight = (torch.randn(rows, 256).half().requires_grad_() for rows in (3, 256))
    assert_traced(lambda x, weight: F.linear(x, weight) * 2, x, weight)


def rope_by_complex_numbers(x):
    turns = torch.polar(torch.ones(3), torch.arange(3.0))
    return torch.view_as_real(torch.view_as_complex(x.reshape(4, 3, 2) * 1) * turns).flatten(1)


def routed(x):
    weights, experts = x.softmax(-1).topk(2)
    out = torch.zeros_like(x)
    for expert in experts.unique().tolist():
        rows, places = torch.where(experts == expert)
        out.index_add_(0, rows, x[rows] * weights[rows, places, None] * (expert + 1))
    return out


def under_autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        return F.linear(x, x).softmax(-1) @ x


def gradient_inside(x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad((x.sigmoid() * x).sum(), x)


TABLE = torch.randn(6)
REFERENCES = {
    "captured": lambda x: x * TABLE[1:].sum() + TABLE + torch.tensor([1.0, 2, 3, 4, 5, 6]).mul_(2),
    "straight through": lambda x: x + ((x * 4).round() / 4 - x).detach(),
    "out": lambda x: torch.add(x.detach(), 1, alpha=2, out=torch.empty(0)),
    "indices apart": lambda x: x.view(2, 3, 4)[torch.tensor([1, 0]), :, torch.tensor([-1, 2])],
    "mask": lambda x: (x[x > 0], x.index_put((x < 0,), torch.tensor(0.5))),
    "many parts": lambda x: torch.stack([row * i for i, row in enumerate(x.T.repeat(2, 1))]),
    "einsum": lambda x: torch.einsum("ab,cb,cd->ad", x, x, x) + torch.addmm(x, x @ x.T, x, beta=0.5, alpha=2),
    "statistics": lambda x: (*torch.std_mean(x, 1), x.norm(dim=0), x.max(1).values, x.logsumexp(0)),
    "decomposed": lambda x: (F.glu(x), F.hardshrink(x), F.kl_div(x, x.exp(), reduction="sum"), x.log10() * 0),
    "images": lambda x: F.avg_pool1d(F.interpolate(F.pad(x[None], [1, 2], "circular"), scale_factor=1.5), 2),
    "attention": lambda x: F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True),
    "packed weights": lambda x: x * ((torch.arange(6, dtype=torch.int8) * 50) >> 2),
    "clamps without autograd": lambda x: F.cosine_similarity(x, x.flip(0)),
    "rounded number": lambda x: x / max((x.abs().max() / 127).item(), 1e-8) * float(torch.tensor(2.0).sqrt()),
    "returns its argument": lambda x: (x, x, x.argmax(1), None),
    **{f.__name__: f for f in (rope_by_complex_numbers, routed, under_autocast, gradient_inside)},
}


@pytest.mark.parametrize("name", REFERENCES)
def test_pytorch_passes_against_its_own_trace(name):
    torch.manual_seed(0)
    assert_traced(REFERENCES[name], torch.randn(4, 6, requires_grad=True))


class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x * 1)
    backward = staticmethod(lambda _, gradient: gradient * 2)


def partly_written(x):
    out = torch.empty_like(x)
    out[1:] = x[1:]
    return out


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        (lambda x: torch.lgamma(x) + 1, "aten.lgamma"),
        (lambda x: torch.fft.rfft(x).abs(), "aten._fft_r2c"),
        (lambda x: F.dropout(x, 0.5), "random"),
        (lambda x: x[torch.randperm(4)], "random"),
        (lambda x: x / float(x.detach().sum()), "keep it a tensor"),
        (lambda x: torch.tensor([x.sum(), x.mean()]), "keep it a tensor"),
        (lambda x: torch.from_numpy(x.detach().numpy() * 2), "outside PyTorch"),
        (lambda x: TABLE.add_(1) * x, "no argument"),
        (lambda x: Doubled.apply(x), "autograd.Function"),
        (lambda x: x.register_hook(torch.neg), "hook"),
        (partly_written, "never wrote"),
        (lambda x: F.group_norm(x, 2, eps=-1.0), "group_norm .* eps is -1"),
    ],
)
def test_what_cannot_be_expressed_is_named_with_its_line(reference, said):
    with pytest.raises(oj.Untraceable, match=rf"test_tracing.py:\d+: .*{said}"):
        oj.check(reference, reference, torch.randn(4, 6, requires_grad=True))
