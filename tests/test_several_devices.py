"""A backend with its own device hooks, and more than one device."""

import os
import shutil

import pytest

from driver import BUILD, ROOT, Program

PLUGIN = ROOT / "tests/plugins/two_devices.c"


@pytest.fixture
def run_sizes(opjudge, write_case, build_plugin, tmp_path):
    def run(sizes):
        case = {"name": "r", "op": "relu", "inputs": {"x": {"shape": ["N"]}}, "matrix": {"N": list(sizes)}}
        plugin = build_plugin(PLUGIN)
        calls = tmp_path / "calls"
        outcome = opjudge.run(write_case(case), "--backend", plugin, "--jobs", 4, env={"CALLS": str(calls)})
        return outcome, set(calls.read_text().split())

    return run


def test_the_checks_are_spread_over_all_devices(run_sizes):
    outcome, devices = run_sizes(range(20, 520))
    assert (outcome.status, outcome.report["summary"]["pass"]) == (0, 500)
    assert devices == {"0", "1"}
    assert "device_errors" in outcome.checks[0]["guards"]


def test_a_lost_device_costs_only_the_check_that_lost_it(run_sizes):
    outcome, _ = run_sizes(range(2, 100))
    (failed,) = (check for check in outcome.checks if check["verdict"] != "pass")
    assert (failed["id"], failed["fault"]) == ("r[N=13]@two_devices", "device_error")
    assert failed["findings"][0]["message"] == "the device is lost"


def test_hooks_that_a_device_lacks_are_skipped(run_sizes):
    outcome, _ = run_sizes([5])
    assert "stream" not in outcome.check["probes"]
    assert outcome.check["verdict"] == "pass"


@pytest.mark.parametrize(("devices", "status"), [(0, 0), (-1, 2)])
def test_a_device_that_cannot_be_opened_is_not_passed_over(
    write_case, build_plugin, tmp_path, devices, status
):
    """Without --backend, in a build folder whose modules are `cpu` and this plug-in."""
    for folder, module in {
        "cpu": BUILD / "cpu/cpu.so",
        "other": build_plugin(PLUGIN, f"-DDEVICES={devices}"),
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{folder}.so").symlink_to(module)
    (tmp_path / "opjudge-uninstalled.txt").write_text(os.path.relpath(ROOT, tmp_path))
    program = Program(shutil.copy(BUILD / "opjudge", tmp_path), tmp_path)
    outcome = program("run", write_case({"op": "relu", "inputs": {"x": {"shape": [3]}}}))
    assert outcome.status == status, outcome
    assert "other" in outcome.stdout + outcome.stderr
