"""The bounds of the sampling operators admit PyTorch's results and reject near misses."""

import importlib

import numpy as np
import pytest

pytestmark = [pytest.mark.framework("torch"), pytest.mark.once]


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


def uniform(torch, seed, reach, *shape):
    """Drawn in float64, so that every mantissa bit is random."""
    return torch.from_numpy(np.random.default_rng(seed).uniform(-reach, reach, shape).astype(np.float32))


def results(function, inputs, **attrs):
    tensors = {name: value.clone().requires_grad_() for name, value in inputs.items() if name != "grad.y"}
    y = function(*tensors.values(), **attrs)
    y.backward(inputs["grad.y"])
    return {"y": y.detach(), **{f"grad.{name}": tensor.grad for name, tensor in tensors.items()}}


@pytest.fixture
def judge(opjudge, write_case):
    """Runs one case with these observed results, and returns the checks by label."""

    def run(op, attrs, inputs, observed, *options):
        case = write_case({"op": op, "attrs": attrs, "inputs": inputs, "observed": observed})
        outcome = opjudge.run(case, "--backend", "observed", *options)
        return {check["backend"].removeprefix("observed:"): check for check in outcome.checks}

    return run


def wrong_tensors(check):
    return {finding["tensor"] for finding in check.get("findings", []) if finding["verdict"] == "mismatch"}


@pytest.fixture(scope="module")
def image(torch):
    return {
        "x": uniform(torch, 1, 1, 10, 3, 256, 256),
        "grid": uniform(torch, 2, 1.3, 10, 256, 256, 2),
        "grad.y": uniform(torch, 3, 1, 10, 3, 256, 256),
    }


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_every_element_of_a_correct_image_passes(torch, judge, image, padding_mode, align_corners):
    attrs = {"padding_mode": padding_mode, "align_corners": align_corners}
    right = results(torch.nn.functional.grid_sample, image, **attrs)
    check = judge("grid_sample", attrs, image, {"right": right})["right"]
    assert check["verdict"] == "pass"
    assert check["elements"] == sum(tensor.numel() for tensor in right.values())
    assert check.get("unspecified", 0) == 0
    assert 0 < check["at_jumps"] < check["elements"] / 1000


def test_one_wrong_pixel_is_named_and_the_median_bound_is_small(torch, judge, image, tmp_path):
    attrs = {"padding_mode": "reflection", "align_corners": False}
    y = torch.nn.functional.grid_sample(image["x"], image["grid"], **attrs)
    y[7, 1, 100, 200] += 1e-3
    check = judge("grid_sample", attrs, image, {"off": {"y": y}}, "--dump", tmp_path / "dump")["off"]
    [finding] = check["findings"]
    assert (finding["verdict"], finding["tensor"], finding["count"]) == ("mismatch", "y", 1)
    assert finding["worst"]["index"] == [7, 1, 100, 200]
    [radii] = (tmp_path / "dump").glob("*/y.radius.npy")
    assert 0 < np.median(np.load(radii)) < 1e-4


def test_the_other_alignment_is_a_mismatch(torch, judge, image):
    other = results(torch.nn.functional.grid_sample, image, align_corners=True)
    check = judge("grid_sample", {"align_corners": False}, image, {"other": other})["other"]
    assert wrong_tensors(check) == {"y", "grad.x", "grad.grid"}
    for finding in check["findings"]:
        worst = finding["worst"]
        assert other[finding["tensor"]][tuple(worst["index"])].item() == pytest.approx(worst["value"])
        assert not worst["low"] <= worst["value"] <= worst["high"]


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_sampler_that_is_off_by_one_part_in_ten_thousand_fails(torch, judge, mode):
    inputs = {
        "x": uniform(torch, 1, 1, 2, 3, 7, 9),
        "grid": uniform(torch, 2, 1.3, 2, 5, 6, 2),
        "grad.y": uniform(torch, 3, 1, 2, 3, 5, 6),
    }
    right = results(torch.nn.functional.grid_sample, inputs, mode=mode, align_corners=False)
    scaled = {name: tensor * 1.0001 for name, tensor in right.items()}
    checks = judge("grid_sample", {"mode": mode}, inputs, {"right": right, "scaled": scaled})
    assert checks["right"]["verdict"] == "pass"
    assert wrong_tensors(checks["scaled"]) == set(right)


@pytest.mark.parametrize(
    ("coordinate", "attrs", "right", "wrong"),
    [
        pytest.param(0.5, {"mode": "nearest"}, [30], [40], id="an exact tie rounds to even"),
        pytest.param(0.5000001, {"mode": "nearest"}, [30, 40], [35], id="a near tie takes either side"),
        pytest.param(1e20, {}, [0], [40, "nan"], id="far into the zeros"),
        pytest.param(3e38, {"padding_mode": "border"}, [40], [10, "nan"], id="far beyond the border"),
        pytest.param(1e20, {"padding_mode": "reflection"}, [10, 25, 40], [0, "nan"], id="far reflection"),
    ],
)
def test_what_a_coordinate_admits(judge, coordinate, attrs, right, wrong):
    inputs = {"x": {"data": [[[[10, 20, 30, 40]]]]}, "grid": {"data": [[[[coordinate, 0]]]]}}
    observed = {str(value): {"y": {"data": [[[[value]]]]}} for value in right + wrong}
    verdicts = {
        label: check["verdict"] for label, check in judge("grid_sample", attrs, inputs, observed).items()
    }
    assert verdicts == {str(value): "pass" if value in right else "mismatch" for value in right + wrong}


