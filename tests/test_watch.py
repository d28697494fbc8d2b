"""`opjudge watch` and `opjudge.watch()`, and the way from a finding to a report."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap

import pytest

from driver import ROOT
from scripted import CRASHES, MISCOMPILED, run_script, write_script

pytestmark = [pytest.mark.once, pytest.mark.framework("torch")]

TRAINING = """
    torch.manual_seed(0)
    block = lambda: nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Tanh(), nn.Dropout(0.1))
    net = nn.Sequential(block(), block(), nn.Linear(8, 3))
    optimizer = torch.optim.AdamW(net.parameters(), **OPTIONS)
    for step in (1, 2, 3):
        loss = F.cross_entropy(net(torch.randn(5, 8)), torch.randint(3, (5,)))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print("result", loss.item().hex(), net[2].bias.tolist(), torch.rand(1).item())
"""
# Each is right in the first step.
FAULTS = {
    "forward": "'tanh', lambda x: 2 * (2 * x.double()).sigmoid().sub(0.5).mul(1 + (step > 1) * 1e-4).float()",
    "backward": "'tanh_backward', lambda g, y: g * (1 - y * y) * (1 + (step > 1) * 1e-4)",
    "optimizer": "'addcdiv_', "
    "lambda p, m, d, value: p.add_(m / d * value * (1 + (step > 1 and p.numel() == 3)))",
}

# It stands in for Inductor, whose first kernel takes half a minute to build.
FUSES_WRONGLY = """
    import functools, torch
    def compiler(module, _):
        names = [getattr(node.target, "__name__", node.target) for node in module.graph.nodes]
        return (lambda *x: [y * 1.01 for y in module(*x)]) if {"exp", "tanh"} <= set(names) else module
    torch.compile = functools.partial(torch.compile, backend=compiler)
