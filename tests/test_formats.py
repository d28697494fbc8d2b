"""Narrow and packed dtypes in cases, files and backends."""

import json
import struct

import numpy as np
import pytest

from driver import ROOT

FP8 = {"e4m3fn": "float8_e4m3fn", "e5m2": "float8_e5m2", "e8m0": "float8_e8m0fnu"}


def observed_cast(x, to, y, name="cast"):
    return {"name": name, "op": "cast", "attrs": {"to": to}, "inputs": {"x": x}, "observed": {"it": {"y": y}}}


def codes_and_boundaries(values):
    """Each value, each midpoint, and the f32 numbers beside them. One more step leads beyond the range."""
    values = np.unique(values[np.isfinite(values)]).astype("f8")
    values = np.append(values, min(2 * values[-1] - values[-2], 2.0**128 - 2.0**104))
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype("f4")
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points[points < 3e38], np.inf)])
    return np.concatenate([points, -points]) if values[0] < 0 else points


@pytest.mark.framework("torch")
def test_casts_agree_with_pytorch_on_every_code_and_boundary(opjudge, write_case):
    import torch

    cases = []
    for name, theirs in FP8.items():
        dtype, codes = getattr(torch, theirs), torch.arange(256, dtype=torch.uint8)
        values = codes.view(dtype).float()
        x = torch.from_numpy(codes_and_boundaries(values.numpy()))
        cases += [
            observed_cast(x, name, x.to(dtype).float(), f"to-{name}"),
            observed_cast({"file": values, "dtype": name}, "f32", values, f"from-{name}"),
            {"name": f"bits-{name}", "op": "bitcast", "attrs": {"to": name}, "inputs": {"x": codes}}
            | {"observed": {"it": {"y": values}}},
        ]
    outcome = opjudge.run(
        write_case(cases), "--backend", "observed,cpu/default", "--probes", "none", "--strict"
    )
    assert list(outcome.verdicts.values()) == ["pass"] * 18, outcome
    # Each element has one right answer, but between e8m0's two least values.
    assert {c["case"] for c in outcome.checks if c.get("at_jumps") or c.get("unspecified")} == {"to-e8m0"}


@pytest.mark.framework("ml_dtypes")
def test_fp4_agrees_with_ml_dtypes_on_every_code_and_boundary(opjudge, write_case):
    from ml_dtypes import float4_e2m1fn

    x = codes_and_boundaries(np.arange(16, dtype="u1").view(float4_e2m1fn).astype("f4"))
    low, high = x.astype(float4_e2m1fn).view("u1").reshape(-1, 2).T
    cases = [
        observed_cast(x, "e2m1x2", y, name)
        for name, y in [("right", low | high << 4), ("swapped", high | low << 4)]
    ]
    outcome = opjudge.run(write_case(cases), "--backend", "observed,cpu/default", "--probes", "none")
    assert list(outcome.verdicts.values()) == ["pass", "pass", "pass", "mismatch"], outcome


@pytest.mark.framework("ml_dtypes")
def test_npy_files_of_ml_dtypes(opjudge, write_case):
    import ml_dtypes

    values = np.float32([0.25, 2, 64])
    files = {name: values.astype(getattr(ml_dtypes, theirs)) for name, theirs in FP8.items()}
    cases = [observed_cast({"file": x, "dtype": name}, "f32", values, name) for name, x in files.items()]
    cases += [observed_cast(values, name, y, f"to-{name}") for name, y in files.items()]
    assert list(opjudge.run(write_case(cases), "--backend", "observed").verdicts.values()) == ["pass"] * 6
    unnamed = opjudge("validate", write_case(observed_cast(files["e4m3fn"], "f32", values)))
    assert unnamed.status == 2
    assert "does not say which" in unnamed.stderr


def test_safetensors_files(opjudge, write_case, tmp_path):
    tensors = {
        "F8_E4M3": (b"\x38\xfe", [1, -448]),
        "F8_E5M2": (b"\x3c\xfb", [1, -57344]),
        "F8_E8M0": (b"\x7f\x82", [1, 8]),
        "F4": (b"\xf1", [0.5, -6]),
    }
    header, data = {}, b""
    for kind, (codes, _) in tensors.items():
        header[kind] = {"dtype": kind, "shape": [2], "data_offsets": [len(data), len(data + codes)]}
        data += codes
    text = json.dumps(header).encode()
    (tmp_path / "t.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    cases = [
        observed_cast({"file": "t.safetensors", "key": kind}, "f32", {"data": values}, kind)
        for kind, (_, values) in tensors.items()
    ]
    assert list(opjudge.run(write_case(cases), "--backend", "observed").verdicts.values()) == ["pass"] * 4


@pytest.mark.once
@pytest.mark.framework("torch")
def test_pt_files(opjudge, write_case, tmp_path):
    import torch

    a, b = (torch.randn(rows, 32).to(torch.float8_e4m3fn) for rows in (3, 5))
    scale, whole = torch.full((3, 1), 4.0).to(torch.float8_e8m0fnu), torch.randint(-128, 128, (4, 8)).char()
    saved = {"a": a, "b": b, "scale_a": scale, "y": 4 * a.float() @ b.float().T}
    torch.save(saved | {"whole": whole, "sums": whole.int() @ whole.int().T}, tmp_path / "t.pt")

    def case(op, y, **inputs):
        tensors = {name: {"file": "t.pt", "key": key} for name, key in (inputs | {"y": y}).items()}
        return {"name": op, "op": op, "observed": {"it": {"y": tensors.pop("y")}}, "inputs": tensors}

    cases = [
        case("scaled_matmul", "y", a="a", b="b", scale_a="scale_a"),
        case("int_matmul", "sums", a="whole", b="whole"),
    ]
    assert list(opjudge.run(write_case(cases), "--backend", "observed").verdicts.values()) == ["pass"] * 2


