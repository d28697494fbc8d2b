"""The direction of the layers, and what a released plug-in relies on."""

import subprocess
import sys

import pytest

from driver import ROOT


@pytest.mark.once
def test_an_include_against_the_layers_is_named(tmp_path):
    files = {
        "base/a.h": "#include <stdio.h>\n",
        "ops/op.h": '#include "base/a.h"\n#include "../reference/ball.h"\n',
        "reference/ball.h": '#include "ops/op.h"\n',
        "cpu/add.c": '#include "reference/ball.h"\n',
        "harness/cli/cli.h": '#include "harness/case/case.h"\n',
        "harness/case/case.h": '#include "harness/cli/cli.h"\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, ROOT / "scripts/layers.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "cpu/add.c:1: cpu may not include reference/ball.h",
        "harness/case/case.h:1: harness/case may not include harness/cli/cli.h",
        "ops/op.h:2: ops may not include reference/ball.h",
    ]


def test_a_plugin_built_against_the_released_headers_runs_unchanged(opjudge, write_case, tmp_path):
    """tests/released has the headers and the example of version 0.1.0, and never changes."""
    released = ROOT / "tests/released"
    command = ["cc", "-shared", "-fPIC", f"-I{released}", released / "leaky_relu.c", "-o", "old.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    inputs = {"x": {"shape": [3, 7]}}
    case = {"name": "leaky", "op": "leaky_relu", "attrs": {"negative_slope": 0.3}, "inputs": inputs}
    outcome = opjudge.run(write_case(case | {"matrix": {"dtype": ["f32", "f16"]}}), "--backend", "./old.so")
    taken, declined = outcome.checks
    assert (outcome.status, taken["verdict"], declined["verdict"]) == (0, "pass", "unsupported")
    assert taken["elements"] == 2 * 21, "the result and the gradient"
    assert {"grads", "align", "repeat"} <= set(taken["probes"])
