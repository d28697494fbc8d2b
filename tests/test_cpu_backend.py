"""Paths of the cpu backend that depend on the machine, which the suite alone may not reach."""

import pytest

# Just over 2 MiB in f32, with rows that start at every alignment.
WHOLE = {"shape": [509, 1031]}
ROW, COLUMN = {"shape": [1031]}, {"shape": [509, 1]}

CASES = [
    {"op": "leaky_relu", "inputs": {"x": WHOLE}},
    {"op": "sub", "inputs": {"a": WHOLE, "b": WHOLE}},
    {"op": "add", "inputs": {"a": WHOLE, "b": ROW}},
    {"op": "mul", "inputs": {"a": COLUMN, "b": WHOLE}},
    {"op": "sum", "inputs": {"x": WHOLE}, "matrix": {"dim": [0, 1]}},
    {"op": "amax", "inputs": {"x": WHOLE}, "attrs": {"dim": 1}},
    {"op": "cast", "inputs": {"x": WHOLE}, "attrs": {"to": "f64"}},
    {"op": "fill", "attrs": {**WHOLE, "value": 0.1}},
]


@pytest.mark.parametrize("threads", ["1", "7"], ids=["streaming-stores", "many-threads"])
def test_large_results(opjudge, write_case, threads):
    words = ["--backend", "cpu", "--strict", "--probes", "align"]
    outcome = opjudge.run(write_case(CASES), *words, env={"OMP_NUM_THREADS": threads})
    assert set(outcome.verdicts.values()) == {"pass"}, outcome
