"""Known failures, on a plug-in whose faults depend on the size of its input."""

import json

import pytest

PLUGIN = r"""
#include <opjudge/backend.h>
#include <stdlib.h>

static oj_status forward(const oj_call *call) {
    int64_t count = oj_tensor_count(call->inputs[0]);
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0; i < count; i++) y[i] = x[i] > 0 ? x[i] : 0;
    if (count == 3 || (count == 4 && strcmp(call->variant, "b") == 0)) y[0] += 1;
    return count == 5 ? oj_refuse(call, OJ_ERROR, "five") : OJ_OK;
}

static oj_status start(oj_note *note) {
    snprintf(note->text, note->capacity, "library=2.10.0\n");
    return OJ_OK;
}

static const char *const *variants(const char *op) {
    static const char *const names[] = {"a", "b", NULL};
    return names;
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"relu", NULL};
    static const oj_backend table = {.size = sizeof table, .abi_version = OJ_ABI_VERSION, .name = "flawed",
        .ops = ops, .flags = OJ_CONTIGUOUS_ONLY, .forward = forward, .start = start, .variants = variants};
    return &table;
}
"""


@pytest.fixture
def run(opjudge, build_plugin, write_case):
    def run(sizes, entries, *words, variant=""):
        inputs = {"x": {"shape": ["N"], "fill": {"uniform": [1, 2]}}}
        case = write_case({"name": "c", "op": "relu", "inputs": inputs, "matrix": {"N": sizes}}, "c.json")
        if not isinstance(entries, str):
            entries = [{"id": "c[*]@flawed", "verdict": "mismatch", "reason": "why"} | e for e in entries]
            entries = write_case({"version": 1, "known": entries}, "known.json").name
        return opjudge.run(case, "--backend", f"{build_plugin(PLUGIN)}{variant}", "--known", entries, *words)

    return run


@pytest.mark.parametrize(
    ("entry", "listed"),
    [
        ({}, True),
        ({"id": "c[N=3]@flawed"}, True),
        ({"id": "c[N=3]@flawed/a"}, False),
        ({"id": "c[N=?]@flawed"}, False),
        ({"verdict": "fault"}, False),
        ({"verdict": ["imprecise", "mismatch"]}, True),
        ({"tensor": "y"}, True),
        ({"tensor": "grad.*"}, False),
        ({"phase": "backward"}, False),
        ({"probe": "none"}, True),
        ({"probe": "align"}, False),
        ({"setup": "*"}, False),
        ({"versions": {"library": "2.10"}}, True),
        ({"versions": {"library": ["1.*", "2.*"]}}, True),
        ({"versions": {"library": "2.1"}}, False),
        ({"versions": {"other": "*"}}, False),
    ],
)
def test_only_the_listed_finding_is_known(run, entry, listed):
    outcome = run([3], [entry], "--probes", "none")
    assert set(outcome.verdicts.values()) == {"mismatch"}
    assert all(check.get("known") for check in outcome.checks) == listed
    assert outcome.status == (0 if listed else 1)


def test_an_entry_can_name_the_setup_of_a_probe(opjudge, build_plugin, write_case):
    """Told of strides, the plug-in ignores them."""
    plugin = build_plugin(PLUGIN.replace("OJ_CONTIGUOUS_ONLY", "0"))
    case = write_case({"name": "c", "op": "relu", "inputs": {"x": {"shape": [4, 6]}}}, "c.json")
    words = [case, "--backend", f"{plugin}/a", "--probes", "layout"]
    found = opjudge.run(*words).check["findings"]
    for setups, status in ([finding["setup"] for finding in found], 0), ("the upstream *", 1):
        entry = {"id": "c@flawed", "verdict": ["mismatch", "fault"], "setup": setups, "reason": "why"}
        known = write_case({"version": 1, "known": [entry]}, "known.json")
        assert opjudge.run(*words, "--known", known).status == status


def test_another_fault_still_fails(run):
    assert run([5], [{"verdict": "fault", "fault": "error"}]).status == 0
    assert run([5], [{"verdict": "fault", "fault": "crash"}]).status == 1


def test_a_stale_entry_is_reported_and_fails_a_strict_run(run):
    outcome = run([2], [{}])
    assert outcome.status == 0
    assert [entry["place"] for entry in outcome.report["stale"]] == ["known.json:1"]
    assert "known.json:1: c[*]@flawed" in outcome.stdout
    assert run([2], [{}], "--strict").status == 1


@pytest.mark.parametrize(
    ("sizes", "entry", "words", "stale"),
    [
        ([2, 3], {}, [], False),
        ([2, 3], {}, ["--filter", "c[N=2]*"], False),
        ([2], {}, ["--filter", "c*"], True),
        ([2, 3], {"id": "c[N=2]@flawed/a"}, ["--filter", "*=2*/a"], True),
        ([4], {"id": "c[N=4]@flawed"}, ["--filter", "*/a"], False),
        ([2], {"id": "elsewhere*"}, [], False),
        ([2], {"versions": {"library": "2.9"}}, [], False),
        ([2], {"probe": "repeat"}, ["--probes", "none"], False),
        ([2], {"probe": "repeat"}, ["--probes", "repeat"], True),
        ([2], {}, ["--probes", "repeat"], False),
        ([2], {"probe": "none"}, ["--probes", "none"], True),
        ([2], {"intermittent": True}, [], False),
    ],
)
def test_stale_is_claimed_only_where_the_run_can_tell(run, sizes, entry, words, stale):
    assert len(run(sizes, [entry], *words).report["stale"]) == stale


def test_a_variant_that_did_not_run_may_still_fail(run):
    outcome = run([4], [{}], "--strict", variant="/a")
    assert (outcome.status, outcome.check["verdict"]) == (0, "pass")


def test_shards_leave_stale_entries_to_the_merge(opjudge, run, tmp_path):
    sizes, entries = [1, 2, 3, 6], [{}, {"verdict": "imprecise", "id": "c[N=*]@flawed"}]
    entries.append({"id": "c[N=6*]@flawed"})
    for shard in [1, 2, 3, 4]:
        outcome = run(sizes, entries, "--strict", "--shard", f"{shard}/4")
        assert (outcome.status, outcome.report["stale"]) == (0, [])
        (tmp_path / f"{shard}.json").write_text(json.dumps(outcome.report))
    merged = opjudge.reported("merge", "1.json", "2.json", "3.json", "4.json")
    assert merged.status == 1
    assert merged.report["stale"] == run(sizes, entries, "--strict").report["stale"]
    assert [entry["id"] for entry in merged.report["stale"]] == ["c[N=6*]@flawed"]


def test_a_written_file_admits_todays_failures_and_no_new_one(opjudge, run):
    assert run([2, 3, 5], []).status == 1
    assert opjudge("known", "last-report.json", "--out", "today.json", "--reason", "old").status == 0
    outcome = run([2, 3, 5], "today.json", "--strict")
    assert outcome.status == 0
    assert {finding["known_reason"] for finding in outcome.findings} == {"old"}
    assert run([2, 3, 4, 5], "today.json").status == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"tenser": "y"}, 'did you mean "tensor"?'),
        ({"verdict": "pass"}, "expected imprecise, mismatch or fault"),
        ({"fault": "crash"}, "expected fault, since the entry names one"),
        ({"probe": []}, "expected at least one value"),
        ({"reason": ""}, "expected some text"),
        ({"versions": {"library": 2.10}}, "is 2.1, expected a string"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place(run, entry, message):
    outcome = run([2], [entry])
    assert outcome.status == 2
    assert outcome.stderr.startswith("opjudge: known.json:1:")
    assert message in outcome.stderr
