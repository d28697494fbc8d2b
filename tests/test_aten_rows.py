"""Rows of the ATen table that stand for several operators: PyTorch passes against each."""

import pytest

import opjudge as oj

torch = pytest.importorskip("torch")
F, nn = torch.nn.functional, torch.nn

pytestmark = [pytest.mark.framework("torch"), pytest.mark.once]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def assert_traced(function, *args):
    oj.assert_correct(function, function, *args, probes="none", save=False)


def ints(x, *values):
    return torch.tensor(values, device=x.device)


def bags(x):
    index, offsets = ints(x, 3, 0, 2, 1, 1, 0, 2), ints(x, 0, 3, 3, 7)
    pooled = [F.embedding_bag(index, x, offsets[:3], mode=mode, padding_idx=2) for mode in ("mean", "max")]
    factors = x.flatten()[:7]
    return *pooled, F.embedding_bag(
        index, x, offsets, mode="sum", per_sample_weights=factors, include_last_offset=True
    )


def whole_numbers(x):
    n = ints(x, 7, -3, 4, 2)
    return x[0, 0] * (n % 3 + n.cumprod(0) + n.argmin() + n.min(0).values + n.index_add(0, n % 4, n))


def grouped(x):
    a, ends = x.detach().repeat(2, 4)[:, :16].bfloat16().contiguous(), ints(x, 3, 8).int()
    return torch._grouped_mm(a, torch.stack([a, a.flip(0)]).mT, ends)


