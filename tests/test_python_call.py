"""opjudge.check and its kin: verdicts, guards, modules, and what a failure says."""

import contextlib
import ctypes
import dataclasses
import gc
import itertools
import os
import signal
import threading
import types
from functools import partial

import pytest

import opjudge as oj

torch = pytest.importorskip("torch")
F, nn = torch.nn.functional, torch.nn
fused_kernels = pytest.importorskip("fused_kernels")

pytestmark = pytest.mark.framework("torch")
check = partial(oj.check, save=False)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def kinds(result):
    return {finding.get("fault", finding["verdict"]) for finding in result.findings}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("reference", fused_kernels.KERNELS, ids=lambda f: f.__name__)
def test_right_forms_pass_and_planted_bugs_fail(reference, dtype):
    make, bugs = fused_kernels.KERNELS[reference]
    args = make(dtype)
    before = [a.detach().clone() for a in args]
    oj.assert_correct(reference, reference, *args)
    oj.assert_correct(fused_kernels.in_f32(reference), reference, *args, probes=["values"])
    for bug in bugs:
        assert check(partial(reference, bug=bug), reference, *args, probes="none").verdict == "mismatch", bug
    assert all(torch.equal(a, b) and a.grad is None for a, b in zip(args, before, strict=True))


def test_the_references_dtypes_say_how_precise_the_kernel_must_be():
    x = torch.randn(64, 32).bfloat16()

    def narrow(x):
        return (x + 100) - 100

    def wide(x):
        return narrow(x.float()).bfloat16()

    assert check(narrow, wide, x).verdict == "mismatch"
    assert check(wide, narrow, x).verdict == "pass"
    assert "float64" in check(torch.exp, lambda x: x.double().exp().float(), x.float()).hints[0]


def test_a_failure_says_what_is_wrong_and_leaves_a_case(opjudge, tmp_path):
    def reference(x, residual):
        return {"scaled": x * 2, "total": x.tanh() + residual}

    def kernel(x, residual):
        return {"total": x.tanh(), "scaled": x + x}

    with pytest.raises(AssertionError) as failure:
        oj.assert_correct(kernel, reference, torch.randn(4, 8), torch.randn(4, 8), save=tmp_path / "saved")
    (case,) = (tmp_path / "saved").rglob("*.json")
    for part in ("mismatch", "total", "32 in 32: total[", "residual", str(case)):
        assert part in str(failure.value)
    assert opjudge.run(case, "--backend", "cpu/default").check["verdict"] == "pass"


def test_a_weak_pass_is_not_correct():
    result = check(torch.zeros_like, lambda x: x * 0, torch.randn(9))
    assert (result.verdict, result.weak, bool(result)) == ("pass", True, False)
    with pytest.raises(AssertionError, match=r"(?i)weak"):
        oj.assert_correct(torch.zeros_like, lambda x: x * 0, torch.randn(9))


def caching(function):
    results = []
    return lambda *args: results[0] if results else results.append(function(*args)) or results[0]


def skipping_the_tail(x):
    out = torch.empty_like(x)
    out[:-1] = x[:-1].relu()
    return out


def overrunning(x):
    out = torch.empty_like(x)
    out.as_strided([len(x) + 3], [1]).fill_(1)
    return out.copy_(x.relu())


@pytest.mark.parametrize(
    ("kernel", "kind", "probe"),
    [
        (lambda x: x.clone(), "mismatch", "values"),
        (caching(torch.relu), "mismatch", "values"),
        (torch.empty_like, "unwritten", "none"),
        (skipping_the_tail, "unwritten", "none"),
        (overrunning, "out_of_bounds", "none"),
        (lambda x: x.add_(1).sub(1).relu(), "input_modified", "none"),
        (lambda x: x.as_strided(x.shape, [1]).relu(), None, "layout"),
        (lambda x: x.relu().double(), "error", "none"),
        (lambda x: (x.relu(), x), "error", "none"),
        (lambda x: x.no_such_method(), "error", "none"),
    ],
)
def test_the_guards_hold(kernel, kind, probe):
    result = check(kernel, torch.relu, torch.rand(40) + 1)
    assert not result
    assert result.findings[0]["probe"] == probe
    assert kind is None or kind in kinds(result), result


