"""What is judged is what was given: the user's files, dtypes, code and floating-point mode."""

import os
import py_compile
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

RELU = {"name": "relu", "op": "relu", "grads": [], "inputs": {"x": {"shape": [3, 5]}}}
SOFTMAX = {"name": "softmax", "op": "softmax", "inputs": {"x": {"shape": [3, 5]}}}

PLUGIN = """
#include <opjudge/backend.h>
#include <fenv.h>
#include <stdlib.h>
#include <unistd.h>

static oj_status forward(const oj_call *call) {
    const DLTensor *x = call->inputs[0], *y = call->outputs[0];
    if (getenv("END") && x->shape[0] == 3) (*getenv("END") == '_' ? _exit : exit)(0);
    if (getenv("LEAVE")) fesetround(FE_UPWARD);
    for (int64_t i = 0; i < oj_tensor_count(x); i++) {
        int64_t at = x->strides[1] == 1 && x->strides[0] && getenv("DENSE") ? i : oj_tensor_offset(x, i);
        ((double *)y->data)[oj_tensor_offset(y, i)] = ((double *)x->data)[at] / 3;
    }
    return OJ_OK;
}

__attribute__((constructor)) static void load(void) {
    if (getenv("LOAD")) fesetround(FE_DOWNWARD);
}

const oj_backend *opjudge_backend(void) {
    static const oj_backend table = {.size = sizeof table, .abi_version = OJ_ABI_VERSION, .name = "third",
                                     .forward = forward};
    return &table;
}
"""


def third(name, rows):
    inputs = {"a": {"shape": [rows, 5]}, "b": {"data": 3}}
    return {"name": name, "op": "div", "dtype": "f64", "grads": [], "inputs": inputs}


@pytest.fixture
def kernels(tmp_path):
    def write(source):
        path = tmp_path / "mine.py"
        path.write_text("import numpy as np\nfrom opjudge import Kernels\n" + source)
        return path

    return write


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_observed_files_give_the_case_their_dtype(opjudge, write_case, dtype):
    x = np.linspace(-2, 2, 64).astype(dtype)
    results = {"right": {"y": np.tanh(x)}, "wrong": {"y": (np.tanh(x) * (1 + 64 * np.finfo(x.dtype).eps))}}
    outcome = opjudge.run(
        write_case({"name": "t", "op": "tanh", "inputs": {"x": x}, "observed": results}),
        "--backend",
        "observed",
    )
    assert outcome.verdicts == {"t@observed:right": "pass", "t@observed:wrong": "mismatch"}


def test_files_that_disagree_need_a_dtype(opjudge, write_case):
    x = np.ones(4, "f2")
    case = {"op": "relu", "inputs": {"x": x}, "observed": {"a": {"y": x.astype("f4")}}}
    outcome = opjudge.run(write_case(case), "--backend", "observed")
    assert outcome.status == 2
    assert 'the file of y holds f32 and that of x holds f16; give the case a "dtype"' in outcome.stderr
    assert opjudge.run(write_case(case | {"dtype": "f16"}), "--backend", "observed").status == 0


def test_an_integer_file_is_not_taken_for_bf16(opjudge, write_case):
    case = {"op": "relu", "inputs": {"x": {"file": np.full(4, 0x3F80, "u2"), "dtype": "bf16"}}}
    outcome = opjudge("validate", write_case(case))
    assert outcome.status == 2
    assert "x is bf16, but its file holds integers" in outcome.stderr


def test_a_folder_brings_its_jsonc_files(opjudge, write_case, tmp_path):
    (tmp_path / "suite").mkdir()
    write_case(RELU, "suite/a.json")
    write_case(RELU | {"name": "commented"}, "suite/b.jsonc")
    assert len(opjudge.run("suite", "--backend", "cpu/default").checks) == 2


