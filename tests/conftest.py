"""Fixtures and markers. OPJUDGE_BUILD names the build folder; the default is build/."""

import ctypes
import functools
import importlib.util
import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from driver import BUILD, ROOT, Program

pytest_plugins = ["regressing"]

os.environ.setdefault("OPJUDGE_PYTHON", sys.executable)


@functools.cache
def has_gpu():
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_runtest_setup(item):
    on_gpu = item.get_closest_marker("gpu")
    if on_gpu and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    for marker in item.iter_markers("framework"):
        for module in marker.args:
            if importlib.util.find_spec(module) is None:
                pytest.skip(f"needs the Python package {module}")
            if on_gpu and module == "torch" and not importlib.import_module(module).cuda.is_available():
                pytest.skip("needs a CUDA build of PyTorch")


@pytest.fixture
def opjudge(tmp_path):
    """The built program, run in the test's own folder."""
    if not (BUILD / "opjudge").exists():
        pytest.exit(f"{BUILD / 'opjudge'} is not built; run scripts/test, or set OPJUDGE_BUILD", returncode=2)
    return Program(BUILD / "opjudge", tmp_path)


@pytest.fixture
def avx2_kernels(monkeypatch):
    """A framework has other kernels, with other faults, for each instruction set. This picks one."""
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    monkeypatch.setenv("MKL_ENABLE_INSTRUCTIONS", "AVX2")


def as_array(value):
    """NumPy has no bf16, so such a tensor travels as float32, which holds it exactly."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    return np.asarray(value)


@pytest.fixture
def write_case(tmp_path):
    """Writes a case or a list of them, and returns the file's path.

    A NumPy array or PyTorch tensor goes to a .npy file. It stands for a whole tensor, `"x": array`,
    or for the file beside other keys, `"x": {"file": array, "layout": "transposed"}`.
    """
    numbers = itertools.count()

    def plain(value, key=None):
        if isinstance(value, dict):
            return {name: plain(member, name) for name, member in value.items()}
        if isinstance(value, list | tuple):
            return [plain(member) for member in value]
        if isinstance(value, np.generic):
            return value.item()
        if not hasattr(value, "shape"):
            return value
        name = f"tensor{next(numbers)}.npy"
        np.save(tmp_path / name, as_array(value))
        return name if key == "file" else {"file": name}

    def write(case, name=None):
        path = tmp_path / (name or f"case{next(numbers)}.json")
        path.write_text(json.dumps(plain(case)), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def build_plugin(tmp_path_factory):
    """Compiles a C plug-in from a path or from its text, once for each set of flags, and returns the .so."""

    @functools.cache
    def build(source, *flags):
        folder = tmp_path_factory.mktemp("plugin")
        if isinstance(source, str):
            (folder / "plugin.c").write_text(source, encoding="utf-8")
            source = folder / "plugin.c"
        library = folder / f"lib{source.stem}.so"
        compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-g", f"-I{ROOT / 'include'}"]
        subprocess.run([*compiler, source, "-o", library, *flags, "-lm"], check=True)
        return library

    return build
