"""Tensors that stay on the GPU get the verdicts and the saved cases that they get on the host."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from driver import BUILD, ROOT

EMULATED = BUILD / "tests/emulator/engine.so"
CPU = BUILD / "cpu/cpu.so"
RELU = {"name": "relu", "op": "relu", "inputs": {"x": {"shape": [3, 7]}}}

pytestmark = pytest.mark.once  # AddressSanitizer cannot follow the emulator


@pytest.fixture
def emulated(build_plugin, tmp_path):
    """A host backend's stand-in on the emulated GPU, and the variables that it needs."""
    plugin = build_plugin(ROOT / "tests/plugins/on_emulated_gpu.c", f"-I{ROOT}")
    (tmp_path / "traffic").touch()
    return plugin, {"OPJUDGE_ENGINE": str(EMULATED), "TRAFFIC": str(tmp_path / "traffic")}


def in_both_places(opjudge, emulated, inner, *words, **variables):
    """The checks, which must be the same, and whether any window went over the bus."""
    plugin, env = emulated
    found, words = [], (*words, "--in-process") if "IN_PROCESS" in variables else words
    for backend, own in ((inner, {"OPJUDGE_ENGINE": "scalar"}), (plugin, env | variables)):
        outcome = opjudge.run(*words, "--backend", backend, env=own | {"INNER": str(inner)})
        found.append([essentials(check) for check in outcome.checks])
    assert found[0] == found[1]
    return found[1], bool(Path(env["TRAFFIC"]).read_text())


def essentials(check):
    keys = ("fault", "probe", "tensor", "message", "count", "diagnosis")
    findings = [{key: finding.get(key) for key in keys} for finding in check.get("findings", [])]
    return {key: check.get(key) for key in ("verdict", "bound_share", "probes")} | {"findings": findings}


@pytest.mark.parametrize(
    ("defect", "fault"),
    [
        ("WRITES_PAST_END", "out_of_bounds"),
        ("WRITES_BEFORE_START", "out_of_bounds"),
        ("OVERRUNS_WORKSPACE", "out_of_bounds"),
        ("SKIPS_LAST", "unwritten"),
        ("READS_SAVED", "unwritten"),
        ("MODIFIES_INPUT", "input_modified"),
        ("DRIFTS", "nondeterministic"),
    ],
)
def test_the_guards_find_the_same_faults(opjudge, write_case, build_plugin, emulated, defect, fault):
    inner = build_plugin(ROOT / "tests/plugins/faulty.c", f"-DDEFECT={defect}")
    probes = "repeat" if defect == "DRIFTS" else "none"
    (check,), travelled = in_both_places(opjudge, emulated, inner, write_case(RELU), "--probes", probes)
    assert fault in [finding["fault"] for finding in check["findings"]]
    assert not travelled


def test_fills_and_probes_give_the_same_values(opjudge, write_case, emulated):
    """The share of the bound follows from every bit of the inputs."""
    fills = [
        {"normal": [1, 3]},
        {"uniform": [0.5, 2]},
        {"ramp": [-3, 0.1]},
        {"choice": [0.5, 4]},
        {"const": 0.3},
    ]
    cases = [
        {
            "name": f"mul{i}",
            "op": "mul",
            "dtype": dtype,
            "inputs": {
                "a": {"shape": [5, 9], "fill": fill, "layout": "transposed"},
                "b": {"shape": [5, 9], "fill": {"integers": [-99, 99]}, "set": [[3, 0.7]]},
            },
        }
        for i, (fill, dtype) in enumerate(zip(fills, ["bf16", "f32", "f16", "f32", "bf16"], strict=True))
    ]
    checks, travelled = in_both_places(
        opjudge, emulated, CPU, write_case(cases[:1]), "--probes", "layout,repeat"
    )
    checks += in_both_places(opjudge, emulated, CPU, write_case(cases), "--probes", "values", IN_PROCESS="1")[
        0
    ]
    assert {check["verdict"] for check in checks} == {"pass"}
    assert not travelled


def test_the_host_serves_where_the_gpu_has_room_only_for_the_slots(opjudge, write_case, emulated):
    slots = 2 * ((2 << 20) + 4096) + 4096  # and x
    case = write_case(RELU | {"grads": []})
    checks, travelled = in_both_places(
        opjudge, emulated, CPU, case, "--probes", "values", IN_PROCESS="1", OPJUDGE_EMULATED_MEMORY=str(slots)
    )
    assert ({check["verdict"] for check in checks}, travelled) == ({"pass"}, True)


def test_windows_travel_to_a_worker_that_lends_no_memory(opjudge, write_case, emulated):
    checks, travelled = in_both_places(
        opjudge, emulated, CPU, write_case(RELU), "--probes", "none", REFUSES="1"
    )
    assert ({check["verdict"] for check in checks}, travelled) == ({"pass"}, True)


def test_a_gpu_without_room_for_the_slots_is_an_error(opjudge, write_case, emulated):
    plugin, env = emulated
    env |= {"INNER": str(CPU), "IN_PROCESS": "1", "OPJUDGE_EMULATED_MEMORY": "100000"}
    outcome = opjudge.run(write_case(RELU), "--in-process", "--backend", plugin, env=env)
    assert outcome.status == 2
    assert "the device has no room" in outcome.stderr