@pytest.mark.parametrize("words", [[], ["--in-process"]])
def test_a_floating_point_mode_stays_the_modules_own(opjudge, write_case, build_plugin, words):
    case, plugin = write_case(third("t", 40)), build_plugin(PLUGIN)
    plain = opjudge.run(case, "--backend", plugin, *words)
    loaded = opjudge.run(case, "--backend", plugin, *words, env={"LOAD": "1"})
    assert plain.check["bound_share"] == 0 < loaded.check["bound_share"]
    assert loaded.report["backends"][0]["versions"] == {"floating_point_mode": "rounding downward"}
    left = opjudge.run(case, "--backend", plugin, *words, env={"LEAVE": "1"})
    assert left.status == 1
    assert "changed the floating-point mode from default to rounding upward" in left.stdout


@pytest.mark.parametrize("function", ["exit", "_exit"])
def test_an_exit_in_process_is_a_fault(opjudge, write_case, build_plugin, function):
    cases = write_case([third("ends", 3), third("after", 4)])
    outcome = opjudge.run(cases, "--backend", build_plugin(PLUGIN), "--in-process", env={"END": function})
    assert outcome.status == 1
    assert outcome.verdicts == {"ends@third": "fault", "after@third": "pass"}
    assert "exited with status 0" in outcome.findings[0]["message"]


def test_padded_rows_show_a_kernel_that_looks_only_at_the_inner_stride(opjudge, write_case, build_plugin):
    outcome = opjudge.run(write_case(third("t", 4)), "--backend", build_plugin(PLUGIN), env={"DENSE": "1"})
    assert [finding["setup"] for finding in outcome.findings] == ["the inputs' rows padded"]


@pytest.mark.once
@pytest.mark.parametrize(
    "backward", ["lambda g, x, *, axis: g", "lambda g, x, axis=0: g", "lambda g, x, axis, **k: g"]
)
def test_a_parameter_that_the_operator_lacks_ends_the_run(opjudge, write_case, kernels, backward):
    forward = '{"softmax": lambda x, dim, block=8: x}'
    source = f'backend = Kernels(forward={forward}, backward={{"softmax": {backward}}})'
    outcome = opjudge.run(write_case(SOFTMAX), "--backend", kernels(source))
    assert outcome.status == 2
    assert "the backward function of softmax has the parameter `axis`" in outcome.stderr


@pytest.mark.once
def test_a_slip_in_the_kernel_is_no_refusal(opjudge, write_case, kernels):
    source = "def take(index, weight, **k):\n    raise (IndexError, NameError, ImportError)[len(index) - 2]\n"
    backend = kernels(source + 'backend = Kernels(forward={"embedding": take}, validates=True)')
    inputs = [{"index": {"data": [9] * n}, "weight": {"shape": [2, 2]}} for n in (2, 3, 4)]
    cases = write_case([{"op": "embedding", "expect": "reject", "inputs": each} for each in inputs])
    assert list(opjudge.run(cases, "--backend", backend).verdicts.values()) == ["pass", "fault", "fault"]


