"""The wheel, in a virtual environment that has nothing else."""

import json
import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from driver import BUILD, ROOT, Program
from test_install import sh

pytestmark = [pytest.mark.once, pytest.mark.framework("mesonpy")]

# With these alike, and a build folder beside the other, ccache has every object already.
SHARED_OPTIONS = {"simd", "optimization", "debug", "werror", "c_args", "buildtype"}


def setup_arguments():
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    values = {
        o["name"]: o["value"] for o in options if o["name"] in SHARED_OPTIONS and o["machine"] != "build"
    }
    spelled = {name: " ".join(v) if isinstance(v, list) else v for name, v in values.items()}
    return [f"-Csetup-args=-D{name}={value}" for name, value in (spelled | {"cuda": "disabled"}).items()]


def test_pip_gives_the_package_and_the_command(tmp_path):
    pip, folder = [sys.executable, "-m", "pip", "--disable-pip-version-check"], ROOT / "build-wheel"
    tools = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    build = ["--no-deps", "--no-build-isolation", f"-Cbuild-dir={folder}", *setup_arguments()]
    sh(*pip, "wheel", *build, "--wheel-dir", tmp_path, ROOT, env=tools)
    shutil.rmtree(folder)
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    sh(
        *pip,
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        *tmp_path.glob("*.whl"),
    )

    find = "from opjudge.installation import library; assert library().exists(); print(library())"
    assert sh(python, "-I", "-c", find).startswith(str(tmp_path / "env"))
    assert list((tmp_path / "env").glob("lib/*/site-packages/opjudge/py.typed"))
    command = Program(tmp_path / "env/bin/opjudge", tmp_path)
    for backend, cases in {"cpu": "relu/*", ROOT / "examples/numpy_kernels.py": "softmax/*"}.items():
        outcome = command.run("--backend", backend, "--filter", cases, "--probes", "none")
        assert outcome.report["summary"]["pass"] > 0, outcome
