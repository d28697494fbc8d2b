"""`opjudge fuzz` and `opjudge shrink`, on the planted bugs."""

import json
import math
import shlex
import signal
import subprocess

import numpy as np
import pytest

from driver import ROOT


def fuzz(opjudge, bug, op, count, *words):
    return opjudge.reported("fuzz", "--backend", f"planted/{bug}", "--op", op, "--count", count, *words)


def shrink(opjudge, path, backend, *words):
    """The outcome, and the case that was written."""
    outcome = opjudge.reported("shrink", path, "--backend", backend, "--out", "small.json", *words)
    assert outcome.status == 0, outcome
    assert_repeats(opjudge, outcome.check)
    return outcome, json.loads((opjudge.folder / "small.json").read_text(encoding="utf-8"))


def assert_repeats(opjudge, check):
    again = opjudge.reported(*shlex.split(check["command"])[1:])
    assert again.status == 1, again
    assert (check["verdict"], check.get("fault")) in {(c["verdict"], c.get("fault")) for c in again.checks}


def shape_of(tensor):
    return tensor["shape"] if "shape" in tensor else list(np.shape(tensor["data"]))


def elements_of(case):
    return sum(math.prod(shape_of(tensor)) for tensor in case["inputs"].values())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("backend", ["cpu", pytest.param("emulated", marks=pytest.mark.once)])
def test_a_sound_backend_has_no_finding(opjudge, backend):
    operators = len(opjudge("list", "ops").stdout.splitlines())
    outcome = opjudge.reported(
        "fuzz", "--backend", backend, "--count", 12 * operators, "--elements", 2048, "--invalid"
    )
    assert (outcome.status, outcome.checks) == (0, []), outcome
    assert len(outcome.report["searched"]) == operators
    assert all(row["checks"] >= 12 > row["declined"] for row in outcome.report["searched"])
    assert not (opjudge.folder / "findings").exists()


def test_the_seed_alone_decides(opjudge, tmp_path):
    def search(folder, seed, jobs):
        words = ["--seed", seed, "--jobs", jobs, "--out", folder, "--elements", 128]
        outcome = fuzz(opjudge, "conv-one-dilation", "conv2d", 150, *words)
        assert outcome.status == 1, outcome
        return files_in(tmp_path / folder), [check["hits"] for check in outcome.checks]

    assert search("a", 5, 1) == search("b", 5, 3) != search("c", 6, 1)


def test_a_value_bug_is_one_finding_of_few_elements(opjudge):
    outcome = fuzz(opjudge, "relu-tail-drops-nan", "relu", 200, "--elements", 8192)
    check = outcome.check
    assert (outcome.status, check["needs"], check["shrunk"]) == (1, "NaN", True)
    assert check["hits"] == outcome.report["searched"][0]["failed"] > 5
    assert elements_of(json.loads((opjudge.folder / check["file"]).read_text())) <= 64
    assert_repeats(opjudge, check)


RELU = """
#include <opjudge/backend.h>
#include <math.h>
#include <stdlib.h>
static oj_status forward(const oj_call *call) {
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0; i < oj_tensor_count(call->inputs[0]); i++) y[i] = RESULT;
    return OJ_OK;
}
static oj_status supports(const oj_call *call, oj_support *support) {
    bool dense = oj_tensor_is_contiguous(call->inputs[0]) && oj_tensor_is_contiguous(call->outputs[0]);
    return dense ? OJ_OK : OJ_DECLINED;
}
const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"relu", NULL};
    static const oj_backend backend = {.size = sizeof backend, .abi_version = OJ_ABI_VERSION, .name = "mine",
        .ops = ops, .dtypes = OJ_BIT(OJ_F32), .supports = supports, .forward = forward};
    return &backend;
}
"""