REFERENCES = {
    "instance_norm": lambda x: F.instance_norm(x.view(2, 2, 6), weight=x[0, :2], eps=0.1),
    "booleans": lambda x: x * ((x > 0) * x.isfinite() + (x < -1).amax(0)),
    "softsign": F.softsign,
    "divisor": lambda x: F.avg_pool2d(x[None], (3, 2), padding=1, divisor_override=5),
    "masked_scatter": lambda x: x.masked_scatter(x[0] > 0, x.T * 2),
    "put": lambda x: x.put(ints(x, 5, -1, 5), x[1, :3], accumulate=True),
    "index_reduce": lambda x: x.index_reduce(-1, ints(x, 5, 0, 5), x[:, :3] * 2, "mean", include_self=False),
    "bilinear": lambda x: F.bilinear(x[:, :2], x[:, 2:5], x.view(4, 2, 3), x[:, 0]),
    "scans": lambda x: (*x.round().cummax(1), *x.cummin(0), x.logcumsumexp(-2)),
    "multilabel": lambda x: F.multilabel_margin_loss(
        x, ints(x, 2, 4, -1, 1, 3, 0).expand(4, 6), reduction="none"
    ),
    "hypot": lambda x: x + torch.hypot(x.detach() / 0, x.detach().log()),
    "whole factors": lambda x: (
        x + torch.addmm(ints(x, 2**40 + 1), ints(x, 3)[None], ints(x, 5)[None], alpha=2.6) % 7
    ),
    "no axes": lambda x: x * ((x > 0).any(()) + torch.isin(ints(x, 1, 2, 3, 4, 5, 6), ints(x, 2)[0])),
    "power in place": lambda x: x.clone().pow_(2),
    "remainder by zero": lambda x: (x % x.detach().round(), x.div(x.round(), rounding_mode="trunc")),
    "windows": lambda x: (
        x * torch.hann_window(6, device=x.device) + torch.hamming_window(6, False, device=x.device)
    ),
    **{f.__name__: f for f in (bags, whole_numbers, grouped)},
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", REFERENCES)
def test_a_composed_row_means_what_pytorch_computes(name, device):
    if (name, device) == ("whole factors", "cuda"):
        pytest.skip("PyTorch multiplies integer matrices only on the CPU")
    torch.manual_seed(0)
    assert_traced(REFERENCES[name], torch.randn(4, 6, device=device, requires_grad=True))


class TooSteep(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.clone())
    backward = staticmethod(lambda _, g: g * 1.01)


@pytest.mark.parametrize("function", [F.rrelu, F.pdist, lambda x: x[tuple(torch.tril_indices(4, 6))]])
def test_a_wrong_gradient_is_found(function):
    x = torch.linspace(-3, 2, 24).sin().view(4, 6).requires_grad_()
    result = oj.check(lambda x: TooSteep.apply(function(x)), function, x, probes="none", save=False)
    assert result.verdict == "mismatch", result


def test_the_result_of_an_unknown_call_that_also_writes_is_no_constant():
    with pytest.raises(oj.Untraceable, match="it is random"):
        assert_traced(lambda x: F.rrelu(x, training=True), torch.ones(3))


HALVES = {
    "bce": lambda x, t: F.binary_cross_entropy(x.sigmoid().detach(), t, t, reduction="none"),
    "bce with logits": lambda x, t: F.binary_cross_entropy_with_logits(
        x, t, t, reduction="none", pos_weight=t[0]
    ),
    "huber": lambda x, t: F.huber_loss(x, t, reduction="sum", delta=0.698),
    "xlogy": torch.xlogy,
    "logaddexp": torch.logaddexp,
    "cross": lambda x, t: torch.linalg.cross(x.view(-1, 3), t.view(-1, 3)),
    "lerp": lambda x, t: torch.lerp(x, x.flip(0), t),
    "addcdiv": lambda x, t: torch.addcdiv(t, x, t, value=0.3),
    "addcmul": lambda x, t: torch.addcmul(t, x, t, value=3.14),
    "glu": lambda x, t: F.glu(x),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", HALVES)
def test_a_row_rounds_wherever_pytorch_does(name, device):
    torch.manual_seed(0)
    x, t = torch.randn(40, 30) * 3, torch.rand(40, 30) * 0.9 + 0.05
    assert_traced(HALVES[name], x.to(device, torch.bfloat16).requires_grad_(), t.to(device, torch.bfloat16))


LAYERS = {
    "lstm": lambda: nn.LSTM(4, 5, 2, bidirectional=True, batch_first=True),
    "lstm without biases": lambda: nn.LSTM(4, 5, bias=False),
    "gru": lambda: nn.GRU(4, 5, 2, bidirectional=True),
    "relu": lambda: nn.RNN(4, 5, nonlinearity="relu"),
}


def weight_norm(x, t):
    return torch._weight_norm(x, t[:, :1].clone().requires_grad_(), 0)


# With their backward, which a reference never calls itself.
WATCHED = {
    "mse": lambda x, t: F.mse_loss(x, t),
    "huber": lambda x, t: F.huber_loss(x, t, delta=0.7),
    "smooth l1": lambda x, t: F.smooth_l1_loss(x, t, beta=0.3) + F.smooth_l1_loss(x, t, beta=0),
    "soft margin": lambda x, t: F.soft_margin_loss(x, t),
    "bce": lambda x, t: F.binary_cross_entropy((x / 4).sigmoid(), t, t),
    "logit": lambda x, t: torch.logit(x / 4, 0.1) + torch.logit(t.requires_grad_()),
    "glu": lambda x, t: F.glu(x),
    "weight norm": weight_norm,
    "lerp": lambda x, t: torch.lerp(x, x.flip(0), t * 8 - 4),
    "addmm": lambda x, t: torch.addmm(x[:30], x.T, t, beta=0.6, alpha=0.2),
    "addbmm": lambda x, t: torch.addbmm(x[:8, :8], x.view(5, 8, 30), t.view(5, 30, 8), beta=0.6),
    "a factor without axes": lambda x, t: (
        x + t.addcmul(t, torch.tensor(0.998)).addcdiv(t, torch.tensor(0.998))
    ),
    "norms": lambda x, t: x + torch._foreach_norm([t], 2, torch.float64)[0],
    "overlapping windows": lambda x, t: F.avg_pool2d(x[None], 3, 2, 1),
    "adaptive windows": lambda x, t: F.adaptive_avg_pool2d(x[None], (17, 7)),
    "diagonals": lambda x, t: torch.cat([x.diagonal(25), x.view(4, 10, 30).diagonal(-1, 2, 0).flatten()]),
    "shrinks": lambda x, t: F.softshrink(x, 0.75) + F.hardshrink(x),
    "integers that narrow or wrap": lambda x, t: x + (t * 99).long().int() + (t * 999).long().byte(),
    "root": lambda x, t: x + (t + 1) ** -0.5,
    "logarithms": lambda x, t: x + torch.special.xlog1py(x.detach(), t) + torch.special.entr(t * 9),
    "decimals": lambda x, t: x + (t * 9).round(decimals=3),
    "spaced": lambda x, t: (
        x + torch.linspace(-2.3, 4.1, 30, dtype=x.dtype) + torch.logspace(0.3, 2, 30, dtype=x.dtype)
    ),
    "kthvalue": lambda x, t: x + (t * 4).long().kthvalue(7, 0).values,
}


def watch_with_backward(function, dtype, folder):
    torch.manual_seed(0)
    x, t = (torch.randn(40, 30) * 3).to(dtype), (torch.rand(40, 30) * 0.9 + 0.05).to(dtype)
    with oj.watch(out=folder, raises=False) as watch:
        y = function(x.requires_grad_(), t)
        y.backward(torch.randn_like(y))
    return watch


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", WATCHED)
def test_a_watched_call_may_round_wherever_pytorch_does(name, dtype, tmp_path):
    watch = watch_with_backward(WATCHED[name], dtype, tmp_path)
    assert (watch.wrong, watch.not_judged) == ([], 0), watch


@pytest.mark.parametrize("op", ["mse_loss_backward", "huber_loss_backward"])
def test_a_gradient_of_a_loss_that_is_3_percent_off_is_found(op, tmp_path):
    def wrong(g, x, *settings):
        return getattr(torch.ops.aten, op)(g, x, *settings, grad_input=torch.empty_like(x)) * 1.03

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, wrong, "CPU")
        watch = watch_with_backward(WATCHED[op.partition("_")[0]], torch.bfloat16, tmp_path)
    assert [wrong["site"]["call"] for wrong in watch.wrong] == [f"aten.{op}.default"]


@pytest.mark.parametrize(
    "function",
    [lambda t: torch.polar(t, t).real, lambda t: F.multi_margin_loss(t[0], ints(t, 2)[0], reduction="none")],
)
def test_a_result_that_is_complex_or_of_disputed_shape_is_left_out(function, tmp_path):
    watch = watch_with_backward(lambda x, t: x + function(t), torch.float32, tmp_path)
    assert (watch.wrong, watch.not_judged) == ([], 1), watch


def test_a_result_that_lacks_its_one_axis_is_a_fault(tmp_path):
    x = torch.ones(1)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("tanh", lambda x: torch.tanh(x, out=torch.empty_like(x)).reshape(()), "CPU")
        with oj.watch(out=tmp_path, raises=False) as watch:
            x.tanh()
    assert [wrong["verdict"] for wrong in watch.wrong] == ["fault"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LAYERS)
def test_a_recurrent_layer_is_unrolled(name, device):
    torch.manual_seed(0)
    assert_traced(LAYERS[name]().to(device), torch.randn(3, 2, 4, device=device, requires_grad=True))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell])
