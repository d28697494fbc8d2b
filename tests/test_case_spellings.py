"""Case files and arrays as people save them give the same result as clean ones."""

import json
import math
import os

import numpy as np
import pytest

QUICK = ("--backend", "cpu/default", "--probes", "none")

CLEAN = """{
  "version": 1,
  "cases": [
    {
      "name": "größe/画像😀",
      "op": "grid_sample",
      "attrs": {"align_corners": true},
      "grads": ["x"],
      "inputs": {
        "x": {"shape": ["N", 2, 3, 5], "layout": "channels_last"},
        "grid": {"data": [[[[0.3, -0.7], ["nan", "-inf"], [1, 0.5]]]]}
      },
      "matrix": {"N": [1], "dtype": ["f32", "f16"], "mode": ["bicubic"], "x.fill": [{"normal": [0, 2]}]}
    }
  ]
}
"""


def respelled(*pairs):
    text = CLEAN
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text.encode()


ONE_CASE = json.loads(CLEAN)["cases"][0]
SPELLINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": respelled(("\n", "\r\n")),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16-without-bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "comments": respelled(
        ("{\n", "{ // why\n"), ('"op"', '/* "op": "relu",\n */ "op"'), ("]\n}", "] # end\n}")
    ),
    "trailing-commas": respelled(("5]", "5,]"), ("}\n", "},\n"), ("]\n},", "],\n}")),
    "bare-nan": respelled(('"nan"', "NaN"), ('"-inf"', "-Infinity")),
    "floats-for-sizes": respelled(("2, 3, 5", "2.0, 3., 5e0"), ("[1]", "[1.0]"), ("[0, 2]", "[0.0, 2.00]")),
    "numpy-dtypes": respelled(('"f32"', '"float32"'), ('"f16"', '"np.float16"')),
    "torch-dtypes": respelled(('"f32"', '"torch.float32"'), ('"f16"', '"half"')),
    "letter-case": respelled(
        *[
            (f'"{word}"', f'"{word.upper()}"')
            for word in ["grid_sample", "bicubic", "f16", "channels_last", "nan"]
        ],
        ('["x"]', '["X"]'),
        ("true", "True"),
    ),
    "nulls": respelled(('"op"', '"note": null, "op"'), ("true}", 'true, "padding_mode": null}')),
    "escaped-one-line-list": json.dumps([ONE_CASE]).encode(),
    "one-case-keys-reversed": json.dumps(dict(reversed(ONE_CASE.items())), indent="\t").encode(),
    "schema-key": respelled(('"version"', '"$schema": "case.schema.json", "version"')),
}


def essence(outcome):
    """The share of the bound that is used depends on every input value."""
    assert outcome.status == 0, outcome
    return [(check["id"], check["verdict"], check["bound_share"]) for check in outcome.checks]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_changes_nothing(opjudge, tmp_path, spelling):
    (tmp_path / "clean.json").write_bytes(CLEAN.encode())
    (tmp_path / "fälle 一.json").write_bytes(SPELLINGS[spelling])
    clean = essence(opjudge.run("clean.json", *QUICK))
    assert clean[0][0].startswith('größe/画像😀[N=1,dtype=f32,mode=bicubic,x.fill={"normal":[0,2]}]@cpu')
    assert clean[0][2] > 0
    assert essence(opjudge.run("fälle 一.json", *QUICK)) == clean


def copy_case(name, x, y):
    """Passes only if x is read as y."""
    observed = {"copy": {"y": y}}
    return {"name": name, "op": "cast", "attrs": {"to": "f64"}, "inputs": {"x": x}, "observed": observed}


