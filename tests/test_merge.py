"""Shards, and putting them together."""

import pytest

from saved import check, finding, report, save


def shard(number, **more):
    return report(check(f"case{number}"), shard=number, shard_count=3) | more


def merge(opjudge, tmp_path, *parts):
    return opjudge.reported(
        "merge", *[save(tmp_path, part, f"{i}.json").name for i, part in enumerate(parts)]
    )


LOST_GPU = [{"name": "cpu", "versions": {}, "not_run": "no device"}]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (None, "shard 3/3 is missing"),
        (shard(2), "shard 2/3 is repeated: 1.json and 2.json"),
        (shard(3, shard_count=4), "differ in their number of shards"),
        (shard(3, seed=1), "differ in their --seed"),
        (shard(3, probes=["align"]), "differ in their --probes"),
        (shard(3, strict=True), "differ in their --strict"),
        (shard(3, filter="*"), "differ in their --filter"),
        (shard(3, fingerprint=8), "differ in their cases"),
        (shard(3, partial=True), "2.json is of a run that was interrupted"),
        (shard(3, backends=LOST_GPU), "0.json ran on cpu, and 2.json did not: no device"),
        (shard(3, checks=[check("case1")]), "case1@cpu is in two shards"),
        (shard(3, checks=[check("a", verdict="mismatch")]), "does not follow from its findings"),
        (shard(4), "shard 4 of 3"),
        (report(check("a")), "2.json is a whole run"),
        ({"version": 1, "cases": []}, "expected a report written by --json"),
        (shard(3, version=2), "2.json:1:2: "),
    ],
)
def test_merge_refuses(opjudge, tmp_path, last, message):
    outcome = merge(opjudge, tmp_path, shard(1), shard(2), *filter(None, [last]))
    assert (outcome.status, outcome.report) == (2, None)
    assert message in outcome.stderr


def test_merge_exits_as_the_whole_run_would(opjudge, tmp_path):
    assert merge(opjudge, tmp_path, shard(3), shard(1), shard(2, checks=[])).status == 0
    assert merge(opjudge, tmp_path, shard(3), shard(1), shard(2, checks=[check("a", finding())])).status == 1
    assert merge(opjudge, tmp_path, *[shard(n, checks=[]) for n in [1, 2, 3]]).status == 2


def test_a_named_backend_that_declined_in_every_shard_is_an_error(opjudge, tmp_path):
    backends = [{"name": name, "versions": {}, "named": True} for name in ["cpu", "idle"]]
    declined = [check("a", backend="idle", verdict="unsupported", reason="no")]
    parts = [shard(1, backends=backends, checks=declined), *[shard(n, backends=backends) for n in [2, 3]]]
    outcome = merge(opjudge, tmp_path, *parts)
    assert (outcome.status, outcome.stderr) == (2, "opjudge: backend idle declined every check\n")


def test_shards_may_run_on_different_cards(opjudge, tmp_path):
    parts = [shard(n, backends=[{"name": "cpu", "versions": {"gpu": gpu}}]) for n, gpu in enumerate("aba", 1)]
    assert merge(opjudge, tmp_path, *parts).report["backends"][0]["versions"] == {"gpu": "a | b"}


def test_each_machine_stays_in_the_environment(opjudge, tmp_path):
    parts = [shard(n, environment={"host": host, "os": "x"}) for n, host in [(1, "a"), (2, "b"), (3, "a")]]
    assert merge(opjudge, tmp_path, *parts).report["environment"] == {"host": "a | b", "os": "x"}
