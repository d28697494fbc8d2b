"""A known-failures file lets today's failures pass, and nothing worse."""

import os
import random
import re
from xml.etree import ElementTree

import pytest

from regressing import CASES
from saved import check, finding, report, save


def unlisted(outcome):
    return {(f["probe"], f.get("fault", f["verdict"])) for f in outcome.findings if "known_reason" not in f}


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("one-wrong", "all-wrong", ("none", "mismatch")),
        ("one-wrong", "one-far", ("none", "mismatch")),
        ("one-wrong", "one-nan", ("none", "mismatch")),
        ("one-nan", "one-far", ("none", "mismatch")),
        ("old-error", "new-error", ("none", "error")),
        ("one-wrong", "one-wrong shifted-wrong", ("align", "mismatch")),
        ("strided-wrong", "strided-wrong shifted-wrong", ("align", "mismatch")),
        ("strided-crash", "strided-crash shifted-wrong", ("align", "mismatch")),
        ("strided-crash", "strided-crash result-wrong", ("layout", "mismatch")),
        ("backward-error", "backward-error strided-wrong", ("layout", "mismatch")),
        ("overruns", "overruns all-wrong", ("none", "mismatch")),
        ("modifies", "modifies all-wrong", ("none", "mismatch")),
    ],
)
def test_a_listed_failure_excuses_only_itself(job, old, new, found):
    job.adopt(old)
    same = job.run(old, "--strict", "--seed", "5")
    assert (same.status, len(same.findings) > 0) == (0, True), same
    worse = job.run(new)
    assert worse.status == 1
    assert found in unlisted(worse)
    job.adopt(new)
    assert job.run(new).status == 0


def test_results_in_the_wrong_place_are_one_finding(job):
    assert unlisted(job.run("packs")) == {("layout", "out_of_bounds")}


def test_an_entry_for_one_probe_does_not_hide_another(job):
    job.list({"probe": "layout"})
    assert unlisted(job.run("strided-wrong shifted-wrong")) == {("align", "mismatch")}


@pytest.mark.parametrize(
    ("flaws", "limits", "status"),
    [
        ("all-wrong", {}, 0),
        ("all-wrong", {"max_wrong": 99}, 1),
        ("one-wrong", {"max_wrong_share": 0.125}, 0),
        ("one-wrong", {"max_wrong_share": 0.1}, 1),
        ("one-wrong", {"max_error": 0.011}, 0),
        ("one-wrong", {"max_error": 0.004}, 1),
        ("one-nan", {"max_error": 1}, 1),
        ("one-nan", {"max_error": 1, "max_not_finite": 1}, 0),
        ("old-error", {"verdict": "fault", "message": "error 5*"}, 0),
        ("new-error", {"verdict": "fault", "message": "error 5*"}, 1),
        ("one-wrong", {"max_wrong_share": 2}, 2),
    ],
)
def test_limits_written_by_hand(job, flaws, limits, status):
    job.list(limits)
    outcome = job.run(flaws)
    assert outcome.status == status
    assert ("not excused by known.json:1" in outcome.stdout) == (status == 1)


@pytest.mark.parametrize(
    ("flaws", "count", "reason"),
    [
        ("fast declines-long", 2, "it is declined: too long"),
        ("fast no-backward", 6, "its backward is not judged"),
        ("fast declines-strides", 6, "the probe layout does not run"),
        ("", 3, "its backend no longer has this variant"),
    ],
)
def test_lost_coverage_fails_until_it_is_recorded(job, tmp_path, flaws, count, reason):
    assert job.adopt("fast")["known"] == []
    assert job.run("fast").status == 0
    outcome = job.run(flaws, "--junit", "junit.xml")
    assert (outcome.status, outcome.report["failed"]) == (1, True)
    assert [lost["reason"].startswith(reason) for lost in outcome.report["lost"]] == [True] * count
    assert reason in outcome.stdout
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure[@type='lost']")) == count
    job.adopt(flaws)
    assert job.run(flaws).status == 0


