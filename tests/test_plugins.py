"""C and CUDA plug-ins: the examples, and the ways in which a module can fail to load."""

import shutil
import subprocess

import pytest

from driver import ROOT

EXAMPLE = ROOT / "examples" / "leaky_relu.c"
CASE = {
    "name": "case",
    "op": "leaky_relu",
    "attrs": {"negative_slope": 0.2},
    "inputs": {"x": {"shape": [3, 701]}},
    "matrix": {"dtype": ["f32", "f64"], "x.layout": ["contiguous", "transposed"]},
}


def edited_example(old, new):
    text = EXAMPLE.read_text()
    assert old in text
    return text.replace(old, new)


def assert_passes_only_contiguous_f32(outcome, name):
    assert outcome.status == 0, outcome
    assert outcome.verdicts == {
        f"case[dtype=f32,x.layout=contiguous]@{name}": "pass",
        f"case[dtype=f32,x.layout=transposed]@{name}": "unsupported",
        f"case[dtype=f64,x.layout=contiguous]@{name}": "unsupported",
        f"case[dtype=f64,x.layout=transposed]@{name}": "unsupported",
    }


def test_the_c_example_passes_under_its_own_name(opjudge, write_case, build_plugin):
    outcome = opjudge.run(write_case(CASE), "--backend", build_plugin(EXAMPLE, "-O2"))
    assert_passes_only_contiguous_f32(outcome, "example-c")


def test_the_c_example_fails_once_its_gradient_is_wrong(opjudge, write_case, build_plugin):
    plugin = build_plugin(edited_example("x[i] > 0", "source[i] > 0"))
    outcome = opjudge.run(write_case(CASE), "--backend", plugin)
    assert outcome.status == 1, outcome
    assert {finding["tensor"] for finding in outcome.findings} == {"grad.x"}


@pytest.fixture(scope="module")
def cuda_example(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    library = tmp_path_factory.mktemp("cuda") / "libleaky_relu.so"
    compiler = ["nvcc", "-shared", "-Xcompiler", "-fPIC", f"-I{ROOT / 'include'}"]
    subprocess.run([*compiler, EXAMPLE.with_suffix(".cu"), "-o", library], check=True)
    return library


@pytest.mark.once
def test_the_cuda_example_exports_its_table_and_its_launch_errors(cuda_example):
    symbols = subprocess.run(["nm", "-D", cuda_example], capture_output=True, text=True, check=True).stdout
    assert {"opjudge_backend", "opjudge_launch_error"} <= set(symbols.split())


@pytest.mark.gpu
def test_the_cuda_example_passes(opjudge, write_case, cuda_example):
    outcome = opjudge.run(write_case(CASE), "--backend", cuda_example)
    assert_passes_only_contiguous_f32(outcome, "example-cuda")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= OJ_ABI_VERSION", "= 99", "ABI version 99, and this opjudge takes version 1"),
        ("*opjudge_backend(void)", "*my_backend(void)", "does not export opjudge_backend"),
        (".forward = forward,", "", "no `forward`"),
        ("return &backend;", "extern const oj_backend *absent(void); return absent();", "symbol: absent"),
    ],
)
def test_a_module_that_cannot_load_is_a_clear_error(opjudge, write_case, build_plugin, old, new, message):
    outcome = opjudge.run(write_case(CASE), "--backend", build_plugin(edited_example(old, new)))
    assert outcome.status == 2, outcome
    assert message in outcome.stderr
