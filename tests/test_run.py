"""`run` and `list`: selection, exit statuses, verdicts, programs and the differential view."""

import numpy as np
import pytest

from conftest import has_gpu
from driver import ROOT

TANH = {"name": "t", "op": "tanh", "inputs": {"x": {"shape": [5, 3]}}, "matrix": {"dtype": "*"}}


def observed(op, inputs, **results):
    return {"name": "o", "op": op, "inputs": inputs, "observed": results}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--filter", "nothing*"], "no check matches"),
        (["--filter", "t*@nobody"], "no check matches"),
        (["--backend", "cpuu"], 'did you mean "cpu"'),
        (["--backend", "cpu/sse1"], 'no variant "sse1"'),
        (["--backend", "./absent.so"], "no such file"),
        (["--backend", "cpu,observed"], "none by that name"),
        (["--probes", "lay"], 'no probe "lay"'),
        (["--shard", "3/2"], "expected I/N"),
    ],
)
def test_a_run_that_cannot_do_what_was_asked_exits_2(opjudge, write_case, words, message):
    outcome = opjudge("run", write_case(TANH), *words)
    assert outcome.status == 2
    assert message in outcome.stderr


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_without_a_gpu_cuda_is_left_out_unless_it_is_named(opjudge, write_case):
    path = write_case(TANH)
    default = opjudge("run", path)
    (line,) = (line for line in default.stdout.splitlines() if "cudnn" in line)
    assert default.status == 0
    assert line.startswith("Not run: cuda")
    assert opjudge("run", path, "--backend", "cuda").status == 2


def test_a_backend_that_declines_everything_is_no_pass(opjudge, write_case, build_plugin):
    words = [write_case(TANH), "--backend", f"cpu,{build_plugin(ROOT / 'tests/plugins/faulty.c')}"]
    outcome = opjudge.run(*words)
    assert (outcome.status, outcome.checks[-1]["reason"]) == (2, "has no tanh")
    assert opjudge.run(*words, "--shard", "1/2").status == 0


def test_list_checks_prints_the_ids_of_a_run(opjudge, write_case):
    path = write_case(TANH)
    ids = opjudge("list", "checks", path, "--backend", "cpu").stdout.splitlines()
    assert ids == list(opjudge.run(path, "--backend", "cpu").verdicts)
    assert opjudge.run(path, "--filter", ids[-1]).check["id"] == ids[-1]
    assert opjudge.run(path, "--backend", "cpu/default", "--filter", "t[dtype=f32]@cpu").check["id"] == ids[0]


@pytest.mark.parametrize("more", [[], ["--filter", "nothing"], ["--shard", "1/1"]])
@pytest.mark.parametrize(
    ("name", "dtypes"),
    [("t", ["f32", "f64"]), ("*t", ["f32", "f64"]), ("t[dtype=f64]", ["f64"]), ("t[*64]", ["f64"])],
)
def test_a_filter_may_name_a_case_or_a_combination(opjudge, write_case, name, dtypes, more):
    cases = [TANH | {"name": each, "matrix": {"dtype": ["f32", "f64"]}} for each in ("t", "t2")]
    outcome = opjudge.run(write_case(cases), "--backend", "cpu/default", "--filter", name, *more)
    assert [id.partition("@")[0] for id in outcome.verdicts] == [f"t[dtype={dtype}]" for dtype in dtypes]


def test_a_filter_for_a_backend_is_not_matched_by_a_case_name(opjudge, write_case):
    words = [write_case(TANH | {"name": "t@cpu"}), "--backend", "cpu/default,planted/control"]
    assert {check["backend"] for check in opjudge.run(*words, "--filter", "*@cpu").checks} == {"cpu"}


def test_a_command_that_succeeds_prints_no_error(opjudge):
    outcome = opjudge("list", "checks", ROOT / "cases/reported/linear-wrong-weight.json", "--backend", "cpu")
    assert (outcome.status, outcome.stderr) == (0, "")


def test_the_memory_budget_binds_only_the_checks_that_a_filter_selects(opjudge, write_case):
    path = write_case([TANH, {"name": "vast", "op": "tanh", "inputs": {"x": {"shape": [2**36]}}}])
    assert opjudge("run", path, "--filter", "*f16*").status == 0
    assert "the budget is" in opjudge("run", path, "--filter", "*vast*").stderr


def test_verdicts_and_shares_do_not_depend_on_jobs_or_filter(opjudge):
    def shares(*words):
        checks = opjudge.run(
            ROOT / "cases/softmax.json", "--backend", "cpu/default", "--probes", "none", *words
        ).checks
        return {check["id"]: (check["verdict"], check["bound_share"]) for check in checks}

    whole, some = shares("--jobs", "1"), shares("--filter", "*f16*")
    assert whole == shares("--jobs", "5")
    assert some
    assert some.items() < whole.items()


@pytest.mark.parametrize(
    ("exact", "given", "verdict"),
    [
        (1 + 2**-11, 1.0, "pass"),  # a tie goes to the even neighbour
        (1 + 2**-11, 1 + 2**-10, "mismatch"),
        (1 - 2**-12 - 2**-20, 1.0, "mismatch"),  # below a power of two the steps are half as long
        (1 - 2**-12 + 2**-20, 1.0, "pass"),
        (1.0, np.nan, "mismatch"),
        (1.0, np.inf, "mismatch"),
        (np.nan, np.nan, "pass"),
        (np.nan, 0.0, "mismatch"),
        (np.inf, 65504.0, "mismatch"),
        (-0.0, 0.0, "pass"),
    ],
)
def test_a_correctly_rounded_result_is_judged_to_the_bit(opjudge, write_case, exact, given, verdict):
    case = observed("cast", {"x": np.float32([exact])}, a={"y": np.float16([given])})
    outcome = opjudge.run(write_case({**case, "attrs": {"to": "f16"}}), "--backend", "observed")
    assert outcome.check["verdict"] == verdict