@pytest.mark.parametrize(("pixel", "verdict"), [(3e38, "pass"), (1e37, "mismatch")])
def test_a_slope_may_overflow_before_its_small_weight_applies(judge, pixel, verdict):
    x = [[0, 0, 0], [0, 0, pixel], [0, 0, pixel], [0, 0, 0]]
    inputs = {"x": {"data": [[x]]}, "grid": {"data": [[[[0.02, 0]]]]}, "grad.y": {"data": [[[[1]]]]}}
    observed = {"kernel": {"grad.grid": {"data": [[[[1.5 * pixel if pixel < 1e38 else "inf", "nan"]]]]}}}
    assert judge("grid_sample", {}, inputs, observed)["kernel"]["verdict"] == verdict


@pytest.mark.parametrize(
    ("attrs", "mistake"),
    [
        ({"size": [15, 6], "mode": "nearest"}, {"mode": "nearest-exact"}),
        ({"size": [15, 6], "mode": "bilinear"}, {"align_corners": True}),
        ({"size": [15, 6], "mode": "bilinear", "antialias": True}, {"antialias": False}),
        ({"size": [15, 26], "mode": "bicubic"}, {"antialias": True}),
        ({"size": [4, 6], "mode": "area"}, {"mode": "bilinear", "antialias": True}),
        ({"scale_factor": 1.7, "mode": "bilinear"}, {"recompute_scale_factor": True}),
    ],
    ids=str,
)
def test_interpolate_tells_neighbouring_conventions_apart(torch, judge, attrs, mistake):
    interpolate = torch.nn.functional.interpolate
    x = uniform(torch, 1, 1, 2, 3, 11, 13)
    inputs = {"x": x, "grad.y": uniform(torch, 2, 1, *interpolate(x, **attrs).shape)}
    observed = {
        "right": results(interpolate, inputs, **attrs),
        "wrong": results(interpolate, inputs, **attrs | mistake),
    }
    checks = judge("interpolate", attrs, inputs, observed)
    assert checks["right"]["verdict"] == "pass"
    assert wrong_tensors(checks["wrong"]) == {"y", "grad.x"}


def test_affine_grid_tells_the_alignments_apart_on_a_wide_image(torch, judge):
    attrs = {"size": [2, 1, 3, 4096], "align_corners": False}
    theta = torch.tensor([[[1.0, 0, 0], [0.5, 0, 0.25]]] * 2)
    inputs = {"theta": theta, "grad.y": uniform(torch, 1, 1, 2, 3, 4096, 2)}
    affine_grid = torch.nn.functional.affine_grid
    observed = {
        "right": results(affine_grid, inputs, **attrs),
        "wrong": results(affine_grid, inputs, **attrs | {"align_corners": True}),
    }
    checks = judge("affine_grid", attrs, inputs, observed)
    assert checks["right"]["verdict"] == "pass"
    assert wrong_tensors(checks["wrong"]) == {"y", "grad.theta"}


def test_pad_is_exact_and_its_gradient_counts_every_copy(torch, judge):
    attrs = {"pad": [2, 1, 1, 2], "mode": "reflect"}
    inputs = {"x": uniform(torch, 1, 1, 2, 5, 6), "grad.y": uniform(torch, 2, 1, 2, 8, 9)}
    right = results(torch.nn.functional.pad, inputs, **attrs)
    wrong = {"y": torch.nextafter(right["y"], torch.tensor(2.0)), "grad.x": inputs["grad.y"][:, 1:-2, 2:-1]}
    checks = judge("pad", attrs, inputs, {"right": right, "wrong": wrong})
    assert checks["right"]["verdict"] == "pass"
    assert wrong_tensors(checks["wrong"]) == {"y", "grad.x"}


@pytest.mark.parametrize(("error", "verdict"), [(0, "pass"), (0.02, "mismatch")])
def test_the_gradient_of_theta_may_be_added_by_columns(judge, error, verdict):
    upstream = np.empty((1, 215, 2, 2), np.float32)
    upstream[0, :, 0], upstream[0, :, 1] = 0.309, 0.316  # one column's sum rounds down, the other's up
    columns = np.cumsum(upstream[0], axis=0, dtype=np.float32)[-1]
    exact = upstream[0].astype(np.float64)
    down = np.einsum("h,hwc->c", np.linspace(-1, 1, 215), exact)
    gradient = np.stack([columns[1] - columns[0] + error, down, exact.sum((0, 1))], axis=1)
    inputs = {"theta": np.zeros((1, 2, 3), np.float32), "grad.y": upstream}
    attrs = {"size": [1, 1, 215, 2], "align_corners": True}
    observed = {"kernel": {"grad.theta": gradient[None].astype(np.float32)}}
    assert judge("affine_grid", attrs, inputs, observed)["kernel"]["verdict"] == verdict
