"""The bounds in half precision: bugs of a few roundings are findings, and the usual right forms are not."""

import subprocess
import sys

import numpy as np
import pytest

from driver import ROOT

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def judged(opjudge, write_case):
    """Judges each labelled y, and returns the checks by label."""

    def judge(op, inputs, results, *words, **case):
        observed = {label: y if isinstance(y, dict) else {"y": y} for label, y in results.items()}
        path = write_case({"op": op, "inputs": inputs, "observed": observed, **case})
        outcome = opjudge.run(path, "--backend", "observed", *words)
        return {check["id"].rpartition("observed:")[2]: check for check in outcome.checks}

    return judge


def verdicts(checks):
    return {label: check["verdict"] for label, check in checks.items()}


def fused_attention(q, k, v, gain=1):
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5 * gain
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return (powers.to(q.dtype).float() @ v.float() / powers.sum(-1, keepdim=True)).to(q.dtype)


def prescaled_weights(q, k):
    q, k = ((x * x.shape[-1] ** -0.25).half().float() for x in (q, k))
    return (q @ k.mT).softmax(-1)


def test_attention_over_4096_keys(judged):
    q, k, v = ((2 * torch.rand(2, length, 64) - 1).bfloat16() for length in (16, 4096, 4096))
    results = {
        "right": fused_attention(q, k, v),
        "loses-8-keys": fused_attention(q, k[:, :-8], v[:, :-8]),
        "scale-off": fused_attention(q, k, v, 1.1),
    }
    found = judged("attention", {"q": q, "k": k, "v": v}, results, "--terse", dtype="bf16")
    assert verdicts(found) == {"right": "pass", "loses-8-keys": "mismatch", "scale-off": "mismatch"}


@pytest.mark.parametrize("size", [64, 128])
def test_attention_stays_among_its_values_however_large_the_scores(judged, size):
    inputs = {"q": torch.full((1, 128), 1.0 * size), "k": torch.full((1, 128), -1.0 * size)}
    values = {"right": 1.0, "zero": 0.0, "nan": np.nan, "huge": 1e30}
    results = {label: torch.tensor([[value]]) for label, value in values.items()}
    found = judged("attention", inputs | {"v": torch.ones(1, 1)}, results)
    assert verdicts(found) == dict.fromkeys(values, "mismatch") | {"right": "pass"}


def test_no_order_excuses_a_sum_that_stalls(judged):
    ones = {"x": {"shape": [20_000_000], "fill": {"const": 1}}}
    results = {"right": {"y": {"data": 2e7}}, "stalled": {"y": {"data": 2**24}}}
    assert verdicts(judged("sum", ones, results, "--terse")) == {"right": "pass", "stalled": "mismatch"}


@pytest.mark.parametrize("data", ["alternating", "runs"])
def test_any_number_of_lanes_is_a_sound_order(judged, data):
    random = np.random.default_rng(0)
    x = {
        "alternating": random.uniform(0.5, 1, (8, 65536)) * np.resize([1, -1], 65536),
        "runs": random.uniform(0, 1, (8, 16)).repeat(4096, 1),
    }[data].astype("f4")
    results = {
        f"lanes-{lanes}": x.reshape(8, -1, lanes).cumsum(1, "f4")[:, -1].sum(-1) for lanes in (1, 2, 8, 32)
    }
    found = judged("sum", {"x": x}, results, attrs={"dim": [1]})
    assert verdicts(found) == dict.fromkeys(results, "pass")


def test_a_softmax_may_round_its_exponentials(judged):
    x = torch.tensor([2, -3.75, 0.625]).bfloat16()
    powers = (x - x.max()).exp()
    assert verdicts(judged("softmax", {"x": x}, {"k": powers / powers.sum()}, dtype="bf16")) == {"k": "pass"}


def test_attention_may_round_a_prescaled_q(judged):
    q, k = torch.tensor([[-0.375, -2.75]]), torch.tensor([[-0.125, 0.875], [1.625, -2.125]])
    y = ((q * 0.5**0.5).bfloat16().float() @ k.T).softmax(-1).bfloat16()
    found = judged("attention", {"q": q, "k": k, "v": torch.eye(2)}, {"k": y}, dtype="bf16")
    assert verdicts(found) == {"k": "pass"}


