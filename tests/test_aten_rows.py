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
    "windows": lambda x: (
        x * torch.hann_window(6, device=x.device) + torch.hamming_window(6, False, device=x.device)
    ),
    **{f.__name__: f for f in (bags, whole_numbers, grouped)},
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", REFERENCES)
def test_a_composed_row_means_what_pytorch_computes(name, device):
    torch.manual_seed(0)
    assert_traced(REFERENCES[name], torch.randn(4, 6, device=device, requires_grad=True))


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
