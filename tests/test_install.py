"""The installed product, and the source archive as another project's subproject."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from driver import BUILD, ROOT, Program

pytestmark = pytest.mark.once


def sh(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed for one prefix and then moved to another."""
    folder = tmp_path_factory.mktemp("installed")
    sh("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder / "staged")
    program = next((folder / "staged").rglob("bin/opjudge"))
    return program.parent.parent.rename(folder / "moved é")


@pytest.fixture
def installed(prefix, tmp_path):
    """Through a link, as from ~/bin."""
    (tmp_path / "link").symlink_to(prefix / "bin/opjudge")
    return Program(tmp_path / "link", tmp_path)


def test_every_part_is_installed_and_none_points_at_the_checkout(prefix):
    for path in [
        "include/opjudge/backend.h",
        "lib/libopjudge.so.1",
        "lib/opjudge/cpu/cpu.so",
        "share/bash-completion/completions/opjudge.bash",
        "share/man/man1/opjudge.1",
        "share/opjudge/case.schema.json",
        "share/opjudge/cases/known-failures.json",
        "share/opjudge/known/torch.json",
    ]:
        assert (prefix / path).stat().st_size > 0
    assert not list(prefix.rglob("__pycache__"))
    assert str(ROOT) not in sh("readelf", "-d", prefix / "bin/opjudge", *prefix.rglob("*.so"))


def test_it_runs_its_own_suite_from_any_folder(installed, prefix):
    outcome = installed.run("--backend", "cpu", "--filter", "relu/*", "--probes", "none")
    assert outcome.status == 0
    assert outcome.report["summary"]["pass"] > 0


def test_it_runs_python_kernels(installed):
    outcome = installed.run("--backend", ROOT / "examples/numpy_kernels.py", "--filter", "softmax/*")
    assert outcome.report["summary"]["pass"] > 0, outcome


def test_a_plugin_builds_with_pkg_config(installed, prefix, tmp_path):
    (tmp_path / "prefix").symlink_to(prefix)
    env = os.environ | {"PKG_CONFIG_PATH": str(tmp_path / "prefix/lib/pkgconfig")}
    flags = sh("pkg-config", "--cflags", "--libs", "opjudge", env=env).split()
    assert flags[0].startswith(f"-I{tmp_path}")
    sh("cc", "-shared", "-fPIC", ROOT / "examples/leaky_relu.c", *flags, "-o", tmp_path / "libmine.so")
    assert installed.run("--backend", "./libmine.so", "--filter", "leaky_relu/*").status == 0


def test_a_program_checks_its_kernel_through_the_library(installed, prefix, tmp_path):
    """With its lost sign, which only redrawn values show, the example's call is saved for `run`."""
    (tmp_path / "prefix").symlink_to(prefix)
    env = os.environ | {"PKG_CONFIG_PATH": str(tmp_path / "prefix/lib/pkgconfig")}
    flags = sh("pkg-config", "--cflags", "--libs", "libopjudge", env=env).split()
    flags += ["-fsanitize=address"] * ("libasan" in sh("readelf", "-d", prefix / "lib/libopjudge.so.1"))
    sh("cc", ROOT / "examples/library.c", *flags, "-o", tmp_path / "right")
    assert sh(tmp_path / "right").startswith("pass: first@mine")

    source = (ROOT / "examples/library.c").read_text().replace("-2, 3, -4", "2, 3, 4")
    source = source.replace("value < 0 ? 0 : value", "value").replace("{&x}, 1", '{&x}, 1, .save = "saved"')
    (tmp_path / "wrong.c").write_text(source)
    sh("cc", tmp_path / "wrong.c", *flags, "-o", tmp_path / "wrong")
    assert "saved: saved/first-1/case.json" in Program(tmp_path / "wrong", tmp_path)().stdout
    (tmp_path / "same.py").write_text(
        "import opjudge\nbackend = opjudge.Kernels(forward={'relu': lambda x: +x})"
    )
    assert installed.run("saved", "--backend", "same.py", "--probes", "none").check["verdict"] == "mismatch"


USER_PROJECT = """
project('user', 'c')
opjudge = subproject('opjudge', default_options: ['families=unary', 'cuda=disabled', 'simd=false'])
mine = shared_module('mine', 'leaky_relu.c', dependencies: dependency('opjudge'))
test('kernels', find_program('opjudge'), args: ['run', files('case.json'), '--backend', mine],
  depends: opjudge.get_variable('product'))
"""


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="an archive is made from a git checkout")
def test_the_source_archive_works_as_a_subproject(tmp_path):
    sh("meson", "dist", "-C", BUILD, "--no-tests", "--allow-dirty", "--formats", "gztar")
    with tarfile.open(max((BUILD / "meson-dist").glob("*.tar.gz"), key=os.path.getmtime)) as archive:
        archive.extractall(tmp_path / "subprojects", filter="data")
    next((tmp_path / "subprojects").iterdir()).rename(tmp_path / "subprojects/opjudge")
    shutil.copy(ROOT / "examples/leaky_relu.c", tmp_path)
    (tmp_path / "case.json").write_text(json.dumps({"op": "leaky_relu", "inputs": {"x": {"shape": [9]}}}))
    (tmp_path / "meson.build").write_text(USER_PROJECT)
    sh("meson", "setup", "build", "--buildtype=plain", cwd=tmp_path)
    assert sh("meson", "test", "-C", "build", "--list", cwd=tmp_path).splitlines()[-1] == "kernels"
    assert " pass, 0 imprecise" in sh("meson", "test", "-C", "build", "--verbose", cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_example_is_valid():
    sh("actionlint", ROOT / "examples/ci/github-actions.yml")
