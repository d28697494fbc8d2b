"""`opjudge import`, and ONNX's own node tests as a check of the reference."""

import json
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.once

NODE_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

MODEL = """
    <ir_version: 9, opset_import: ["": 20]>
    net (float[batch, 3, 8, 8] image) => (float[batch, 3, ?, ?] out) <int64[4] twice = {1, 1, 2, 2}> {
        w = Constant <value = float[3, 1, 1, 2] {0.5, -1.5, 2.25, 0.75, -0.125, 1}> ()
        conv = Conv <group = 3, strides = [2, 2]> (image, w)
        a = Relu (conv)
        b = Relu (a)
        lopsided = MaxPool <kernel_shape = [2, 2], pads = [0, 0, 1, 1]> (b)
        e = Erf (lopsided)
        shape = Shape (e)
        sizes = Max (shape, twice)
        out = Resize <mode = "linear"> (e, , , sizes)
    }
"""


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "net.onnx")
    return "net.onnx"


def imported(folder):
    cases = (json.loads(path.read_text()) for path in (folder / "imported").glob("*.json"))
    return {case["name"]: case for case in cases}


def is_floating_test_of_ours(folder):
    from opjudge.recording.onnx_nodes import OPERATORS

    graph = onnx.load(folder / "model.onnx").graph
    types = [
        onnx.TensorProto.DataType.Name(v.type.tensor_type.elem_type) for v in [*graph.input, *graph.output]
    ]
    floating = any("FLOAT" in name or name == "DOUBLE" for name in types)
    return floating and len(graph.node) == 1 and graph.node[0].op_type in OPERATORS


def test_every_node_test_passes_or_is_declined_with_a_reason(opjudge, tmp_path):
    tests = [folder for folder in sorted(NODE_TESTS.iterdir()) if is_floating_test_of_ours(folder)]
    listing = opjudge("import", *tests)
    assert listing.status == 0, listing
    assert "malformed" not in listing.stdout
    outcome = opjudge.run("imported", "--backend", "observed,cpu")
    assert outcome.status == 0, outcome
    assert set(outcome.verdicts.values()) == {"pass"}

    passed = [check for check in outcome.checks if check["backend"] == "observed:expected"]
    declined = sum(
        int(line.rpartition(" (")[2].split()[0]) for line in listing.stdout.splitlines() if line[0] == " "
    )
    assert len(passed) + declined == len(tests)
    assert len(passed) >= 300


def test_a_wrong_expected_result_is_a_mismatch(opjudge, tmp_path):
    data = tmp_path / "test_sigmoid" / "test_data_set_0"
    data.mkdir(parents=True)
    (data.parent / "model.onnx").write_bytes(
        (NODE_TESTS / "test_sigmoid_example" / "model.onnx").read_bytes()
    )
    onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([-1, 0, 1])), data / "input_0.pb")
    for printed, verdict in [([0.2689, 0.5, 0.7311], "pass"), ([0.2689, 0.5, 0.7313], "mismatch")]:
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32(printed)), data / "output_0.pb")
        assert opjudge("import", data.parent, "--out", verdict).status == 0
        assert opjudge.run(verdict, "--backend", "observed").check["verdict"] == verdict


def test_a_model_gives_its_distinct_nodes_and_lists_the_rest(opjudge, model, tmp_path):
    outcome = opjudge("import", model, "--size", "batch=5")
    assert outcome.status == 0, outcome
    cases = imported(tmp_path)
    assert cases.keys() == {"net/conv2d-1", "net/relu-1"}
    assert cases["net/conv2d-1"]["inputs"] == {
        "x": {"shape": [5, 3, 8, 8]},
        "weight": {"shape": [3, 1, 1, 2]},
    }
    assert "MaxPool: its padding differs between the two sides" in outcome.stdout
    assert "Resize: a shape is known only at run time: use --tensors" in outcome.stdout
    assert "does not have: Erf (1)\n" in outcome.stdout
    assert outcome.stdout.endswith("opjudge run imported --backend onnxruntime:cpu\n")
    assert opjudge.run("imported", "--backend", "cpu").status == 0


@pytest.mark.framework("onnxruntime")
def test_with_tensors_the_results_of_onnx_runtime_are_observed(opjudge, model, tmp_path):
    (tmp_path / "imported").mkdir()
    (tmp_path / "imported" / "net.relu-1.x.npy").write_text("mine")
    printed = opjudge("import", model, "--tensors").stdout
    assert "taking 1 for batch" in printed
    assert printed.endswith("opjudge run imported --backend observed\n")
    assert (tmp_path / "imported" / "net.relu-1.x.npy").read_text() == "mine"
    assert list((tmp_path / "imported").glob("net.relu-1+1.x.npy"))
    assert opjudge.run("imported", "--backend", "observed").verdicts == {
        f"net/{op}-1@observed:onnxruntime": "pass" for op in ("conv2d", "relu", "interpolate")
    }


@pytest.mark.framework("onnxruntime")
def test_convolutions_with_uneven_padding_are_cases(opjudge, tmp_path):
    text = """
        <ir_version: 9, opset_import: ["": 20]>
        net (float[1, 2, 7, 6] x, float[2, 2, 3, 2] w, float[1, 2, 9] signal, float[2, 2, 4] u)
            => (float[1, 2, ?, ?] y, float[1, 2, ?, ?] z, float[1, 2, ?] filtered) {
            y = Conv <pads = [0, 2, 1, 0]> (x, w)
            z = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w)
            filtered = Conv <auto_pad = "SAME_LOWER"> (signal, u)
        }
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    assert opjudge("import", "net.onnx", "--tensors").status == 0
    assert opjudge.run("imported", "--backend", "observed").verdicts == {
        f"net/{op}-1@observed:onnxruntime": "pass" for op in ("conv2d", "conv_transpose2d", "conv1d")
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.onnx"], "absent.onnx is neither an ONNX model nor a folder"),
        (["text.onnx"], "text.onnx: cannot read an ONNX model"),
        (["net.onnx", "--size", "batch"], '--size is "batch", expected NAME=NUMBER'),
    ],
)
def test_bad_input_is_a_clear_error(opjudge, model, tmp_path, words, message):
    (tmp_path / "text.onnx").write_text("not a model")
    outcome = opjudge("import", *words)
    assert outcome.status == 2
    assert message in outcome.stderr