@pytest.mark.parametrize(
    ("error", "verdict", "status"),
    [(0, "pass", 0), (0.25, "imprecise", 1), (0.5, "mismatch", 1), (20, "mismatch", 1)],
)
def test_a_sum_has_a_typical_and_a_worst_bound(opjudge, write_case, error, verdict, status):
    x = np.random.default_rng(0).random(10_000, np.float32)
    path = write_case(
        observed("sum", {"x": x}, a={"y": np.asarray(x.sum(dtype=np.float64) + error, np.float32)})
    )
    outcome = opjudge.run(path, "--backend", "observed")
    assert (outcome.check["verdict"], outcome.status) == (verdict, status)


def test_equal_terms_pass_in_any_number_of_lanes(opjudge, write_case):
    cases = []
    for value in np.random.default_rng(1).uniform(0.5, 1, 40).astype(np.float32):
        lanes = {f"lanes{k}": np.full(60_000 // k, value).cumsum()[-1] * np.float32(k) for k in (1, 2, 4, 8)}
        results = {label: {"y": np.asarray(total)} for label, total in lanes.items()}
        x = {"shape": [60_000], "fill": {"const": value}}
        cases.append({**observed("sum", {"x": x}, **results), "name": str(value)})
    assert (
        opjudge.run(write_case(cases), "--backend", "observed", "--strict").report["summary"]["pass"] == 160
    )


def test_a_sum_of_ones_keeps_its_tight_bound(opjudge, write_case):
    x = {"shape": [1_000_000], "fill": {"const": 1}}
    case = observed("sum", {"x": x}, a={"y": np.asarray(999_000, np.float32)})
    assert opjudge.run(write_case(case), "--backend", "observed", "--strict").status == 1


def test_the_differential_view_says_who_is_wrong(opjudge, write_case):
    x = np.float32([0.3, 0.7])
    y = np.tanh(x)
    case = observed(
        "tanh", {"x": x}, a={"y": y}, b={"y": np.nextafter(y, np.float32(1))}, c={"y": y + np.float32(0.25)}
    )
    _, close, wrong = opjudge.run(write_case(case), "--backend", "observed").checks
    assert [d["conclusion"] for d in close["differences"]] == ["both are within rounding"]
    assert [d["conclusion"] for d in wrong["differences"]] == ["observed:c is wrong"] * 2
    assert wrong["differences"][0]["largest"] == pytest.approx(0.25)


def test_a_difference_in_an_unspecified_result_blames_nobody(opjudge, write_case):
    case = observed(
        "cast", {"x": np.float32([1e20, 3])}, a={"y": np.int32([-1, 3])}, b={"y": np.int32([7, 3])}
    )
    outcome = opjudge.run(write_case({**case, "attrs": {"to": "i32"}}), "--backend", "observed")
    assert outcome.status == 0
    assert outcome.checks[1]["differences"][0]["conclusion"] == "the result is unspecified there"


def test_a_check_that_zeros_would_pass_is_called_weak(opjudge, write_case):
    case = {"op": "relu", "inputs": {"x": {"shape": [4], "fill": {"const": -1}}}}
    assert opjudge.run(write_case(case), "--backend", "cpu/default").check["weak"] == "zeros would pass"


def test_bench_times_both_phases_of_a_judged_check(opjudge, write_case):
    outcome = opjudge.reported(
        "bench", write_case(TANH), "--backend", "cpu/default", "--seconds", "0.01", "--no-ceiling"
    )
    assert outcome.status == 0
    assert all(check["forward_us"] > 0 and check["backward_us"] > 0 for check in outcome.checks)


def test_bench_counts_two_products_and_a_sum_in_the_backward_of_a_linear(opjudge, write_case):
    inputs = {"x": {"shape": [3, 5]}, "weight": {"shape": [7, 5]}, "bias": {"shape": [7]}}
    words = ["--backend", "cpu/default", "--seconds", "0.001", "--no-ceiling"]
    check = opjudge.reported("bench", write_case({"op": "linear", "inputs": inputs}), *words).check
    assert check["backward_flops"] == 2 * check["forward_flops"] + 3 * 7


def test_an_unjudged_bench_times_a_wrong_kernel_and_says_that_it_did_not_judge(
    opjudge, write_case, build_plugin
):
    plugin = build_plugin(
        """
        #include <opjudge/backend.h>

        static oj_status zeros(const oj_call *call) {
            memset(call->outputs[0]->data, 0, 4 * oj_tensor_count(call->outputs[0]));
            return OJ_OK;
        }

        const oj_backend *opjudge_backend(void) {
            static const char *const ops[] = {"tanh", NULL};
            static const oj_backend table = {.size = sizeof table, .abi_version = OJ_ABI_VERSION,
                .name = "zeros", .ops = ops, .forward = zeros};
            return &table;
        }
        """
    )
    case = write_case({"name": "c", "op": "tanh", "inputs": {"x": {"shape": [9]}}})
    words = ["bench", case, "--backend", plugin, "--seconds", "0.001", "--no-ceiling"]
    assert opjudge.reported(*words).status == 1
    outcome = opjudge.reported(*words, "--unjudged")
    assert (outcome.status, outcome.check["weak"]) == (0, "its values were not judged")
    assert outcome.check["forward_us"] > 0
