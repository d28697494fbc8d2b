"""Defined operators: how they are read and expanded, what backends get, and the commands around them."""

import copy
import json
import subprocess

import numpy as np
import pytest

from driver import ROOT

FUSED = ROOT / "examples" / "fused"


def step(op, out, attrs=None, **inputs):
    return {"op": op, "in": inputs, "out": out} | ({"attrs": attrs} if attrs else {})


RESIDUAL = {
    "name": "residual_gate",
    "inputs": {"x": ["T", "H"], "residual": ["T", "H"], "weight": ["H"]},
    "attrs": {"scale": 0.3},
    "steps": [
        step("add", "total", a="x", b="residual"),
        step("silu", "gate", x="total"),
        step("mul", "weighted", a="gate", b="weight"),
        step("mul", "y", a="weighted", b={"attr": "scale"}),
    ],
    "results": ["y", "total"],
}
SHAPES = {"x": {"shape": [3, 33]}, "residual": {"shape": [3, 33]}, "weight": {"shape": [33]}}


def file_of(*operators, **case):
    case = {"name": "c", "op": operators[-1]["name"], "inputs": SHAPES} | case
    return {"version": 1, "operators": list(operators), "cases": [case]}


def changed(change):
    definition = copy.deepcopy(RESIDUAL)
    change(definition)
    return definition


def numpy_backend(tmp_path, body, arguments=""):
    path = tmp_path / "kernels.py"
    path.write_text(
        "import numpy as np, opjudge\n"
        "def silu(t): return t / (1 + np.exp(-t))\n"
        f"{body}\n"
        f"backend = opjudge.Kernels(forward={{'residual_gate': forward}}, dtypes=['f32'], {arguments})\n"
    )
    return path


def test_cpu_runs_a_definition_by_steps_under_every_probe(opjudge, write_case):
    updating = changed(lambda d: d.update(name="updating", updates={"residual": "total"}))
    cases = file_of(RESIDUAL, updating, matrix={"dtype": "*"})
    cases["cases"].append(cases["cases"][0] | {"name": "plain", "op": "residual_gate"})
    outcome = opjudge.run(write_case(cases), "--backend", "cpu/default")
    assert outcome.status == 0, outcome
    assert [check["elements"] for check in outcome.checks] == [4 * 99 + 33] * 8
    assert all({"grads", "layout", "align", "repeat"} <= set(check["probes"]) for check in outcome.checks)


def test_hundreds_of_inputs_and_results_fit_one_call(opjudge, write_case):
    count = 300
    steps = [step("mul", f"y{i}", a=f"y{i - 1}" if i else "x", b=f"layer{i}.w") for i in range(count)]
    inputs = {"x": [4]} | {
        f"layer{i}.w": {"shape": [4], "fill": {"uniform": [0.9, 1.1]}} for i in range(count)
    }
    deep = {"name": "deep", "inputs": inputs, "steps": steps, "results": [s["out"] for s in steps]}
    case = write_case(file_of(deep, inputs={name: {"shape": [4]} for name in inputs}))
    outcome = opjudge.run(case, "--backend", "cpu/default", "--probes", "grads")
    assert outcome.status == 0, outcome
    assert outcome.check["elements"] == 4 * (2 * count + 1)
    assert "weak" not in outcome.check


def observed(definition, inputs, results, **case):
    tensors = {name: value if isinstance(value, dict) else {"data": value} for name, value in inputs.items()}
    given = {name: value if isinstance(value, dict) else {"data": value} for name, value in results.items()}
    return file_of(*definition, inputs=tensors, observed={"hand": given | {"arithmetic": []}}, **case)