def test_a_recurrent_cell(cell, device):
    torch.manual_seed(0)
    x, h = torch.randn(2, 3, 4, device=device)
    assert_traced(cell(4, 4).to(device), x, (h, h * 2) if cell is nn.LSTMCell else h)


OPTIMIZERS = {
    "fused adam": lambda p: torch.optim.Adam(p, weight_decay=0.1, amsgrad=True, maximize=True, fused=True),
    "fused sgd": lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True, fused=True),
    "fused sgd, dampened": lambda p: torch.optim.SGD(p, 0.1, 0.9, dampening=0.3, fused=True),
    "fused adagrad": lambda p: torch.optim.Adagrad(p, lr_decay=0.1, weight_decay=0.1, fused=True),
    "foreach adamw": lambda p: torch.optim.AdamW(p, amsgrad=True, foreach=True),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_call_of_a_scaled_optimizer_step_is_judged(name, device, tmp_path):
    if (name, device) == ("fused adagrad", "cuda"):
        pytest.skip("PyTorch fuses Adagrad only on the CPU")
    torch.manual_seed(0)
    parameters = [torch.randn(n, device=device, requires_grad=True) for n in (37, 5)]
    optimizer, scaler = OPTIMIZERS[name](parameters), torch.amp.GradScaler(device, growth_interval=2)
    with oj.watch(out=tmp_path) as watch:
        for factor in (1.0, torch.inf, 0.5, 2.0):
            optimizer.zero_grad()
            scaler.scale(parameters[0].sin().sum() + parameters[1].sin().sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
    assert watch.not_judged == 0, watch
    assert any(name.split(",")[0].split()[0] in check["op"] for check in watch.checks)


def test_a_fused_step_is_a_reference():
    def step(weights, grads, velocities):
        settings = {"weight_decay": 0.1, "momentum": 0.9, "lr": 0.1, "dampening": 0.0, "maximize": False}
        torch._fused_sgd_(weights, grads, velocities, nesterov=True, is_first_step=False, **settings)

    def without_nesterov(weights, grads, velocities):
        for weight, grad, velocity in zip(weights, grads, velocities, strict=True):
            weight -= 0.1 * velocity.mul_(0.9).add_(grad + 0.1 * weight)

    torch.manual_seed(0)
    lists = [[torch.randn(7), torch.randn(3, 2)] for _ in range(3)]
    assert_traced(step, *lists)
    assert oj.check(without_nesterov, step, *lists, probes="none", save=False).verdict == "mismatch"
