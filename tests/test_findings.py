"""docs/findings/: each case is right on `cpu`, and wrong on its backend, as its script shows alone."""

import json
import re
import runpy
import subprocess
import sys

import pytest

from driver import ROOT

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("avx2_kernels")]

FINDINGS = ROOT / "docs" / "findings"
FRAMEWORKS = [
    *(pytest.param(f, "cpu", marks=pytest.mark.framework(f)) for f in ("torch", "paddle", "onnxruntime")),
    pytest.param("torch", "cuda", marks=[pytest.mark.framework("torch"), pytest.mark.gpu]),
]

# Imports the framework once, and prints how each script ends in a process of its own.
RUN_SCRIPTS = """
import importlib, os, runpy, signal, sys

importlib.import_module(sys.argv[1])
for script in sys.argv[2:]:
    if os.fork() == 0:
        for number in signal.SIGABRT, signal.SIGSEGV:  # Paddle's own handler can hang in a damaged heap
            signal.signal(number, signal.SIG_DFL)
        try:
            runpy.run_path(script)
        except Exception as error:
            print("ending:", type(error).__name__, flush=True)
        else:
            print("ending: passes", flush=True)
        os._exit(0)
    if os.wait()[1]:
        print("ending: dies", flush=True)
"""


def test_the_page_links_each_case_and_each_script():
    page = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    files = [path for pattern in ("case.json", "repro.*") for path in FINDINGS.rglob(pattern)]
    assert len(files) >= 24
    assert [path for path in files if f"({path.relative_to(FINDINGS.parent)})" not in page] == []


def test_every_case_passes_on_cpu(opjudge):
    assert set(opjudge.run(FINDINGS, "--backend", "cpu").verdicts.values()) == {"pass"}


@pytest.mark.parametrize(("framework", "device"), FRAMEWORKS)
def test_each_case_and_each_script_shows_its_fault(opjudge, framework, device):
    folders = sorted((FINDINGS / f"{framework}-{device}").iterdir())
    outcome = opjudge.run(*folders, "--backend", f"{framework}:{device}", "--probes", "none")
    command = [
        sys.executable,
        "-I",
        "-c",
        RUN_SCRIPTS,
        framework,
        *(folder / "repro.py" for folder in folders),
    ]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    endings = re.findall(r"ending: (\w+)", printed)
    checks = {check["case"]: check for check in outcome.checks}
    for folder, ending in zip(folders, endings, strict=True):
        check = checks[json.loads((folder / "case.json").read_text(encoding="utf-8"))["name"]]
        assert check["verdict"] in ("mismatch", "fault"), folder
        if check["verdict"] == "mismatch":
            assert ending == "AssertionError", folder
        elif check["fault"] == "crash":
            assert ending == "dies", folder
        else:
            assert ending not in ("passes", "NameError", "SyntaxError", "ModuleNotFoundError"), folder


@pytest.mark.gpu
@pytest.mark.parametrize("name", sorted(path.parent.name for path in FINDINGS.glob("cudnn/*/repro.cu")))
def test_each_case_and_each_program_shows_its_fault_in_cudnn(opjudge, tmp_path, name):
    folder, program = FINDINGS / "cudnn" / name, tmp_path / "repro"
    subprocess.run(["nvcc", folder / "repro.cu", "-lcudnn", "-o", program], check=True)
    needs_checker = "compute-sanitizer" in (folder / "repro.cu").read_text(encoding="utf-8")
    checker = ["compute-sanitizer", "--error-exitcode", "1"] if needs_checker else []
    assert subprocess.run([*checker, program], check=False).returncode == 1
    backend = re.search(r"cudnn/\w+", (folder / "case.json").read_text(encoding="utf-8"))
    assert opjudge.run(folder, "--backend", backend[0] if backend else "cudnn").status == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    "folder",
    [
        pytest.param("liger", marks=pytest.mark.framework("liger_kernel")),
        pytest.param("torch-modules", marks=pytest.mark.framework("torch")),
    ],
)
def test_each_script_without_a_case_shows_its_fault(folder):
    scripts = sorted(FINDINGS.glob(f"{folder}/*/repro.py"))
    assert scripts
    for script in scripts:
        with pytest.raises(AssertionError, match="not close"):
            runpy.run_path(str(script))