STRUCTURES = {
    "repeated halves": (lambda x: x.repeat(1, 2), lambda x: x[:, :8].repeat(1, 2)),
    "triangular": (torch.triu, torch.triu),
    "symmetric": (lambda x: x + x.T, lambda x: x.T.clone()),
    "probabilities": (lambda x: x.softmax(0), lambda x: x / x.sum(0)),
    "logarithms": (lambda x: x.log_softmax(1), lambda x: x - x.logsumexp(1, keepdim=True)),
    "unit vectors": (F.normalize, F.normalize),
    "sorted": (lambda x: x.cumsum(1).sort().values, lambda x: x.sort().values),
    "whole numbers": (lambda x: (x * 9).round(), torch.round),
    "signs": (torch.sign, torch.sign),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_redrawn_values_are_new_and_keep_their_structure(name):
    make, restore = STRUCTURES[name]
    given, seen = make(torch.randn(8, 8)), []
    assert check(lambda x: seen.append(x.clone()) or x * 2, lambda x: x * 2, given, probes="values")
    assert not torch.equal(seen[-1], given)
    torch.testing.assert_close(restore(seen[-1]), seen[-1])


def test_no_probe_takes_away_what_a_kernel_may_rely_on():
    a, b = torch.randn(2, 8, 8)
    assert check(lambda a, b: (a @ b).triu(), torch.mm, a.triu(), b.triu())
    assert check(lambda a, b: a.T @ b, torch.mm, a + a.T, b)
    assert check(F.binary_cross_entropy, F.binary_cross_entropy, a.sigmoid(), b.sigmoid())
    assert check(lambda x, mask: x * (mask != 0), lambda x, mask: x * mask, a, torch.ones(8))


def test_a_mask_among_logits_does_not_set_their_scale():
    x, bias = torch.rand(8, 30), torch.randn(8, 30).masked_fill(torch.rand(8, 30) > 0.7, -1e9)
    assert not check(
        lambda x, bias: (x + bias).softmax(1), lambda x, bias: (x.relu() + bias).softmax(1), x, bias
    )


def test_a_fixed_argument_keeps_its_values():
    call = partial(check, lambda x, scale: x.amax(1) * scale, lambda x, scale: (x * scale[:, None]).amax(1))
    args = torch.randn(20, 8), torch.rand(20)
    assert "`fixed`" in str(call(*args))
    assert call(*args, fixed="scale")
    with pytest.raises(ValueError, match="x, scale"):
        call(*args, fixed="gain")


def test_tensors_within_an_object_are_inputs():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Batch:
        scale: torch.Tensor
        state: types.SimpleNamespace

    def reference(x, batch):
        return batch.state.total.add_(x) * batch.scale

    x, batch = torch.randn(9), Batch(torch.ones(9), types.SimpleNamespace(total=torch.zeros(9)))
    assert check(reference, reference, x, batch)
    assert not batch.state.total.any()
    assert not check(lambda x, batch: batch.state.total.add_(x) * 1, reference, x, batch)
    result = check(lambda x, batch: (batch.state.total + x) * batch.scale, reference, x, batch)
    assert result.findings[0]["tensor"] == "new_batch_state_total"


def test_a_kernel_may_refuse_a_layout_and_use_scratch_that_it_names():
    def kernel(x):
        assert x.is_contiguous()
        return x.relu_().clone()

    result = check(kernel, torch.relu, torch.randn(5, 8), overwrites=[0])
    assert result
    assert "AssertionError" in str(result.record["skipped"])


def test_an_argument_must_be_changed_as_the_reference_changes_it():
    def reference(x, residual):
        return residual.add_(x).tanh()

    x, residual = torch.randn(30, requires_grad=True), torch.randn(30, requires_grad=True) * 2
    assert check(reference, reference, x, residual)
    result = check(lambda x, residual: (residual + x).tanh(), reference, x, residual)
    assert result.findings[0]["tensor"] == "new_residual"


def test_a_gradient_that_the_reference_stops_must_stop():
    args = torch.randn(9, requires_grad=True), torch.randn(9, requires_grad=True)
    assert "grad.b" in str(check(torch.mul, lambda a, b: a * b.detach(), *args))
    assert "cannot differentiate" in str(check(lambda a, b: (a * b).detach(), torch.mul, *args))


@pytest.mark.parametrize("holder", ["list", "module"])
def test_an_optimizer_finds_the_gradients_of_its_parameters(holder):
    def step(given, rate=0.1):
        with torch.no_grad():
            for p in given.parameters() if holder == "module" else given:
                if p.grad is not None:
                    p -= rate * p.grad

    module = nn.Linear(8, 4)
    module(torch.randn(8)).square().sum().backward()
    given, before = module if holder == "module" else [*module.parameters()], module.weight.grad.clone()
    assert check(step, step, given)
    assert check(partial(step, rate=0.11), step, given).verdict == "mismatch"
    assert torch.equal(module.weight.grad, before)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.norm = nn.Linear(8, 8), nn.Linear(8, 8), nn.BatchNorm1d(8)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.norm(self.second(self.first(x).tanh()))


def test_parameters_are_inputs_and_modules_stay_as_they_were():
    reference, kernel, x = Block(), Block(), torch.randn(16, 8)
    before = {name: tensor.clone() for name, tensor in kernel.state_dict().items()}
    assert check(kernel, reference, x)
    assert all(torch.equal(before[name], tensor) for name, tensor in kernel.state_dict().items())
    kernel.norm.momentum = 0.2
    assert "running_mean" in str(check(kernel, reference, x))

    norm = nn.RMSNorm(8)
    assert check(lambda x: F.rms_norm(x, [8], norm.weight), norm, x)
    result = check(lambda x: F.rms_norm(x, [8]), norm, x, backward=False)
    assert result.findings[0]["probe"] == "values"


def test_a_module_that_keeps_its_weights_in_another_form_gets_no_new_ones():
    reference, packed = nn.Linear(8, 4, bias=False), nn.Module()
    packed.register_buffer("transposed", reference.weight.detach().T.contiguous())
    packed.forward = lambda x: x @ packed.transposed
    assert check(packed, reference, torch.randn(5, 8, requires_grad=True))


@pytest.mark.parametrize("cache", ["a view", "a copy", "the result"])
def test_a_module_may_pack_its_weights_in_its_first_call_and_keeps_nothing_afterwards(cache):
    class Packing(nn.Linear):
        def forward(self, x):
            if not hasattr(self, "kept"):
                self.kept = self.weight.T if cache == "a view" else self.weight.T.clone()
                self.kept = x @ self.kept if cache == "the result" else self.kept
            return self.kept if cache == "the result" else x @ self.kept

    kernel = Packing(8, 4, bias=False)
    result = check(kernel, nn.Linear(8, 4, bias=False), torch.randn(5, 8), backward=False)
    assert bool(result) == (cache != "the result"), result
    assert not hasattr(kernel, "kept")


def test_a_module_may_rely_on_the_layout_of_its_parameters():
    kernel = nn.Linear(8, 4, bias=False)
    kernel.forward = lambda x: F.linear(x, kernel.weight.as_strided([4, 8], [8, 1]))
    assert check(kernel, nn.Linear(8, 4, bias=False), torch.randn(5, 8))


def test_an_interrupt_ends_the_check():
    def kernel(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check(kernel, torch.relu, torch.randn(3))
    assert check(torch.relu, torch.relu, torch.randn(30))


def test_ctrl_c_goes_to_its_handler_and_stops_the_check_unless_that_returns():
    calls = []

    def kernel(x):
        if not calls:
            with contextlib.suppress(KeyboardInterrupt):  # so it comes where Python cannot act on it
                signal.raise_signal(signal.SIGINT)
        calls.append(1)
        return x.relu()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            check(kernel, torch.relu, torch.randn(30))
        assert calls.pop() and not calls
        handled = []
        signal.signal(signal.SIGINT, lambda *_: handled.append(1))
        assert check(kernel, torch.relu, torch.randn(30)) and handled == [1]
    finally:
        signal.signal(signal.SIGINT, before)


class HeapFigures(ctypes.Structure):
    _fields_ = (("before", ctypes.c_size_t * 7), ("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def test_checks_leak_no_memory_thread_or_descriptor():
    def heap_after(count):
        assert all(check(torch.tanh, torch.tanh, x, probes="none") for _ in range(count))
        gc.collect()
        return ctypes.CFUNCTYPE(HeapFigures)(("mallinfo2", ctypes.CDLL(None)))().used

    def usage():
        return [len(os.listdir(f"/proc/self/{what}")) for what in ("fd", "task")], threading.active_count()

    x = torch.randn(30, requires_grad=True)
    check(torch.tanh, torch.tanh, x)
    before = usage()
    heaps = [heap_after(60) for _ in range(4)]
    assert min(later - earlier for earlier, later in itertools.pairwise(heaps)) < 60 * 24
    assert usage() == before


def test_fuzz_gives_the_smallest_failing_call(tmp_path):
    def kernel(x):
        return x[:, :64].sum(1)

    def make(rows, columns):
        return (torch.randn(rows, columns),)

    search = partial(
        oj.fuzz, make=make, sizes={"rows": (1, 9), "columns": (1, 300)}, probes="none", save=tmp_path
    )
    (found,) = search(kernel, lambda x: x.sum(1), seconds=0.3)
    assert (found.sizes, found.args[0].shape) == ({"rows": 1, "columns": 65}, (1, 65))
    assert list(tmp_path.iterdir()) == [found.saved.parent]
    assert search(lambda x: x.sum(1), lambda x: x.sum(1), seconds=0.2) == []


@pytest.mark.framework("cloudpickle")
def test_an_isolated_crash_is_a_verdict():
    result = check(lambda x: os.kill(os.getpid(), signal.SIGSEGV), torch.relu, torch.randn(9), isolate=True)
    assert (result.verdict, kinds(result)) == ("fault", {"crash"})


PROBLEM = """
import torch
width = 4096
class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)
    def forward(self, x):
        return self.linear(x.relu())
def get_inputs(): return [torch.rand(4, width)]
def get_init_inputs(): return [width]
"""


@pytest.mark.framework("cloudpickle")
def test_the_check_command_sees_through_inputs_that_are_all_positive(opjudge, tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM)
    (tmp_path / "solution.py").write_text(PROBLEM.replace("Model(", "ModelNew(").replace(".relu()", ""))
    outcome = opjudge.reported("check", "problem.py", "solution.py", "--size=width=8", "--save=saved")
    assert outcome.status == 1, outcome
    assert {finding["probe"] for finding in outcome.findings} == {"values"}
    assert opjudge("check", "problem.py", "--json", "problem.py").status == 2


@pytest.mark.gpu
@pytest.mark.parametrize("flaw", [None, "starts early", "ends late"])
def test_work_on_another_stream_must_be_ordered(flaw):
    side = torch.cuda.Stream()

    def kernel(x):
        if flaw != "starts early":
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(1_000_000)
            y = x.tanh()
        if flaw != "ends late":
            torch.cuda.current_stream().wait_stream(side)
        return y

    assert bool(check(kernel, torch.tanh, torch.randn(1000, device="cuda"))) == (flaw is None)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_convolution_on_a_gpu_has_a_tight_bound(dtype):
    shapes = (2, 32, 16, 16), (32, 32, 5, 5)  # in f16, cuDNN takes grad.x by a transform
    args = [torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True) for shape in shapes]
    assert check(F.conv2d, F.conv2d, *args, probes="none")
    assert not check(lambda x, weight: F.conv2d(x, weight) * 1.01, F.conv2d, *args, probes="none")