def test_sizes_expressions_and_nesting_give_the_values_worked_by_hand(opjudge, write_case):
    inner = {
        "name": "average",
        "inputs": {"x": ["...", "2 * N"]},
        "attrs": {"power": 1, "axis": -1},
        "steps": [
            step("sum", "total", {"dim": {"attr": "axis"}}, x="x"),
            step("mul", "y", a="total", b="(2 * N) ^ -power"),
        ],
        "results": ["y"],
    }
    outer = {
        "name": "outer",
        "inputs": {"x": ["R", "C"]},
        "steps": [step("average", "mean", {"power": "C // 3 + 1"}, x="x"), step("sub", "y", a=1, b="mean")],
        "results": ["y"],
    }
    inputs = {"x": [[1, 2, 3, 2], [4, 4, 4, 4]], "grad.y": [16, 32]}
    right = {"y": [0.5, 0], "grad.x": [[-1] * 4, [-2] * 4]}
    for results, verdict in [(right, "pass"), (right | {"y": [-1, -3]}, "mismatch")]:
        case = observed([outer, inner], inputs, results, op="outer")
        assert opjudge.run(write_case(case), "--backend", "observed").check["verdict"] == verdict


@pytest.mark.parametrize(
    ("a", "b", "promoted"),
    [
        ("bf16", {"dtype": "f32", "shape": [2]}, "f32"),
        ("bf16", {"dtype": "f16", "shape": [2]}, "f32"),
        ("bf16", {"dtype": "f64", "shape": []}, "bf16"),
        ("f16", {"dtype": "i64", "shape": [2]}, "f16"),
        ("i32", {"dtype": "f64", "shape": []}, "f64"),
        ("f16", 0.1, "f16"),
        ("i32", 0.5, "f32"),
    ],
)
def test_operands_are_promoted_as_in_pytorch(opjudge, write_case, a, b, promoted):
    inputs = {"a": {"shape": [2], "dtype": a}} | ({"b": b} if isinstance(b, dict) else {})
    product = {
        "name": "product",
        "inputs": inputs,
        "steps": [step("mul", "y", a="a", b="b" if isinstance(b, dict) else b)],
        "results": ["y"],
    }
    given = {name: {"shape": tensor["shape"], "fill": {"const": 2}} for name, tensor in inputs.items()}
    case = observed([product], given, {"y": {"data": [0, 0], "dtype": "u8"}}, grads=[])
    assert f"y is u8, expected {promoted}" in opjudge("validate", write_case(case)).stderr


OPTIONS = {
    "name": "options",
    "inputs": {
        "x": ["N", "...", 2],
        "bias": {"shape": ["N", "...", 2], "broadcasts": True, "optional": True},
    },
    "attrs": {"sign": {"default": "plus", "choices": ["plus", "minus"]}, "scale": 1},
    "steps": [
        step("neg", "signed", x="x") | {"if": {"sign": "minus"}, "else": "x"},
        step("mul", "y", a="signed", b="scale * N") | {"unless": {"scale": 1}, "else": "signed"},
        step("add", "shifted", a="y", b="bias") | {"if": {"bias": True}},
    ],
    "results": ["y", "shifted"],
}


@pytest.mark.parametrize(
    ("attrs", "more", "results"),
    [
        ({}, {}, {"y": [[[1, 2]], [[3, 4]]]}),
        ({"sign": "minus", "scale": 3}, {}, {"y": [[[-6, -12]], [[-18, -24]]]}),
        ({}, {"bias": [10, 20]}, {"y": [[[1, 2]], [[3, 4]]], "shifted": [[[11, 22]], [[13, 24]]]}),
    ],
)
def test_conditions_choose_the_steps_and_the_results(opjudge, write_case, attrs, more, results):
    case = observed([OPTIONS], {"x": [[[1, 2]], [[3, 4]]]} | more, results, attrs=attrs)
    outcome = opjudge.run(write_case(case), "--backend", "cpu/default,observed")
    assert [check["verdict"] for check in outcome.checks] == ["pass", "pass"], outcome
    assert outcome.checks[1]["elements"] == 4 * len(results)


def test_a_valid_file_gets_no_message(opjudge, write_case):
    seldom_valid = changed(lambda d: d["inputs"].update(weight=["W"]))
    for content in file_of(RESIDUAL), {"version": 1, "operators": [seldom_valid]}:
        outcome = opjudge("validate", write_case(content))
        assert (outcome.status, outcome.stderr) == (0, "")


WRITES_NOTHING = """
#include <opjudge/backend.h>
static oj_status forward(const oj_call *call) { return call ? OJ_OK : OJ_ERROR; }
static const char *const ops[] = {"swiglu", NULL};
static const oj_backend backend = {.size = sizeof backend, .abi_version = OJ_ABI_VERSION, .name = "lazy",
                                   .ops = ops, .flags = OJ_STEP_BY_STEP, .forward = forward};
const oj_backend *opjudge_backend(void) { return &backend; }
"""


