"""Calls that are large enough for the engine, and for several parts, blocks and strips."""

import numpy as np
import pytest


def shapes(**sizes):
    return {name: {"shape": shape} for name, shape in sizes.items()}


ATTENTION = shapes(q=[1, 2, 600, 16], k=[1, 1, 650, 16], v=[1, 1, 650, 16])
CONV = shapes(x=[2, 128, 13, 14], weight=[48, 64, 3, 3], bias=[48])
CALLS = {
    "linear": ("linear", shapes(x=[40, 530], weight=[1030, 530], bias=[1030]), {}),
    "broadcast": ("matmul", shapes(a=[2, 1, 70, 520], b=[3, 520, 50]), {}),
    "conv": ("conv2d", CONV, {"padding": 1, "groups": 2, "padding_mode": "reflect"}),
    "window": ("attention", ATTENTION, {"is_causal": True, "window": 200, "softcap": 3}),
    "mask": ("attention", {**ATTENTION, **shapes(mask=[600, 650])}, {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_right_kernel_passes_by_the_engine(opjudge, write_case, name):
    op, inputs, attrs = CALLS[name]
    case = write_case({"op": op, "inputs": inputs, "attrs": attrs})
    check = opjudge.run(case, "--backend", "cpu/default", "--probes", "none").check
    assert (check["verdict"], check["engine"], check["backward"]) == ("pass", "openblas", True)
    assert "unspecified" not in check


def test_the_scalar_reference_confirms_one_wrong_element(opjudge, write_case):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in [(90, 600), (600, 200)])
    y = a @ b
    y[71, 133] += 0.02
    case = {
        "op": "matmul",
        "inputs": {"a": a, "b": b},
        "observed": {"right": {"y": a @ b}, "wrong": {"y": y}},
    }
    right, wrong = opjudge.run(write_case(case), "--backend", "observed").checks
    assert (right["verdict"], right["engine"]) == ("pass", "openblas")
    assert (wrong["verdict"], "engine" in wrong) == ("mismatch", False)
    assert [(f["count"], f["worst"]["index"]) for f in wrong["findings"]] == [(1, [71, 133])]