def test_a_layer_norm_may_be_decomposed(judged):
    x, g = ((16 * torch.randn(200, 19)).round().bfloat16() / 8 for _ in range(2))
    leaf = x.clone().requires_grad_()
    centered = leaf - leaf.mean(-1, keepdim=True)
    y = centered * torch.rsqrt(centered.square().mean(-1, keepdim=True) + 1e-5)
    y.backward(g)
    case = {"dtype": "bf16", "attrs": {"normalized_shape": [19]}}
    found = judged("layer_norm", {"x": x, "grad.y": g}, {"k": {"y": y, "grad.x": leaf.grad}}, **case)
    assert verdicts(found) == {"k": "pass"}


@pytest.mark.parametrize("queries", [1, 8])
def test_attention_may_round_a_key_that_all_queries_share(judged, queries):
    q, k, v, g = (
        (2 + torch.randn(length, 32) / 2).bfloat16().float() for length in (queries, 512, 512, queries)
    )
    scale = 32**-0.5 / np.log(2)
    p = (q @ (k * scale).bfloat16().float().T * np.log(2)).softmax(-1)
    results = {"right": {"grad.v": (p.T @ g).bfloat16()}, "off": {"grad.v": (p.T @ g * 1.1).bfloat16()}}
    found = judged("attention", {"q": q, "k": k, "v": v, "grad.y": g}, results, "--terse", dtype="bf16")
    assert [found[label]["verdict"] == "pass" for label in results] == [True, False]


@pytest.mark.parametrize("seed", [1, 13, 17])
def test_attention_may_round_the_one_key_that_all_queries_favour(judged, seed):
    torch.manual_seed(seed)
    way = torch.randn(64)
    q, (k, v, g) = way + torch.randn(128, 64) / 4, torch.randn(3, 128, 64)
    k[0] += way * (56 - k[0] @ way) / (way @ way)
    v = (v + 1).index_fill(0, torch.tensor(0), 0)
    q, k, v, g = (x.half().float() for x in (q, k, v, g))
    p = prescaled_weights(q, k)
    results = {
        label: {"y": (p @ v * gain).half(), "grad.v": (p.T @ g).half()}
        for label, gain in [("right", 1), ("large", 1.005)]
    }
    found = judged("attention", {"q": q, "k": k, "v": v, "grad.y": g}, results, "--terse", dtype="f16")
    assert [found[label]["verdict"] == "pass" for label in results] == [True, False]


def test_an_element_in_which_the_queries_cancel_keeps_its_key_s_error(judged):
    way, signs = torch.randn(64), torch.randn(256, 1).sign()
    q, (k, v), g = (
        signs * way + torch.randn(256, 64) / 4,
        torch.randn(2, 64, 64),
        1 + torch.randn(256, 64) / 4,
    )
    k -= (k @ way)[:, None] * way / (way @ way)
    g[:, :1] = signs
    q, k, v, g = (x.half().float() for x in (q, k, v, g))
    gradient = prescaled_weights(q, k).T @ g
    results = {label: {"grad.v": (gain * gradient).half()} for label, gain in [("right", 1), ("large", 1.01)]}
    found = judged("attention", {"q": q, "k": k, "v": v, "grad.y": g}, results, "--terse", dtype="f16")
    assert verdicts(found) == {"right": "pass", "large": "mismatch"}


@pytest.mark.parametrize("seed", [0, 5])
def test_the_row_of_a_query_with_two_keys_has_one_normal_error(judged, seed):
    torch.manual_seed(seed)
    q, k, v = torch.randn(4096, 64), torch.randn(64, 64), torch.randn(64, 64)
    q[::16] *= 3
    q[::16] += (200 - q[::16] @ k[:2].T) @ torch.linalg.pinv(k[:2].T)
    v[0] = 3 * v[1]
    q, k, v = (x.half().float() for x in (q, k, v))
    y = prescaled_weights(q, k) @ v
    off = y.clone()
    off[16] *= 1.02
    results = {"right": y.half(), "one-row": off.half()}
    found = judged("attention", {"q": q, "k": k, "v": v}, results, "--terse", dtype="f16")
    assert verdicts(found) == {"right": "pass", "one-row": "mismatch"}