def test_choosing_checks_loses_none(job):
    job.adopt("fast")
    assert job.run("fast declines-long", "--filter", "short").status == 0
    assert job.run("fast", "--probes", "none").status == 0
    assert job.run("", backends=[f"{job.plugin}/plain"]).status == 0
    assert job.run("", "--filter", "short", "--filter", "*/plain").status == 1


def test_variants_on_request_run_by_name_or_pattern(job):
    def variants(*asked):
        outcome = job.run("rare", backends=[f"{job.plugin}/{name}" for name in asked])
        assert outcome.status == 0, outcome
        return sorted(check["variant"] for check in outcome.checks if check["case"] == "long")

    assert variants() == ["fast", "plain"]
    listing = job.opjudge("list", "backends", "--backend", job.plugin, env={"FLAWS": "rare"})
    assert "plain fast; on request: rare_1 rare_2" in listing.stdout
    assert variants("rare_2") == ["rare_2"]
    assert variants("rare_2", "rare_*") == ["rare_1", "rare_2"]
    assert variants("default", "*") == ["fast", "plain", "rare_1", "rare_2"]
    assert job.run("rare", backends=[f"{job.plugin}/rarer*"]).status == 2
    job.adopt("rare", backends=[f"{job.plugin}/*"])
    assert variants() == ["fast", "plain"]
    assert job.run("fast", backends=[f"{job.plugin}/*"]).status == 1


def test_shards_find_what_the_whole_run_lost(job, tmp_path):
    job.adopt()
    shards = [job.run("declines-long", "--shard", f"{n}/3") for n in (1, 2, 3)]
    assert sorted(shard.status for shard in shards) == [0, 0, 1]
    merged = job.opjudge.reported(
        "merge", *(save(tmp_path, s.report, f"{n}.json") for n, s in enumerate(shards))
    )
    assert (merged.status, merged.report["lost"]) == (1, job.run("declines-long").report["lost"])


def test_a_backend_is_missed_beside_those_it_was_recorded_with(job):
    job.adopt()
    job.adopt(backends=[job.other])
    assert job.run().status == 0
    assert len(job.opjudge.run("cases.json", "--known", job.known).report["lost"]) == 6
    job.adopt(backends=[job.plugin, job.other])
    assert {lost["id"].partition("@")[2] for lost in job.run().report["lost"]} == {"other/plain"}
    assert job.run("", "--filter", "*@mine").status == 0


def test_summaries_count_missing_backwards_and_leave_out_unclaimed_operators(job, write_case, tmp_path):
    write_case([*CASES, {"name": "t", "op": "tanh", "inputs": {"x": {"shape": [2]}}}], "cases.json")
    job.list({"id": "long*"})
    outcome = job.run("no-backward one-wrong", "--junit", "junit.xml")
    assert (
        "0 pass, 0 imprecise, 2 mismatch, 0 fault, 1 unsupported; 1 known; 3 with no backward"
        in outcome.stdout
    )
    assert outcome.report["no_backward"] == 3
    junit = (tmp_path / "junit.xml").read_text()
    assert 'name="no_backward" value="3"' in junit
    assert "tanh" not in outcome.stdout + junit


def test_a_file_that_loads_by_itself_is_named(job, tmp_path):
    job.list({})
    job.known.rename(tmp_path / "known-failures.json")
    outcome = job.run("one-wrong")
    assert outcome.status == 0
    assert f"{tmp_path}/known-failures.json" in outcome.stdout


def test_adding_to_a_file_keeps_its_text(job):
    head = '// ours [\n{"known": [\n  {"id": "conv*@gpu", "verdict": "fault", "reason": "a ] \\""},\n'
    entry = '  {"id": "long*@mine", "verdict": "mismatch", "reason": "r", "versions": {"library": "1"}}'
    job.known.write_text(f'{head}{entry}, /* the end ] */\n], "note": "judged"}}\n')
    job.run("one-wrong")
    texts = []
    for _ in range(2):
        assert job.opjudge("known", "last-report.json", "--out", job.known).status == 0
        texts.append(job.known.read_text())
    assert texts[0] == texts[1]
    assert texts[0].startswith(head + entry)
    assert "/* the end ] */" in texts[0]
    assert re.findall(r'"id": "(\w+)', texts[0]) == ["conv", "long", "short", "short"]
    assert job.run("one-wrong").status == 0