def test_a_listed_name_means_the_shipped_definition_and_none_that_hides_it(opjudge, write_case, build_plugin):
    inputs = {"gate": {"shape": [4]}, "up": {"shape": [4]}}
    own = {
        "name": "swiglu",
        "inputs": inputs,
        "steps": [step("add", "y", a="gate", b="up")],
        "results": ["y"],
    }
    cases = [{"name": "shipped"}, {"name": "own", "operators": [own]}]
    cases = {"version": 1, "cases": [case | {"op": "swiglu", "inputs": inputs} for case in cases]}
    outcome = opjudge.run(write_case(cases), "--backend", build_plugin(WRITES_NOTHING))
    assert {c["case"]: c["verdict"] for c in outcome.checks} == {"shipped": "fault", "own": "unsupported"}


def test_a_files_definition_hides_a_built_in_name_and_may_use_it(opjudge, write_case):
    doubled = {
        "name": "relu",
        "inputs": {"x": ["N"]},
        "steps": [step("relu", "plain", x="x"), step("add", "y", a="plain", b="plain")],
        "results": ["y"],
    }
    own = write_case(observed([doubled], {"x": [-1, 3]}, {"y": [0, 6]}))
    other = write_case(
        {"op": "relu", "inputs": {"x": {"data": [3]}}, "observed": {"it": {"y": {"data": [3]}}}}
    )
    outcome = opjudge.run(own, other, "--backend", "cpu/default,observed")
    assert list(outcome.verdicts.values()) == ["pass"] * 4, outcome


def nested(depth):
    def level(i):
        inner = f"level{i - 1}" if i else "relu"
        steps = [step(inner, "half", x="x"), step(inner, "y", x="half")]
        return {"name": f"level{i}", "inputs": {"x": ["N"]}, "steps": steps, "results": ["y"]}

    return file_of(*map(level, range(depth)), inputs={"x": {"shape": [1]}})


BAD = {
    "cycle": (lambda d: d["steps"][0]["in"].update(b="gate"), '"gate" is used before it is computed'),
    "itself": (lambda d: d["steps"][1].update(op="residual_gate"), "defined through itself"),
    "tensor": (lambda d: d["steps"][1]["in"].update(x="totl"), 'did you mean "total"'),
    "operator": (lambda d: d["steps"][1].update(op="silo"), 'did you mean "silu"'),
    "attribute": (lambda d: d["steps"][3]["in"].update(b={"attr": "scal"}), 'did you mean "scale"'),
    "size": (lambda d: d["steps"][3]["in"].update(b="1 / K"), '"K" is no attribute, and no size'),
    "expression": (lambda d: d["steps"][3]["in"].update(b="(1 + H"), 'expected ")" at character 7'),
    "operand": (lambda d: d["steps"][0]["in"].pop("b"), "the step's input b is missing"),
    "twice": (lambda d: d["steps"][1].update(out="total"), '"total" already names'),
    "result": (lambda d: d.update(results=["x"]), "x is an input"),
    "update": (lambda d: d.update(updates={"weight": "y"}), "weight is f32 [33], but y, which is written"),
    "named size": (lambda d: d["inputs"].update(weight=["T"]), "expected [T] with T = 3, H = 33"),
    "shapes": (lambda d: d["steps"].append(step("matmul", "z", a="x", b="x")), 'step "z" (matmul) at '),
    "condition": (lambda d: d["steps"][1].update(unless={"scal": 0}), '"scal" is no attribute, input or'),
    "else": (lambda d: d["steps"][1].update({"else": "total"}), '"else" goes with "if" or "unless"'),
    "skipped": (lambda d: d["steps"][1].update({"if": {"scale": 0}}), "gate is absent in this call"),
    "broadcast": (
        lambda d: d["inputs"].update(weight={"shape": ["T"], "broadcasts": True}),
        "expected a shape that broadcasts to [T] with T = 3",
    ),
    "inputs": (lambda d: d["inputs"].update({f"w{i}": [1] for i in range(2000)}), "expected at most 2000"),
}
BAD_FILES = {name: (file_of(changed(change)), text) for name, (change, text) in BAD.items()}
BAD_FILES |= {"depth": (nested(40), "nested more than 32 deep"), "steps": (nested(30), "100000 steps")}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_definition_gets_one_error_with_its_place(opjudge, write_case, name):
    content, text = BAD_FILES[name]
    outcome = opjudge("validate", write_case(content, "bad.json"))
    assert outcome.status == 2, outcome
    assert text in outcome.stderr
    assert "bad.json:1:" in outcome.stderr
    assert outcome.stderr.count("\n") == 1


