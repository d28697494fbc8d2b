"""A backend is handed what an operator has gained only once it says that it knows of it."""

KERNELS = """
import numpy as np
import opjudge

def attention(q, k, v, mask, **attrs):
    assert list(attrs) == {attrs}
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.astype("f4") @ k.astype("f4").swapaxes(-1, -2) / 2 + (0 if mask is None else mask)
    weights = np.exp(np.tanh(scores) if attrs.get("softcap") else scores)
    return (weights / weights.sum(-1, keepdims=True) @ v).astype(q.dtype)

backend = opjudge.Kernels(forward={{"attention": attention}}, {revision})
"""


def case(name, heads=2, attrs=None, **more):
    inputs = {"q": {"shape": [1, heads, 3, 4]}, "k": {"shape": [1, 2, 5, 4]}, "v": {"shape": [1, 2, 5, 4]}}
    return {"name": name, "op": "attention", "dtype": "f16", "attrs": attrs or {}, "inputs": inputs | more}


CASES = [
    case("plain", attrs={"diagonal": "top_left"}),
    case("grouped", heads=6),
    case("wide-mask", mask={"shape": [3, 5], "dtype": "f32"}),
    case("capped", attrs={"softcap": 1}),
]


def verdicts(opjudge, write_case, tmp_path, attrs, revision):
    (tmp_path / "mine.py").write_text(KERNELS.format(attrs=attrs, revision=revision))
    return list(
        opjudge.run(write_case(CASES), "--backend", "./mine.py", "--probes", "none").verdicts.values()
    )


def test_by_default_a_backend_gets_the_first_revision(opjudge, write_case, tmp_path):
    found = verdicts(opjudge, write_case, tmp_path, ["is_causal", "scale"], "")
    assert found == ["pass", "unsupported", "unsupported", "unsupported"]


def test_with_revision_2_it_gets_everything(opjudge, write_case, tmp_path):
    attrs = ["is_causal", "scale", "diagonal", "window", "softcap", "return_lse"]
    assert verdicts(opjudge, write_case, tmp_path, attrs, "revision=2") == ["pass"] * 4
