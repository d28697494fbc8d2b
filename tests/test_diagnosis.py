"""What the report says about the cause and the place of a mismatch."""

import numpy as np
import pytest

RNG = np.random.default_rng(0)


def uniform(*shape, dtype=np.float32):
    return RNG.uniform(-1, 1, shape).astype(dtype)


def to_tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@pytest.fixture
def diagnose(opjudge, write_case):
    def run(op, inputs, y, **attrs):
        case = {"op": op, "attrs": attrs, "inputs": inputs, "observed": {"o": {"y": y}}}
        case["dtype"] = {2: "f16", 4: "f32", 8: "f64"}[next(iter(inputs.values())).itemsize]
        (finding,) = opjudge.run(write_case(case), "--backend", "observed").findings
        return finding.get("diagnosis", "").splitlines()

    return run


@pytest.mark.framework("torch")
@pytest.mark.parametrize(
    ("used", "line"),
    [
        ({"align_corners": True}, "matches align_corners=true"),
        (
            {"align_corners": True, "padding_mode": "border"},
            "matches padding_mode=border and align_corners=true",
        ),
    ],
)
def test_other_enumerations(diagnose, used, line):
    import torch

    x, grid = uniform(1, 2, 9, 11), uniform(1, 7, 8, 2) * 1.4
    y = torch.nn.functional.grid_sample(torch.from_numpy(x), torch.from_numpy(grid), **used)
    assert diagnose("grid_sample", {"x": x, "grid": grid}, y)[0] == line


def test_a_lost_epsilon(diagnose):
    x = uniform(4, 16) / 100
    y = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    assert diagnose("layer_norm", {"x": x}, y, normalized_shape=16) == ["matches eps=0"]


def test_a_lost_bias(diagnose):
    x, weight = uniform(5, 8), uniform(3, 8)
    assert diagnose("linear", {"x": x, "weight": weight, "bias": uniform(3)}, x @ weight.T) == [
        "matches the call without bias"
    ]


def test_tf32(diagnose):
    a, b = uniform(16, 4096), uniform(4096, 16)
    assert "would pass if inputs were rounded to TF32 (tf32)" in diagnose(
        "matmul", {"a": a, "b": b}, to_tf32(a) @ to_tf32(b)
    )


def test_an_f16_accumulator(diagnose):
    x = np.abs(uniform(8, 3000, dtype=np.float16))
    assert diagnose("sum", {"x": x}, x.cumsum(1)[:, -1].copy(), dim=1)[0].startswith(
        "would pass with an f16 accumulator"
    )


def test_f64_that_was_computed_in_f32(diagnose):
    x = uniform(50, dtype=np.float64)
    assert diagnose("tanh", {"x": x}, np.tanh(x.astype(np.float32)).astype(np.float64)) == [
        "would pass if it were computed in f32"
    ]


def test_one_stray_element_is_not_blamed_on_tf32(diagnose):
    a, b = uniform(16, 256), uniform(256, 16)
    y = a @ b
    y[3, 5] += 0.01
    assert diagnose("matmul", {"a": a, "b": b}, y) == []


def test_a_common_factor(diagnose):
    x = uniform(6, 9)
    assert diagnose("tanh", {"x": x}, np.tanh(x) * np.float32(1.01)) == [
        "every wrong element is 1.01 times the expected value"
    ]


def test_three_elements_are_enough_for_a_clear_factor(diagnose):
    x = np.float32([0.3, 0.7, 0.9])
    assert diagnose("relu", {"x": x}, x * 2) == ["every wrong element is 2 times the expected value"]


@pytest.mark.parametrize("right", [0, np.inf])
def test_no_factor_leads_from_zero_or_infinity(diagnose, right):
    assert diagnose("relu", {"x": np.full(9, right, np.float32)}, uniform(9) + 2) == []


def test_a_few_roundings_in_one_direction_are_no_factor(diagnose):
    x = np.full(1000, 0.75, np.float16)
    y = np.tanh(x.astype(np.float64)).astype(np.float16)
    y[[3, 500, 990]] += np.float16(2**-10)
    assert diagnose("tanh", {"x": x}, y) == []


def border(y):
    y[..., [0, -1], :] += 1
    y[..., [0, -1]] += 1


def add_one(where):
    return lambda y: np.add(y[where], 1, out=y[where])


@pytest.mark.parametrize(
    ("shape", "spoil", "line"),
    [
        ((2, 3, 20, 30), border, "wrong only on the border of the last two axes, 1 deep"),
        (
            (2, 3, 20, 35),
            add_one(np.s_[..., 32:]),
            "wrong only in the last 3, from index 32 on, of axis 3 (the columns)",
        ),
        ((4, 3, 20, 30), add_one(np.s_[2]), "wrong only at index 2 of axis 0 (the batch)"),
        ((70_000,), add_one(np.s_[65_536:]), "wrong only past index 65535 in row-major order"),
    ],
)
def test_places(diagnose, shape, spoil, line):
    x = uniform(*shape)
    y = np.tanh(x)
    spoil(y)
    assert diagnose("tanh", {"x": x}, y)[-1] == line


def test_scattered_errors_have_no_place(diagnose):
    x = uniform(8, 8, 30, 30)
    assert diagnose("tanh", {"x": x}, np.tanh(x) + (RNG.random(x.shape) < 0.005).astype(np.float32)) == []
