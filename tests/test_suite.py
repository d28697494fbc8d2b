"""The shipped suite on the built-in backends."""

import json

import pytest

from driver import BUILD, ROOT

TENSOR_CORES = ROOT / "tests/data/tensor_cores.json"


def assert_clean(outcome):
    assert outcome.status == 0, outcome
    assert [c["id"] for c in outcome.checks if "weak" in c and not c.get("weak_on_purpose")] == []
    passed = {check["op"] for check in outcome.checks if check["verdict"] == "pass"}
    assert passed == {check["op"] for check in outcome.checks}


@pytest.mark.once
def test_cpu(opjudge):
    assert_clean(opjudge.run("--backend", "cpu", "--strict"))


def test_a_sample_on_cpu_with_another_seed(opjudge):
    """The sanitizers would take minutes for all of it."""
    assert_clean(opjudge.run("--backend", "cpu/default", "--strict", "--seed", 1, "--shard", "3/10"))


@pytest.mark.once
def test_the_cuda_kernels_on_the_emulator(opjudge):
    """The probes cost several times as much, so they get a sample."""
    words = ["--backend", BUILD / "tests/emulator/emulated.so", "--strict"]
    assert_clean(opjudge.run(*words, "--probes", "none"))
    assert_clean(opjudge.run(*words, "--shard", "3/8"))


def test_rare_edges_on_cpu(opjudge):
    outcome = opjudge.run(ROOT / "tests/data/rare_edges.json", "--backend", "cpu")
    assert (outcome.status, set(outcome.verdicts.values())) == (0, {"pass"}), outcome


@pytest.mark.once
def test_the_tensor_core_kernels_on_the_emulator(opjudge):
    words = [TENSOR_CORES, "--backend", "emulated/default,emulated/tf32", "--probes", "repeat,align"]
    outcome = opjudge.run(*words, env={"OPJUDGE_EMULATED_HOPPER": "1"})
    assert_clean(outcome)
    for check in outcome.checks:
        in_f32 = "[dtype=f32]" in check["id"]
        assert ("truncates" in check.get("arithmetic", [])) == (
            not in_f32 or check.get("variant") == "tf32"
        ), check


@pytest.mark.gpu
def test_the_tensor_core_kernels(opjudge):
    assert_clean(opjudge.run(TENSOR_CORES, "--backend", "cuda"))


@pytest.mark.parametrize(
    "backend", [pytest.param("emulated", marks=pytest.mark.once), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_the_kernels_for_sizes_that_the_suite_seldom_has(opjudge, backend):
    cases = ROOT / "tests/data/cuda_paths.json"
    assert_clean(opjudge.run(cases, "--backend", backend, "--probes", "repeat,align"))


@pytest.mark.gpu
def test_cuda(opjudge):
    assert_clean(opjudge.run("--backend", "cuda", "--strict"))


@pytest.mark.gpu
def test_cudnn_takes_each_kind_of_graph_on_several_engines(opjudge):
    words = [ROOT / "tests/data/cudnn_graphs.json", "--known", ROOT / "cases/known-failures.json"]
    outcome = opjudge.run(*words, "--backend", "cudnn/graph,cudnn/engine_*", "--probes", "none")
    assert outcome.status == 0, outcome
    judged = [check for check in outcome.checks if check["verdict"] != "unsupported"]
    for case in {check["case"] for check in outcome.checks}:
        assert {"graph"} < {check["variant"] for check in judged if check["case"] == case}, case


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cudnn", "cublas"])
def test_a_library_has_only_its_known_failures(opjudge, library):
    outcome = opjudge.run("--backend", library, "--known", ROOT / "cases/known-failures.json")
    assert outcome.status == 0, outcome


def test_four_shards_merged_equal_one_run(opjudge, tmp_path, write_case):
    wrong = {"op": "relu", "inputs": {"x": {"data": [1, 2]}}, "observed": {"mine": {"y": {"data": [1, 3]}}}}
    words = [ROOT / "cases/relu.json", ROOT / "cases/softmax.json", write_case(wrong), "--seed", 5]
    whole = opjudge.run(*words, "--backend", "cpu,observed")
    sizes = []
    for shard in [1, 2, 3, 4]:
        part = opjudge.run(*words, "--backend", "cpu,observed", "--shard", f"{shard}/4", "--jobs", 1)
        (tmp_path / f"{shard}.json").write_text(json.dumps(part.report))
        sizes.append(len(part.checks))
    merged = opjudge.reported("merge", "3.json", "1.json", "4.json", "2.json")

    def untimed(outcome):
        return {check["id"]: check | {"seconds": 0} for check in outcome.checks}

    assert min(sizes) > 0
    assert sum(sizes) == len(whole.checks)
    assert (merged.status, whole.status) == (1, 1)
    assert untimed(merged) == untimed(whole)
