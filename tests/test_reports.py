"""The console, JSON and JUnit writers, on made-up reports."""

import json
import os
import re
import resource
import stat
from xml.etree import ElementTree

import pytest

from saved import HOSTILE, check, finding, full_report, report, save

FORMATS = ["--json", "--junit", "--html"]


@pytest.mark.parametrize("text", ["text", HOSTILE], ids=["plain", "hostile"])
def test_a_report_reads_back_whole(opjudge, tmp_path, text):
    before = full_report(text)
    outcome = opjudge.reported("merge", save(tmp_path, before))
    summary = {"pass": 1, "imprecise": 0, "mismatch": 1, "fault": 1, "unsupported": 1}
    assert outcome.status == 1
    assert outcome.report == before | {"summary": summary, "failed": True}


def test_names_stay_text_on_the_console(opjudge, tmp_path):
    outcome = opjudge("merge", save(tmp_path, full_report(HOSTILE)))
    assert "\\x1b[2J\\x07\\u202e" in outcome.stdout
    assert not re.search("[\x00-\x08\x0b-\x1f\u202e]", outcome.stdout)
    assert not re.search("^é", outcome.stdout, re.MULTILINE), "a name's newline started a line"


def test_a_hundred_alike_do_not_drown_the_rest(opjudge, tmp_path):
    many = [
        check("many", *[finding(tensor="y")] * (dtype == "f16"), matrix=f"N={n},dtype={dtype},mode=a")
        for n in range(100)
        for dtype in ["f16", "f32"]
    ]
    rare = check(
        "rare", finding("fault", fault="crash", signal="SIGSEGV", stack="inner\nouter"), fault="crash"
    )
    out = opjudge("merge", save(tmp_path, report(*many, rare))).stdout
    assert "mismatch: relu on cpu, 100 checks of 1 case, all with dtype=f16\n" in out
    assert "and 99 more alike" in out
    assert out.index("at inner") < out.index("repeat: opjudge run --filter 'rare@cpu'") < out.index("many[")
    assert re.search(r"^relu +100 pass, 100 mismatch, 1 fault$", out, re.MULTILINE)
    assert len(out.splitlines()) < 30


def test_the_console_names_weak_checks_and_disagreements(opjudge, tmp_path):
    difference = {"other": "b", "tensor": "y", "count": 2, "largest": 0.5, "conclusion": "neither is wrong"}
    checks = [
        check("accident", weak="zeros would pass"),
        check("meant", weak="zeros would pass", weak_on_purpose=True),
        check("apart", differences=[difference]),
    ]
    outcome = opjudge("merge", save(tmp_path, report(*checks)))
    assert outcome.status == 0
    assert "accident@cpu\n    zeros would pass" in outcome.stdout
    assert "meant" not in outcome.stdout
    assert "y differs from b in 2 elements, by up to 0.5: neither is wrong" in outcome.stdout


def junit_of(opjudge, tmp_path, contents):
    opjudge("merge", save(tmp_path, contents), "--junit", "junit.xml")
    return ElementTree.parse(tmp_path / "junit.xml").getroot()


@pytest.mark.parametrize("strict", [False, True])
def test_junit_fails_exactly_what_fails_the_run(opjudge, tmp_path, strict):
    contents = report(
        check("right"),
        check("rough", finding("imprecise")),
        check("wrong", finding()),
        check("crashed", finding("fault", fault="crash"), fault="crash"),
        check("listed", finding(known_reason="why")),
        check("half-listed", finding("fault", fault="crash", known_reason="why"), finding(), fault="crash"),
        check("declined", verdict="unsupported", reason="no"),
        strict=strict,
        stale=[{"id": "gone@cpu", "reason": "r", "place": "k.json:1", "position": 0}],
    )
    root = junit_of(opjudge, tmp_path, contents)
    assert {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")} == {
        "right@cpu": [],
        "rough@cpu": ["failure"],
        "wrong@cpu": ["failure"],
        "crashed@cpu": ["error"],
        "listed@cpu": ["skipped"],
        "half-listed@cpu": ["failure"],
        "declined@cpu": ["skipped"],
        "gone@cpu": ["failure"] if strict else ["skipped"],
    }
    for suite in root:
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        for attribute, tag in counts.items():
            assert int(suite.get(attribute)) == len(list(suite.iter(tag)))


def test_names_stay_text_in_junit(opjudge, tmp_path):
    root = junit_of(opjudge, tmp_path, full_report(HOSTILE))
    assert root.find(".//img") is None
    assert '</script><img src=x onerror="document.title=1">]]>&amp; \\x1b[2J' in root.find(".//error").text


@pytest.mark.parametrize("option", FORMATS)
def test_a_write_that_fails_leaves_the_old_file(opjudge, tmp_path, option):
    source = save(tmp_path, full_report())
    (tmp_path / "old").write_text("old")
    outcome = opjudge(
        "merge", source, option, "old", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert (outcome.status, outcome.stderr) == (2, "opjudge: cannot write old: File too large\n")
    assert (tmp_path / "old").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old", "saved.json"]


@pytest.mark.parametrize(("path", "cause"), [("none/out", "No such file"), (".", "Is a directory")])
def test_an_unwritable_path_is_found_first(opjudge, tmp_path, path, cause):
    outcome = opjudge("merge", save(tmp_path, full_report()), "--html", path)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert f"cannot write {path}: {cause}" in outcome.stderr


def test_a_link_and_a_mode_are_kept(opjudge, tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    opjudge("merge", save(tmp_path, full_report()), "--json", "link")
    assert (tmp_path / "link").is_symlink()
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    assert json.loads((tmp_path / "real").read_text())["version"] == 1


def test_a_pipe_is_written_and_not_replaced(opjudge, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert opjudge("merge", save(tmp_path, report(check("a"))), "--json", "pipe").status == 0
        assert json.load(pipe)["summary"]["pass"] == 1
    assert (tmp_path / "pipe").is_fifo()


def test_two_reports_cannot_share_a_file(opjudge, tmp_path):
    outcome = opjudge("merge", save(tmp_path, full_report()), "--json", "out", "--html", "out")
    assert (outcome.status, "named for two reports" in outcome.stderr) == (2, True)
