"""`opjudge import --tensors`: ONNX Runtime is judged, with no false alarm and no lost fusion."""

import json

import pytest

onnx = pytest.importorskip("onnx")
pytestmark = [pytest.mark.once, pytest.mark.framework("onnxruntime")]

from onnx_models import model, needs_old_faults, residual_network, save, single_nodes, transformer  # noqa: E402


def test_right_results_give_no_finding(opjudge, tmp_path):
    models = single_nodes()
    for dtype in ("float", "float16"):
        models |= {f"transformer-{dtype}": transformer(dtype), f"residual-{dtype}": residual_network(dtype)}
    listing = opjudge(
        "import", save(tmp_path / "models", models), "--tensors", "--size", "length=6", "--size", "batch=2"
    )
    assert listing.status == 0, listing
    assert "(100%)" in listing.stdout
    outcome = opjudge.run("imported", "--backend", "observed")
    assert set(outcome.verdicts.values()) == {"pass"}, outcome
    assert {check["case"].partition("/")[0] for check in outcome.checks} == models.keys()
    assert not [check["id"] for check in outcome.checks if check.get("weak") and "/model" in check["id"]]
    assert "residual-float16/Conv+BatchNormalization-1@observed:onnxruntime" in outcome.verdicts
    resized = json.loads((tmp_path / "imported" / "resize-scale.interpolate-1.json").read_text())
    assert resized["observed"]["onnxruntime"]["y"]["shape"] == [1, 1, 7, 7]


def pooled_padding(before="a = Neg (x)", after="y = Neg (pooled)"):
    """ONNX Runtime moves the padding into the pool, which then ends its last row's windows too early."""
    text = f"""(float[1, 2, 4, 4] x) => (float[] y) <int64[8] p = {{0, 0, 0, 0, 0, 0, 1, 1}}> {{
        w=float[2,2,1,1]; {before}
        padded = Pad (a, p)
        pooled = AveragePool <kernel_shape = [2, 2]> (padded)
        {after} }}"""
    return model(text, 19)


def test_a_wrong_fusion_is_narrowed_to_its_nodes(opjudge, tmp_path):
    needs_old_faults()
    deep = pooled_padding("c = Conv (x, w) a = Tanh (c)", "d = Conv (pooled, w) e = Relu (d) y = Softmax (e)")
    hidden = pooled_padding(after="y = Sign (pooled)")
    listing = opjudge("import", save(tmp_path / "models", {"deep": deep, "hidden": hidden}), "--tensors")
    assert listing.status == 0, listing
    assert listing.stdout.count('is wrong for 2 nodes: Pad "padded", AveragePool "pooled".') == 2
    outcome = opjudge.run("imported", "--backend", "observed")
    assert {check["case"] for check in outcome.checks if check["verdict"] != "pass"} == {
        "deep/model-1",
        "deep/Pad+AveragePool-1",
        "hidden/Pad+AveragePool-1",
    }
    saved = onnx.load(tmp_path / "imported" / "deep.Pad+AveragePool-1.onnx")
    onnx.checker.check_model(saved, full_check=True)
    assert [node.op_type for node in saved.graph.node] == ["Pad", "AveragePool"]


def test_a_fusion_that_the_runtime_refuses_fails_the_import(opjudge, tmp_path):
    """The pool takes over a padding as wide as its window."""
    needs_old_faults()
    text = """(float[1, 1, 4] x) => (float[] y) <int64[6] p = {0, 0, 2, 0, 0, 0}> {
        a = Abs (x) b = Pad (a, p) c = MaxPool <kernel_shape = [2]> (b) y = Tanh (c) }"""
    outcome = opjudge("import", save(tmp_path / "models", {"net": model(text)}), "--tensors")
    assert outcome.status == 1, outcome
    assert 'is wrong for 2 nodes: Pad "b", MaxPool "c".' in outcome.stdout
    replayed = opjudge.run("imported", "--backend", "observed,onnxruntime:cpu", "--probes", "none").verdicts
    assert replayed["net/Pad+MaxPool-1@onnxruntime:cpu"] == "fault"
    assert replayed["net/rest-1@observed:onnxruntime"] == "pass"


def test_narrowing_leaves_only_what_is_needed():
    from opjudge.importing.fusions import fewest

    trials = []
    assert fewest(list(range(500)), lambda rest: trials.append(rest) or {7, 8, 311} <= set(rest)) == [
        7,
        8,
        311,
    ]
    assert len(trials) < 60


def test_a_node_that_the_runtime_cannot_run_is_an_error_and_the_rest_is_written(opjudge, tmp_path):
    models = {
        "a": model("(float[3] x) => (float[3] y) { t = Relu (x) y = com.microsoft.Unheard (t) }"),
        "b": model(
            "(float[1, 1, 4] x) => (float[] y) { y = MaxPool <kernel_shape = [1], strides = [0]> (x) }"
        ),
        "c": model("(float[3] x) => (float[3] y) { y = Tanh (x) }"),
    }
    outcome = opjudge("import", save(tmp_path / "models", models), "--tensors")
    assert outcome.status == 2
    assert 'ONNX Runtime cannot run Unheard "y"' in outcome.stderr
    assert 'ONNX Runtime cannot run MaxPool "y"' in outcome.stderr  # 1.24 dies of it
    assert "Wrote 2 cases" in outcome.stdout
