"""`opjudge selftest`, and what its bugs show about probes and blame."""

import json

import pytest

from driver import ROOT

TABLE = json.loads((ROOT / "planted/bugs.json").read_text(encoding="utf-8"))
BUGS = {entry["backend"]: {bug["name"]: bug for bug in entry["bugs"]} for entry in TABLE}
PROBES = ["grads", "layout", "align", "repeat", "exact", "adjoint", "stream"]
FAULTS = {"crash", "timeout", "error", "out_of_bounds", "unwritten", "input_modified", "nondeterministic"}


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def fates(outcome):
    assert outcome.report is not None, outcome
    return {bug["id"].split("/")[1]: bug for bug in outcome.report["bugs"]}


def write_table(folder, **changes):
    """One bug of the shipped table, with other expectations."""
    bug = BUGS["planted"]["tanh-absent-input"] | changes
    (folder / "bugs.json").write_text(json.dumps([{"backend": "planted", "bugs": [bug]}]))
    return ["selftest", ROOT / "cases/tanh.json", "--bugs", "bugs.json"]


def test_every_host_bug_is_caught(opjudge):
    outcome = opjudge.reported("selftest", "--backend", "planted", "--seed", 1)
    bugs = fates(outcome)
    assert outcome.status == 0, outcome
    assert {name: bug["fate"] for name, bug in bugs.items()} == dict.fromkeys(BUGS["planted"], "caught")
    assert {bug["kind"] for bug in bugs.values()} == FAULTS | {"mismatch"}
    assert {bug["probe"] for bug in bugs.values()} >= set(PROBES) - {"stream", "exact"} | {"none"}
    for bug, line in zip(bugs.values(), outcome.stdout.splitlines(), strict=False):
        probe = bug["probe"].replace("none", "-")
        assert line.split() == ["caught", bug["id"], bug["kind"], probe, bug["check"].split("@")[0]]


@pytest.mark.parametrize(
    "backend", ["planted_defined", "planted_narrow", pytest.param("planted_half", marks=pytest.mark.once)]
)
def test_every_bug_of_the_other_host_backends_is_caught(opjudge, backend):
    outcome = opjudge.reported("selftest", "--backend", backend, "--seed", 1)
    caught = dict.fromkeys(BUGS[backend], "caught")
    assert {name: bug["fate"] for name, bug in fates(outcome).items()} == caught


@pytest.mark.gpu
def test_every_gpu_bug_is_caught(opjudge):
    outcome = opjudge.reported("selftest", "--backend", "planted_gpu", "--seed", 1)
    assert outcome.status == 0, outcome
    expected = {
        name: "skipped" if bug.get("large") else "caught" for name, bug in BUGS["planted_gpu"].items()
    }
    assert {name: bug["fate"] for name, bug in fates(outcome).items()} == expected


@pytest.mark.once
@pytest.mark.parametrize("backend", ["planted", "planted_defined", on_gpu("planted_gpu")])
def test_the_control_passes_all_cases_of_its_operators(opjudge, backend):
    ops = {bug["op"] for bug in BUGS[backend].values()}
    outcome = opjudge.run("--backend", f"{backend}/control", "--strict", "--probes", "none")
    assert outcome.status == 0, outcome
    assert {check["op"] for check in outcome.checks if check["verdict"] == "pass"} >= ops


