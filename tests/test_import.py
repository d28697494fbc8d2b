"""`opjudge import`: its cases, its account of the nodes, and the node tests of ONNX."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from driver import ROOT

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.once

from onnx_models import model, save, transformer  # noqa: E402

NODE_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

NET = """
    (float[batch, 3, 8, 8] image) => (float[batch, 3, ?, ?] out) <int64[4] twice = {1, 1, 2, 2}> {
        w = Constant <value = float[3, 1, 1, 2] {0.5, -1.5, 2.25, 0.75, -0.125, 1}> ()
        conv = Conv <group = 3, strides = [2, 2]> (image, w)
        a = Relu (conv)
        b = Relu (a)
        angle = Atan (b)
        places = NonZero (angle)
        shape = Shape (angle)
        sizes = Max (shape, twice)
        out = Resize <mode = "linear"> (angle, , , sizes)
        last = Neg (places)
    }
"""


@pytest.fixture
def net(tmp_path):
    return save(tmp_path, {"net": model(NET)}) / "net.onnx"


def imported(folder):
    cases = (json.loads(path.read_text()) for path in (folder / "imported").glob("*.json"))
    return {case["name"]: case for case in cases}


@pytest.mark.skipif(not NODE_TESTS.exists(), reason="this onnx package has no test data")
def test_every_node_test_passes_or_is_accounted_for(opjudge):
    graphs = {folder: onnx.load(folder / "model.onnx").graph for folder in sorted(NODE_TESTS.iterdir())}
    tests = [folder for folder, graph in graphs.items() if [n.op_type != "If" for n in graph.node] == [True]]
    listing = opjudge("import", *tests)
    assert listing.status == 0, listing
    assert "malformed" not in listing.stdout
    outcome = opjudge.run("imported", "--backend", "observed,cpu/default", "--probes", "none")
    assert set(outcome.verdicts.values()) == {"pass"}, outcome

    passed = sum(check["backend"] == "observed:expected" for check in outcome.checks)
    [share] = re.findall(r"Expressed \d+ of (\d+) nodes .*, (\d+) of them as constants", listing.stdout)
    others = sum(int(count) for count in re.findall(r"\((\d+)(?: calls?:|\))", listing.stdout))
    assert passed + int(share[1]) + others == int(share[0]) == len(tests)
    assert passed >= 950


def test_a_wrong_expected_result_is_a_mismatch(opjudge, tmp_path):
    text = "(float[3] x) => (float[3] y) { t = Neg (x) y = Sigmoid (t) }"
    for name, last in [("right", 0.7311), ("wrong", 0.7313)]:
        data = save(tmp_path / name, {"model": model(text)}) / "test_data_set_0"
        data.mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([1, 0, -1])), data / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([0.2689, 0.5, last])), data / "output_0.pb")
    assert opjudge("import", "right", "wrong").status == 0
    assert opjudge.run("imported", "--backend", "observed").verdicts == {
        "right/model-1@observed:expected": "pass",
        "wrong/model-1@observed:expected": "mismatch",
    }


def test_a_model_gives_its_distinct_nodes_and_accounts_for_the_rest(opjudge, net, tmp_path):
    outcome = opjudge("import", net, "--size", "batch=5")
    assert outcome.status == 0, outcome
    cases = imported(tmp_path)
    assert cases.keys() == {"net/conv2d-1", "net/relu-1", "net/interpolate-1", "net/model-1"}
    assert cases["net/conv2d-1"]["inputs"] == {
        "x": {"shape": [5, 3, 8, 8]},
        "weight": {"shape": [3, 1, 1, 2]},
    }
    assert {case["opset"] for case in cases.values()} == {20}
    assert cases["net/model-1"]["operators"][0]["results"] == ["b", "out"]
    assert outcome.stdout.splitlines()[1:] == [
        "  Neg: a shape is known only at run time: use --tensors (1 call: net)",
        "Operators that opjudge does not have: Atan (1), NonZero (1)",
        "Expressed 7 of 10 nodes (70%), 3 of them as constants.",
        "Wrote 4 cases. To judge them: opjudge run imported --backend onnxruntime:cpu",
    ]
    assert set(opjudge.run("imported", "--backend", "cpu/default").verdicts.values()) == {"pass"}


def test_without_tensors_a_model_is_whole_and_keeps_no_weight(opjudge, tmp_path):
    save(tmp_path, {"net": transformer("float16")})
    assert "Expressed 34 of 34 nodes" in opjudge("import", "net.onnx", "--size", "length=5").stdout
    assert not list((tmp_path / "imported").glob("*.npy"))
    assert not any(
        "data" in tensor
        for tensor in imported(tmp_path)["net/model-1"]["inputs"].values()
        if len(tensor["shape"]) == 2
    )
    check = opjudge.run("imported", "--backend", "cpu/default", "--filter", "net/model-1").check
    assert check["verdict"] == "pass"
    assert not check.get("weak")


@pytest.mark.framework("onnxruntime")
def test_with_tensors_the_results_of_onnx_runtime_are_observed(opjudge, net, tmp_path):
    (tmp_path / "imported").mkdir()
    (tmp_path / "imported" / "net.conv2d-1.x.npy").write_text("mine")
    printed = opjudge("import", net, "--tensors").stdout
    assert "taking 1 for batch" in printed
    assert printed.endswith("opjudge run imported --backend observed\n")
    assert (tmp_path / "imported" / "net.conv2d-1.x.npy").read_text() == "mine"
    assert list((tmp_path / "imported").glob("net.conv2d-1+1.x.npy"))
    verdicts = opjudge.run("imported", "--backend", "observed").verdicts
    assert verdicts.keys() >= {f"net/{op}-1@observed:onnxruntime" for op in ("relu", "neg", "model")}
    assert set(verdicts.values()) == {"pass"}


@pytest.mark.framework("onnxruntime")
def test_weights_in_other_files_are_read_only_inside_the_models_folder(opjudge, tmp_path):
    text = """(float[2, 200] x) => (float[2, 100] y) {
        w=float[200,100]; t = MatMul (x, w) u = Atan (t) y = Relu (u) }"""
    (tmp_path / "in").mkdir()
    onnx.save(model(text), tmp_path / "in" / "net.onnx", save_as_external_data=True, location="weights")
    assert opjudge("import", "in", "--tensors").status == 0
    assert set(opjudge.run("imported", "--backend", "observed").verdicts.values()) == {"pass"}
    sizes = [path.stat().st_size for path in (tmp_path / "imported").glob("*.npy")]
    assert sum(size > 200 * 100 * 4 for size in sizes) == 1  # for the node's case and the model's

    weights = tmp_path / "in" / "weights"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "weights is cut short" in opjudge("import", "in", "--out", "cut").stderr
    weights.symlink_to(weights.rename(tmp_path / "elsewhere"))
    assert "weights lies outside the model's folder" in opjudge("import", "in", "--out", "outside").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.onnx"], "absent.onnx is neither an ONNX model nor a folder"),
        (["text.onnx"], "text.onnx: cannot read an ONNX model"),
        (["loose.onnx"], 'no input, weight or node gives "t"'),
        (["net.onnx", "--size", "batch"], '--size is "batch", expected NAME=NUMBER'),
    ],
)
@pytest.mark.usefixtures("net")
def test_bad_input_is_a_clear_error(opjudge, tmp_path, words, message):
    (tmp_path / "text.onnx").write_text("not a model")
    save(tmp_path, {"loose": model("(float[3] x) => (float[3] y) { y = Add (x, t) }")})
    outcome = opjudge("import", *words)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_a_damaged_node_is_listed_with_its_flaw(opjudge, tmp_path):
    text = """(float[1, 1, 4] x) => (float[] y, float[] z, float[] w) {
        y = Conv (x) z = Relu (x) w = MaxPool <kernel_shape = [1], strides = [0]> (x) }"""
    outcome = opjudge("import", save(tmp_path / "models", {"net": model(text)}))
    assert "  Conv: it is not valid: " in outcome.stdout
    assert "  MaxPool: it is not valid: strides is below 1" in outcome.stdout
    assert "Expressed 1 of 3 nodes (33.3%)." in outcome.stdout


def test_the_manual_lists_every_row():
    from opjudge.importing.rows import ROWS

    table = (ROOT / "docs" / "onnx.md").read_text().partition("| Family |")[2].partition("\n\n")[0]
    standard, _, own = table.partition("`com.microsoft`")
    listed = re.findall(r"`(\w+)`", standard) + [f"com.microsoft.{op}" for op in re.findall(r"`(\w+)`", own)]
    assert sorted(listed) == sorted(ROWS)


def test_a_model_beyond_the_limits_of_a_definition_is_cut_in_halves(opjudge, tmp_path):
    nodes = " ".join(f"w{i}=float[2]; t{i + 1} = Add (t{i}, w{i})" for i in range(2000))
    save(tmp_path, {"net": model(f"(float[2] t0) => (float[2] t2000) {{ {nodes} }}")})
    outcome = opjudge("import", "net.onnx")
    assert outcome.status == 0, outcome
    assert "taking 2000 nodes in two halves: " in outcome.stdout
    results = [case["operators"][0]["results"] for case in imported(tmp_path).values() if "operators" in case]
    assert sorted(results) == [["t1000"], ["t2000"]]
