"""Tensors from .safetensors, .npz and .pt files, and bf16 in .npy."""

import json
import struct
import zipfile

import numpy as np
import pytest

X = np.linspace(-3, 3, 24, dtype="f4").reshape(4, 6)


def safetensors(entries, data):
    header = json.dumps(entries).encode()
    return struct.pack("<Q", len(header)) + header + data


def entry(begin, end, shape, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


TWO = safetensors({"__metadata__": {}, "x": entry(0, 96, [4, 6]), "other": entry(96, 96, [0])}, X.tobytes())


@pytest.mark.once
@pytest.mark.framework("torch", "safetensors", "ml_dtypes")
def test_every_format_gives_the_same_verdict(opjudge, write_case, tmp_path):
    import ml_dtypes
    import torch
    from safetensors.torch import save_file

    cases = []
    for name, dtype, in_numpy in [("bf16", torch.bfloat16, ml_dtypes.bfloat16), ("f64", torch.float64, "f8")]:
        x = torch.tensor(X).to(dtype).T
        wrong = x.tanh()
        wrong[3, 1] *= 1.1
        tensors = {"x": x, "right": x.tanh(), "wrong": wrong}
        arrays = {key: tensor.double().numpy().astype(in_numpy) for key, tensor in tensors.items()}
        save_file({key: t.contiguous() for key, t in tensors.items()}, tmp_path / f"{name}.safetensors")
        np.savez_compressed(tmp_path / f"{name}.npz", **arrays)
        torch.save({"step": 3, "call": tensors}, tmp_path / f"{name}.pt")
        torch.save(tensors, tmp_path / f"{name}.old", _use_new_zipfile_serialization=False)
        for key, array in arrays.items():
            np.save(tmp_path / f"{name}.{key}.npy", array)
        for kind in ["npy", "safetensors", "npz", "pt", "old"]:
            files = {
                key: {"file": f"{name}.{kind}", "key": "call." * (kind == "pt") + key} for key in tensors
            }
            if kind == "npy":
                files = {key: {"file": f"{name}.{key}.npy"} for key in tensors}
            observed = {label: {"y": files[label]} for label in ("right", "wrong")}
            cases.append(
                {"name": f"{name}/{kind}", "op": "tanh", "inputs": {"x": files["x"]}, "observed": observed}
            )
    checks = opjudge.run(write_case(cases), "--backend", "observed").checks
    assert [check["verdict"] for check in checks] == ["pass", "mismatch"] * 10
    for same in (checks[1:10:2], checks[11::2]):
        assert all(check["findings"] == same[0]["findings"] for check in same)
        assert same[0]["findings"][0]["worst"]["index"] == [3, 1]


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.once
@pytest.mark.framework("torch")
def test_a_pickle_runs_no_code(opjudge, write_case, tmp_path):
    import torch

    torch.save({"x": torch.ones(2), "trap": Trap()}, tmp_path / "x.pt")
    outcome = opjudge("validate", write_case({"op": "relu", "inputs": {"x": {"file": "x.pt", "key": "x"}}}))
    assert outcome.status == 2
    assert "x.pt: it holds more than tensors" in outcome.stderr
    assert not (tmp_path / "sprung").exists()


def npz(path, change=lambda contents: contents):
    np.savez(path.with_suffix(".npz"), x=X, other=X)
    path.write_bytes(change(path.with_suffix(".npz").read_bytes()))


def padded_npz(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("x.npy", "w") as member:
        np.save(member, X)
        member.write(bytes(1 << 20))


def huge_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 1 << 50


REFUSED = [
    (TWO, None, 'it holds 2 tensors; choose one with "key": "x", "other"'),
    (TWO, "othr", 'it has no tensor "othr"; did you mean "other"?'),
    (TWO[:-1], "other", 'it is cut short: it has 95 bytes of data, and "x" ends at 96'),
    (TWO[:20], "x", "it ends within its header"),
    (safetensors({"x": entry(0, 8, [1 << 30])}, bytes(8)), None, "8 bytes of data, expected 4294967296"),
    (safetensors({"x": entry(0, 8, [1], "C64")}, bytes(8)), None, 'unknown dtype "C64"'),
    (npz, None, "it holds 2 tensors"),
    (lambda path: npz(path, lambda contents: contents[:-30]), "x", "damaged or cut short"),
    (
        lambda path: npz(path, lambda contents: contents.replace(X.tobytes(), bytes(96))),
        "x",
        "may be damaged",
    ),
    (padded_npz, None, "1048672 bytes of data, expected 96"),
    (huge_npz, None, "over a quarter of the memory"),
]


@pytest.mark.parametrize(("contents", "key", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_a_bad_file_is_refused(opjudge, write_case, tmp_path, contents, key, message):
    if callable(contents):
        contents(tmp_path / "tensors")
    else:
        (tmp_path / "tensors").write_bytes(contents)
    outcome = opjudge(
        "validate", write_case({"op": "relu", "inputs": {"x": {"file": "tensors", "key": key}}})
    )
    assert outcome.status == 2
    assert message in outcome.stderr


def test_a_large_file_serves_many_keys(opjudge, write_case, tmp_path):
    rows = np.arange(3 * 8192, dtype="f4").reshape(3, -1)
    entries = {str(i): entry(i * 32768, (i + 1) * 32768, [8192]) for i in range(3)}
    (tmp_path / "all.safetensors").write_bytes(safetensors(entries, rows.tobytes()))
    inputs = [{"x": {"file": "all.safetensors", "key": key}} for key in entries]
    cases = write_case(
        [{"op": "relu", "inputs": x, "observed": {"a": {"y": y}}} for x, y in zip(inputs, rows, strict=True)]
    )
    assert list(opjudge.run(cases, "--backend", "observed").verdicts.values()) == ["pass"] * 3