@pytest.mark.once
def test_an_edit_of_the_same_size_and_second_is_seen(opjudge, write_case, kernels, tmp_path):
    helper = tmp_path / "helper.py"
    helper.write_text("LOW = 1\n")
    backend = kernels(
        'import helper\nbackend = Kernels(forward={"relu": lambda x: np.maximum(x, helper.LOW + 1)})'
    )
    for path in (helper, backend):
        py_compile.compile(path)
        before = path.stat()
        path.write_text(path.read_text().replace("1", "0"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert opjudge.run(write_case(RELU), "--backend", backend).status == 0


@pytest.mark.once
def test_a_fault_of_a_first_call_comes_back_in_a_fresh_worker(opjudge, write_case, kernels):
    source = 'first = iter([1])\nbackend = Kernels(forward={"relu": lambda x: np.maximum(x, next(first, 0))})'
    outcome = opjudge.run(write_case(RELU), "--backend", kernels(source))
    assert outcome.check["fault"] == "nondeterministic"
    assert not any(finding.get("not_reproduced") for finding in outcome.findings)


@pytest.mark.once
@pytest.mark.parametrize("ending", ["return", "os.abort()", "time.sleep(60)"])
def test_a_workers_children_end_with_the_run(opjudge, write_case, kernels, tmp_path, ending):
    source = f"""import os, subprocess, time
def relu(x):
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    with open("pids", "a") as pids:
        print(child.pid, file=pids)
    {ending}
backend = Kernels(forward={{"relu": relu}})
"""
    command = [opjudge.path, "run", write_case(RELU), "--backend", kernels(source)]
    pids, deadline = tmp_path / "pids", time.monotonic() + 50
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as run:
        while "sleep" in ending and not (pids.exists() and pids.read_text()) and time.monotonic() < deadline:
            time.sleep(0.02)
        if "sleep" in ending:
            run.send_signal(signal.SIGKILL)
    children = [Path("/proc", pid) for pid in pids.read_text().split()]
    while any(map(Path.exists, children)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert children
    assert not any(map(Path.exists, children))


def test_the_diagnosis_names_the_rounding_that_happened(opjudge, write_case):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 8, 4096)).astype("f4")

    def product(dropped, half):
        cut = [((x.view("u4") + (half << (dropped - 1))) >> dropped << dropped).view("f4") for x in (a, b)]
        return {"y": cut[0] @ cut[1].T}

    observed = {"tf32": product(13, 1), "bf16": product(16, 1), "cut": product(16, 0)}
    case = {"op": "matmul", "grads": [], "inputs": {"a": a, "b": b.T}, "observed": observed}
    outcome = opjudge.run(write_case(case), "--backend", "observed")
    assert [finding["diagnosis"].splitlines()[0] for finding in outcome.findings] == [
        "would pass if inputs were rounded to TF32 (tf32)",
        "would pass if inputs were rounded to bf16",
        "would pass if inputs were truncated to bf16",
    ]


def test_ties_open_results_and_subnormals_are_called_by_their_names(opjudge, write_case):
    def data(**tensors):
        return {name.replace("_", "."): {"data": values} for name, values in tensors.items()}

    orders = {"a": data(y=[2, 2], indices=[0, 1]), "b": data(y=[2, 2], indices=[1, 0])}
    power = {
        "inputs": data(a=[-1, -4], b=[2, 2], grad_y=[1, 1]),
        "observed": {"a": data(y=[1, 16], grad_b=[7, 7])},
    }
    cases = [
        {"op": "sort", "grads": [], "inputs": data(x=[2, 2]), "observed": orders},
        {"op": "pow", **power},
        {"op": "add", "inputs": data(a=[3e-41], b=[3e-41]), "observed": {"a": data(y=[0])}},
    ]
    _, tie, open_result, flushed = opjudge.run(write_case(cases), "--backend", "observed").checks
    assert tie["differences"][0]["conclusion"] == "both are right: a tie allows either"
    assert open_result["weak"] == "one of its results is wholly unspecified"
    assert flushed["findings"][0]["diagnosis"] == "would pass if subnormals were flushed to zero"


def test_integers_are_compared_exactly(opjudge, write_case):
    x = np.array([2**53 + 1, -(2**62) - 513, 2**63 - 1, -(2**63), 2**53, 7])
    off = {str(i): {"y": x ^ (np.arange(len(x)) == i)} for i in range(len(x))}
    case = {"op": "cast", "attrs": {"to": "i64"}, "inputs": {"x": x}, "observed": {"right": {"y": x}} | off}
    outcome = opjudge.run(write_case(case), "--backend", "cpu/default", "--backend", "observed")
    assert list(outcome.verdicts.values()) == ["pass"] * 2 + ["mismatch"] * len(x)
    assert outcome.findings[0]["message"] == "y holds 9007199254740992, expected 9007199254740993"