def test_every_kind_of_npy_file_is_read(opjudge, write_case, tmp_path):
    cases = []
    for number, code in enumerate(["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]):
        for form, (order, endian, shape) in enumerate(
            [
                ("C", "<", (2, 3, 4)),
                ("F", "<", (2, 3, 4)),
                ("F", ">", (4, 3)),
                ("C", ">", ()),
                ("C", "<", (5,)),
            ]
        ):
            values = (np.arange(math.prod(shape)).reshape(shape) * 5 - 5).astype(endian + code, order=order)
            values = np.asarray(values % 2**31 if code == "u8" else values, dtype=endian + code, order=order)
            name = f"größe {number}-{form}.npy"
            with (tmp_path / name).open("wb") as file:
                np.lib.format.write_array(file, values, version=((number + form) % 3 + 1, 0))
            cases.append(copy_case(name, {"file": name}, {"data": values.astype(float).tolist()}))
    wrong = copy_case("wrong", cases[1]["inputs"]["x"], {"shape": [2, 3, 4], "fill": {"ramp": [-5, 5.5]}})
    verdicts = opjudge.run(write_case([*cases, wrong]), "--backend", "observed").verdicts
    assert verdicts.pop("wrong@observed:copy") == "mismatch"
    assert list(verdicts.values()) == ["pass"] * len(cases)


def test_values_are_rounded_to_the_dtype_and_shaped(opjudge, write_case):
    cases = [
        copy_case("bf16", {"file": np.float32([1.005, 3]), "dtype": "bf16"}, {"data": [1.0078125, 3]}),
        copy_case("f32", {"data": [0.1]}, {"data": [float(np.float32(0.1))]}),
        copy_case("own", {"file": np.int64([2**24 + 1])}, {"data": [2**24 + 1]}),
        copy_case("flat", {"data": [1, 2, 3, 4], "shape": [2, 2]}, {"data": [[1, 2], [3, 4]]}),
        copy_case("mapped", {"file": np.arange(50000, dtype="f4")}, {"fill": {"ramp": [0, 1]}}),
    ]
    outcome = opjudge.run(write_case(cases), "--backend", "observed")
    assert list(outcome.verdicts.values()) == ["pass"] * len(cases), outcome


def test_a_folder_is_read_in_order_and_each_file_once(opjudge, tmp_path):
    case = json.dumps({"op": "relu", "inputs": {"x": {"file": "arrays\\x.npy"}}})
    (tmp_path / "suite/b/arrays").mkdir(parents=True)
    np.save(tmp_path / "suite/b/arrays/x.npy", np.ones(2))
    (tmp_path / "suite/b/z.json").write_text(case)
    (tmp_path / "suite/b/A.JSON").write_text(case)
    (tmp_path / "suite/known-failures.json").write_text('{"version": 1, "known": []}')
    for other in ["._z.json", "notes.txt"]:
        (tmp_path / "suite" / other).write_text("not a case")
    os.symlink("..", tmp_path / "suite/b/loop")
    outcome = opjudge.run("suite/", "suite/b/z.json", *QUICK)
    assert [check["case"] for check in outcome.checks] == ["A.JSON#1", "z.json#1"]


def word(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def keyed(key, name):
    for byte in name.encode() + b"\0":
        key = word(key, byte)
    return key


def signed(w):
    return (w >> 11) / 2**52 - 1


def normal(w):
    pairs = ((signed(word(w, k)), signed(word(w, k + 1))) for k in range(0, 200, 2))
    u, s = next((u, u * u + v * v) for u, v in pairs if 0 < u * u + v * v < 1)
    return u * math.sqrt(-2 * math.log(s) / s)


WRITES_NOTHING = """
#include <opjudge/backend.h>
static oj_status forward(const oj_call *call) { return OJ_OK; }
static const oj_backend table = {sizeof table, OJ_ABI_VERSION, "idle", .forward = forward};
const oj_backend *opjudge_backend(void) { return &table; }
"""


@pytest.mark.parametrize(
    ("fill", "formula", "error"),
    [
        ({"uniform": [-1, 5]}, lambda w: (2 + 3 * signed(w)) + 3 * ((w & 2047) / 2**63), 0),
        ({"integers": [-4, 5], "scale": 0.5}, lambda w: (-4 + (w * 10 >> 64)) * 0.5, 0),
        ({"choice": [7, 8, 9]}, lambda w: 7 + (w * 3 >> 64), 0),
        ({"normal": [0, 2]}, lambda w: 2 * normal(w), 1e-15),
    ],
)
def test_generated_values_are_as_documented(
    opjudge, write_case, build_plugin, tmp_path, fill, formula, error
):
    case = {
        "name": "é",
        "seed": 5,
        "op": "relu",
        "dtype": "f64",
        "inputs": {"x": {"shape": [30, 20], "fill": fill}},
    }
    opjudge.run(write_case(case), "--backend", build_plugin(WRITES_NOTHING), "--seed", 3, "--dump", "dump")
    (dumped,) = tmp_path.glob("dump/*/x.npy")
    key = keyed(keyed(word(word(3, 0), 5), "é"), "x")
    expected = np.reshape([formula(word(key, i)) for i in range(600)], (30, 20))
    np.testing.assert_allclose(np.load(dumped), expected, rtol=error, atol=0)