@pytest.mark.once
@pytest.mark.parametrize(
    ("probe", "backend", "name"),
    [
        ("grads", "planted", "mul-returns-early"),
        ("layout", "planted", "sigmoid-dense-as-contiguous"),
        ("align", "planted", "silu-overreads-tail"),
        ("repeat", "planted", "sum-rotating-order"),
        ("exact", "planted", "matmul-loses-a-term"),
        ("adjoint", "planted", "resize-other-side-of-tie"),
        on_gpu("stream", "planted_gpu", "tanh-default-stream"),
    ],
)
def test_a_bug_that_only_one_probe_catches(opjudge, write_case, probe, backend, name):
    cases = ROOT / f"cases/{BUGS[backend][name]['op']}.json"
    if probe == "exact":  # in a shorter sum, or one of both signs, the bound sees the lost term too
        factor = {"shape": [300_001], "fill": {"uniform": [0, 1]}}
        cases = write_case({"op": "matmul", "inputs": {"a": factor, "b": factor}})
    words = ["selftest", cases, "--filter", f"{backend}/{name}"]
    alone = opjudge.reported(*words, "--probes", probe)
    assert (alone.status, fates(alone)[name]["probe"]) == (0, probe), alone
    without = opjudge.reported(*words, "--probes", ",".join(p for p in PROBES if p != probe))
    assert (without.status, fates(without)[name]["fate"]) == (1, "escaped"), without


@pytest.mark.parametrize(
    ("backend", "kind"), [("planted", "unwritten"), on_gpu("planted_gpu", "device_error")]
)
def test_the_swapped_launch_is_blamed_on_the_sampler_and_not_on_the_cast(opjudge, backend, kind):
    variants = f"{backend}/sampler-swapped-launch,{backend}/control"
    words = ["--backend", variants, "--filter", "*zeros*false*", "--probes", "none"]
    planted, control = opjudge.run(ROOT / "cases/reported/sampler-then-cast.json", *words).checks
    assert [(f["fault"], f["op"], f["step"]) for f in planted["findings"]] == [
        (kind, "grid_sample", "warped")
    ]
    assert control["verdict"] == "pass"


@pytest.mark.parametrize(("positions", "verdict"), [(524288, "pass"), (524289, "fault")])
def test_the_swapped_launch_fails_only_past_its_limit(opjudge, write_case, positions, verdict):
    inputs = {"x": {"shape": [1, 1, 2, 2]}, "grid": {"shape": [1, 1, positions, 2]}}
    case = write_case({"op": "grid_sample", "inputs": inputs, "grads": []})
    outcome = opjudge.run(case, "--backend", "planted/sampler-swapped-launch", "--probes", "none")
    assert outcome.check["verdict"] == verdict


@pytest.mark.gpu
def test_an_illegal_address_costs_no_other_check_its_verdict(opjudge, write_case):
    def case(op, length):
        return {"name": f"{op}/{length}", "op": op, "inputs": {"x": {"shape": [length]}}}

    cases = [case("relu", 256), case("relu", 7), case("softmax", 20), case("softmax", 99), case("relu", 512)]
    variants = "planted_gpu/relu-no-bounds-check,planted_gpu/softmax-first-warp,planted_gpu/control"
    outcome = opjudge.run(write_case(cases), "--backend", variants, "--jobs", 1, "--probes", "none")
    assert len(outcome.checks) == 2 * len(cases)
    assert {id: verdict for id, verdict in outcome.verdicts.items() if verdict != "pass"} == {
        "relu/7@planted_gpu/relu-no-bounds-check": "fault",
        "softmax/99@planted_gpu/softmax-first-warp": "mismatch",
    }
    assert outcome.findings[0]["fault"] == "out_of_bounds"
    assert "cudaErrorIllegalAddress" in outcome.findings[0]["message"]


def test_damage_is_blamed_on_the_check_that_left_it(opjudge, write_case):
    case = {"name": "c", "op": "sort", "inputs": {"x": {"shape": ["L"]}}, "matrix": {"L": [5, 1, 7, 9]}}
    outcome = opjudge.run(write_case(case), "--backend", "planted/sort-stale-scratch", "--jobs", 1)
    assert list(outcome.verdicts.values()) == ["pass", "fault", "pass", "pass"]
    assert outcome.findings[0]["surfaced_in"] == "c[L=7]@planted/sort-stale-scratch"