def test_an_interrupted_report_is_not_recorded(opjudge, tmp_path):
    outcome = opjudge(
        "known", save(tmp_path, report(check("a", finding()), partial=True)), "--out", "known.json"
    )
    assert (outcome.status, (tmp_path / "known.json").exists()) == (2, False)
    assert "interrupted" in outcome.stderr


OBSERVED = {
    "name": "seen",
    "op": "relu",
    "inputs": {"x": {"data": [1]}},
    "observed": {"here": {"y": {"data": [1]}}},
}


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--filter", "short", "--filter", "lnog*"], '"lnog*"'),
        (["--filter", "short", "--filter", "long"], '"long"'),
        (["--backend", "cpu", "--filter", "*@mine"], "--backend cpu"),
        (["--backend", "observed:here,observed:there"], "--backend observed:there"),
        (["--backend", "observed", "--filter", "short"], "--backend observed"),
    ],
)
def test_whatever_was_asked_for_and_judged_nothing_is_an_error(job, write_case, tmp_path, words, named):
    write_case([*CASES, OBSERVED], "cases.json")
    outcome = job.run("declines-long", *words, "--junit", "junit.xml")
    assert (outcome.status, outcome.report["failed"]) == (2, True)
    assert named in outcome.stderr
    assert named in ElementTree.parse(tmp_path / "junit.xml").find(".//error").get("message")
    shards = [job.run("declines-long", *words, "--shard", f"{n}/2").report for n in (1, 2)]
    merged = job.opjudge("merge", *(save(tmp_path, shard, f"{n}.json") for n, shard in enumerate(shards)))
    assert (merged.status, merged.stderr) == (2, outcome.stderr)


def test_each_operator_of_a_search_is_judged(job):
    outcome = job.opjudge("fuzz", "--backend", "cpu", "--op", "relu,tanh", "--count", "1", "--elements", "8")
    assert outcome.status == 2
    assert "no check was judged for --op" in outcome.stderr


def wrong_cases(names):
    return [
        OBSERVED | {"name": name, "observed": {f"l{n}": {"y": {"data": [2]}}}} for n, name in enumerate(names)
    ]


def test_many_globs_match_as_each_would_alone(job, write_case):
    draw = random.Random(0)
    names = sorted({"".join(draw.choices("abc*", [3, 3, 3, 1], k=draw.randint(1, 7))) for _ in range(400)})
    globs = ["".join(draw.choices("abc*", k=draw.randint(3, 7))) + "@*" for _ in range(200)]
    globs.sort(key=lambda glob: glob.count("*"))
    write_case(wrong_cases(names), "cases.json")
    job.list(*({"id": glob, "reason": glob} for glob in globs))
    patterns = {glob: re.compile(glob.replace("*", ".*")) for glob in globs}
    for result in job.run(backends=["observed"]).checks:
        first = next((glob for glob in globs if patterns[glob].fullmatch(result["id"])), None)
        assert result["findings"][0].get("known_reason") == first


@pytest.mark.once
def test_labels_and_wildcards_cost_linear_time(job, write_case):
    seconds = []
    for count in (2_000, 20_000):
        write_case(wrong_cases(f"c{n}" for n in range(count)), "cases.json")
        job.list(*({"id": f"*:l{n}" if n % 2 else f"c{n}@*"} for n in range(count)))
        before = sum(os.times()[2:4])
        assert job.run("", "--junit", "j.xml", "--html", "h.html", backends=["observed"]).status == 0
        seconds.append(sum(os.times()[2:4]) - before)
    assert seconds[1] < 25 * seconds[0]
