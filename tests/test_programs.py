"""Programs of several steps, on kernels with planted bugs."""

import numpy as np


def step(op, out, attrs=None, **inputs):
    return {"op": op, "in": inputs, "out": out, "attrs": attrs or {}}


def test_only_the_wrong_step_is_named(opjudge, write_case):
    steps = [
        step("tanh", "before", x="x"),
        step("layer_norm", "wrong", {"normalized_shape": 6}, x="before"),
        step("silu", "after", x="wrong"),
    ]
    case = write_case({"inputs": {"x": {"shape": [3, 6]}}, "steps": steps})
    outcome = opjudge.run(case, "--backend", "planted/layer-norm-unbiased")
    assert [(f["step"], f["op"], f["verdict"]) for f in outcome.findings] == [
        ("wrong", "layer_norm", "mismatch")
    ]


def test_of_two_wrong_steps_the_first_leads(opjudge, write_case):
    steps = [step("cumsum", "first", x="x"), step("cumsum", "second", x="first")]
    case = write_case({"inputs": {"x": {"shape": [1030], "fill": {"uniform": [1, 2]}}}, "steps": steps})
    outcome = opjudge.run(case, "--backend", "planted/cumsum-drops-carry")
    assert [finding["step"] for finding in outcome.findings] == ["first", "second"]


def test_a_value_used_twice_gets_the_sum_of_its_gradients(opjudge, write_case, tmp_path):
    x, w, upstream = np.random.default_rng(0).uniform(0.5, 1, (3, 5)).astype(np.float32)
    steps = [step("tanh", "h", x="x"), step("mul", "hw", a="h", b="w"), step("mul", "y", a="hw", b="h")]
    case = write_case({"inputs": {"x": x, "w": w, "grad.y": upstream}, "steps": steps, "backward": "y"})
    # The finding in tanh's backward dumps the gradient that reached it.
    outcome = opjudge.run(case, "--backend", "planted/tanh-accumulates", "--dump", "dump")
    assert [(f["step"], f["phase"]) for f in outcome.findings] == [("h", "backward")]
    [reached] = (tmp_path / "dump").rglob("*grad.y.npy")
    np.testing.assert_allclose(np.load(reached), 2 * np.tanh(x) * w * upstream, rtol=1e-5)


def test_what_a_backend_lacks_runs_on_its_fallback(opjudge, write_case):
    steps = [step("tanh", "own", x="x"), step("gelu", "lacking", x="own"), step("relu", "half", x="lacking")]
    case = write_case({"inputs": {"x": {"shape": [9]}}, "steps": steps, "backward": "half"})
    control, planted = opjudge.run(case, "--backend", "planted/control,planted/tanh-absent-input").checks
    assert control["verdict"] == "pass"
    assert [(entry["what"], entry["reason"]) for entry in control["fallbacks"]] == [
        ("lacking", "ran on cpu; planted has no gelu"),
        ("half backward", "ran on cpu; planted has no backward for relu"),
    ]
    assert [(f["step"], f["phase"], f["fault"]) for f in planted["findings"]] == [
        ("own", "backward", "crash")
    ]


def test_a_program_does_not_pass_on_the_fallback_alone(opjudge, write_case):
    case = write_case({"inputs": {"x": {"shape": [9]}}, "steps": [step("gelu", "y", x="x")]})
    outcome = opjudge.run(case, "--backend", "planted")
    assert (outcome.status, outcome.check["verdict"]) == (2, "unsupported")
