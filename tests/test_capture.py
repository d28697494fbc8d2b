"""`opjudge capture`."""

import json
import signal
import textwrap

import pytest

from driver import BUILD, Program

pytestmark = [pytest.mark.once, pytest.mark.framework("torch")]

# A call of every operator, with arguments away from their defaults, and some that have no case.
EVERYTHING = """
    import sys
    import torch
    import torch.nn.functional as F
    from torch import nn

    assert sys.argv[1:] == ["--epochs", "2"]
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2)), nn.BatchNorm2d(4),
        nn.ReLU(inplace=True), nn.Conv2d(4, 4, 3, padding="same", padding_mode="reflect", groups=2),
        nn.GroupNorm(2, 4), nn.SiLU(), nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), nn.MaxPool2d(3, 2, 1),
        nn.Upsample(scale_factor=1.5, mode="bicubic"), nn.AvgPool2d(2, ceil_mode=True),
        nn.AdaptiveMaxPool2d((4, None)), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(18, 8),
        nn.LayerNorm(8), nn.GELU("tanh"), nn.RMSNorm(8), nn.LeakyReLU(0.3),
    )
    image = torch.randn(2, 3, 9, 11).to(memory_format=torch.channels_last)
    for epoch in range(2):
        F.cross_entropy(net(image), torch.tensor([1, 7]), label_smoothing=0.1).backward()

    tokens = F.embedding(torch.tensor([[1, 2, 0]]), torch.randn(5, 8, requires_grad=True), 0)
    x = nn.MultiheadAttention(8, 2)(tokens, tokens, tokens, need_weights=False)[0]
    y = (1 - x.sigmoid() * x.tanh()) / 3 + (x * x).softmax(1) ** 2 @ x.mT @ x.log_softmax(dim=-1)
    values, order = y.cumsum(2).sort(descending=True)
    y = values.gather(2, order).scatter_add(2, order, x).topk(3).values
    (y.amax(2).mean() + y.double().sum((0, 1), keepdim=True)).sum().backward()
    y.argmax(2), y.floor(), torch.full((2, 3), 0.1)
    grid = F.affine_grid(torch.randn(2, 2, 3), (2, 3, 4, 5), align_corners=True)
    F.grid_sample(image, grid, padding_mode="border", align_corners=False)

    with torch.autocast(image.device.type):
        F.linear(torch.randn(7, 5, requires_grad=True), torch.randn(6, 5)).mul(0.1).sum().backward()
    torch.add(x, x, alpha=2)
    F.conv1d(x, torch.randn(1, 3, 2)).exp()
    torch.ones([1] * 9).relu()
"""


def capture(opjudge, source, *words, arguments=()):
    (opjudge.folder / "train.py").write_text(textwrap.dedent(source))
    outcome = opjudge("capture", *words, "train.py", *arguments)
    cases = [json.loads(path.read_text()) for path in (opjudge.folder / "captured").glob("*.json")]
    return outcome, {case["name"].removeprefix("train/"): case for case in cases}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    opjudge = Program(BUILD / "opjudge", tmp_path_factory.mktemp("capture"))
    outcome, cases = capture(opjudge, EVERYTHING, "--tensors", arguments=["--epochs", "2"])
    assert outcome.status == 0, outcome
    return opjudge, outcome, cases


def assert_every_operator_passes(opjudge, cases):
    operators = {line.split()[0] for line in opjudge("list", "ops").stdout.splitlines()}
    assert {case["op"] for case in cases.values()} == operators
    outcome = opjudge.run("captured", "--backend", "observed", "--strict")
    assert outcome.status == 0, outcome
    assert {check["op"] for check in outcome.checks if check["verdict"] == "pass"} == operators


def test_every_operator_is_captured_and_its_real_results_pass(everything):
    opjudge, _, cases = everything
    assert_every_operator_passes(opjudge, cases)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_script_that_sets_a_default_device(opjudge, device):
    source = f"\n    import torch\n    torch.set_default_device({device!r}){EVERYTHING}"
    outcome, cases = capture(opjudge, source, "--tensors", arguments=["--epochs", "2"])
    assert outcome.status == 0, outcome
    assert_every_operator_passes(opjudge, cases)
    observed = cases["conv2d-1"]["observed"][f"torch-{device}"]
    assert {"y", "grad.weight"} <= observed.keys()
    assert ("tf32" in observed.get("arithmetic", [])) == (device == "cuda")


def test_a_call_keeps_its_attributes_strides_and_gradients(everything):
    cases = everything[2]
    conv = cases["conv2d-1"]
    assert conv["attrs"] == {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2], "groups": 1}
    assert conv["inputs"]["x"]["strides"] == [297, 1, 33, 3]
    assert conv["grads"] == ["weight", "bias"]
    assert {"y", "grad.weight", "grad.bias"} <= conv["observed"]["torch-cpu"].keys()
    assert "new_running_var" in cases["batch_norm-1"]["observed"]["torch-cpu"]
    assert "conv2d-2" in cases
    assert "conv2d-3" not in cases  # the second epoch repeats the first


def test_autocast_gives_the_dtype_that_the_kernel_saw(everything):
    halves = {case["op"]: case for case in everything[2].values() if case["dtype"] == "bf16"}
    assert "grad.x" in halves["linear"]["observed"]["torch-cpu"]
    assert "observed" not in halves["mul"]  # PyTorch did not round 0.1 to bf16


def test_the_other_calls_are_listed(everything):
    printed = everything[1].stdout
    assert "add: alpha is not 1 (1 call: train.py:" in printed
    assert "  relu: " in printed
    assert "Operators that opjudge does not have: conv1d (1), exp (1)\n" in printed


def test_without_tensors_a_case_has_only_shapes_and_survives_an_exception(opjudge):
    source = "import torch\ntorch.randn(70, 90).T.softmax(0)\nraise ValueError('diverged')"
    outcome, cases = capture(opjudge, source)
    assert outcome.status == 2
    assert "ValueError: diverged" in outcome.stderr
    assert cases["softmax-1"]["inputs"] == {"x": {"shape": [90, 70], "strides": [1, 90]}}
    assert opjudge.run("captured", "--backend", "cpu").status == 0
    assert "already holds cases" in opjudge("capture", "train.py").stderr


def test_the_call_that_ends_the_process_is_written(opjudge):
    source = """
        import os
        import signal
        import torch

        class Fatal(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                if func is torch.tanh:
                    os.kill(os.getpid(), signal.SIGKILL)
                return super().__torch_function__(func, types, args, kwargs)

        torch.tanh(torch.tensor([0.5, float("inf")]).as_subclass(Fatal))
    """
    outcome, cases = capture(opjudge, source, "--tensors")
    assert outcome.status == -signal.SIGKILL
    assert cases["tanh-1"]["inputs"]["x"]["data"] == [0.5, "inf"]
