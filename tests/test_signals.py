"""Signals to the supervisor and to its workers, in the middle of a run."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from driver import ROOT

CASE = {"name": "r", "op": "relu", "inputs": {"x": {"shape": ["N"]}}, "matrix": {"N": list(range(2, 12))}}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def stalled(opjudge, write_case, build_plugin, tmp_path):
    """A run that waits in the kernel of r[N=7]: the supervisor, the worker's id and the report's path."""
    plugin = build_plugin(ROOT / "tests/plugins/faulty.c", "-DDEFECT=WAITS_ON_SEVEN")
    mark, report = tmp_path / "mark", tmp_path / "report.json"
    command = [opjudge.path, "run", write_case(CASE), "--backend", plugin, "--jobs", "1", "--json", report]
    with subprocess.Popen(
        command, env={**os.environ, "MARK": str(mark)}, stdout=subprocess.DEVNULL
    ) as supervisor:
        wait_for(lambda: mark.exists() and mark.read_text().endswith("\n"))
        yield supervisor, int(mark.read_text()), report
        supervisor.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_partial_report_and_nothing_else(stalled, number):
    supervisor, worker, path = stalled
    assert "/dev/shm" not in Path(f"/proc/{worker}/maps").read_text()
    for _ in range(20):  # as when both the process and its group are signalled
        supervisor.send_signal(number)
    assert supervisor.wait(30) == 128 + number
    report = json.loads(path.read_text())
    assert report["partial"]
    assert [check["verdict"] for check in report["checks"]] == ["pass"] * 5
    assert not is_alive(worker)


def cpu_seconds(pid):
    user = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11]
    return int(user) / os.sysconf("SC_CLK_TCK")


@pytest.mark.once
def test_an_interrupt_ends_a_long_reference(opjudge, write_case, tmp_path):
    inputs = {name: {"shape": [4096, 16]} for name in "qkv"}
    case = write_case({"op": "attention", "inputs": inputs, "grads": []})
    command = [opjudge.path, "run", case, "--backend", "cpu/default", "--json", tmp_path / "report.json"]
    command += ["--probes", "none"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as supervisor:
        wait_for(lambda: cpu_seconds(supervisor.pid) >= 0.3)
        supervisor.terminate()
        assert supervisor.wait(60) == 128 + signal.SIGTERM
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["partial"], report["checks"]) == (True, [])


def test_workers_die_with_the_supervisor(stalled):
    supervisor, worker, _ = stalled
    supervisor.kill()
    wait_for(lambda: not is_alive(worker))
    assert supervisor.wait() == -signal.SIGKILL


def test_a_killed_worker_costs_only_its_check(stalled):
    supervisor, worker, path = stalled
    os.kill(worker, signal.SIGKILL)
    assert supervisor.wait(60) == 1
    checks = json.loads(path.read_text())["checks"]
    assert [check["id"] for check in checks if check["verdict"] != "pass"] == ["r[N=7]@faulty"]
    assert len(checks) == 10
    assert checks[5]["findings"][0]["not_reproduced"]
