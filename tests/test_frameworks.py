"""The suite through real frameworks. Every finding must be a fault that known/ lists."""

import venv

import pytest

from driver import ROOT

pytestmark = pytest.mark.once

RELU = {"op": "relu", "inputs": {"x": {"shape": [3]}}}


def on(backend, *values):
    framework, _, device = backend.partition(":")
    marks = [pytest.mark.framework(framework), *([] if device == "cpu" else [pytest.mark.gpu])]
    return pytest.param(backend, *values, marks=marks)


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
