"""`--backend FILE.py`."""

import textwrap

import pytest

from driver import ROOT

pytestmark = pytest.mark.once
needs_torch = pytest.mark.framework("torch")

RELU = {"name": "relu", "op": "relu", "inputs": {"x": {"shape": [3, 5]}}}
MUL = {"name": "mul", "op": "mul", "inputs": {"a": {"shape": [3, 5]}, "b": {"shape": [3, 5]}}}
SOFTMAX = {"name": "softmax", "op": "softmax", "inputs": {"x": {"shape": [4, 37]}}}


@pytest.fixture
def judge(opjudge, write_case, tmp_path):
    def run(cases, source, *words, **options):
        path = tmp_path / "mine.py"
        path.write_text("import numpy as np\nfrom opjudge import Kernels\n" + textwrap.dedent(source))
        return opjudge.run(write_case(cases), "--backend", path, *words, **options)

    return run


def faults(outcome):
    return {finding.get("fault") for finding in outcome.findings}


def test_the_numpy_example_passes_in_every_layout(opjudge, write_case):
    matrix = {"dtype": ["f32", "f64"], "x.layout": ["contiguous", "transposed", "strided"]}
    cases = write_case([SOFTMAX | {"matrix": matrix}, RELU | {"matrix": matrix}])
    outcome = opjudge.run(cases, "--backend", ROOT / "examples" / "numpy_kernels.py", "--strict")
    assert outcome.status == 0, outcome
    assert list(outcome.verdicts.values()) == ["pass"] * 12
    assert {check["backend"] for check in outcome.checks} == {"numpy_kernels"}


@pytest.mark.gpu
@pytest.mark.framework("torch", "triton")
def test_the_triton_example_passes(opjudge):
    example = ROOT / "examples" / "triton_kernels.py"
    outcome = opjudge.run(ROOT / "cases" / "softmax.json", "--backend", example)
    assert outcome.status == 0, outcome
    assert outcome.report["summary"]["pass"] > 20


def test_an_exception_is_the_verdict_of_its_check_alone(judge):
    source = """
        def helper(x):
            raise KeyError("no such tile")

        backend = Kernels(forward={"relu": lambda x: helper(x), "mul": np.multiply})
    """
    outcome = judge([RELU, MUL], source)
    assert outcome.status == 1
    assert outcome.verdicts == {"relu@mine": "fault", "mul@mine": "pass"}
    assert faults(outcome) == {"error"}
    message = outcome.findings[0]["message"]
    assert "KeyError: 'no such tile'" in message
    assert 'mine.py", line 5, in helper' in message


@pytest.mark.parametrize(
    ("kernel", "fault", "message"),
    [
        ("lambda x: None", "error", "y is NoneType, expected a tensor"),
        ("lambda x: x.T", "error", "y has shape [5, 3], expected [3, 5]"),
        ("lambda x: x.astype('f8')", "error", "y has dtype float64, expected f32"),
        ("lambda x: exit(0)", "error", "SystemExit"),
        ("lambda x: np.maximum(x, 0, out=x)", "input_modified", ""),
        ("lambda x, out: np.maximum(x[1:], 0, out=out[1:])", "unwritten", ""),
        ("lambda x, out: np.lib.stride_tricks.as_strided(out, (4, 5)).fill(0)", "out_of_bounds", ""),
    ],
)
def test_a_kernel_that_misbehaves_gets_its_fault(judge, kernel, fault, message):
    outcome = judge(RELU, f'backend = Kernels(forward={{"relu": {kernel}}})')
    assert outcome.check["fault"] == fault, outcome
    assert message in outcome.findings[0]["message"]


def test_memory_that_still_holds_the_last_right_answer_does_not_pass(judge):
    source = """
        kept = []

        def relu(x):
            if not kept:
                kept.append(np.maximum(x, 0))
            return kept[0]

        backend = Kernels(forward={"relu": relu})
    """
    assert judge(RELU, source, "--probes", "none").status == 0
    assert judge(RELU, source, "--probes", "repeat").status == 1


@pytest.mark.parametrize(("gradients", "wrong"), [("g * b, g * a", set()), ("g * b, g * b", {"grad.b"})])
def test_a_given_backward_is_judged(judge, gradients, wrong):
    source = f"""
        backend = Kernels(forward={{"mul": np.multiply}}, backward={{"mul": lambda g, a, b: ({gradients})}})
    """
    outcome = judge(MUL, source)
    assert outcome.status == bool(wrong), outcome
    assert {finding["tensor"] for finding in outcome.findings} == wrong


def test_backward_gets_out_with_none_for_a_gradient_that_nobody_wants(judge):
    source = """
        def forward(a, b, out):
            np.multiply(a, b, out)

        def backward(g, a, b, *, out, y):
            assert np.array_equal(y, a * b)
            np.multiply(g, b, out=out[0])
            np.copyto(out[1], g * a)

        backend = Kernels(forward={"mul": forward}, backward={"mul": backward})
    """
    outcome = judge(MUL | {"matrix": {"grads": [["a", "b"], ["a"]]}}, source, "--probes", "none")
    assert list(outcome.verdicts.values()) == ["pass", "fault"], outcome


@needs_torch
def test_autograd_gives_the_gradients_of_a_pytorch_kernel(judge):
    source = """
        import torch

        forward = {"softmax": torch.softmax, "mul": lambda a, b: a * (b.detach() + 0 * b), "relu": torch.relu}
        backend = Kernels(forward=forward, arrays="torch")
    """
    outcome = judge([SOFTMAX, MUL, RELU], source)
    assert outcome.verdicts == {"softmax@mine": "pass", "mul@mine": "mismatch", "relu@mine": "pass"}
    assert {finding["tensor"] for finding in outcome.findings} == {"grad.b"}


def test_calls_that_do_not_fit_are_declined_with_the_reason(judge):
    source = """
        backend = Kernels(
            forward={"linear": lambda x, weight: x @ weight.T, "softmax": lambda x: x, "relu": abs},
            supports=lambda call: "not this one" if call.op == "relu" else None,
        )
    """
    inputs = {"x": {"shape": [2, 3]}, "weight": {"shape": [4, 3]}}
    plain = {"name": "plain", "op": "linear", "inputs": inputs}
    biased = {"name": "biased", "op": "linear", "inputs": inputs | {"bias": {"shape": [4]}}}
    outcome = judge([plain, biased, SOFTMAX, RELU], source)
    reasons = {check["case"]: check.get("reason") for check in outcome.checks}
    assert outcome.verdicts["plain@mine"] == "pass"
    assert "cannot be called with (x, weight, bias)" in reasons["biased"]
    assert "cannot be called with (x, dim=)" in reasons["softmax"]
    assert reasons["relu"] == "not this one"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "must set `backend = opjudge.Kernels("),
        ("def broken(:", "SyntaxError"),
        ("import absent_package", "has no module absent_package"),
        ('backend = Kernels(forward={"relu": abs}, dtypes=["fp32"])', "'fp32', expected one of f32"),
        ('backend = Kernels(forward={"relu": 3})', "the kernel of relu is 3, expected a function"),
    ],
)
def test_a_file_that_cannot_load_is_a_clear_error(judge, source, message):
    outcome = judge(RELU, source)
    assert outcome.status == 2
    assert message in outcome.stderr, outcome