@pytest.mark.parametrize("changes", [{"kind": "mismatch"}, {"kind": ["error", "timeout"]}, {"damages": True}])
def test_a_catch_of_the_wrong_kind_fails(opjudge, tmp_path, changes):
    outcome = opjudge.reported(*write_table(tmp_path, **changes))
    assert (outcome.status, fates(outcome)["tanh-absent-input"]["fate"]) == (1, "misjudged")
    assert "found in tanh: " in outcome.stdout
    assert "repeat: opjudge run " in outcome.stdout


def test_a_catch_does_not_count_if_the_control_fails_too(opjudge, tmp_path, build_plugin):
    always_wrong = """
        #include <opjudge/backend.h>
        static oj_status forward(const oj_call *call) { return OJ_OK; }
        static const char *const *variants(const char *op) {
            static const char *const names[] = {"control", "bug", NULL};
            return names;
        }
        const oj_backend *opjudge_backend(void) {
            static const oj_backend table = {sizeof table, OJ_ABI_VERSION, "wrong", .forward = forward,
                                             .variants = variants};
            return &table;
        }"""
    bug = {"name": "bug", "op": "relu", "kind": "unwritten", "what": "Nothing is written."}
    (tmp_path / "bugs.json").write_text(
        json.dumps([{"backend": str(build_plugin(always_wrong)), "bugs": [bug]}])
    )
    outcome = opjudge.reported("selftest", ROOT / "cases/relu.json", "--bugs", "bugs.json")
    assert (outcome.status, outcome.report["bugs"][0]["fate"]) == (1, "control_failed")


def test_gpu_bugs_are_skipped_without_a_gpu_unless_their_backend_is_named(opjudge):
    words = ["selftest", ROOT / "cases/tanh.json", "--filter", "tanh-fast-math"]
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    outcome = opjudge.reported(*words, "--filter", "tanh-overflows", env=hidden)
    assert outcome.status == 0, outcome
    assert [bug["fate"] for bug in fates(outcome).values()] == ["caught", "skipped"]
    assert "Skipped: backend planted_gpu cannot start" in outcome.stdout
    for more, message in [([], "every one was skipped"), (["--backend", "planted_gpu"], "cannot start")]:
        outcome = opjudge(*words, *more, env=hidden)
        assert (outcome.status, message in outcome.stderr) == (2, True), outcome


def test_the_table_lists_every_variant(opjudge):
    checks = opjudge("list", "checks", "--backend", "planted").stdout.split()
    variants = {id.split("@planted/")[1] for id in checks if "@planted/" in id}
    listed = opjudge("selftest", "--list", "--backend", "planted").stdout.splitlines()
    assert variants == {line.split()[0].removeprefix("planted/") for line in listed} | {"control"}


@pytest.mark.parametrize(
    ("changes", "words", "message"),
    [
        ({}, ["--filter", "nothing"], "no bug matches"),
        ({}, ["--backend", "cpu"], 'backend "cpu" has no planted bugs'),
        ({"name": "tanh-typo"}, [], 'has no variant "tanh-typo" of tanh'),
        ({"kind": "crsh"}, [], 'did you mean "crash"'),
        ({"op": "tan"}, [], "bugs.json:1:"),
        ({"timeout": 0}, [], "expected seconds, above 0"),
    ],
)
def test_bad_usage(opjudge, tmp_path, changes, words, message):
    outcome = opjudge(*write_table(tmp_path, **changes), *words)
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome


def test_fail_fast_stops_at_the_first_finding(opjudge, write_case):
    case = {"op": "relu", "inputs": {"x": {"shape": ["L"]}}, "matrix": {"L": [4, 5, 6, 8]}}
    words = ["--backend", "planted/relu-skips-tail", "--probes", "none", "--jobs", 1, "--fail-fast"]
    outcome = opjudge.run(write_case(case), *words)
    assert (outcome.status, list(outcome.verdicts.values())) == (1, ["pass", "fault"])
    assert outcome.report["partial"]
