"""No command destroys a file, or leaves a report that is not its own."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from driver import BUILD
from regressing import CASES, RELU
from saved import check, report, save


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run cases.json --backend cpu --json cases.json",
        "run folder --backend cpu --junit ./folder/one.json",
        "run folder --backend cpu --html tensor0.npy",
        "run folder --backend cpu --json link",
        "run folder --backend cpu --json folder/known-failures.json",
        "run cases.json --backend ./mine.so/plain --json mine.so",
        "run cases.json --backend cpu --known known.json --json known.json",
        "run cases.json --backend cpu --json new --junit folder/../new",
        "run cases.json --backend cpu --define defined.json --json defined.json",
        "bench cases.json --backend cpu --json cases.json",
        "fuzz --backend ./mine.so --count 1 --json mine.so",
        "shrink folder --backend ./mine.so --out folder/one.json --force",
        "shrink cases.json --backend ./mine.so --out new --json ./new",
        "shrink cases.json --backend ./mine.so --out saved.json",
        "merge saved.json --html saved.json",
        "known saved.json --out saved.json",
        "known saved.json --out cases.json",
        "selftest cases.json --json cases.json",
    ],
)
def test_no_output_replaces_an_input_or_another_output(job, write_case, tmp_path, command):
    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "tensor0.npy", np.ones(4, np.float32))
    write_case({"op": "relu", "inputs": {"x": {"file": "../tensor0.npy"}}}, "folder/one.json")
    job.list({"id": "elsewhere"})
    shutil.copy(job.known, tmp_path / "folder" / "known-failures.json")
    shutil.copy(job.plugin, tmp_path / "mine.so")
    (tmp_path / "link").symlink_to("folder/one.json")
    save(tmp_path, report(check("a")))
    write_case({"operators": []}, "defined.json")
    before = snapshot(tmp_path)
    outcome = job.opjudge(*command.split(), env={"FLAWS": "one-wrong"})
    assert outcome.status == 2
    assert any(why in outcome.stderr for why in ["the input", "two reports", "--force", "cannot add to"]), (
        outcome
    )
    assert snapshot(tmp_path) == before


def test_a_dump_replaces_no_tensor_of_the_case(job, write_case, tmp_path):
    case = {"name": "c", "op": "relu", "inputs": {"x": {"data": [1, 2]}}}
    write_case(case, "cases.json")
    job.run("one-wrong", "--dump", "dump")
    (recorded,) = (tmp_path / "dump").glob("*/y.npy")
    write_case(case | {"inputs": {"x": {"file": str(recorded)}}}, "cases.json")
    before = recorded.read_bytes()
    assert job.run("one-wrong", "--dump", "dump").status == 2
    assert recorded.read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        "run absent.json",
        "run cases.json --backend ./absent.so",
        "run --jbos 2",
        "merge absent.json",
        "fuzz --op rleu",
    ],
)
def test_a_failed_run_leaves_no_earlier_report(job, tmp_path, command):
    reports = ["--json=r.json", "--junit", "r.xml", "--html", "r.html"]
    assert job.opjudge("run", "cases.json", "--backend", job.plugin, *reports).status == 0
    assert job.opjudge(*command.split(), *reports).status == 2
    assert not list(tmp_path.glob("r.*"))


def test_shrink_replaces_a_file_that_differs_only_when_told(job, tmp_path):
    def shrink(*words):
        words = ["shrink", "cases.json", "--backend", job.plugin, "--out", "small.json", *words]
        return job.opjudge(*words, env={"FLAWS": "one-wrong"}).status

    assert (shrink(), shrink()) == (0, 0)
    (tmp_path / "small.json").write_text("edited")
    assert (shrink(), (tmp_path / "small.json").read_text()) == (2, "edited")
    assert shrink("--force") == 0
    assert json.loads((tmp_path / "small.json").read_text())["op"] == "relu"


def test_fuzz_writes_beside_a_file_that_differs(opjudge, tmp_path):
    (tmp_path / "k.py").write_text(
        'import opjudge\nbackend = opjudge.Kernels(forward={"relu": abs}, dtypes=["f32"])'
    )
    words = ["--backend", "./k.py", "--count", "2", "--elements", "64", "--no-shrink", "--probes", "none"]
    first = tmp_path / opjudge.reported("fuzz", *words).checks[0]["file"]
    text = first.read_text()
    first.write_text("edited")
    again = opjudge.reported("fuzz", *words)
    assert (again.status, first.read_text()) == (1, "edited")
    assert (tmp_path / again.checks[0]["file"]).read_text() == text


@pytest.mark.parametrize(
    ("flaws", "fill", "message"), [("newer", 1, "library is 1 and 2"), ("", 2, "contents")]
)
@pytest.mark.parametrize("in_file", [False, True])
def test_merge_refuses_shards_of_other_contents_or_versions(
    job, write_case, tmp_path, flaws, fill, message, in_file
):
    for shard, (own_flaws, value) in enumerate([("", 1), (flaws, fill)], 1):
        np.save(tmp_path / "x.npy", np.full(2, value, np.float32))
        x = {"file": "x.npy"} if in_file else {"data": [value, value]}
        write_case([*CASES, {"name": "given", "op": "relu", "inputs": {"x": x}}], "cases.json")
        save(tmp_path, job.run(own_flaws, "--shard", f"{shard}/2").report, f"{shard}.json")
    outcome = job.opjudge("merge", "1.json", "2.json")
    assert outcome.status == 2
    assert message in outcome.stderr


@pytest.mark.parametrize("name", ["--x", "a@b/c", "a\x1b[2J\n'$(x)\u202e\\", "a[N=1],*"])
def test_a_printed_command_repeats_its_check(job, write_case, tmp_path, name):
    write_case(RELU | {"name": name, "matrix": {"N": [2]}}, "cases.json")
    printed = job.run("one-wrong").stdout
    assert not {"\x1b", "\u202e"} & set(printed)
    command = printed.partition("repeat: ")[2].partition("\n")[0]
    env = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}", "FLAWS": "one-wrong"}
    again = subprocess.run(["bash", "-c", command], cwd=tmp_path, env=env, capture_output=True, check=False)
    assert again.returncode == 1, again
