"""`opjudge capture`."""

import json

import pytest

from scripted import CRASHES, CRASHES_UNSEEN, IN_PLACE_GRADIENT, MISCOMPILED, SECOND_CALL, run_script

pytestmark = [pytest.mark.once, pytest.mark.framework("torch")]

# Calls of many operators, with arguments away from their defaults, and some that have no case.
EVERYTHING = """
    import sys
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
    parts = y[y > 0].sum() + y[0, 1:].sum() + y.masked_select(y[0] < 1).sum()
    (y.amax(2).mean() + y.double().sum((0, 1), keepdim=True) + parts).sum().backward()
    y.argmax(2), y.floor(), torch.full((2, 3), 0.1), torch.add(x, x, alpha=2), x.lgamma()
    grid = F.affine_grid(torch.randn(2, 2, 3), (2, 3, 4, 5), align_corners=True)
    F.grid_sample(image, grid, padding_mode="border", align_corners=False)

    with torch.autocast(image.device.type, torch.bfloat16):
        F.linear(torch.randn(7, 5, requires_grad=True), torch.randn(6, 5)).mul(0.1).sum().backward()
    torch.ones([1] * 9).relu()
"""
OPERATORS = """
    conv2d batch_norm relu pad group_norm silu conv_transpose2d max_pool2d interpolate avg_pool2d
    adaptive_max_pool2d adaptive_avg_pool2d linear layer_norm gelu leaky_relu embedding attention sigmoid tanh
    softmax log_softmax pow matmul cumsum sort gather scatter_add topk amax mean sum cast argmax floor fill
    affine_grid grid_sample add sub mul div
"""


def capture(opjudge, source, *words, arguments=()):
    outcome = run_script(opjudge, "capture", source, *words, arguments=arguments)
    cases = [json.loads(path.read_text()) for path in (opjudge.folder / "captured").glob("train.*.json")]
    return outcome, {case["name"].removeprefix("train/"): case for case in cases}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_real_results_pass_with_their_attributes_strides_and_dtypes(opjudge, device):
    source = f"\n    torch.set_default_device({device!r}){EVERYTHING}"
    outcome, cases = capture(opjudge, source, "--tensors", arguments=["--epochs", "2"])
    assert outcome.status == 0, outcome
    assert outcome.stdout.endswith("opjudge run captured --backend observed\n")
    assert "aten.lgamma.default: opjudge has no such operator (1 call: train.py:" in outcome.stdout
    assert "aten.relu.default: tensor 0 has 9 axes" in outcome.stdout
    run = opjudge.run("captured", "--backend", "observed")
    assert run.status == 0, run
    assert {check["op"] for check in run.checks} >= set(OPERATORS.split())

    conv = cases["conv2d-1"]
    assert conv["attrs"] == {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}
    assert conv["inputs"]["x"]["strides"] == [297, 1, 33, 3]
    assert ("tf32" in conv["observed"][f"torch-{device}"]["arithmetic"]) == (device == "cuda")
    assert "new_running_var" in cases["batch_norm-1"]["observed"][f"torch-{device}"]
    assert cases["conv2d-4"]["grads"] == ["weight", "bias"]
    assert "conv2d-5" not in cases  # the second epoch repeats the first
    assert {"linear", "aten.mul.Tensor"} <= {c["op"] for c in cases.values() if '"bf16"' in json.dumps(c)}


def test_every_case_runs_again_on_pytorch_and_holds_no_data(opjudge):
    outcome, cases = capture(opjudge, EVERYTHING, arguments=["--epochs", "2"])
    assert outcome.stdout.endswith("opjudge run captured --backend torch:cpu\n"), outcome
    assert not list((opjudge.folder / "captured").glob("*.npy"))
    data = [t["data"] for case in cases.values() for t in case["inputs"].values() if "data" in t]
    assert not any(isinstance(values, list) and values for values in data)
    assert cases["conv2d-1"]["grads"] == ["weight", "bias"]
    run = opjudge.run("captured", "--backend", "torch:cpu", "--probes", "none", "--jobs", "1")
    assert not run.findings, run.stdout
    assert set(run.verdicts.values()) == {"pass"}


def test_cases_survive_an_exception_and_are_never_replaced(opjudge):
    outcome, cases = capture(opjudge, "torch.randn(70, 90).T.tanh()\nraise ValueError('diverged')")
    assert outcome.status == 2
    assert "ValueError: diverged" in outcome.stderr
    assert cases["tanh-1"]["inputs"] == {"x": {"shape": [90, 70], "strides": [1, 90]}}
    assert opjudge.run("captured", "--backend", "cpu").status == 0
    assert "already holds cases" in opjudge("capture", "train.py").stderr


