"""`onnxruntime:cpu` runs a definition as one graph, and a case at its opset."""

import json
import subprocess
import sys

import pytest

onnx = pytest.importorskip("onnx")
pytestmark = [pytest.mark.once, pytest.mark.framework("onnxruntime")]

from onnx_models import model, needs_old_faults, residual_network, save, single_nodes, transformer  # noqa: E402

BACKEND = ("--backend", "onnxruntime:cpu", "--probes", "none")


def test_imported_models_are_replayed_whole_at_their_opsets(opjudge, tmp_path):
    needs_old_faults()
    pool = """(float[1, 2, 10] x) => (float[] y) {
        y = AveragePool <kernel_shape = [3], strides = [2], ceil_mode = 1, count_include_pad = 1> (x) }"""
    models = {"old": model(pool, 18), "new": model(pool, 19), "attributes": single_nodes()["attributes"]}
    models |= {"transformer": transformer("float"), "residual": residual_network("float")}
    assert opjudge("import", save(tmp_path / "models", models), "--size", "length=6").status == 0
    outcome = opjudge.run("imported", *BACKEND, "--filter", "*/model-1", "--filter", "*/avg_pool1d-1")
    assert {check["case"]: check["verdict"] for check in outcome.checks} == {
        "old/avg_pool1d-1": "mismatch",  # that kernel counts what lies beyond the padding
        "new/avg_pool1d-1": "pass",
        **{f"{name}/model-1": "pass" for name in ("attributes", "transformer", "residual")},
    }

    assert opjudge("shrink", "imported/old.avg_pool1d-1.json", *BACKEND, "--out", "small.json").status == 0
    assert json.loads((tmp_path / "small.json").read_text())["opset"] == 18


def test_a_fusion_fires_in_a_definition_and_in_its_script(opjudge, tmp_path, write_case):
    """The pool takes the padding over, and then ends its last row's window too early."""
    needs_old_faults()
    window = {"kernel_size": [2, 1], "count_include_pad": False}
    steps = [
        {"op": "pad", "in": {"x": "x"}, "out": "padded", "attrs": {"pad": [0, 0, 0, 1]}},
        {"op": "avg_pool2d", "in": {"x": "padded"}, "out": "pooled", "attrs": window},
        {"op": "conv2d", "in": {"x": "pooled", "weight": "w"}, "out": "y"},
    ]
    shapes = {"x": [1, 1, 1, 1], "w": [1, 1, 1, 1]}
    definition = {"name": "fused", "inputs": shapes, "steps": steps, "results": ["y"]}
    inputs = {name: {"shape": shape} for name, shape in shapes.items()}
    write_case({"op": "fused", "operators": [definition], "inputs": inputs}, "case.json")
    assert opjudge("repro", "case.json", *BACKEND, "--out", ".").status == 0
    assert 'from_array(w, "w")' in (tmp_path / "repro.py").read_text()
    done = subprocess.run(
        [sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "AssertionError: got" in done.stderr


def test_an_updated_input_is_written_last_and_an_opset_may_lack_a_step(opjudge, write_case):
    definition = {
        "name": "swap",
        "inputs": {"x": [40]},
        "steps": [
            {"op": "exp", "in": {"x": "x"}, "out": "new"},
            {"op": "mish", "in": {"x": "new"}, "out": "gate"},
            {"op": "mul", "in": {"a": "gate", "b": "x"}, "out": "y"},
        ],
        "results": ["new", "y"],
        "updates": {"x": "new"},
    }
    cases = [
        {"name": str(n), "op": "swap", "opset": n, "inputs": {"x": {"shape": [40]}}} for n in (17, 18, 999)
    ]
    outcome = opjudge.run(
        write_case({"operators": [definition], "cases": cases}), "--backend", "onnxruntime:cpu"
    )
    assert {check["case"]: check.get("reason", check["verdict"]) for check in outcome.checks} == {
        "17": "opset 17 has no Mish",
        "18": "pass",
        "999": "the package onnx here has no opset 999",
    }
