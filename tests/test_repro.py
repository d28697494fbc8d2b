"""`opjudge repro`."""

import importlib
import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

from driver import BUILD, ROOT, Program

pytestmark = pytest.mark.once

RELU = {"op": "relu", "inputs": {"x": {"shape": [5]}}}


def run_alone(folder):
    """In isolated mode, where nothing of opjudge's can be imported."""
    command = [sys.executable, "-I", "repro.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.framework("torch")
def test_a_crash_gives_a_script_and_a_report(opjudge, tmp_path):
    (tmp_path / "scratch").mkdir()
    case = ROOT / "cases" / "reported" / "sampler-nan-backward.json"
    outcome = opjudge("repro", case, "--backend", "torch:cpu", env={"TMPDIR": str(tmp_path / "scratch")})
    assert outcome.status == 0, outcome
    script, issue = ((tmp_path / "repro" / name).read_text() for name in ("repro.py", "issue.md"))
    assert len(script.splitlines()) < 15
    assert "opjudge" not in script
    for part in (script, "dies of SIGSEGV", "grid_sampler_2d_backward", "| torch | 2.", "| processor |"):
        assert part in issue
    assert not list((tmp_path / "scratch").glob("opjudge-*"))


@pytest.mark.framework("onnxruntime", "onnx")
@pytest.mark.once
def test_a_name_is_escaped_and_a_file_that_differs_is_kept(opjudge, write_case, tmp_path):
    inputs = {"x": {"data": ["-inf"]}}
    case = write_case({"name": '"""\n```\x1b[31m', "op": "silu", "grads": [], "inputs": inputs})
    (tmp_path / "repro.py").write_text("mine")
    words = ["repro", case, "--backend", "onnxruntime:cpu", "--probes", "none", "--out", "."]
    assert opjudge(*words).status == 2
    assert ((tmp_path / "repro.py").read_text(), (tmp_path / "issue.md").exists()) == ("mine", False)
    outcome = opjudge(*words, "--force")
    assert outcome.status == 0, outcome
    assert "\\x1b[31m" in outcome.stdout


@pytest.mark.framework("paddle")
def test_the_script_has_what_a_probe_changed_and_passes_without_it(opjudge, write_case, tmp_path):
    inputs = {"x": {"shape": [9, 8], "layout": "transposed"}, "weight": {"shape": [8]}}
    case = write_case({"op": "layer_norm", "attrs": {"normalized_shape": 8}, "inputs": inputs})
    outcome = opjudge("repro", case, "--backend", "paddle:cpu", "--out", ".")
    assert outcome.status == 0, outcome
    assert "x.npy" in outcome.stdout
    script = (tmp_path / "repro.py").read_text()
    frozen = "[grad_x] = paddle.grad(y, [x], grad_y)"
    assert frozen in script
    thawed = script.replace(frozen, "[grad_x, _] = paddle.grad(y, [x, weight], grad_y)")
    (tmp_path / "repro.py").write_text(
        thawed.replace("x.stop_gradient", "x.stop_gradient = weight.stop_gradient")
    )
    assert run_alone(tmp_path).returncode == 0


@pytest.mark.framework("onnxruntime", "onnx")
def test_a_read_past_the_end_meets_an_unmapped_page_in_the_script_too(opjudge, tmp_path):
    assert opjudge("repro", "--backend", "onnxruntime:cpu", "--filter", "conv2d/invalid-bias*").status == 0
    assert run_alone(tmp_path / "repro").returncode == -11


@pytest.mark.framework("onnxruntime", "onnx")
def test_a_script_that_does_not_show_the_fault_gets_no_report(opjudge, tmp_path):
    # The script cannot poison a result that ONNX Runtime allocates, so it does not notice one left unwritten.
    outcome = opjudge("repro", "--backend", "onnxruntime:cpu", "--filter", "conv2d/empty-channels[C=0,O=3]*")
    assert outcome.status == 1, outcome
    assert "does not show that" in outcome.stdout
    assert not (tmp_path / "repro" / "issue.md").exists()


def test_for_a_module_the_debugger_command_repeats_the_finding(opjudge, write_case, build_plugin):
    plugin = build_plugin((ROOT / "examples" / "leaky_relu.c").read_text().replace("x[i] > 0", "x[i] < 0"))
    outcome = opjudge("repro", write_case(RELU | {"op": "leaky_relu"}), "--backend", plugin)
    assert outcome.status == 0, outcome
    [line] = [line for line in outcome.stdout.splitlines() if "gdb" in line]
    words = shlex.split(line.partition("--args")[2])
    assert words[-1] == "--in-process"
    assert opjudge(*words[1:]).status == 1


@pytest.mark.parametrize(
    ("words", "message"), [(["--backend", "cpu/default"], "no finding in 1 check"), ([], "needs --backend")]
)
def test_without_a_finding_or_a_backend_it_says_so(opjudge, write_case, words, message):
    outcome = opjudge("repro", write_case(RELU), *words)
    assert outcome.status == 2
    assert message in outcome.stderr


@pytest.fixture(scope="module")
def dumped_calls(tmp_path_factory):
    """An example of each operator, dumped by a backend that always fails."""
    opjudge = Program(BUILD / "opjudge", tmp_path_factory.mktemp("calls"))
    ops = [line.split()[0] for line in opjudge("list", "ops").stdout.splitlines()]
    examples = [json.loads(opjudge("describe", op, "--example").stdout) for op in ops]
    (opjudge.folder / "cases.json").write_text(json.dumps(examples))
    source = (
        f"import opjudge\nbackend = opjudge.Kernels(forward=dict.fromkeys({ops}, lambda *x, **attrs: None))"
    )
    (opjudge.folder / "failing.py").write_text(source)
    opjudge("run", "cases.json", "--backend", "./failing.py", "--probes", "none", "--dump", "dump")
    calls = sorted(path.parent for path in opjudge.folder.rglob("call.json"))
    assert len(calls) >= 0.85 * len(ops)  # a plain Kernels takes no integer or narrow operator
    return calls


@pytest.mark.framework("torch")
def test_the_script_of_every_operator_computes_what_the_adapter_does(dumped_calls, tmp_path, monkeypatch):
    from opjudge.frameworks import functions_of
    from opjudge.libraries.torch_library import DTYPES
    from opjudge.repro.finding import Finding, read_call
    from opjudge.repro.script import TorchScript

    torch, functions = importlib.import_module("torch"), functions_of("torch")
    monkeypatch.chdir(tmp_path)
    for folder in dumped_calls:
        finding = Finding({}, {"verdict": "fault"}, *read_call(folder, backward=False))
        if finding.call.op not in functions:
            continue
        script, variables = TorchScript(finding, "cpu"), {}
        text = script.text()
        for name, array in script.files.items():
            np.save(name, array)
        exec(text, variables)
        call = finding.call
        inputs = [tensor and torch.from_numpy(finding.values[name]) for name, tensor in call.inputs.items()]
        settings = {} if inputs else {"dtype": DTYPES[call.dtype], "device": "cpu"}
        y = functions[call.op](*inputs, **call.attrs | settings)
        got = variables[finding.result_names[0]]
        torch.testing.assert_close(got, y[0] if isinstance(y, tuple) else y, msg=text)


@pytest.mark.framework("onnxruntime", "onnx")
def test_a_definition_is_written_out_step_by_step(opjudge, write_case, tmp_path):
    """ONNX Runtime's silu gives NaN at minus infinity."""
    steps = [
        {"op": "mul", "in": {"a": "x", "b": 2}, "out": "twice"},
        {"op": "silu", "in": {"x": "twice"}, "out": "gate"},
    ]
    gate = {"name": "gate", "inputs": {"x": ["N"]}, "steps": steps, "results": ["twice", "gate"]}
    case = write_case(
        {"operators": [gate], "op": "gate", "grads": [], "inputs": {"x": {"data": [1, "-inf"]}}}
    )
    outcome = opjudge("repro", case, "--backend", "onnxruntime:cpu", "--probes", "none", "--out", ".")
    assert outcome.status == 0, outcome
    assert "AssertionError: got nan" in run_alone(tmp_path).stderr
