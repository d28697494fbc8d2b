"""The bounds of the elementwise operators and reductions: PyTorch's results pass, and near misses fail."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = [pytest.mark.framework("torch"), pytest.mark.once]


def uniform(shape, low, high, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).uniform(low, high, shape)).float()


@pytest.fixture
def judge(opjudge, write_case):
    """The verdict on each labelled set of results, under --strict. A bare tensor stands for y."""

    def run(op, inputs, results, **keys):
        observed = {label: r if isinstance(r, dict) else {"y": r} for label, r in results.items()}
        case = {"op": op, "inputs": inputs, "observed": observed, **keys}
        outcome = opjudge.run(write_case(case), "--backend", "observed", "--strict")
        verdicts = {check["backend"].removeprefix("observed:"): check["verdict"] for check in outcome.checks}
        assert outcome.status == (0 if set(verdicts.values()) == {"pass"} else 1), outcome
        return verdicts

    return run


def assert_only_right_ones_pass(verdicts):
    assert verdicts == {label: "pass" if label.startswith("right") else "mismatch" for label in verdicts}


def truncated_to_bf16(x):
    return (x.view(torch.int32) & -65536).view(torch.float32)


@pytest.mark.parametrize(("form", "other"), [("none", "tanh"), ("tanh", "none")])
def test_one_gelu_does_not_pass_for_the_other(judge, form, other):
    x, upstream = uniform(2000, -4, 4).requires_grad_(), uniform(2000, -1, 1, seed=1)
    y, wrong_y = F.gelu(x, approximate=form), F.gelu(x, approximate=other)
    results = {
        "right": {"y": y, "grad.x": torch.autograd.grad(y, x, upstream)[0]},
        "other-value": wrong_y,
        "other-gradient": {"y": y, "grad.x": torch.autograd.grad(wrong_y, x, upstream)[0]},
    }
    inputs = {"x": x, "grad.y": upstream}
    assert_only_right_ones_pass(judge("gelu", inputs, results, attrs={"approximate": form}))


def test_a_tanh_that_cancels_near_zero_passes_only_if_declared(judge):
    x = uniform(2000, -1e-3, 1e-3)
    cancelled = 2 * torch.sigmoid(2 * x) - 1
    declared = {"y": cancelled, "arithmetic": ["absolute_activations"]}
    results = {"right": torch.tanh(x), "right-as-declared": declared, "undeclared": cancelled}
    assert_only_right_ones_pass(judge("tanh", {"x": x}, results))


def test_a_sigmoid_may_not_overflow(judge):
    x = uniform(2000, -120, 120)
    results = {"right": torch.sigmoid(x), "overflows": x.exp() / (1 + x.exp())}
    assert_only_right_ones_pass(judge("sigmoid", {"x": x}, results))


def test_relu_takes_any_subgradient_and_no_other(judge):
    x, upstream = torch.tensor([-1.0, 0.0, 2.0]), torch.tensor([3.0, 4.0, 5.0])
    slopes = {"right-0": 0, "right-half": 0.5, "right-1": 1, "above": 1.01, "below": -0.01}
    results = {
        label: {"y": x.relu(), "grad.x": upstream * torch.tensor([0, s, 1])} for label, s in slopes.items()
    }
    assert_only_right_ones_pass(judge("relu", {"x": x, "grad.y": upstream}, results))


def test_a_cast_to_bf16_may_not_truncate_or_round_ties_up(judge):
    x = 1 + torch.arange(1024) / 1024
    results = {
        "right": x.bfloat16(),
        "truncates": truncated_to_bf16(x),
        "ties-up": truncated_to_bf16(x + 2**-8),
    }
    assert_only_right_ones_pass(judge("cast", {"x": x}, results, attrs={"to": "bf16"}))


def test_a_cast_from_i64_rounds_once(judge):
    x = torch.tensor([2**60 + 2**36 + 1, -(2**60) - 2**36 - 1, 5])
    results = {"right": x.float(), "through-f64": x.double().float()}
    assert_only_right_ones_pass(judge("cast", {"x": x}, results, attrs={"to": "f32"}))


@pytest.mark.parametrize("op", ["add", "sub", "mul"])
def test_arithmetic_is_correctly_rounded(judge, op):
    a, b = uniform((40, 50), -1, 1), uniform(50, -1, 1, seed=1)
    y = getattr(torch, op)(a, b)
    nudged = y.clone()
    nudged[17, 3] = torch.nextafter(y[17, 3], torch.tensor(9.0))
    assert_only_right_ones_pass(judge(op, {"a": a, "b": b}, {"right": y, "one-ulp": nudged}))


def test_the_gradient_of_a_broadcast_may_not_lose_a_row(judge):
    a, b, upstream = uniform((3000, 5), -1, 1), uniform(5, -1, 1, seed=1), uniform((3000, 5), -1, 1, seed=2)
    results = {
        "right": {"grad.b": (upstream * a).sum(0)},
        "loses-a-row": {"grad.b": (upstream * a)[:-1].sum(0)},
    }
    assert_only_right_ones_pass(judge("mul", {"a": a, "b": b, "grad.y": upstream}, results))


@pytest.mark.parametrize("low", [-1, 0])
def test_a_sum_of_a_million_values(judge, low):
    x = uniform(1_000_000, low, 1)
    serial = np.cumsum(x.numpy(), dtype=np.float32)[-1:].reshape(())
    results = {"right": x.sum(), "right-serial": serial, "zero": torch.tensor(0.0), "half": x[::2].sum()}
    verdicts = judge("sum", {"x": x}, results)
    assert {label for label, verdict in verdicts.items() if verdict == "pass"} == {"right", "right-serial"}


def test_a_mean_may_not_accumulate_in_f16_or_miscount(judge):
    x = uniform((3, 4000), 0.5, 1.5).half()
    narrow = np.cumsum(x.numpy(), axis=1, dtype=np.float16)[:, -1] / np.float16(4000)
    results = {"right": x.mean(1), "in-f16": narrow, "padded-count": (x.float().sum(1) / 4096).half()}
    assert_only_right_ones_pass(judge("mean", {"x": x}, results, attrs={"dim": 1}, dtype="f16"))


def test_tied_maxima_share_the_gradient(judge):
    shares = {
        "right-even": [1 / 3, 0, 1 / 3, 1 / 3],
        "right-first": [1, 0, 0, 0],
        "right-last": [0, 0, 0, 1],
        "right-uneven": [0.25, 0, 0.75, 0],
        "each-takes-all": [1, 0, 1, 1],
        "nobody": [0, 0, 0, 0],
        "a-little-short": [0.333, 0, 0.333, 0.333],
        "negative-last": [1, 0, 1, -1],
        "negative-first": [-1, 0, 1, 1],
        "not-a-maximum": [0.5, 0.5, 0, 0],
    }
    results = {
        label: {"y": torch.tensor(5.0), "grad.x": -3.0 * torch.tensor(s)} for label, s in shares.items()
    }
    inputs = {"x": torch.tensor([5.0, 4, 5, 5]), "grad.y": torch.tensor(-3.0)}
    assert_only_right_ones_pass(judge("amax", inputs, results))


def test_argmax_takes_the_first_maximum_or_nan(judge):
    x = torch.tensor([[1, 7, 7, 2], [9, 0, -np.nan, np.nan]])
    results = {
        "right": x.argmax(1),
        "last-tie": torch.tensor([2, 2]),
        "last-nan": torch.tensor([1, 3]),
        "skips-nan": torch.tensor([1, 0]),
    }
    assert_only_right_ones_pass(judge("argmax", {"x": x}, results, attrs={"dim": 1}))