GIVEN = """
import ctypes, json, os, sys
import numpy as np
from opjudge import abi
from opjudge.checking.libopjudge import Context, OnGpu, Question

engine = ctypes.CDLL(os.environ["OPJUDGE_ENGINE"])
engine.oj_engine_allocate.restype = ctypes.c_void_p
error = ctypes.create_string_buffer(1 << 16)

def on_gpu(base, view=lambda array: array):
    engine.oj_engine_enter(None, error)
    address = engine.oj_engine_allocate(ctypes.c_size_t(base.nbytes))
    engine.oj_engine_upload(*map(ctypes.c_void_p, (address, base.ctypes.data, base.nbytes)))
    engine.oj_engine_leave(error)
    seen, dtype = view(base), {"float32": "f32", "int64": "i64"}[base.dtype.name]
    strides = tuple(stride // base.itemsize for stride in seen.strides)
    return OnGpu(dtype, seen.shape, strides, address + seen.ctypes.data - base.ctypes.data)

def table(path):
    entry = ctypes.CDLL(path).opjudge_backend
    entry.restype = ctypes.POINTER(abi.Backend)
    return entry()[0]

def show(conclusion):
    print(json.dumps([conclusion.verdict, conclusion.saved, conclusion.show("text")]))

x = np.linspace(-3, 3, 24 * 10, dtype=np.float32).reshape(24, 10)
"""


def run_given(script, env, folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", GIVEN + script, *map(str, arguments)],
        env=os.environ | env | {"PYTHONPATH": str(ROOT / "python"), "OPJUDGE_BUILD": str(BUILD)},
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_observed_tensors_may_lie_on_the_gpu_with_any_strides(emulated, tmp_path):
    script = """
case = {"name": "neg", "op": "neg", "inputs": {"x": {"given": 0}}, "observed": {"mine": {"y": {"given": 1}}}}
views = [lambda a: a, lambda a: a.T, lambda a: a[1:, 1::3], lambda a: a[::-1]]
views.append(lambda a: np.broadcast_to(a[2], (7, 10)))
for memory in ("1000000", "0"):
    for view in views:
        y = np.ascontiguousarray(-view(x))
        os.environ["OPJUDGE_EMULATED_MEMORY"] = "1000000"
        right = [on_gpu(x, view), on_gpu(y)]
        y[3, 1] += 1
        wrong = [right[0], on_gpu(y)]
        os.environ["OPJUDGE_EMULATED_MEMORY"] = memory
        for tensors in (right, wrong):
            show(Context().check(Question(json.dumps(case), tensors, save="saved")))
"""
    found = run_given(script, emulated[1], tmp_path)
    assert [verdict for verdict, _, _ in found] == ["pass", "mismatch"] * 10
    assert all("[3, 1]" in text for _, _, text in found[1::2])
    files = [sorted((tmp_path / saved).parent.iterdir()) for _, saved, _ in found[1::2]]
    contents = [[path.read_bytes() for path in paths] for paths in files]
    assert contents[:5] == contents[5:]


@pytest.mark.parametrize(("call", "probe"), [(1, None), (2, None), (3, "values")])
def test_a_kernel_that_loses_the_gpu_leaves_its_case(emulated, tmp_path, call, probe):
    script = """
case = {"name": "sin", "op": "sin", "inputs": {"x": {"given": 0}}}
question = Question(json.dumps(case), [on_gpu(x)], probes="values", save="saved")
context = Context(table(sys.argv[1]))
question.write("loads-the-engine.json")
del os.environ["OPJUDGE_ENGINE"]  # so small a call now goes to the GPU only because x lies there
show(context.check(question))
"""
    plugin, env = emulated
    ((verdict, saved, text),) = run_given(
        script, env | {"INNER": str(CPU), "IN_PROCESS": "1", "LOST_IN": str(call)}, tmp_path, plugin
    )
    assert (verdict, "the GPU is lost" in text, "redrawn" in text) == ("fault", True, bool(probe))
    x = np.float32(json.loads((tmp_path / saved).read_text())["inputs"]["x"]["data"])
    given = np.linspace(-3, 3, 240, dtype=np.float32).reshape(24, 10)
    assert np.array_equal(x, given) != bool(probe)
    assert np.abs(x).max() > 2.5


def test_copies_are_found_in_every_piece_of_a_tensor_on_the_gpu(emulated, tmp_path):
    script = """
case = {"name": "sum", "op": "sum", "inputs": {"x": {"given": 0}}, "attrs": {"dim": [0, 2]}}
case["observed"] = {"in runs": {"y": {"given": 1}}}
x = np.tile(np.random.default_rng(0).standard_normal((100, 3), dtype="f4"), (1000, 1, 1))
for _ in range(2):
    y = x.transpose(1, 2, 0).reshape(100, -1).cumsum(1, dtype="f4")[:, -1].copy()
    show(Context().check(Question(json.dumps(case), [on_gpu(x), on_gpu(y)])))
    x[-1, -1, -1] += 1
"""
    copies, not_quite = (verdict for verdict, _, _ in run_given(script, emulated[1], tmp_path))
    assert copies == "pass"
    assert not_quite != "pass"