@pytest.mark.parametrize(
    ("source", "op", "tensor"),
    [(SECOND_CALL, "softmax", "y"), (IN_PLACE_GRADIENT, "relu", "grad.x"), (MISCOMPILED, "compiled.f", "y")],
    ids=["second-call", "in-place-gradient", "miscompiled"],
)
def test_a_wrong_call_is_kept_and_turns_the_run_red(opjudge, source, op, tensor):
    assert capture(opjudge, source, "--tensors")[0].status == 0
    run = opjudge.run("captured", "--backend", "observed")
    assert run.status == 1
    wrong = [
        (check["op"], check["findings"][0]["tensor"]) for check in run.checks if check["verdict"] != "pass"
    ]
    assert wrong == [(op, tensor)]


RIGHT = {
    "hook": """
        x = torch.ones(1, requires_grad=True)
        h = torch.tanh(x); h.register_hook(lambda g: -g)
        h.sum().backward()
    """,
    "promotion": """
        x = torch.randn(500).bfloat16(); x += torch.randn(500)
        x = torch.randn(501).half(); x *= torch.randn(501)
        x = torch.randn(502); x -= torch.randn(502, dtype=torch.float64)
        torch.mul(torch.randn(503).half(), torch.randn(503).half(), out=torch.empty(503))
        torch.randn(4, 40).mean(0, dtype=torch.bfloat16)
    """,
    "namesake": """
        @torch.library.custom_op("mylib::gelu", mutates_args=())
        def gelu(x: torch.Tensor) -> torch.Tensor:
            return x * torch.sigmoid(1.702 * x)
        torch.ops.mylib.gelu(torch.randn(64))
    """,
    # The square is a stored tensor, and so is each of the at most four gradients that an element gets.
    "half": """
        torch.tensor([-0.7109375], dtype=torch.bfloat16) ** 3
        x = torch.zeros(1, 1, 3, 3, dtype=torch.bfloat16); x[0, 0, 1, 1] = 1; x.requires_grad_()
        F.max_pool2d(x, 3, 2, 1).backward(torch.tensor([[[[1, 2**-8], [2**-8, -1]]]], dtype=torch.bfloat16))
        torch.randn(64).bfloat16() * 0.1
    """,
}
JUDGED = {
    "hook": {"tanh", "neg", "aten.tanh_backward.default"},
    "promotion": {
        "aten.add_.Tensor",
        "aten.mul_.Tensor",
        "aten.sub_.Tensor",
        "aten.mul.out",
        "aten.mean.dim",
    },
    "namesake": {"mul", "sigmoid"},
    "half": {"aten.pow.Tensor_Scalar", "max_pool2d", "aten.mul.Tensor"},
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_script_has_no_finding(opjudge, name):
    assert capture(opjudge, RIGHT[name], "--tensors")[0].status == 0
    run = opjudge.run("captured", "--backend", "observed")
    assert run.status == 0, run
    assert JUDGED[name] <= {check["op"] for check in run.checks}
    assert "gelu" not in {check["op"] for check in run.checks}


def test_a_sum_that_stalls_in_a_pool_is_a_finding(opjudge):
    source = """
        x = torch.zeros(1, 1, 20, 20, dtype=torch.bfloat16); x[0, 0, 10, 10] = 1; x.requires_grad_()
        F.max_pool2d(x, 19, 1, 9).sum().backward()
    """
    capture(opjudge, source, "--tensors")
    assert [finding["tensor"] for finding in opjudge.run("captured", "--backend", "observed").findings] == [
        "grad.x"
    ]


@pytest.mark.parametrize("words", [["--tensors"], []])
def test_a_crash_names_its_call_and_no_run_is_green(opjudge, words):
    outcome, _ = capture(opjudge, CRASHES, *words)
    assert outcome.status == 2
    assert "died of SIGSEGV in aten.tanh.default, forward, step 1, train.py:5" in outcome.stderr
    run = opjudge.run("captured", "--backend", "observed" if words else "cpu")
    assert run.status == 2
    assert "broke off: the script died of SIGSEGV in aten.tanh.default" in run.stderr
    shapes = [
        json.loads(path.read_text()).get("inputs", {}).get("x")
        for path in opjudge.folder.glob("captured/*.json")
    ]
    assert ({"data": [0.5, "inf", 2]} if words else {"shape": [3]}) in shapes


def test_a_crash_before_any_kernel_names_its_line(opjudge):
    outcome, _ = capture(opjudge, CRASHES_UNSEEN, "--tensors")
    assert outcome.status == 2
    assert "died of SIGSEGV at train.py:3: ctypes.string_at(0)" in outcome.stderr
    assert opjudge.run("captured", "--backend", "observed").status == 2