RIGHT = """
def forward(x, residual, weight, *, scale):
    return silu(x + residual) * weight * np.float32(scale), x + residual
def backward(grad_y, grad_total, x, residual, weight, *, scale, total):
    s, g = 1 / (1 + np.exp(-total)), grad_y * np.float32(scale)
    through = grad_total + g * weight * (s * (1 + total * (1 - s)))
    return through, through, (g * silu(total)).sum(0)
"""


@pytest.mark.once
@pytest.mark.parametrize(
    ("old", "new", "tensor", "diagnosis"),
    [
        ("", "", None, None),
        ("silu(x + residual)", "silu(x)", "y", "matches the definition without `residual`"),
        (
            "return silu(x + residual)",
            "return np.tanh(x + residual)",
            "y",
            "tanh in place of the step `gate`",
        ),
        ("= grad_total + g", "= g", "grad.x", ""),
    ],
)
def test_a_python_kernel_gets_one_call(opjudge, write_case, tmp_path, old, new, tensor, diagnosis):
    backend = numpy_backend(tmp_path, RIGHT.replace(old, new), "backward={'residual_gate': backward}")
    outcome = opjudge.run(write_case(file_of(RESIDUAL)), "--backend", backend)
    assert outcome.status == (tensor is not None), outcome
    if tensor:
        assert outcome.findings[0]["tensor"] == tensor
        assert diagnosis in outcome.findings[0].get("diagnosis", "")


@pytest.mark.once
@pytest.mark.parametrize(
    ("statement", "kinds"),
    [("residual += x", []), ("residual = residual + x", ["mismatch"]), ("residual += x; x *= 2", ["fault"])],
)
def test_an_update_must_happen_in_place_and_no_other(opjudge, write_case, tmp_path, statement, kinds):
    body = f"def forward(x, residual, weight, *, scale):\n    {statement}\n"
    body += "    return silu(residual) * weight * np.float32(scale), residual"
    updating = changed(lambda d: d.update(updates={"residual": "total"}))
    outcome = opjudge.run(write_case(file_of(updating)), "--backend", numpy_backend(tmp_path, body))
    assert outcome.status == bool(kinds), outcome
    assert sorted({finding["verdict"] for finding in outcome.findings}) == kinds, outcome


@pytest.mark.once
@pytest.mark.framework("torch")
def test_pytorch_runs_a_definition_by_steps_or_as_a_kernel_with_autograd(opjudge, write_case, tmp_path):
    kernels = tmp_path / "eager.py"
    kernels.write_text(
        "import torch, opjudge\n"
        "def forward(x, residual, weight, *, scale):\n"
        "    return torch.nn.functional.silu(residual.add_(x)) * weight * scale\n"
        "backend = opjudge.Kernels(forward={'residual_gate': forward}, arrays='torch')\n"
    )
    updating = changed(lambda d: d.update(updates={"residual": "total"}))
    case = write_case(file_of(updating, matrix={"dtype": ["f32", "bf16"]}))
    outcome = opjudge.run(case, "--backend", f"torch:cpu,{kernels}", "--jobs", 1)
    assert [(check["verdict"], check["elements"]) for check in outcome.checks] == [("pass", 429)] * 4, outcome


def test_a_defined_operator_is_a_step_of_a_program(opjudge, write_case):
    steps = [
        step("residual_gate", "h", x="x", residual="residual", weight="weight"),
        step("mul", "z", a="h", b="h.total"),
    ]
    program = {"operators": [RESIDUAL], "inputs": SHAPES, "steps": steps, "backward": "z"}
    outcome = opjudge.run(write_case(program), "--backend", "cpu/default")
    assert outcome.check["verdict"] == "pass", outcome
    assert outcome.check["elements"] == 7 * 99 + 33