def test_one_bug_does_not_hide_another_with_the_same_symptom(opjudge, build_plugin):
    plugin = build_plugin(RELU, "-DRESULT=x[i] == INFINITY ? 1 : x[i] > 0 ? x[i] : 0")
    outcome = opjudge.reported(
        "fuzz", "--backend", plugin, "--count", 400, "--elements", 128, "--dtype", "f32"
    )
    assert sorted(check["needs"] for check in outcome.checks) == ["NaN", "an infinity"], outcome
    assert [row["op"] for row in outcome.report["searched"]] == ["relu"]
    assert opjudge.run("findings", "--backend", plugin).status == 1


@pytest.mark.once
def test_a_frequent_crash_does_not_take_the_time(opjudge, build_plugin):
    plugin = build_plugin(RELU, "-DRESULT=x[i] != x[i] ? _Exit(3), 0 : x[i] > 0 ? x[i] : 0")
    words = ["--seconds", 2, "--elements", 128, "--dtype", "f32", "--no-shrink"]
    outcome = opjudge.reported("fuzz", "--backend", plugin, *words)
    [row] = outcome.report["searched"]
    assert "crash" in {check.get("fault") for check in outcome.checks}, outcome
    assert row["passed_over"] > 0 and row["checks"] > 10 * row["failed"], row


def test_invalid_calls_are_drawn_on_request(opjudge):
    assert fuzz(opjudge, "gather-wraps-negative", "gather", 600, "--elements", 128).status == 0
    outcome = fuzz(opjudge, "gather-wraps-negative", "gather", 600, "--elements", 128, "--invalid")
    assert outcome.check["needs"] == "an invalid call", outcome
    assert_repeats(opjudge, outcome.check)


def test_damage_comes_with_the_call_that_died_of_it(opjudge):
    outcome = fuzz(opjudge, "sort-stale-scratch", "sort", 20, "--elements", 128, "--jobs", 1)
    [check] = [check for check in outcome.checks if "surfaced_in" in check["findings"][0]]
    assert "-victim.json" in check["command"]
    assert_repeats(opjudge, check)


def test_known_findings_do_not_fail(opjudge, tmp_path):
    entry = {"id": "relu/*f16*@planted", "verdict": "mismatch", "reason": "fmax drops NaN."}
    (tmp_path / "known.json").write_text(json.dumps({"version": 1, "known": [entry]}))
    words = ["relu-drops-nan", "relu", 100, "--elements", 128, "--known", "known.json"]
    halves = fuzz(opjudge, *words, "--dtype", "f16,bfloat16")
    assert (halves.status, halves.check["known"]) == (0, True)
    everything = fuzz(opjudge, *words)
    assert (everything.status, [check.get("known", False) for check in everything.checks]) == (
        1,
        [False, True],
    )


def test_an_interrupt_leaves_the_findings_and_a_report(opjudge, tmp_path):
    words = [
        "fuzz",
        "--backend",
        "planted/relu-drops-nan",
        "--op",
        "relu",
        "--seconds",
        "600",
        "--json",
        "r.json",
    ]
    with subprocess.Popen([opjudge.path, *words], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("mismatch"))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    report = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    assert (process.returncode, report["partial"]) == (128 + signal.SIGINT, True)
    assert_repeats(opjudge, report["checks"][0])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fuzz", "--op", "sofmax"], "did you mean softmax?"),
        (["fuzz", "--dtype", "i32"], "expected f32, f64, f16 or bf16"),
        (["fuzz", "relu"], "name operators with --op"),
        (["fuzz", "--backend", "observed"], "cannot run new calls"),
        (["fuzz", "--backend", "planted/control", "--dtype", "f64", "--count", 50], "declined every call"),
        (["shrink", ROOT / "cases/relu.json"], "needs --out"),
        (["shrink", ROOT / "cases/relu.json", "--out", ROOT / "cases/relu.json"], "would replace the input"),
        (
            ["shrink", ROOT / "cases/fill.json", "--backend", "cpu/default", "--out", "a.json"],
            "nothing to shrink",
        ),
    ],
)
def test_bad_input(opjudge, words, message):
    outcome = opjudge(*words)
    assert outcome.status == 2 and message in outcome.stderr, outcome


