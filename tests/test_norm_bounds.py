"""The bounds of softmax, cross_entropy, the norms and cumsum: right results pass, usual wrong ones fail."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def verdicts(opjudge, write_case):
    """Judges each labelled set of results, and returns the verdicts by label."""

    def judge(op, inputs, observed, **case):
        path = write_case({"op": op, "inputs": inputs, "observed": observed, **case})
        outcome = opjudge.run(path, "--backend", "observed", "--strict")
        found = {name.rpartition("observed:")[2]: verdict for name, verdict in outcome.verdicts.items()}
        assert outcome.status == (set(found.values()) != {"pass"}), outcome
        return found

    return judge


def differentiated(function, inputs):
    """y and the gradient of each floating input, from inputs that include grad.y."""
    leaves = {
        name: t.clone().requires_grad_(t.is_floating_point())
        for name, t in inputs.items()
        if name != "grad.y"
    }
    y = function(**leaves)
    y.backward(inputs["grad.y"])
    return {"y": y} | {f"grad.{name}": t.grad for name, t in leaves.items() if t.grad is not None}


def norm_inputs(x, parameters):
    weight, bias = torch.rand(parameters) + 0.5, torch.randn(parameters)
    return {"x": x, "weight": weight, "bias": bias, "grad.y": torch.randn_like(x)}


def standardized(x, dims, eps=1e-5, correction=0):
    return (x - x.mean(dims, keepdim=True)) * torch.rsqrt(
        x.var(dims, correction=correction, keepdim=True) + eps
    )


def test_softmax_over_50000_classes(verdicts):
    x = torch.randn(2, 50_000)
    y = torch.softmax(x, -1)
    observed = {"right": {"y": y}, "off": {"y": y * 1.01}, "zeros": {"y": torch.zeros_like(y)}}
    assert verdicts("softmax", {"x": x}, observed) == {
        "right": "pass",
        "off": "mismatch",
        "zeros": "mismatch",
    }


def test_softmax_must_be_stable_in_any_of_its_usual_forms(verdicts):
    x = 1000 + 3 * torch.randn(4, 300)
    scale = 1.4426950408889634
    powers = torch.exp2(x * scale - x.amax(-1, keepdim=True) * scale)
    observed = {
        "logsumexp": {"y": torch.exp(x - x.logsumexp(-1, keepdim=True))},
        "exp2": {"y": powers / powers.sum(-1, keepdim=True)},
        "overflows": {"y": x.exp() / x.exp().sum(-1, keepdim=True)},
    }
    assert verdicts("softmax", {"x": x}, observed) == {
        "logsumexp": "pass",
        "exp2": "pass",
        "overflows": "mismatch",
    }


def test_log_softmax_keeps_its_logarithm_beside_huge_logits(verdicts):
    x = torch.full((2, 3), 1e10)
    observed = {
        "right": {"y": torch.log_softmax(x, -1)},
        "swallowed": {"y": x - x.logsumexp(-1, keepdim=True)},
    }
    assert verdicts("log_softmax", {"x": x}, observed) == {"right": "pass", "swallowed": "mismatch"}


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_at_mean_100(verdicts, training):
    inputs = norm_inputs(100 + torch.randn(100, 4, 16, 16), 4)
    running = {"running_mean": 100 + 0.1 * torch.randn(4), "running_var": torch.rand(4) + 0.5}
    mean, var = (t.clone() for t in running.values())
    right = differentiated(lambda x, weight, bias: F.batch_norm(x, mean, var, weight, bias, training), inputs)
    if training:
        right |= {"new_running_mean": mean, "new_running_var": var}
    observed = {"right": right, "off": {"grad.weight": right["grad.weight"] * 1.05}}
    found = verdicts("batch_norm", inputs | running, observed, attrs={"training": training})
    assert found["right"] == "pass"
    assert found["off"] != "pass"


NARROW = {
    "batch_norm": ((4, 3, 4, 4), (0, 2, 3), (3, 1, 1), {"training": True}),
    "layer_norm": ((5, 64), (1,), (64,), {"normalized_shape": [64]}),
    "group_norm": ((3, 4, 16), (1, 2), (4, 1), {"num_groups": 1}),
}


@pytest.mark.parametrize("op", NARROW)
@pytest.mark.parametrize("tensor", ["y", "grad.x", "grad.weight"])
def test_unbiased_variance_or_lost_epsilon_fails(verdicts, op, tensor):
    shape, dims, spread_out, attrs = NARROW[op]
    inputs = norm_inputs(0.01 * torch.randn(shape), spread_out[0])

    def results(**how):
        def norm(x, weight, bias):
            return standardized(x, dims, **how) * weight.view(spread_out) + bias.view(spread_out)

        return {tensor: differentiated(norm, inputs)[tensor]}

    observed = {"right": results(), "unbiased": results(correction=1), "no-eps": results(eps=0)}
    found = verdicts(op, inputs, observed, attrs=attrs)
    assert found == {"right": "pass", "unbiased": "mismatch", "no-eps": "mismatch"}


def test_running_variance_is_the_unbiased_one(verdicts):
    x, mean, var = torch.randn(16, 3, 8, 8), torch.zeros(3), torch.ones(3)
    observed = {
        label: {"new_running_var": 0.9 * var + 0.1 * x.var((0, 2, 3), correction=correction)}
        for label, correction in {"unbiased": 1, "biased": 0}.items()
    }
    inputs = {"x": x, "running_mean": mean, "running_var": var}
    found = verdicts("batch_norm", inputs, observed, attrs={"training": True})
    assert found["unbiased"] == "pass"
    assert found["biased"] != "pass"


def welford(x):
    mean, squares = torch.zeros(len(x)), torch.zeros(len(x))
    for count, column in enumerate(x.T, 1):
        deviation = column - mean
        mean = mean + deviation / count
        squares = squares + deviation * (column - mean)
    return mean, squares / x.shape[1]


@pytest.mark.parametrize("length", [8, 64, 768])
def test_serial_welford_passes_at_a_large_mean(verdicts, length):
    x = 1000 + torch.randn(200, length)
    mean, variance = welford(x)
    inputs = {"x": x.T.contiguous(), "running_mean": torch.zeros(200), "running_var": torch.zeros(200)}
    observed = {"welford": {"new_running_mean": mean, "new_running_var": variance * length / (length - 1)}}
    assert verdicts("batch_norm", inputs, observed, attrs={"training": True, "momentum": 1}) == {
        "welford": "pass"
    }


def test_variance_from_the_mean_square_fails_at_mean_10000(verdicts):
    x = 10_000 + torch.randn(4, 768)
    mean = x.mean(1, keepdim=True)
    variance = ((x * x).mean(1, keepdim=True) - mean * mean).clamp(min=0)
    observed = {
        "right": {"y": F.layer_norm(x, [768])},
        "cancels": {"y": (x - mean) * torch.rsqrt(variance + 1e-5)},
    }
    found = verdicts("layer_norm", {"x": x}, observed, attrs={"normalized_shape": [768]})
    assert found == {"right": "pass", "cancels": "mismatch"}


def test_rms_norm_has_its_epsilon_under_the_root(verdicts):
    x = 0.01 * torch.randn(4, 64)
    outside = x / (x.square().mean(1, keepdim=True).sqrt() + 1e-6)
    observed = {"right": {"y": F.rms_norm(x, [64], eps=1e-6)}, "outside": {"y": outside}}
    found = verdicts("rms_norm", {"x": x}, observed, attrs={"normalized_shape": [64], "eps": 1e-6})
    assert found == {"right": "pass", "outside": "mismatch"}


def test_cross_entropy_divides_by_the_weights_that_count(verdicts):
    target, weight = torch.randint(7, (50,)), torch.rand(7) + 0.5
    target[::9] = -100
    inputs = {"x": torch.randn(50, 7), "target": target, "grad.y": torch.tensor(0.7)}

    def loss(x, target, reduction="mean"):
        return F.cross_entropy(x, target, weight, reduction=reduction, label_smoothing=0.1)

    observed = {
        "right": differentiated(loss, inputs),
        "by-count": differentiated(lambda x, target: loss(x, target, "sum") / (target >= 0).sum(), inputs),
    }
    found = verdicts("cross_entropy", inputs | {"weight": weight}, observed, attrs={"label_smoothing": 0.1})
    assert found == {"right": "pass", "by-count": "mismatch"}


def test_cumsum_carries_in_f32(verdicts):
    x = torch.rand(1000).half()
    stalled = torch.from_numpy(x.numpy().cumsum())
    observed = {"right": {"y": x.float().cumsum(0).half()}, "half-carry": {"y": stalled}}
    assert verdicts("cumsum", {"x": x}, observed, dtype="f16") == {"right": "pass", "half-carry": "mismatch"}