def test_a_constant_row_of_a_layer_norm_gives_its_bias(judged):
    x, weight, bias = (
        torch.full((4, 768), 0.7).bfloat16(),
        torch.ones(768).bfloat16(),
        torch.rand(768).bfloat16(),
    )
    results = {"right": bias.expand(4, 768).contiguous(), "large": 1.02 * bias.expand(4, 768)}
    inputs = {"x": x, "weight": weight, "bias": bias}
    found = judged("layer_norm", inputs, results, dtype="bf16", attrs={"normalized_shape": [768]})
    assert verdicts(found) == {"right": "pass", "large": "mismatch"}


def test_a_lone_row_shows_a_gain_of_1_percent(judged):
    x, weight, upstream = (
        torch.randn(256, 2048).bfloat16(),
        torch.ones(2048).bfloat16(),
        torch.randn(256, 2048).bfloat16(),
    )
    exact = (upstream * torch.nn.functional.rms_norm(x.float(), [2048], eps=1e-5)).sum(0)
    results = {
        "right": {"grad.weight": exact.bfloat16()},
        "large": {"grad.weight": (exact * 1.01).bfloat16()},
    }
    inputs, attrs = {"x": x, "weight": weight, "grad.y": upstream}, {"normalized_shape": [2048], "eps": 1e-5}
    found = judged("rms_norm", inputs, results, dtype="bf16", attrs=attrs)
    assert found["right"]["verdict"] == "pass"
    assert [finding["rule"] for finding in found["large"]["findings"]] == ["bias"]


def test_a_finding_says_which_rule_decided_and_why(judged):
    x, weight = torch.randn(2, 32, 512).bfloat16(), torch.randn(512).bfloat16()
    y = torch.nn.functional.rms_norm(x.float(), [512], weight.float(), 1e-5)
    one_row, one_element = y.clone(), y.clone()
    one_row[1, 7] *= 1 + torch.randn(512).sign() / 80
    one_element[0, 3, 9] *= 1.1
    results = {
        "right": y,
        "gain": y * 1.01,
        "noise": y * (1 + torch.randn_like(y).sign() / 100),
        "one-row": one_row,
        "one-element": one_element,
    }
    case = {"dtype": "bf16", "attrs": {"normalized_shape": [512], "eps": 1e-5}}
    rounded = {label: result.bfloat16() for label, result in results.items()}
    rounded["cut"] = (y.view(torch.int32) & ~0xFFFF).view(torch.float32)
    found = judged("rms_norm", {"x": x, "weight": weight}, rounded, "--terse", **case)
    assert found.pop("right")["verdict"] == "pass"
    said = {label: (c["findings"][0]["rule"], c["findings"][0]["message"]) for label, c in found.items()}
    assert said == {
        "gain": ("bias", "y is biased: every element is 1% too large"),
        "noise": ("spread", "y is too far off: the error is 3.4 times a right kernel's"),
        "one-row": ("spread", "y is too far off: in row [1, 7], the error is 3.8 times a right kernel's"),
        "one-element": ("radius", "y is wrong beyond rounding"),
        "cut": ("cut", "y is biased: it is rounded toward zero, not to the nearest"),
    }


