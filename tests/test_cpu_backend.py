"""Paths of the cpu backend that depend on the machine, which the suite alone may not reach."""

import pytest

from driver import ROOT

# Just over 2 MiB in f32 (32 for cast and fill), with rows that start at every alignment.
CASES = ROOT / "tests/data/streaming.json"


@pytest.mark.parametrize("threads", ["1", "7"], ids=["streaming-stores", "many-threads"])
def test_large_results(opjudge, threads):
    words = ["--backend", "cpu", "--strict", "--probes", "align"]
    outcome = opjudge.run(CASES, *words, env={"OMP_NUM_THREADS": threads})
    assert set(outcome.verdicts.values()) == {"pass"}, outcome


@pytest.mark.parametrize("op", ["conv2d", "conv_transpose2d"])
def test_the_depthwise_kernel(opjudge, write_case, op):
    """Padding on both sides of the filter's reach, and weights that the mirrored filter cannot take."""
    inputs = {"x": {"shape": [2, 3, 11, 21]}, "weight": {"shape": [3, 1, 3, 2]}, "bias": {"shape": [3]}}
    case = {"op": op, "attrs": {"groups": 3}, "inputs": inputs}
    matrix = {"padding": [0, [2, 1], [1, 3], 5], "dilation": [1, [2, 3]], "dtype": ["f32", "f64"]}
    matrix |= {"output_padding": [0, 1]} if op == "conv_transpose2d" else {"padding_mode": "*"}
    infinite = inputs | {"weight": inputs["weight"] | {"set": [[0, "inf"]]}}
    cases = [case | {"matrix": matrix}, case | {"inputs": infinite}]
    outcome = opjudge.run(write_case(cases), "--backend", "cpu", "--strict")
    assert set(outcome.verdicts.values()) == {"pass"}, outcome


def test_convolutions_that_slide_over_a_frame(opjudge):
    outcome = opjudge.run(ROOT / "tests/data/sliding.json", "--backend", "cpu", "--probes", "none")
    assert set(outcome.verdicts.values()) == {"pass"}, outcome


def test_the_layout_probe_lets_a_kernel_add_broadcast_terms_in_a_run(opjudge, write_case):
    inputs = {"x": {"shape": [1, 64, 12, 40]}, "weight": {"shape": [64, 8, 3, "K"]}}
    case = {"op": "conv_transpose2d", "inputs": inputs, "matrix": {"K": [1, 3, 5], "dtype": ["f32", "f64"]}}
    outcome = opjudge.run(write_case(case), "--backend", "cpu/default", "--probes", "layout", "--seed", 2)
    assert set(outcome.verdicts.values()) == {"pass"}, outcome