INT4_LINEAR = """
import numpy as np
import opjudge

def int4_linear(x, weight, scale, zero_point, bias):
    halves = [weight & 15, weight >> 4]
    codes = np.stack(halves[::{order}], -1).reshape(*scale.shape, -1).astype("f4")
    values = (codes - zero_point[..., None]) * scale[..., None]
    return (x @ values.reshape(len(weight), -1).T + (0 if bias is None else bias)).astype(x.dtype)

backend = opjudge.Kernels(forward={{"int4_linear": int4_linear}}, dtypes={dtypes})
"""


@pytest.mark.parametrize(
    ("order", "dtypes", "verdict", "said"),
    [
        (1, None, "unsupported", "takes u4x2 only if it names it"),
        (1, ["f32", "u4x2"], "pass", "1 pass"),
        (-1, ["f32", "u4x2"], "mismatch", "`weight` with the halves of each byte swapped"),
    ],
)
def test_a_backend_gets_the_dtypes_that_it_names(opjudge, tmp_path, order, dtypes, verdict, said):
    (tmp_path / "mine.py").write_text(INT4_LINEAR.format(order=order, dtypes=dtypes))
    cases = ROOT / "cases/quantized_layers.json"
    outcome = opjudge.run(cases, "--backend", "./mine.py", "--filter", "int4_linear/groups[dtype=f32,G=3]")
    assert outcome.check["verdict"] == verdict, outcome
    assert said in outcome.stdout + json.dumps(outcome.check)


def test_operands_of_two_narrow_dtypes_are_promoted_to_f32(opjudge, write_case):
    steps = [{"op": "add", "in": {"a": "a", "b": "b"}, "out": "y"}]
    case = {
        "operators": [{"name": "mixed", "inputs": {"a": [2], "b": [2]}, "steps": steps, "results": ["y"]}],
        "op": "mixed",
        "inputs": {"a": {"data": [0.5, 448], "dtype": "e4m3fn"}, "b": {"data": [0.25, 1], "dtype": "e5m2"}},
        "observed": {"it": {"y": {"data": [0.75, 449], "dtype": "f32"}}},
    }
    assert (
        list(opjudge.run(write_case(case), "--backend", "observed,cpu/default").verdicts.values())
        == ["pass"] * 2
    )


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"op": "arange", "attrs": {"end": 200, "dtype": "e5m2"}}, "not narrow or packed"),
        ({"op": "tril", "inputs": {"x": {"shape": [3, 3], "dtype": "e8m0"}}}, "may be 0"),
    ],
)
def test_values_that_a_format_lacks_are_not_asked_for(opjudge, write_case, case, said):
    outcome = opjudge("validate", write_case(case))
    assert outcome.status == 2
    assert said in outcome.stderr


def test_a_search_that_passes_over_invalid_draws_ends_with_its_findings(opjudge):
    words = ["--backend", "planted_narrow", "--count", 150, "--elements", 100]
    outcome = opjudge("fuzz", "--op", "quantize", *words)
    assert (outcome.status, outcome.stderr) == (1, ""), outcome


@pytest.mark.gpu
def test_cublaslt_passes_with_either_accumulation(opjudge):
    outcome = opjudge.run(
        ROOT / "cases/scaled_matmul.json", "--backend", "cublas", "--filter", "*/long-sums*"
    )
    if set(outcome.verdicts.values()) == {"unsupported"}:
        pytest.skip("needs a GPU with fp8 tensor cores")
    assert set(outcome.verdicts.values()) == {"pass"}, outcome


FAST_PRODUCT = """
import torch
import opjudge

def fast(a, b, scale_a, scale_b, bias, **_):
    return torch._scaled_mm(a, b.t(), scale_a, scale_b, out_dtype=torch.float32, use_fast_accum=True)

where = dict(arrays="torch", device="cuda", dtypes=["f32", "e4m3fn"])
backend = opjudge.Kernels(forward={{"scaled_matmul": fast}}, arithmetic=["{declared}"], **where)
"""


@pytest.mark.gpu
@pytest.mark.framework("torch")
@pytest.mark.parametrize(("declared", "status"), [("fp8_accumulator", 0), ("fp8_accumulator_128", 1)])
def test_fast_accumulation_passes_only_where_it_is_declared(opjudge, tmp_path, declared, status):
    import torch

    if torch.cuda.get_device_capability() not in [(8, 9), (9, 0)]:
        pytest.skip("needs fp8 tensor cores with a short accumulator")
    (tmp_path / "fast.py").write_text(FAST_PRODUCT.format(declared=declared))
    words = ["--backend", "./fast.py", "--filter", "*/long-sums*", "--probes", "none"]
    outcome = opjudge.run(ROOT / "cases/scaled_matmul.json", *words)
    assert outcome.status == status, outcome
    assert {verdict for name, verdict in outcome.verdicts.items() if "K=128," in name} == {"pass"}