"""


def training(options="{}", fault=None):
    planted = f"kernels.impl({fault}, 'CPU'); " if fault else ""
    return f"\n    {planted}OPTIONS = {options}{TRAINING}"


def watch(opjudge, source, *words):
    outcome = run_script(opjudge, "watch", source, "--json=report.json", *words)
    outcome.report = json.loads((opjudge.folder / "report.json").read_text())
    return outcome


def wrong(outcome):
    return [check for check in outcome.checks if "findings" in check]


@pytest.mark.parametrize("options", ["{}", "{'foreach': True}", "{'fused': True, 'amsgrad': True}"])
def test_right_training_is_all_judged_and_keeps_its_numbers(opjudge, options, capsys):
    outcome = watch(opjudge, training(options))
    assert outcome.status == 0, outcome
    assert re.search(
        r"Judged (\d+) of \1 computing calls \(100%\) in \d steps: none is wrong", outcome.stdout
    )
    assert "aten.bernoulli_.float: it draws random numbers (6 calls: train.py:8)" in outcome.stdout
    assert {check["site"]["phase"] for check in outcome.checks} == {"forward", "backward", "optimizer"}
    assert not (opjudge.folder / "watched").exists()
    exec((opjudge.folder / "train.py").read_text().replace("import warnings", "import warnings #"), {})
    assert capsys.readouterr().out in outcome.stdout


@pytest.mark.parametrize(
    ("phase", "module", "line", "calls"),
    [("forward", "0.2", 8, 4), ("backward", "1.2", 8, 4), ("optimizer", "2.bias", 10, 2)],
)
def test_the_first_wrong_call_is_named_and_the_rest_are_grouped(opjudge, phase, module, line, calls):
    outcome = watch(opjudge, training(fault=FAULTS[phase]))
    assert outcome.status == 1, outcome
    assert re.search(
        rf"First wrong call: mismatch: .*\n  in {module} \(\w+\), {phase}, step 2, train.py:{line}\n",
        outcome.stdout,
    )
    assert f"{calls} calls are wrong alike, up to step 3" in outcome.stdout
    assert sum(check["hits"] for check in wrong(outcome)) == calls
    assert opjudge.run("watched", "--backend", "observed").check["verdict"] == "mismatch"


@pytest.mark.parametrize(
    ("words", "status", "modules"),
    [
        (["--steps=1"], 0, set()),
        (["--steps=3-", "--module=1"], 1, {"1.2"}),
        (["--module=Tanh", "--op=tanh"], 1, {"0.2", "1.2"}),
        (["--op=linear"], 0, set()),
        (["--op=conv*"], 2, set()),
    ],
)
def test_limits(opjudge, words, status, modules):
    outcome = watch(opjudge, training(fault=FAULTS["forward"]), *words)
    assert outcome.status == status, outcome
    assert {check["site"]["module"] for check in wrong(outcome)} == modules


def test_a_finding_goes_through_shrink_and_repro_with_the_users_module(opjudge):
    write_script(opjudge.folder, f"step = 2; kernels.impl({FAULTS['backward']}, 'CPU')", "mine.py")
    source = "torch.randn(6, 7, requires_grad=True).tanh().backward(torch.randn(6, 7))"
    outcome = watch(opjudge, source, "--preload=mine")
    shrink, repro = (
        shlex.split(line)[1:] for line in re.findall(r"^  (opjudge .*)", outcome.stdout, re.MULTILINE)
    )
    shrunk = opjudge(*shrink)
    assert "Shrunk from 126 to 3 elements" in shrunk.stdout, shrunk
    assert "--preload=mine" in shrunk.stdout
    assert opjudge(*repro).status == 0
    script = (opjudge.folder / "repro/repro.py").read_text()
    assert "import mine\n" in script
    assert "torch.ops.aten.tanh_backward.default(" in script


def test_a_device_of_the_users_is_watched_and_runs_the_saved_call(opjudge):
    preload = f"--preload={ROOT / 'tests/toy_device.py'}"
    outcome = watch(opjudge, "torch.linspace(-2, 2, 9).to('toy').exp().tanh()", preload)
    assert [check["op"] for check in wrong(outcome)] == ["tanh"], outcome
    assert "(100%)" in outcome.stdout
    again = opjudge.run(*shlex.split(wrong(outcome)[0]["command"])[2:], "--probes", "none")
    assert (again.check["backend"], again.check["verdict"]) == ("torch:toy", "mismatch"), again
    assert again.findings[0]["worst"] == outcome.findings[0]["worst"]


def test_torch_compile_gets_a_definition_whole(opjudge, write_case):
    (opjudge.folder / "compiler.py").write_text(textwrap.dedent(FUSES_WRONGLY))
    steps = [{"op": "exp", "in": {"x": "x"}, "out": "e"}, {"op": "tanh", "in": {"x": "e"}, "out": "y"}]
    operators = [{"name": "both", "inputs": {"x": ["N"]}, "steps": steps, "results": ["y"]}]
    cases = [{"name": op, "op": op, "inputs": {"x": {"shape": [5]}}} for op in ("tanh", "both")]
    path = write_case({"operators": operators, "cases": cases, "version": 1})
    outcome = opjudge.run(path, "--backend=torch:compile", "--preload=compiler", "--probes=none", "--jobs=1")
    assert outcome.verdicts == {"tanh@torch:compile": "pass", "both@torch:compile": "mismatch"}, outcome


@pytest.mark.parametrize("command", ["shrink", "repro"])
def test_an_observed_result_gives_its_wrong_element_and_the_next_command(opjudge, write_case, command):
    observed = {"torch-mps": {"y": {"data": [0.7310586, 20]}}}
    case = write_case({"op": "silu", "grads": [], "inputs": {"x": {"data": [1, 100]}}, "observed": observed})
    outcome = opjudge(command, case.name, "--backend", "observed", "--out", "small")
    assert "y[1] is 20" in outcome.stderr
    assert f"opjudge {command} {case.name} --backend torch:mps" in outcome.stderr


def test_a_compiled_region_is_judged_forward_and_backward(opjudge):
    source = """
        from torch._dynamo.backends.common import aot_autograd
        def miscompile(module, _):
            aten = torch.ops.aten
            for node in module.graph.find_nodes(op="call_function", target=aten.tanh_backward.default):
                node.target = aten.sigmoid_backward.default
            module.recompile()
            return module
        net = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh())
        compiled = torch.compile(net, backend=aot_autograd(fw_compiler=miscompile))
        for rows in (4, 5):
            compiled(torch.randn(rows, 8)).square().sum().backward()
    """
    outcome = watch(opjudge, source)
    regions = {
        c["site"]["phase"]: (c["verdict"], c["site"]["calls"])
        for c in outcome.checks
        if "compiled." in c["op"]
    }
    assert regions == {"forward": ("pass", 2), "backward": ("mismatch", 2)}, outcome
    assert len(wrong(outcome)) == 1


def test_the_program_writes_every_report(opjudge):
    write_script(opjudge.folder, MISCOMPILED)
    outcome = opjudge.reported(
        "watch", "--html", "a.html", "--junit", "a.xml", "--op", "compiled", "train.py"
    )
    assert outcome.status == 1, outcome
    assert "--backend torch:compile" in outcome.check["command"]
    assert "sigmoid in place of" in outcome.findings[0]["diagnosis"]
    assert "<failure" in (opjudge.folder / "a.xml").read_text()
    assert '"site": {"call": "compiled.f"' in (opjudge.folder / "a.html").read_text()


@pytest.mark.parametrize(
    ("kernel", "ending"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "died of SIGKILL"),
        ("signal.pause()", "hung for 1 seconds (see --timeout)"),
        ("1 / 0", "ended with a ZeroDivisionError"),
        ("os._exit(0)", "exited with 0"),
    ],
)
def test_a_fatal_call_leaves_its_line_and_its_case(opjudge, kernel, ending):
    source = CRASHES.replace("os.kill(os.getpid(), signal.SIGSEGV)", kernel)
    outcome = watch(opjudge, source, f"--timeout={1 if 'hung' in ending else 60}")
    assert outcome.status == 2
    assert outcome.report["error"] == f"the script {ending} in aten.tanh.default, forward, step 1, train.py:5"
    assert json.loads((opjudge.folder / "watched/fatal-1/fatal.json").read_text())["inputs"]["x"]["data"] == [
        0.5,
        "inf",
        2,
    ]
    assert opjudge("run", "watched", "--backend", "cpu").status == 2


def test_one_wrong_element_of_a_large_call_is_found_at_its_place(opjudge):
    source = """
        x, row = torch.rand(700, 400), torch.rand(400)
        x.addcmul_(x, row)
        def multiply(x, other):
            x.copy_(x * other)[699, 398] += 1e-3
            return x
        kernels.impl("mul_.Tensor", multiply, "CPU")
        x.mul_(row)
    """
    outcome = watch(opjudge, source)
    assert [check["verdict"] for check in outcome.checks[-2:]] == ["pass", "mismatch"], outcome
    assert outcome.findings[0]["worst"]["index"] == [699, 398]


def test_a_script_with_conjugates_workers_and_a_trace_keeps_its_results(opjudge):
    source = """
        import threading, time
        threading.Thread(target=time.sleep, args=[100], daemon=True).start()
        a = torch.randn(4, 4, dtype=torch.complex64)
        torch.testing.assert_close(torch.linalg.pinv(a) @ a, torch.eye(4) + 0j, atol=1e-3, rtol=0)
        torch.testing.assert_close(torch.fft.hfft(torch.fft.ihfft(a.real)), a.real)
        double = torch.jit.trace(lambda x: x * 2, torch.ones(2))
        loader = torch.utils.data.DataLoader(range(4), 2, num_workers=1, multiprocessing_context='fork')
        assert sum(map(double, loader)).tolist() == [4, 8]
    """
    outcome = watch(opjudge, f"\n        torch.manual_seed(0){source}")
    assert outcome.status == 0, outcome


def test_threads_and_inference_mode_are_watched(opjudge):
    source = """
        import threading
        kernels.impl("native_layer_norm", lambda x, *_: (x * 1, x, x), "CPU")
        def work():
            with torch.inference_mode():
                F.layer_norm(torch.randn(3, 4), [4])
        thread = threading.Thread(target=work); thread.start(); thread.join()
    """
    assert [check["op"] for check in wrong(watch(opjudge, source))] == ["layer_norm"]


def test_declared_arithmetic_follows_the_current_settings(opjudge):
    source = """
        from opjudge.frameworks.torch_adapter import arithmetic
        torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision = "tf32", "ieee"
        assert "tf32" in arithmetic("matmul", "f32", "cuda")
        assert "tf32" not in arithmetic("conv2d", "f32", "cuda") + arithmetic("matmul", "f32", "cpu")
        assert "half_partial_sums" in arithmetic("linear", "f16", "cuda")
        assert "half_accumulator" not in arithmetic("linear", "f16", "cuda")
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        assert "half_partial_sums" not in arithmetic("linear", "f16", "cuda")
        torch.backends.cuda.matmul.allow_fp16_accumulation = True
        assert "half_accumulator" in arithmetic("linear", "f16", "cuda")
        torch.ones(2).exp()
    """
    outcome = watch(opjudge, source)
    assert outcome.status == 0, outcome


def test_a_block_raises_on_a_finding_and_outlives_a_crash(tmp_path):
    source = """
        import opjudge
        kernels.impl("sin", lambda x: x * 1, "CPU")
        try:
            with opjudge.watch() as watch:
                torch.ones(2).sin()
        except AssertionError as error:
            print("raised", watch.wrong[0]["site"]["line"], watch.judged, flush=True)
        kernels.impl("cos", lambda x: ctypes.string_at(0), "CPU")
        with opjudge.watch():
            torch.ones(2).cos()
    """
    write_script(tmp_path, source)
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "raised train.py:6 2\n" in done.stdout, done
    assert "the process died in aten.cos.default, forward, step 1, train.py:11" in done.stderr
    assert (tmp_path / "watched/fatal-1/fatal.json").exists()


UNFOLDED = """
    torch.backends.mkldnn.enabled = False
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(8, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1, groups=32),
        nn.Conv2d(32, 32, 3, padding=2, dilation=2), nn.ConvTranspose2d(32, 16, 3),
        nn.Conv2d(16, 64, 3, stride=5), nn.Flatten(2), nn.Conv1d(64, 16, 3, padding=1))
    if GAIN:
        right = torch.library.get_kernel("aten::convolution_backward", "CPU")
        def wrong(keys, g, *rest):
            return right.call_boxed(keys, g * (GAIN if g.shape[1:] == (16, 10, 10) else 1), *rest)
        kernels.impl("convolution_backward", wrong, "CPU", with_keyset=True)
    with torch.autocast("cpu", torch.bfloat16):
        y = net(torch.randn(12, 8, 8, 8, requires_grad=True).sub(1.5).relu())
    y.backward(torch.randn_like(y))
"""


@pytest.mark.parametrize(("gain", "modules"), [(0, set()), (1.05, {"3"})])
def test_an_unfolded_convolution_may_add_its_parts_in_the_half_type(opjudge, gain, modules):
    outcome = watch(opjudge, f"\n    GAIN = {gain}{UNFOLDED}")
    assert outcome.status == bool(gain), outcome
    assert {check["site"]["module"] for check in wrong(outcome)} == modules
    assert "weak" not in outcome.stdout