@pytest.mark.once
def test_the_swapped_launch_shrinks_to_its_threshold(opjudge, write_case):
    inputs = {"x": {"shape": [2, 1, 9, 7]}, "grid": {"shape": [2, 601, 499, 2]}}
    path = write_case({"op": "grid_sample", "inputs": inputs})
    _, case = shrink(opjudge, path, "planted/sampler-swapped-launch")
    assert math.prod(shape_of(case["inputs"]["grid"])) == 2 * 524289
    assert shape_of(case["inputs"]["x"]) == [1, 1, 1, 1]


@pytest.mark.once
def test_shrinking_tries_no_call_of_far_more_work(opjudge, write_case, tmp_path):
    """Without one of their axes of size 1, the heads would become as many queries and keys."""
    (tmp_path / "heads.py").write_text(
        "import opjudge\n"
        "def attention(q, k, v, mask, **attrs):\n"
        "    print(q.shape[-2] * k.shape[-2], file=open('scores', 'a'))\n"
        "    fused = q.ndim == 4 and q.shape == k.shape == v.shape\n"
        "    raise ValueError('too many heads' if fused and q.shape[1] > 2048 else 'another error')\n"
        "backend = opjudge.Kernels(forward={'attention': attention})\n"
    )
    inputs = {name: {"shape": [1, 4096, 1, 1]} for name in "qkv"}
    _, case = shrink(opjudge, write_case({"op": "attention", "inputs": inputs, "grads": []}), "./heads.py")
    assert shape_of(case["inputs"]["q"]) == [1, 2049, 1, 1]
    assert max(map(int, (tmp_path / "scores").read_text().split())) <= 4096


def test_one_value_among_many_is_found(opjudge, write_case):
    x = np.random.default_rng(0).uniform(-1, 1, (7, 33, 300)).astype(np.float32)
    x[4, 20, 171] = -np.inf
    _, case = shrink(opjudge, write_case({"op": "silu", "inputs": {"x": x}}), "planted/silu-minus-infinity")
    assert (case["inputs"], case["grads"]) == ({"x": {"data": "-inf"}}, [])


def test_tied_sizes_shrink_together_and_needless_parts_go(opjudge, write_case):
    attrs = {"groups": 6, "padding": [2, 1], "padding_mode": "circular", "stride": [2, 1], "dilation": 2}
    inputs = {
        "x": {"shape": [3, 24, 17, 19], "layout": "channels_last"},
        "weight": {"shape": [18, 4, 3, 2]},
        "bias": {"shape": [18]},
    }
    path = write_case({"op": "conv2d", "dtype": "bf16", "attrs": attrs, "inputs": inputs})
    _, case = shrink(opjudge, path, "planted/conv-circular-groups")
    assert (set(case["attrs"]), case["attrs"]["groups"]) == ({"groups", "padding", "padding_mode"}, 2)
    assert (case["dtype"], set(case["inputs"]), elements_of(case)) == ("bf16", {"x", "weight"}, 4)
    assert "layout" not in case["inputs"]["x"]


@pytest.mark.once
def test_a_crash_shrinks(opjudge, write_case):
    inputs = {"x": {"shape": [5, 6, 40]}, "weight": {"shape": [6, 40]}}
    path = write_case({"op": "layer_norm", "attrs": {"normalized_shape": [6, 40]}, "inputs": inputs})
    outcome, case = shrink(opjudge, path, "planted/layer-norm-assumes-bias")
    assert (outcome.check["fault"], elements_of(case)) == ("crash", 2)


def test_a_program_shrinks_to_the_blamed_step_on_the_values_that_it_got(opjudge, write_case):
    steps = [
        {"op": "pow", "in": {"a": "a", "b": "a"}, "out": "h"},
        {"op": "relu", "in": {"x": "h"}, "out": "z"},
    ]
    inputs = {"a": {"shape": [50, 9], "fill": {"uniform": [-0.1, 3]}}}
    _, case = shrink(opjudge, write_case({"inputs": inputs, "steps": steps}), "planted/relu-drops-nan")
    assert case["op"] == "relu" and elements_of(case) <= 64 and "nan" in json.dumps(case["inputs"])
