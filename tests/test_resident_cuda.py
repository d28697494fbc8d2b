"""The Python call and `watch` on CUDA tensors that stay on their GPU."""

import json
from functools import partial

import numpy as np
import pytest

import opjudge as oj
from scripted import run_script

torch = pytest.importorskip("torch")

pytestmark = [pytest.mark.gpu, pytest.mark.framework("torch")]


def large(dtype=torch.float32):
    return torch.randn(300, 257, generator=torch.Generator().manual_seed(0)).to("cuda", dtype)


def gated(x, y):
    return x.tanh() * y


def wrong_once(x, y):
    result = gated(x, y).contiguous()
    result[17, 5] += 1
    return result


def unwritten(x, y):
    result = torch.empty_like(x)
    result[1:] = gated(x, y)[1:]
    return result


def overwrites(x, y):
    result = gated(x, y)
    y.data[2, 3] += 1
    return result


def loses_the_sign(x, y):
    return x.tanh() * y.abs()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_right_kernel_has_the_same_verdict_in_both_places(monkeypatch, dtype):
    args = large(dtype).T.requires_grad_(), large(dtype)[:, 1].expand(257, 300)
    there = oj.check(gated, gated, *args, save=False)
    monkeypatch.setenv("OPJUDGE_ENGINE", "scalar")
    here = oj.check(gated, gated, *args, save=False)
    assert (there.verdict, here.verdict) == ("pass", "pass")
    assert there.record["bound_share"] == pytest.approx(here.record["bound_share"], rel=1e-6)
    assert "engine" in there.record


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (wrong_once, "[17, 5]"),
        (unwritten, "still holds its poison, first at [0, 0]"),
        (overwrites, "y was modified, first at [2, 3]"),
        (loses_the_sign, "redrawn"),
    ],
)
def test_a_finding_and_its_saved_case_are_those_of_the_host(monkeypatch, tmp_path, kernel, words):
    monkeypatch.chdir(tmp_path)
    check = partial(oj.check, kernel, gated, large().requires_grad_(), large().abs(), probes=["values"])
    there = check()
    monkeypatch.setenv("OPJUDGE_ENGINE", "scalar")
    here = check()
    assert words in str(there)
    assert words in str(here)
    saved = [
        {path.name: path.read_bytes() for path in result.saved.parent.iterdir()} for result in (there, here)
    ]
    assert saved[0] == saved[1]


def test_watch_finds_and_saves_a_wrong_call_in_place(opjudge):
    source = """
        x = torch.arange(90000., device="cuda").view(300, 300).T / 90000
        kernels.impl("tanh_", lambda x: x.copy_(x.tanh() * 1.001), "CUDA")
        weight = torch.ones(300, 300, device="cuda", requires_grad=True)
        (torch.relu(weight * x - 0.5)[:, ::9] * 2).sum().backward()
        x.tanh_()
    """
    outcome = run_script(opjudge, "watch", source, "--out=found")
    assert outcome.status == 1, outcome
    (case,) = (opjudge.folder / "found").glob("*/case.json")
    x = np.load(case.parent / json.loads(case.read_text())["inputs"]["self"]["file"])
    assert np.allclose(x, np.arange(90000).reshape(300, 300).T / 90000)
    assert "not judged" not in outcome.stdout


def test_watch_keeps_the_inputs_of_a_call_that_loses_the_gpu(opjudge):
    source = """
        x = torch.arange(90000., device="cuda")
        kernels.impl("tanh", lambda x: (torch._assert_async(x[0] > 0), x.sin())[1], "CUDA")
        x.tanh()
    """
    outcome = run_script(opjudge, "watch", source, "--out=found")
    assert outcome.status == 2, outcome
    (file,) = (opjudge.folder / "found").glob("**/fatal*.npy")
    assert np.array_equal(np.load(file), np.arange(90000))