@pytest.fixture
def wrong_tail(build_plugin):
    """The example, without its bias from column 40 on."""
    text = (FUSED / "bias_gate.c").read_text()
    return build_plugin(text.replace("bias[i % width]", "(i % width < 40 ? bias[i % width] : 0)"))


def test_the_c_example_passes_and_is_timed(opjudge, build_plugin):
    words = FUSED / "bias_gate.json", "--backend", build_plugin(FUSED / "bias_gate.c"), "--filter", "*H=77*"
    assert sorted(opjudge.run(*words).verdicts.values()) == ["pass", "unsupported"]
    timed = opjudge.reported("bench", *words)
    assert timed.status == 0, timed
    assert timed.checks[0]["forward_us"] > 0 < timed.checks[0]["backward_us"]


def test_fuzz_and_shrink_vary_the_named_sizes(opjudge, tmp_path, wrong_tail):
    define = "--define", FUSED / "bias_gate.json"
    found = opjudge(
        "fuzz", *define, "--backend", wrong_tail, "--count", 60, "--elements", 2000, "--no-shrink"
    )
    assert found.status == 1, found
    assert opjudge.run(tmp_path / "findings", "--backend", wrong_tail).status == 1

    shrunk = opjudge("shrink", FUSED / "bias_gate.json", "--backend", wrong_tail, "--out", "small.json")
    assert shrunk.status in (0, 1), shrunk
    small = json.loads((tmp_path / "small.json").read_text())
    assert [tensor["shape"] for tensor in small["inputs"].values()] == [[1, 41], [41], [1, 41]]
    assert small["operators"] == json.loads((FUSED / "bias_gate.json").read_text())["operators"]


def test_define_serves_every_command_and_the_repeat(opjudge, write_case, wrong_tail):
    define = "--define", FUSED / "bias_gate.json"
    assert "bias_gate" in opjudge("list", "ops", *define).stdout
    assert '"op": "silu"' in opjudge("describe", "bias_gate", *define).stdout
    assert opjudge("validate", *define).stdout == "valid: 1 operator\n"
    row = np.linspace(-1, 1, 64, dtype=np.float32)
    case = write_case({"op": "bias_gate", "inputs": {"x": row[None], "bias": row, "up": row[None]}})
    assert opjudge("validate", case).status == 2
    command = opjudge.run(case, *define, "--backend", wrong_tail).check["command"]
    again = subprocess.run(command.replace("opjudge", str(opjudge.path), 1), shell=True, check=False)
    assert again.returncode == 1
    unknown = opjudge("run", ROOT / "cases/relu.json", "--backend", wrong_tail)
    assert (unknown.status, "--define" in unknown.stderr) == (2, True), unknown


def test_the_schema_takes_definitions_and_refuses_a_misspelt_key(opjudge):
    jsonschema = pytest.importorskip("jsonschema")
    schema = jsonschema.Draft202012Validator(json.loads(opjudge("schema").stdout))
    assert schema.is_valid(file_of(RESIDUAL))
    assert not schema.is_valid(file_of(changed(lambda d: d.update(result=["y"]))))
    assert not schema.is_valid({"op": "residual_gate"})


@pytest.mark.gpu
@pytest.mark.framework("torch", "triton")
def test_the_cuda_and_triton_examples_pass(opjudge, tmp_path):
    nvcc = ["nvcc", "-shared", "-Xcompiler", "-fPIC", f"-I{ROOT / 'include'}", FUSED / "bias_gate.cu"]
    subprocess.run([*nvcc, "-o", tmp_path / "fused.so"], check=True)
    outcome = opjudge.run(FUSED / "bias_gate.json", "--backend", f"cuda,./fused.so,{FUSED / 'bias_gate.py'}")
    assert outcome.status == 0, outcome
    assert {c["backend"] for c in outcome.checks if c["verdict"] == "pass"} == {
        "cuda",
        "fused-cuda",
        "fused-triton",
    }
