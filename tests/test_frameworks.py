"""The suite through real frameworks. Every finding must be a fault that known/ lists."""

import json
import venv
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from driver import ROOT

pytestmark = pytest.mark.once

FRAMEWORKS = ("torch", "paddle", "onnxruntime")
RELU = {"op": "relu", "inputs": {"x": {"shape": [3]}}}


def known_file(framework):
    return ROOT / "known" / f"{framework}.json"


def quick_cases():
    """The shipped cases, less those that a framework is known to need minutes for."""
    entries = [entry for name in FRAMEWORKS for entry in json.loads(known_file(name).read_text())["known"]]
    slow = [entry["id"].partition("@")[0] for entry in entries if entry.get("fault") == "timeout"]
    files = [path for path in sorted((ROOT / "cases").rglob("*.json")) if path.name != "known-failures.json"]
    contents = (json.loads(path.read_text()) for path in files)
    cases = [case for content in contents for case in content.get("cases", [content])]
    return [case for case in cases if not any(fnmatchcase(case["name"], glob) for glob in slow)]


def assert_only_known_findings(outcome, backends, least_passes):
    new = [c["id"] for c in outcome.checks if c["verdict"] in ("mismatch", "fault") and not c.get("known")]
    assert new == [], outcome
    assert outcome.status == 0, outcome
    for backend in backends:
        assert sum(c["backend"] == backend and c["verdict"] == "pass" for c in outcome.checks) >= least_passes


# One run for all three shares the reference. The probes cost several times as much, so they get a sample.
@pytest.mark.framework(*FRAMEWORKS, "onnx")
@pytest.mark.usefixtures("avx2_kernels")
@pytest.mark.parametrize(("probes", "every", "least_passes"), [("none", 1, 3000), ("all", 24, 130)])
def test_the_suite_finds_only_known_faults(opjudge, write_case, probes, every, least_passes):
    backends = [f"{name}:cpu" for name in FRAMEWORKS]
    known = [word for name in FRAMEWORKS for word in ("--known", known_file(name))]
    cases = write_case(quick_cases()[::every])
    terse = ["--terse"] if probes == "none" else []  # hundreds of diagnoses would take a minute
    outcome = opjudge.run(cases, "--backend", ",".join(backends), *known, "--probes", probes, *terse)
    assert_only_known_findings(outcome, backends, least_passes)


@pytest.mark.gpu
@pytest.mark.framework("torch")
def test_the_suite_finds_only_known_faults_of_pytorch_on_cuda(opjudge):
    outcome = opjudge.run("--backend", "torch:cuda", "--gpu-workers", "4", "--known", known_file("torch"))
    assert_only_known_findings(outcome, ["torch:cuda"], 5000)


def reported(case, backend, verdict, **finding):
    framework, _, device = backend.partition(":")
    marks = [pytest.mark.framework(framework), *([] if device == "cpu" else [pytest.mark.gpu])]
    return pytest.param(case, backend, verdict, finding, marks=marks, id=f"{case}@{backend}")


@pytest.mark.parametrize(
    ("case", "backend", "verdict", "expected"),
    [
        reported("sampler-nan-backward", "torch:cpu", "fault", signal="SIGSEGV", phase="backward"),
        reported("sampler-far-reflection", "onnxruntime:cpu", "fault", signal="SIGSEGV", phase="forward"),
        reported("sampler-one-gradient", "paddle:cpu", "fault", signal="SIGSEGV", phase="backward"),
        reported("gelu-infinity", "torch:cpu", "mismatch", value="nan", expected="inf"),
        reported("sampler-huge-coordinate", "torch:cuda", "mismatch", value="nan", expected=0),
        reported("pad-many-rows", "torch:cuda", "fault", fault="error", phase="backward"),
        reported("upsample-half-gradient", "torch:cuda", "mismatch", value=2048, expected=16384),
    ],
)
def test_a_reported_case_shows_what_its_note_describes(opjudge, case, backend, verdict, expected):
    if case == "gelu-infinity" and "avx512f" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs a processor with AVX-512")
    outcome = opjudge.run(
        ROOT / "cases" / "reported" / f"{case}.json", "--backend", backend, "--probes", "none"
    )
    assert outcome.status == 1, outcome
    finding = outcome.findings[0] | outcome.findings[0].get("worst", {})
    assert finding["verdict"] == verdict
    assert {key: finding.get(key) for key in expected} == expected


@pytest.mark.framework("paddle")
def test_a_worker_that_is_forked_after_a_crash_serves_and_reports_like_the_first(opjudge, write_case):
    inputs = {"x": {"shape": ["N", 1, 2, 2]}, "grid": {"shape": ["N", 1, 1, 2]}}
    case = {"op": "grid_sample", "inputs": inputs, "matrix": {"N": [1, 2], "grads": [["grid"], ["x"]]}}
    outcome = opjudge.run(write_case(case), "--backend", "paddle:cpu", "--jobs", 1, "--probes", "none")
    assert list(outcome.verdicts.values()) == ["fault", "pass"] * 2
    assert all("GridSampleGradKernel" in str(finding["stack"]) for finding in outcome.findings)


def test_a_missing_framework_is_an_error_that_names_the_interpreter(opjudge, write_case, tmp_path):
    venv.create(tmp_path / "bare")
    python = tmp_path / "bare" / "bin" / "python"
    outcome = opjudge.run(write_case(RELU), "--backend", "torch:cpu", env={"OPJUDGE_PYTHON": str(python)})
    assert outcome.status == 2
    assert f"the interpreter {python} has no module torch" in outcome.stderr


def test_an_unknown_framework_is_an_error_that_lists_the_others(opjudge, write_case):
    outcome = opjudge.run(write_case(RELU), "--backend", "paddle:cuda")
    assert outcome.status == 2
    assert "paddle:gpu" in outcome.stderr
