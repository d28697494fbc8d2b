"""The guards and probes, on a plug-in with one defect at a time."""

import shlex

import numpy as np
import pytest

from driver import ROOT

RELU = {"name": "r", "op": "relu", "inputs": {"x": {"shape": [3, 7], "fill": {"uniform": [-0.5, 1]}}}}


@pytest.fixture
def faulty(build_plugin):
    return lambda defect: build_plugin(ROOT / "tests/plugins/faulty.c", f"-DDEFECT={defect}")


@pytest.mark.parametrize("defect", ["NONE", "CHATTY"])
def test_a_sound_plugin_passes_under_every_guard(opjudge, write_case, faulty, defect):
    outcome = opjudge.run(write_case(RELU), "--backend", faulty(defect), "--strict")
    assert outcome.status == 0
    assert outcome.check["guards"] == ["process", "fences", "canaries", "poison", "inputs"]
    assert {"grads", "align", "repeat"} <= set(outcome.check["probes"])
    assert "layout" not in outcome.check["probes"]
    assert "debugging output" not in outcome.stdout


def test_a_backend_that_compiles_gets_a_sample_of_the_costly_probes(opjudge, write_case, build_plugin):
    plugin = build_plugin(ROOT / "tests/plugins/faulty.c", "-DDEFECT=NONE", "-DCOMPILES")
    case = write_case({"op": "relu", "inputs": {"x": {"shape": ["N"]}}, "matrix": {"N": list(range(1, 161))}})
    sampled = opjudge.run(case, "--backend", plugin).checks
    assert all("repeat" in check["probes"] for check in sampled)
    assert 3 <= sum("align" in check["probes"] for check in sampled) <= 25
    named = opjudge.run(case, "--backend", plugin, "--probes", "align").checks
    assert all("align" in check["probes"] for check in named)


@pytest.mark.parametrize(
    ("defect", "fault", "probe", "words"),
    [
        ("NULL_POINTER", "crash", None, "died of SIGSEGV"),
        ("RECURSES", "crash", None, "died of SIGSEGV"),
        ("ABORTS", "crash", None, "died of SIGABRT"),
        ("EXITS", "crash", None, "exited with status 3"),
        ("FAILS", "error", None, "the kernel gave up"),
        ("WRITES_PAST_END", "out_of_bounds", None, "a write 0 bytes past the end of y"),
        ("WRITES_BEFORE_START", "out_of_bounds", None, "a write 8 bytes before the start of y"),
        ("OVERRUNS_WORKSPACE", "out_of_bounds", None, "past the end of workspace"),
        ("READS_PAST_END", "out_of_bounds", "align", "an access 0 bytes past the end of x"),
        ("READS_BEFORE_START", "out_of_bounds", "align", "an access 4 bytes before the start of x"),
        ("SKIPS_LAST", "unwritten", None, "y still holds its poison, first at [2, 6]"),
        ("ACCUMULATES", "unwritten", None, "y "),
        ("READS_SAVED", "unwritten", None, "grad.x "),
        ("READS_WORKSPACE", "unwritten", None, "y "),
        ("MODIFIES_INPUT", "input_modified", None, "x was modified, first at [0, 1]"),
        ("NEEDS_ALIGNMENT", "crash", "align", "died of SIGBUS"),
        ("DRIFTS", "nondeterministic", "repeat", "y[0, 0] was"),
    ],
)
def test_each_defect_gets_its_kind(opjudge, write_case, faulty, defect, fault, probe, words):
    outcome = opjudge.run(write_case(RELU), "--backend", faulty(defect))
    assert (outcome.status, outcome.check["verdict"], outcome.check["fault"]) == (1, "fault", fault)
    finding = next(f for f in outcome.findings if f.get("fault") == fault)
    assert finding.get("probe", "none") == (probe or "none")
    assert words in finding["message"]
    assert not finding.get("not_reproduced")


def test_guards_stay_on_without_probes(opjudge, write_case, faulty):
    path = write_case(RELU)
    assert (
        opjudge.run(path, "--backend", faulty("SKIPS_LAST"), "--probes", "none").check["fault"] == "unwritten"
    )
    assert opjudge.run(path, "--backend", faulty("READS_PAST_END"), "--probes", "none").status == 0


def test_the_layout_probe_finds_assumed_contiguity(opjudge, write_case, faulty):
    outcome = opjudge.run(write_case(RELU), "--backend", faulty("IGNORES_STRIDES"))
    assert outcome.status == 1
    assert {finding["probe"] for finding in outcome.findings} == {"layout"}


