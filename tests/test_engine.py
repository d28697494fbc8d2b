"""The CUDA engine, on the emulator and on a GPU."""

import os
import re
import subprocess

import numpy as np
import pytest

from driver import BUILD, ROOT

EMULATED = str(BUILD / "tests/emulator/engine.so")
ENGINES = [pytest.param(EMULATED, id="emulated"), pytest.param("cuda", marks=pytest.mark.gpu)]
CHAINS = ["add_rms_norm", "swiglu", "rope", "gated_mlp", "linear_cross_entropy", "adamw_step", "topk_routing"]
CHAINS += ["paged_attention", "addmm", "kl_div"]


def agree(engine, *arguments):
    """For each operator or file: its calls, and those that the engine had a part in."""
    done = subprocess.run(
        [BUILD / "tests/engine/agree", *map(str, arguments)],
        env=os.environ | {"OPJUDGE_ENGINE": engine},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    found = re.findall(r"^(\S+): (\d+) calls, (\d+) by the engine", done.stdout, re.MULTILINE)
    return {name: (int(calls), int(by_engine)) for name, calls, by_engine in found}


def size_for(engine):
    return ["-n", 10, "-e", 1024] if engine == EMULATED else ["-n", 100, "-e", 1 << 16]


@pytest.mark.once
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("part", range(4))
def test_its_operators_agree_with_the_scalar_reference(engine, part):
    counts = agree(engine, *size_for(engine), "-k", 4, "-s", part, "known")
    assert len(counts) > 20
    assert [op for op, (_, by_engine) in counts.items() if not by_engine] == []


@pytest.mark.once
@pytest.mark.parametrize("engine", ENGINES)
def test_chains_agree_with_the_scalar_reference(engine):
    counts = agree(engine, *size_for(engine), *CHAINS)
    assert [op for op in CHAINS if not counts[op][1]] == []


@pytest.mark.once
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/data/engine").glob("*.json")), ids=lambda path: path.stem
)
def test_special_cases_agree_with_the_scalar_reference(engine, path):
    ((calls, by_engine),) = agree(engine, "-e", 1 << 30, path).values()
    assert by_engine > calls // 2


@pytest.fixture
def transposition(write_case):
    x = np.random.default_rng(0).standard_normal((320, 160), np.float32)
    y = x.T.copy()
    y[71, 133] += 0.02
    observed = {"right": {"y": x.T.copy()}, "wrong": {"y": y}}
    return write_case({"op": "permute", "inputs": {"x": x}, "attrs": {"dims": [1, 0]}, "observed": observed})


def judged(opjudge, monkeypatch, case, engine, *arguments):
    monkeypatch.setenv("OPJUDGE_ENGINE", engine)
    return opjudge.run(case, "--backend", "observed", *arguments).checks


@pytest.mark.parametrize("engine", ENGINES)
def test_a_finding_and_its_heat_map_are_those_of_the_host(opjudge, monkeypatch, transposition, engine):
    right, wrong = judged(opjudge, monkeypatch, transposition, engine)
    assert (right["verdict"], right["engine"]) == ("pass", "cuda")
    (finding,) = wrong["findings"]
    assert (finding["count"], finding["worst"]["index"]) == (1, [71, 133])
    assert "heat_map" in finding
    assert finding == judged(opjudge, monkeypatch, transposition, "scalar")[1]["findings"][0]


@pytest.mark.parametrize("memory", [0, 500_000, 2_000_000])
def test_without_room_on_the_gpu_the_host_judges(opjudge, monkeypatch, transposition, memory):
    monkeypatch.setenv("OPJUDGE_EMULATED_MEMORY", str(memory))
    right, wrong = judged(opjudge, monkeypatch, transposition, EMULATED)
    assert (right["verdict"], wrong["verdict"]) == ("pass", "mismatch")
    assert right.get("engine") == ("cuda" if memory > 500_000 else None)


@pytest.mark.parametrize(
    ("engine", "message"),
    [("fast", "expected scalar, openblas or cuda"), ("/nowhere/engine.so", "the CUDA engine cannot start")],
)
def test_an_engine_that_cannot_be_had_is_an_error(opjudge, monkeypatch, transposition, engine, message):
    monkeypatch.setenv("OPJUDGE_ENGINE", engine)
    done = opjudge("run", transposition, "--backend", "observed")
    assert done.status == 2
    assert message in done.stderr


def test_the_scalar_reference_can_be_asked_for(opjudge, monkeypatch, write_case):
    case = write_case(
        {"op": "linear", "inputs": {"x": {"shape": [40, 530]}, "weight": {"shape": [1030, 530]}}}
    )
    monkeypatch.setenv("OPJUDGE_ENGINE", "scalar")
    check = opjudge.run(case, "--backend", "cpu/default", "--probes", "none").check
    assert (check["verdict"], "engine" in check) == ("pass", False)


@pytest.mark.parametrize("fault", ["", "f64", "bf16", "absent"])
def test_a_fault_in_cublas_does_not_vouch_for_itself(opjudge, monkeypatch, write_case, fault):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in [(3, 3000), (3000, 4)])
    right = (a.astype(float) @ b + 2e-4).astype(np.float32)
    observed = {"right": {"y": right}, "as-cublas": {"y": 1.25 * right}}
    case = write_case({"op": "matmul", "inputs": {"a": a, "b": b}, "observed": observed})
    by_rule = judged(opjudge, monkeypatch, case, "scalar")[0]["bound_share"]
    monkeypatch.setenv("OPJUDGE_EMULATED_CUBLAS", fault)
    checks = judged(opjudge, monkeypatch, case, EMULATED)
    assert [check["verdict"] for check in checks] == ["pass", "mismatch"]
    assert checks[0]["engine"] == "cuda"
    assert (checks[0]["bound_share"] == by_rule) == bool(fault)
