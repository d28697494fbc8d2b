"""Small ONNX models, from text. A weight is declared as `NAME=dtype[shape]` and gets random values."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest

DTYPES = {"float": "f4", "float16": "f2", "double": "f8"}


def needs_old_faults():
    """Real faults show that a finding gets through. Later versions have mended these."""
    if not import_module("onnxruntime").__version__.startswith("1.24."):
        pytest.skip("needs the faults of ONNX Runtime 1.24")


def model(text, opset=20, **arrays):
    """`text` is a graph without its name. A weight whose name ends in `_var` is positive."""
    random = np.random.default_rng(1)
    for name, dtype, sizes in re.findall(r"(\w+)=(\w+)\[(.*?)\];", text):
        shape = [int(size) for size in sizes.split(",")]
        scale = np.prod(shape[1:] if len(shape) > 2 else shape[:-1]) ** -0.5
        values = random.uniform(0.1, 2, shape) if name.endswith("_var") else random.normal(0, scale, shape)
        arrays.setdefault(name, values.astype(DTYPES[dtype]))
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    parsed = onnx.parser.parse_model(header + "net " + re.sub(r"\w+=\w+\[.*?\];", "", text))
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays.items())
    return parsed


def save(folder, models):
    folder.mkdir(exist_ok=True)
    for name, parsed in models.items():
        onnx.save(parsed, folder / f"{name}.onnx")
    return folder


def single_nodes():
    _, *paragraphs = (Path(__file__).parent / "data" / "onnx_nodes.txt").read_text().split("\n\n")
    parts = (paragraph.split(maxsplit=2) for paragraph in paragraphs)
    return {name: model(text, int(opset)) for name, opset, text in parts}


def transformer(t):
    """As exporters write one: with open sizes, and attention and GELU spelt out."""
    return model(f"""
        (int64[batch, length] ids, int64[batch, length] mask) => ({t}[batch, length, 16] y)
        <int64[2] lead = {{1, 2}}, int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[2] heads = {{2, 8}}> {{
            table={t}[50,16]; wq={t}[16,16]; wk={t}[16,16]; up={t}[16,32]; lift={t}[32]; down={t}[32,16];
            gain={t}[16]; shift={t}[16];
            x = Gather (table, ids)
            sizes = Shape (x)
            outer = Slice (sizes, zero, two)
            split = Concat <axis = 0> (outer, heads)
            q0 = MatMul (x, wq)
            q1 = Reshape (q0, split)
            q = Transpose <perm = [0, 2, 1, 3]> (q1)
            k0 = MatMul (x, wk)
            k1 = Reshape (k0, split)
            k = Transpose <perm = [0, 2, 3, 1]> (k1)
            raw = MatMul (q, k)
            numbers = Constant <value_floats = [2.828427, 1.4142135, 1.0, 0.5, -10000.0]> ()
            typed = CastLike (numbers, x)
            root8, root2, one, half, hidden = Split <num_outputs = 5> (typed)
            scaled = Div (raw, root8)
            seen0 = Unsqueeze (mask, lead)
            seen = CastLike (seen0, x)
            unseen = Sub (one, seen)
            penalty = Mul (unseen, hidden)
            scores = Add (scaled, penalty)
            p = Softmax (scores)
            mixed0 = MatMul (p, q)
            mixed1 = Transpose <perm = [0, 2, 1, 3]> (mixed0)
            mixed = Reshape (mixed1, sizes)
            total = Add (mixed, x)
            normed = LayerNormalization (total, gain, shift)
            wide = MatMul (normed, up)
            lifted = Add (wide, lift)
            g0 = Div (lifted, root2)
            g1 = Erf (g0)
            g2 = Add (g1, one)
            g3 = Mul (lifted, g2)
            g = Mul (g3, half)
            y = MatMul (g, down)
        }}""")


def residual_network(t):
    """With a dead channel, whose folded weights are subnormal in f16."""
    gain, shift = (np.array([tiny, *np.linspace(0.3, 2, 15)], DTYPES[t]) for tiny in (2e-6, -3e-7))
    text = f"""
        ({t}[batch, 3, 12, 12] x) => ({t}[batch, 5] y) {{
            w={t}[16,3,3,3]; u={t}[16,16,3,3]; mean={t}[16]; its_var={t}[16]; fc={t}[5,16]; fc_bias={t}[5];
            c = Conv <pads = [1, 1, 1, 1]> (x, w)
            n = BatchNormalization (c, gain, shift, mean, its_var)
            r = Relu (n)
            p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (r)
            d = Conv <pads = [1, 1, 1, 1]> (p, u)
            m = BatchNormalization (d, gain, shift, mean, its_var)
            total = Add (m, p)
            s = Relu (total)
            pooled = GlobalAveragePool (s)
            flat = Flatten (pooled)
            y = Gemm <transB = 1> (flat, fc, fc_bias)
        }}"""
    return model(text, 17, gain=gain, shift=shift)