def test_a_crash_has_its_address_stack_and_output(opjudge, write_case, faulty):
    path = write_case(RELU)
    (crash,) = opjudge.run(path, "--backend", faulty("NULL_POINTER")).findings
    assert (crash["signal"], crash["address"], crash["phase"]) == ("SIGSEGV", "0x0", "forward")
    assert crash["stack"].startswith("doomed_helper at faulty.c:")
    (abort,) = opjudge.run(path, "--backend", faulty("ABORTS")).findings
    assert "last words" in abort["output"]


def test_a_hang_is_a_timeout_with_a_stack(opjudge, write_case, faulty):
    (finding,) = opjudge.run(write_case(RELU), "--backend", faulty("HANGS"), "--timeout", "1").findings
    assert finding["fault"] == "timeout"
    assert "disturb_process" in finding["stack"]


def test_a_fault_that_does_not_come_back_stays_a_fault(opjudge, write_case, faulty, tmp_path):
    outcome = opjudge.run(
        write_case(RELU), "--backend", faulty("CRASHES_ONCE"), env={"MARK": str(tmp_path / "m")}
    )
    assert (outcome.status, outcome.check["fault"]) == (1, "crash")
    assert outcome.findings[0]["not_reproduced"]


@pytest.mark.parametrize(
    ("defect", "verdict"), [("DAMAGES_ON_SEVEN", "fault"), ("SKEWS_ON_SEVEN", "mismatch")]
)
def test_damage_is_blamed_on_the_check_that_did_it(opjudge, write_case, faulty, defect, verdict):
    case = {"name": "r", "op": "relu", "inputs": {"x": {"shape": ["N"]}}, "matrix": {"N": list(range(2, 60))}}
    outcome = opjudge.run(write_case(case), "--backend", faulty(defect), "--jobs", "1")
    (culprit,) = (check for check in outcome.checks if check["verdict"] != "pass")
    assert (culprit["id"], culprit["verdict"]) == ("r[N=7]@faulty", verdict)
    assert culprit["findings"][0]["surfaced_in"] == "r[N=50]@faulty"
    again = opjudge.run(*shlex.split(culprit["command"])[2:])
    assert again.verdicts == {"r[N=7]@faulty": verdict, "r[N=50]@faulty": "pass"}


@pytest.mark.parametrize(("listed", "status"), [("r[N=7]@faulty", 0), ("r[N=6]@faulty", 1)])
def test_a_known_crash_that_stays_out_damages_no_later_check(opjudge, write_case, faulty, listed, status):
    case = {"name": "r", "op": "relu", "inputs": {"x": {"shape": ["N"]}}, "matrix": {"N": [6, 7, 50]}}
    entry = {"id": listed, "verdict": "fault", "fault": "crash", "intermittent": True, "reason": "the heap"}
    known = write_case({"version": 1, "known": [entry]}, "known.json")
    words = ["--backend", faulty("SKEWS_ON_SEVEN"), "--jobs", "1", "--known", known]
    outcome = opjudge.run(write_case(case), *words)
    assert outcome.status == status, outcome


def test_the_printed_command_repeats_the_finding(opjudge, write_case, faulty):
    case = {**RELU, "name": "it's a $name", "matrix": {"dtype": "*"}}
    first = opjudge.run(
        write_case(case), "--backend", faulty("READS_PAST_END"), "--seed", "5", "--probes", "align,grads"
    )
    (failed,) = (check for check in first.checks if check["verdict"] == "fault")
    again = opjudge.run(*shlex.split(failed["command"])[2:])
    assert (again.report["seed"], again.check["id"], again.check["fault"]) == (
        5,
        failed["id"],
        "out_of_bounds",
    )


def test_in_process_judges_without_a_worker(opjudge, write_case, faulty):
    outcome = opjudge.run(write_case(RELU), "--backend", faulty("SKIPS_LAST"), "--in-process")
    assert outcome.check["fault"] == "unwritten"
    assert "process" not in outcome.check["guards"]


def test_dump_has_the_inputs_results_and_bounds(opjudge, write_case, tmp_path):
    x = np.array([-1, 2, 3], np.float32)
    case = {"op": "tanh", "inputs": {"x": x}, "observed": {"o": {"y": x}}}
    assert opjudge.run(write_case(case), "--backend", "observed", "--dump", tmp_path / "a/b").status == 1
    (folder,) = (tmp_path / "a/b").iterdir()
    assert (np.load(folder / "x.npy") == x).all()
    assert (np.load(folder / "y.npy") == x).all()
    assert np.allclose(np.load(folder / "y.expected.npy"), np.tanh(x.astype(np.float64)), rtol=1e-15)
    assert (np.load(folder / "y.radius.npy") < 1e-6).all()