@pytest.mark.parametrize("op", ["tanh", "gelu", "sigmoid", "silu"])
def test_the_hardware_s_tanh_needs_its_declaration(judged, op):
    x = torch.linspace(-6, 6, 2001)

    def result(error):
        def tanh(t):
            return t.double().tanh() * (1 + error * torch.sin(997 * t))

        gate = (1 + tanh(x / 2)) / 2
        gelu = x * (1 + tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
        return {"tanh": tanh(x), "gelu": gelu, "sigmoid": gate, "silu": x * gate}[op].float()

    results = {
        "undeclared": {"y": result(0.9 * 2**-11), "arithmetic": []},
        "declared": {"y": result(0.9 * 2**-11), "arithmetic": ["approximate_functions"]},
        "coarser": {"y": result(2**-8), "arithmetic": ["approximate_functions"]},
    }
    found = judged(op, {"x": x}, results, attrs={"approximate": "tanh"} if op == "gelu" else {})
    assert verdicts(found) == {"undeclared": "mismatch", "declared": "pass", "coarser": "mismatch"}
    assert "(approximate_functions)" in found["undeclared"]["findings"][0]["diagnosis"]


def test_copies_of_a_term_may_be_added_in_a_run(judged):
    x = torch.randn(40, 3).expand(1000, 40, 3)
    in_runs = x.permute(1, 2, 0).flatten(1).numpy().cumsum(1, dtype="f4")[:, -1]
    results = {"in runs": in_runs, "lost term": in_runs - x[0, :, 0].numpy()}
    found = judged("sum", {"x": x.contiguous()}, results, attrs={"dim": [0, 2]})
    assert verdicts(found) == {"in runs": "pass", "lost term": "mismatch"}


def test_the_copies_in_a_mean_count_for_the_gradient_of_a_variance(judged):
    x = (torch.tensor([1, -1, 0]) + torch.randn(40, 3) / 16).expand(1000, 40, 3)
    in_runs = torch.from_numpy(x.permute(1, 2, 0).flatten(1).numpy().cumsum(1, dtype="f4")[:, -1:])
    results = {
        label: {"y": x.double().var((0, 2)).float(), "grad.x": (x - total / 3000) * (2 / 2999)}
        for label, total in [("in runs", in_runs), ("lost term", in_runs - x[0, :, :1])]
    }
    inputs = {"x": x.contiguous(), "grad.y": torch.ones(40)}
    found = judged("var", inputs, results, attrs={"dim": [0, 2]})
    assert found["in runs"]["verdict"] == "pass"
    assert found["lost term"]["verdict"] != "pass"


def test_one_broadcast_factor_excuses_no_tf32(judged):
    a, b = torch.randn(64, 8, 1024), torch.randn(1024, 8).expand(64, 1024, 8).contiguous()
    in_tf32 = (a.view(torch.int32) + 0x1000 & ~0x1FFF).view(torch.float32)
    found = judged("matmul", {"a": a, "b": b}, {"f32": a @ b, "tf32": in_tf32 @ b})
    assert verdicts(found) == {"f32": "pass", "tf32": "mismatch"}


def test_copies_along_an_axis_that_is_not_summed_excuse_no_lost_term(judged):
    x = torch.randn(16384).index_fill(0, torch.tensor(-1), 0.02).expand(128, -1).contiguous()
    found = judged("sum", {"x": x}, {"right": x.sum(1), "lost": x[:, :-1].sum(1)}, attrs={"dim": [1]})
    assert found["right"]["verdict"] == "pass"
    assert found["lost"]["verdict"] != "pass"


def test_a_broadcast_upstream_gradient_excuses_no_lost_term(judged):
    x, upstream = torch.randn(8192, 8), torch.randn(8).expand(8192, 8).contiguous()
    x[-1] = 0.02
    terms = x * upstream
    results = {
        label: {"y": x, "grad.b": rows.sum(0)} for label, rows in [("right", terms), ("lost", terms[:-1])]
    }
    found = judged("mul", {"a": x, "b": torch.ones(8), "grad.y": upstream}, results, grads=["b"])
    assert found["right"]["verdict"] == "pass"
    assert found["lost"]["verdict"] != "pass"


@pytest.mark.parametrize("arithmetic", [[], ["rounds_stages"]])
def test_the_saved_logsumexps_of_wide_rows_may_all_round_one_way(judged, arithmetic):
    x, upstream = torch.rand(64, 7000).bfloat16(), torch.randn(64).bfloat16()
    y = x.float().logsumexp(1).bfloat16()
    gradient = (x.float() - y.float()[:, None]).exp() * upstream.float()[:, None]
    results = {
        label: {"y": y, "grad.x": (gain * gradient).bfloat16(), "arithmetic": arithmetic}
        for label, gain in [("right", 1), ("large", 1.15)]
    }
    found = judged("logsumexp", {"x": x, "grad.y": upstream}, results, dtype="bf16", attrs={"dim": [1]})
    assert verdicts(found) == {"right": "pass", "large": "mismatch"}


def test_the_one_slope_of_a_constant_has_one_error(opjudge, write_case):
    fills = [{"const": value / 16} for value in range(1, 48)]
    inputs = {"x": {"shape": [40, 200]}}
    case = {"op": "tanh", "inputs": inputs, "matrix": {"dtype": ["bf16", "f16"], "x.fill": fills}}
    outcome = opjudge.run(write_case(case), "--backend", "torch:cpu", "--probes", "none")
    assert set(outcome.verdicts.values()) == {"pass"}, outcome


def test_a_factor_that_was_rounded_to_a_power_of_2_is_no_cut(judged):
    x = torch.randn(4096).double()
    x = (x * (72 * (1 - 0.0004) / x.norm())).half()
    y, upstream = x.double().norm().half(), torch.tensor(72.0).half()
    assert y == upstream
    results = {"right": {"y": y, "grad.x": x}}
    found = judged("vector_norm", {"x": x, "grad.y": upstream}, results, dtype="f16")
    assert verdicts(found) == {"right": "pass"}


def test_a_constant_excuses_no_gain_beyond_its_roundings(judged):
    x, upstream = torch.full((40, 200), 0.5).bfloat16(), torch.randn(40, 200).bfloat16()
    gradient = upstream.float() * (1 - x.float().tanh() ** 2)
    results = {gain: {"y": x.tanh(), "grad.x": (float(gain) * gradient).bfloat16()} for gain in ("1", "1.02")}
    found = judged("tanh", {"x": x, "grad.y": upstream}, results, dtype="bf16")
    assert verdicts(found) == {"1": "pass", "1.02": "mismatch"}


def test_a_subnormal_gradient_of_a_mean_loss_rounds_alike_in_every_row(judged):
    x, target = (torch.randn(1024, 32) / 50).half(), torch.randint(32, (1024,))
    upstream = torch.tensor(83.4 * 2**-14).half()
    slope = x.float().softmax(-1) - torch.nn.functional.one_hot(target)
    gradient = slope * (upstream / 1024).float()
    results = {label: {"grad.x": (gain * gradient).half()} for label, gain in [("right", 1), ("large", 1.05)]}
    inputs = {"x": x, "target": target, "grad.y": upstream}
    found = judged("cross_entropy", inputs, results, "--terse", dtype="f16")
    assert verdicts(found) == {"right": "pass", "large": "mismatch"}


def test_an_error_beyond_the_result_is_not_given_in_per_cent(judged):
    x = torch.rand(64, 512)
    x = torch.cat([x, -x, torch.full((64, 1), 1e-6)], 1)
    found = judged("sum", {"x": x}, {"k": torch.full((64,), -4e-3)}, "--terse", attrs={"dim": [1]})
    assert found["k"]["findings"][0]["message"].endswith("times a right kernel's")


def test_a_gross_error_gets_no_figure_from_clamped_sums(judged):
    x = torch.rand(50)
    (finding,) = judged("sum", {"x": x}, {"k": 0.8 * x.sum()})["k"]["findings"]
    assert (finding["rule"], finding["message"]) == ("radius", "y is wrong beyond rounding")


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param(["linear/f16/normal", "silu/bf16/normal"], id="bugs"),
        pytest.param(["layer-tall/bf16/sparse", "--first-seed=7"], id="decomposed-norm-on-sparse-data"),
        pytest.param(["--regular", "layer-wide/f16/steps"], id="decomposed-norm-on-few-values"),
        pytest.param(["--regular", "decode/f16/ramp"], id="a-key-of-equal-elements"),
        pytest.param(["--regular", "causal/f16/line"], id="queries-that-point-both-ways"),
        pytest.param(["--regular", "causal/f16/signs", "causal/bf16/bits"], id="scores-of-few-values"),
        pytest.param(["--regular", "causal/bf16/tiny"], id="weights-that-all-round-to-1"),
    ],
)
def test_a_part_of_the_corpus(opjudge, calls):
    command = [sys.executable, ROOT / "bench/corpus/run.py", "--opjudge", opjudge.path]
    done = subprocess.run([*command, *calls], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
