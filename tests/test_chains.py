"""The bound of a whole definition: right kernels pass in any grouping, and slightly wrong ones do not."""

import json

import numpy as np
import pytest

from driver import ROOT
from random_graphs import random_definition
from test_definitions import file_of, step

# The last ones need the product of two errors in a norm, exact ties, and errors that many elements share.
SEEDS = [*range(150), 1410, 6496, 4111, 9633, 11257]


def in_bf16(x):
    bits = np.asarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def verdicts(opjudge, write_case, case):
    outcome = opjudge.run(write_case(case), "--backend", "observed", "--terse")
    return {c["backend"].split(":")[1]: "weak" if "weak" in c else c["verdict"] for c in outcome.checks}


@pytest.mark.parametrize("backend", ["cpu/default", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_random_graphs_raise_no_false_alarm(opjudge, write_case, backend):
    cases = [case | {"operators": [definition]} for definition, case in map(random_definition, SEEDS)]
    outcome = opjudge.run(
        write_case({"version": 1, "cases": cases}), "--backend", backend, "--probes", "none"
    )
    assert [check["verdict"] for check in outcome.checks] == ["pass"] * 4 * len(SEEDS), outcome
    assert sum("weak" in check for check in outcome.checks) < 0.15 * len(outcome.checks)


@pytest.mark.parametrize("backend", ["cpu/default", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_fuzzer_finds_nothing_in_the_shipped_definitions(opjudge, backend):
    files = (json.loads(path.read_text()) for path in (ROOT / "definitions").glob("*.json"))
    names = ",".join(sorted(op["name"] for file in files for op in file["operators"]))
    outcome = opjudge(
        "fuzz", "--op", names, "--backend", backend, "--count", 400, "--elements", 200, "--seed", 1
    )
    assert outcome.status == 0, outcome


def gated_mlp(x, gate_weight, up_weight, down_weight, hold=np.float32, terms=None):
    gate, up = hold(x @ gate_weight.T), hold(x @ up_weight.T)
    hidden = hold(hold(gate / (1 + np.exp(-gate))) * up)
    return hidden[:, :terms] @ down_weight[:, :terms].T


@pytest.mark.once
def test_a_bf16_mlp_may_round_every_step_but_lose_no_thousandth_of_its_terms(opjudge, write_case):
    random, width, hidden = np.random.default_rng(0), 64, 8192
    shapes = {"x": (16, width), "gate_weight": (hidden, width), "up_weight": (hidden, width)}
    inputs = {name: random.normal(size=shape) * width**-0.25 for name, shape in shapes.items()}
    inputs["down_weight"] = random.normal(size=(width, hidden)) * hidden**-0.5
    inputs = {name: in_bf16(x) for name, x in inputs.items()}
    ways = {"wide": gated_mlp(**inputs), "stepwise": gated_mlp(**inputs, hold=in_bf16)}
    ways |= {"short": gated_mlp(**inputs, terms=-8), "large": 1.03 * ways["wide"]}
    results = {way: {"y": in_bf16(y)} for way, y in ways.items()}
    case = {"op": "gated_mlp", "dtype": "bf16", "inputs": inputs, "observed": results}
    expected = {"wide": "pass", "stepwise": "pass", "short": "mismatch", "large": "mismatch"}
    assert verdicts(opjudge, write_case, case) == expected


@pytest.mark.once
def test_the_bound_outlasts_four_blocks_with_rounded_statistics(opjudge, write_case):
    random, width = np.random.default_rng(0), 64
    names = ("gate_weight", "up_weight", "down_weight")
    weights = {name: in_bf16(random.normal(size=(width, width)) * width**-0.5) for name in names}
    x = y = in_bf16(random.normal(size=(4, width)))
    for _ in range(4):
        rstd = in_bf16(in_bf16((y * y).mean(-1, keepdims=True)) ** -0.5)
        y = in_bf16(y + in_bf16(gated_mlp(in_bf16(y * rstd), **weights, hold=in_bf16)))
    results = {"right": {"y": y}, "large": {"y": in_bf16(1.5 * y)}}
    case = {"op": "four_blocks", "dtype": "bf16", "inputs": {"x": x} | weights, "observed": results}
    case["operators"] = json.loads((ROOT / "bench/spelled.json").read_text())["operators"]
    assert verdicts(opjudge, write_case, case) == {"right": "pass", "large": "mismatch"}


def test_a_product_may_be_accumulated_into_what_is_added_to_it(opjudge, write_case):
    random = np.random.default_rng(0)
    x, a, b = (random.normal(size=shape).astype(np.float32) for shape in [(4, 8), (4, 512), (512, 8)])
    x *= 10_000
    y = x.copy()
    for k in range(512):
        y += a[:, k, None] * b[k]
    results = {"right": {"y": y}, "short": {"y": y - a[:, -1, None] * b[-1]}}
    case = {"op": "addmm", "inputs": {"x": x, "mat1": a, "mat2": b}, "observed": results}
    assert verdicts(opjudge, write_case, case) == {"right": "pass", "short": "mismatch"}


def test_the_slopes_of_an_operands_uses_may_be_added_first(opjudge, write_case):
    random = np.random.default_rng(0)
    x, weight, g = (in_bf16(random.uniform(0, high, 200)) for high in (1, 0.1, 1))
    inputs = {"x": x, "end": x, "weight": weight, "grad.y": g}
    slopes = {"right": in_bf16(1 - weight), "large": 1.03 * (1 - weight)}
    results = {way: {"y": x, "grad.x": in_bf16(g * slope)} for way, slope in slopes.items()}
    case = {"op": "lerp", "dtype": "bf16", "inputs": inputs, "observed": results}
    assert verdicts(opjudge, write_case, case) == {"right": "pass", "large": "mismatch"}


def test_the_terms_of_a_broadcast_gradient_may_be_scaled_and_rounded_before_their_sum(opjudge, write_case):
    random = np.random.default_rng(0)
    x, factor, g = (in_bf16(random.normal(size=shape)) for shape in [(8, 50), 50, (8, 50)])
    inputs = {"x": x, "tensor1": 0 * factor, "tensor2": factor, "grad.y": g}
    gradient = in_bf16(g * factor).sum(0)
    results = {
        way: {"y": x, "grad.tensor1": in_bf16(gradient * by)} for way, by in [("right", 1), ("large", 1.05)]
    }
    case = {"op": "addcmul", "dtype": "bf16", "inputs": inputs, "observed": results}
    assert verdicts(opjudge, write_case, case) == {"right": "pass", "large": "mismatch"}


def test_a_gradient_may_be_rounded_to_both_half_types(opjudge, write_case):
    steps = [step("cast", f"{name}16", {"to": "f16"}, x=name) for name in "ab"]
    steps += [step("mul", "product", a="a16", b="b16"), step("cast", "y", {"to": "bf16"}, x="product")]
    definition = {"name": "in_f16", "inputs": {"a": ["N"], "b": ["N"]}, "steps": steps, "results": ["y"]}
    inputs = {name: {"shape": [500]} for name in "ab"}
    case = file_of(definition, inputs=inputs, dtype="bf16")
    assert opjudge.run(write_case(case), "--backend", "cpu/default").check["verdict"] == "pass"


def test_a_factor_that_all_elements_share_may_be_rounded_elsewhere(opjudge, write_case):
    """The divisor is a bf16, and its reciprocal lies halfway between two."""
    steps = [step("sum", "total", x="parts"), step("div", "y", a="x", b="total")]
    definition = {"name": "over", "inputs": {"x": ["N", 32], "parts": [2]}, "steps": steps, "results": ["y"]}
    x, parts = in_bf16(np.random.default_rng(0).normal(size=(400, 32))), np.float32([1, 127 / 128])
    y = x * in_bf16(1 / parts.sum())
    results = {"right": {"y": in_bf16(y)}, "large": {"y": in_bf16(1.03 * y)}}
    case = file_of(definition, dtype="bf16", inputs={"x": x, "parts": parts}, observed=results)
    assert verdicts(opjudge, write_case, case) == {"right": "pass", "large": "mismatch"}


def test_the_gradients_of_slices_add_up_where_they_overlap(opjudge, write_case):
    windows = {"low": {"end": 3}, "odd": {"start": 1, "step": 2}, "none": {"start": 2, "end": 2}}
    steps = [step("slice", name, {"dim": 1} | window, x="x") for name, window in windows.items()]
    definition = {"name": "windows", "inputs": {"x": [2, 5, 2]}, "steps": steps, "results": list(windows)}
    x = np.arange(20, dtype=np.float32).reshape(2, 5, 2)
    parts = {"low": x[:, :3], "odd": x[:, 1::2], "none": x[:, :0]}
    inputs = {"x": x} | {f"grad.{name}": part for name, part in parts.items()}
    ways = {"right": [1, 2, 1, 1, 0], "wrong": [1, 1, 1, 1, 0]}
    results = {way: parts | {"grad.x": x * np.float32(uses)[:, None]} for way, uses in ways.items()}
    case = file_of(definition, inputs=inputs, observed=results)
    assert verdicts(opjudge, write_case, case) == {"right": "pass", "wrong": "mismatch"}
