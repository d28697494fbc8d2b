"""The bounds of matmul, linear, convolution and attention pass right results and fail wrong ones."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = [pytest.mark.framework("torch"), pytest.mark.once]


def uniform(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape) + len(shape))
    return (2 * torch.rand(shape, dtype=torch.float64, generator=generator) - 1).to(dtype)


def to_tf32(x):
    return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


@pytest.fixture
def judge(opjudge, write_case):
    """Takes a case and its observed results by label, and returns the verdicts by label."""

    def verdicts(case, **observed):
        outcome = opjudge.run(write_case({**case, "observed": observed}), "--backend", "observed", "--strict")
        found = {check["backend"].removeprefix("observed:"): check["verdict"] for check in outcome.checks}
        assert outcome.status == (0 if set(found.values()) == {"pass"} else 1), outcome
        assert not any(check.get("weak") for check in outcome.checks), outcome
        return found

    return verdicts


def test_a_long_matmul_passes_and_tf32_only_if_declared(judge):
    a, b = uniform(64, 4096), uniform(4096, 64)
    case = {"op": "matmul", "inputs": {"a": a, "b": b}}
    rounded = to_tf32(a) @ to_tf32(b)
    assert judge(case, right={"y": a @ b}, declared={"y": rounded, "arithmetic": ["tf32"]}) == {
        "right": "pass",
        "declared": "pass",
    }
    assert judge(case, undeclared={"y": rounded})["undeclared"] in ("imprecise", "mismatch")


def test_a_long_matmul_that_drops_its_last_term_fails(judge):
    a, b = uniform(16, 4097), uniform(4097, 16)
    case = {"op": "matmul", "inputs": {"a": a, "b": b}}
    assert judge(case, short={"y": a[:, :-1] @ b[:-1]}) == {"short": "mismatch"}


def test_a_half_accumulator_passes_only_if_declared(judge):
    a, b = uniform(8, 256, dtype=torch.float16), uniform(256, 8, dtype=torch.float16)
    y = sum(a[:, k : k + 8] @ b[k : k + 8] for k in range(0, 256, 8))
    case = {"op": "matmul", "dtype": "f16", "inputs": {"a": a, "b": b}}
    verdicts = judge(case, undeclared={"y": y}, declared={"y": y, "arithmetic": ["half_accumulator"]})
    assert verdicts == {"undeclared": "mismatch", "declared": "pass"}


def test_rounding_before_the_bias_passes_only_if_declared(judge):
    x, weight, bias = (uniform(*shape, dtype=torch.bfloat16) for shape in ((9, 64), (17, 64), (17,)))
    y = F.linear(x.float(), weight.float()).bfloat16() + bias
    case = {"op": "linear", "dtype": "bf16", "inputs": {"x": x, "weight": weight, "bias": bias}}
    verdicts = judge(
        case, undeclared={"y": y, "arithmetic": []}, declared={"y": y, "arithmetic": ["rounds_stages"]}
    )
    assert verdicts == {"undeclared": "mismatch", "declared": "pass"}


def test_the_weight_gradient_of_a_convolution(judge):
    x, weight, upstream = uniform(32, 16, 16, 16), uniform(8, 16, 3, 3), uniform(32, 8, 16, 16)
    case = {"op": "conv2d", "attrs": {"padding": 1}, "inputs": {"x": x, "weight": weight, "grad.y": upstream}}

    def gradient(x, upstream):
        return {"grad.weight": torch.nn.grad.conv2d_weight(x, weight.shape, upstream, padding=1)}

    one_pixel_lost = upstream.clone()
    one_pixel_lost[-1, :, -1, -1] = 0
    assert judge(case, right=gradient(x, upstream)) == {"right": "pass"}
    wrong = judge(case, tf32=gradient(to_tf32(x), to_tf32(upstream)), lost=gradient(x, one_pixel_lost))
    assert "pass" not in wrong.values()


def test_the_bound_of_a_transform_still_sees_a_wrong_edge(judge):
    x, weight = uniform(2, 16, 8, 8), uniform(16, 16, 3, 3)
    case = {"op": "conv2d", "attrs": {"padding": 1}, "inputs": {"x": x, "weight": weight}}
    arithmetic = ["transform", "tf32", "truncates"]
    right = {"y": F.conv2d(x, weight, padding=1), "arithmetic": arithmetic}
    wrapped = {"y": F.conv2d(F.pad(x, [1] * 4, "circular"), weight), "arithmetic": arithmetic}
    assert judge(case, right=right, wrapped=wrapped) == {"right": "pass", "wrapped": "mismatch"}


def test_the_largest_factor_may_round_to_an_infinity_in_tf32(judge):
    x, weight = uniform(1, 1, 6, 6) / 4, uniform(2, 1, 3, 3)
    weight[0, 0, 0, 0] = torch.finfo(torch.float32).max
    y = F.conv2d(F.pad(to_tf32(x), [1] * 4), to_tf32(weight))
    assert y[0, 0].isnan().any() and y[0, 0].isinf().any()
    case = {"op": "conv2d", "attrs": {"padding": 1}, "inputs": {"x": x, "weight": weight}}
    verdicts = judge(case, declared={"y": y, "arithmetic": ["tf32"]}, undeclared={"y": y})
    assert verdicts == {"declared": "pass", "undeclared": "mismatch"}


def winograd(x, weight, rounded):
    """F(4x4, 3x3), with the transformed factors rounded."""
    points = torch.tensor([0.0, 1, -1, 2, -2])

    def evaluation(size):
        return torch.cat([torch.vander(points, size, increasing=True), torch.eye(size)[-1:]])

    to_tile, to_filter, back = evaluation(6).inverse().T, evaluation(3), evaluation(4).T
    tiles = rounded(to_tile @ x.unfold(2, 6, 4).unfold(3, 6, 4) @ to_tile.T)
    sums = torch.einsum("ncijst,ocst->noijst", tiles, rounded(to_filter @ weight @ to_filter.T))
    return (back @ sums @ back.T).transpose(3, 4).flatten(4).flatten(2, 3)


@pytest.mark.parametrize(("dtype", "gain"), [("f32", 1.01), ("f16", 1.01), ("bf16", 1.1)])
@pytest.mark.parametrize("offset", [0, 1])
def test_a_transform_on_tensor_cores_is_noise_and_excuses_no_gain(judge, dtype, gain, offset):
    def stored(x):
        return x.to({"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[dtype]).float()

    x, weight = stored(uniform(2, 32, 18, 18) + offset), stored(uniform(8, 32, 3, 3) + offset)
    x[1] /= 64  # no image has a share in the noise of another
    exact = F.conv2d(x, weight)
    results = {
        "winograd": winograd(x, weight, to_tf32 if dtype == "f32" else stored),
        "large": exact * gain,
        "faint-image-lost": exact * torch.tensor([1, 0.5]).view(2, 1, 1, 1),
    }
    case = {"op": "conv2d", "dtype": dtype, "inputs": {"x": x, "weight": weight}}
    arithmetic = ["transform", "tf32", "truncates"]
    verdicts = judge(case, **{k: {"y": stored(y), "arithmetic": arithmetic} for k, y in results.items()})
    assert [label for label, verdict in verdicts.items() if verdict == "pass"] == ["winograd"]


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("offset", [0, 1])
def test_the_parts_of_a_split_sum_may_be_added_in_the_half_type(judge, dtype, offset):
    half = {"f16": torch.float16, "bf16": torch.bfloat16}[dtype]
    a, b = (uniform(*shape, dtype=half) + offset for shape in ((32, 4096), (4096, 24)))

    def in_parts(count):
        return sum(
            (p.float() @ q.float()).to(half) for p, q in zip(a.chunk(count, 1), b.chunk(count), strict=True)
        )

    results = {"2": in_parts(2), "32": in_parts(32), "512": in_parts(512), "large": in_parts(1) * 1.05}
    case = {"op": "matmul", "dtype": dtype, "inputs": {"a": a, "b": b}}
    arithmetic = ["truncates", "half_partial_sums", "rounds_stages"]
    verdicts = judge(case, **{k: {"y": y, "arithmetic": arithmetic} for k, y in results.items()})
    assert [label for label, verdict in verdicts.items() if verdict == "pass"] == ["2", "32"]
    assert judge(case, undeclared={"y": results["32"]}) == {"undeclared": "mismatch"}


@pytest.mark.parametrize("rows", [2, 600])
def test_zeros_take_their_place_in_the_parts_of_a_split_sum(judge, rows):
    """Each row has four terms, in as many parts. The larger product goes to the engine."""
    a, b = uniform(rows, 512, dtype=torch.bfloat16), uniform(512, 64, dtype=torch.bfloat16)
    a[:, torch.arange(512) % 128 > 0] = 0
    y = sum((p.float() @ q.float()).bfloat16() for p, q in zip(a.chunk(4, 1), b.chunk(4), strict=True))
    case = {"op": "matmul", "dtype": "bf16", "inputs": {"a": a, "b": b}}
    results = {"split": y, "large": y * 1.05}
    verdicts = judge(case, **{k: {"y": y, "arithmetic": ["half_partial_sums"]} for k, y in results.items()})
    assert verdicts == {"split": "pass", "large": "mismatch"}


def test_attention(judge):
    q, k, v = 2 * uniform(2, 5, 16), 2 * uniform(2, 9, 16), uniform(2, 9, 12)
    case = {"op": "attention", "attrs": {"is_causal": True}, "inputs": {"q": q, "k": k, "v": v}}
    attend, everything = F.scaled_dot_product_attention, torch.ones(5, 9, dtype=torch.bool)
    verdicts = judge(
        case,
        right={"y": attend(q, k, v, is_causal=True)},
        from_the_right={"y": attend(q, k, v, everything.tril(4))},
        scale_of_v={"y": attend(q, k, v, is_causal=True, scale=12**-0.5)},
        tf32={"y": attend(to_tf32(q), to_tf32(k), v, is_causal=True)},
    )
    assert [label for label, verdict in verdicts.items() if verdict == "pass"] == ["right"]


def test_attention_with_grouped_heads_a_window_a_cap_and_lse(judge):
    q, k, v, upstream = (
        2 * uniform(1, 6, 5, 16),
        2 * uniform(1, 2, 9, 16),
        uniform(1, 2, 9, 8),
        uniform(1, 6, 5, 8),
    )
    attrs = {
        "is_causal": True,
        "diagonal": "bottom_right",
        "window": [3, -1],
        "softcap": 2,
        "return_lse": True,
    }
    case = {"op": "attention", "attrs": attrs, "inputs": {"q": q, "k": k, "v": v, "grad.y": upstream}}

    def composed(heads=(0, 0, 0, 1, 1, 1), left=3, slope=True):
        inputs = [x.double().requires_grad_() for x in (q, k, v)]
        scores = inputs[0] @ inputs[1][:, heads].mT / 4
        capped = 2 * torch.tanh(scores / 2)
        scores = capped if slope else scores + (capped - scores).detach()
        scores = scores.where(torch.ones(5, 9, dtype=torch.bool).tril(4).triu(4 - left), -torch.inf)
        y = scores.softmax(-1) @ inputs[2][:, heads]
        results = [y, scores.logsumexp(-1), *torch.autograd.grad(y, inputs, upstream.double())]
        return {
            name: x.detach().float()
            for name, x in zip(("y", "lse", "grad.q", "grad.k", "grad.v"), results, strict=True)
        }

    verdicts = judge(
        case,
        right=composed(),
        interleaved=composed(heads=(0, 1) * 3),
        narrow=composed(left=2),
        no_slope=composed(slope=False),
    )
    assert [label for label, verdict in verdicts.items() if verdict == "pass"] == ["right"]
