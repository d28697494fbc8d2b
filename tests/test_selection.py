"""Pooling, sorting and indexing: every valid choice among ties passes, and wrong results do not."""

import numpy as np
import pytest


@pytest.fixture
def wrong(opjudge, write_case):
    """Judges results by label, and returns for each label the tensors that were found wrong."""

    def judge(op, attrs, inputs, observed):
        case = {"name": op, "op": op, "attrs": attrs, "inputs": inputs, "observed": observed}
        outcome = opjudge.run(write_case(case), "--backend", "observed", "--strict")
        assert {check["verdict"] for check in outcome.checks} <= {"pass", "mismatch"}, outcome
        return {
            check["backend"].removeprefix("observed:"): {f["tensor"] for f in check.get("findings", [])}
            for check in outcome.checks
        }

    return judge


def row(*values):
    return np.float32(values).reshape(1, 1, -1)


def positions(*values):
    return np.int64(values).reshape(1, 1, -1)


def test_a_pooled_gradient_must_follow_the_index_that_was_chosen(wrong):
    found = wrong(
        "max_pool2d",
        {"kernel_size": [1, 3]},
        {"x": row(5, 1, 5), "grad.y": row(2)},
        {
            "first": {"y": row(5), "indices": positions(0), "grad.x": row(2, 0, 0)},
            "last": {"y": row(5), "indices": positions(2), "grad.x": row(0, 0, 2)},
            "crossed": {"indices": positions(0), "grad.x": row(0, 0, 2)},
            "no-maximum": {"indices": positions(1)},
            "outside": {"indices": positions(-1)},
        },
    )
    assert found == {
        "first": set(),
        "last": set(),
        "crossed": {"grad.x"},
        "no-maximum": {"indices"},
        "outside": {"indices"},
    }


def test_without_indices_tied_gradients_must_add_up(wrong):
    """The windows are (0, 1), (1, 2) and (2, 3), and the first two have a tie each."""
    right = {"left": (2, -3, 7, 0), "right": (0, 2, 4, 0), "middle": (0, -1, 7, 0), "even": (1, -0.5, 5.5, 0)}
    bad = {
        "to-all": (2, -1, 4, 0),
        "to-none": (0, 0, 7, 0),
        "too-much": (3, -4, 7, 0),
        "loser": (2, -3, 6, 1),
    }
    found = wrong(
        "max_pool2d",
        {"kernel_size": [1, 2], "stride": 1},
        {"x": row(5, 5, 5, 1), "grad.y": row(2, -3, 7)},
        {label: {"grad.x": row(*values)} for label, values in (right | bad).items()},
    )
    assert {label for label, tensors in found.items() if tensors} == set(bad)


def test_a_maximum_keeps_nan_and_ignores_padding(wrong):
    found = wrong(
        "max_pool2d",
        {"kernel_size": [1, 2], "padding": [0, 1]},
        {"x": row(-4, np.nan, -2)},
        {"right": {"y": row(-4, np.nan)}, "zero": {"y": row(0, np.nan)}, "fmax": {"y": row(-4, -2)}},
    )
    assert found == {"right": set(), "zero": {"y"}, "fmax": {"y"}}


def test_a_mean_counts_padding_but_not_what_ceil_mode_adds(wrong):
    found = wrong(
        "avg_pool2d",
        {"kernel_size": [1, 3], "stride": 2, "padding": [0, 1], "ceil_mode": True},
        {"x": row(3, 6, 9, 12), "grad.y": row(3, 6, 8)},
        {
            "right": {"y": row(3, 9, 6), "grad.x": row(1, 3, 2, 6)},
            "whole-window": {"y": row(3, 9, 4)},
            "no-padding": {"y": row(4.5, 9, 12)},
            "slightly": {"y": row(3, 9.00002, 6), "grad.x": row(1, 3.00001, 2, 6)},
        },
    )
    assert found == {"right": set(), "whole-window": {"y"}, "no-padding": {"y"}, "slightly": {"y", "grad.x"}}


def test_adaptive_windows_overlap(wrong):
    found = wrong(
        "adaptive_avg_pool2d",
        {"output_size": [1, 2]},
        {"x": row(1, 3, 7)},
        {"right": {"y": row(2, 5)}, "apart": {"y": row(1, 5)}},
    )
    assert found == {"right": set(), "apart": {"y"}}


@pytest.mark.parametrize("stable", [False, True])
def test_sorted_ties_may_change_places_unless_the_sort_is_stable(wrong, stable):
    y = row(1, 2, 2, np.nan)
    found = wrong(
        "sort",
        {"stable": stable},
        {"x": row(2, -np.nan, 1, 2), "grad.y": row(10, 20, 30, 40)},
        {
            "in-order": {"y": y, "indices": positions(2, 0, 3, 1), "grad.x": row(20, 40, 10, 30)},
            "swapped": {"y": y, "indices": positions(2, 3, 0, 1), "grad.x": row(30, 40, 10, 20)},
            "twice": {"indices": positions(2, 3, 3, 1)},
            "crossed": {"indices": positions(2, 0, 3, 1), "grad.x": row(30, 40, 10, 20)},
            "nan-by-its-sign": {"y": row(np.nan, 1, 2, 2)},
        },
    )
    assert found == {
        "in-order": set(),
        "swapped": {"indices", "grad.x"} if stable else set(),
        "twice": {"indices"},
        "crossed": {"grad.x"},
        "nan-by-its-sign": {"y"},
    }


def test_topk_may_take_any_element_of_a_tie_that_it_cuts(wrong):
    found = wrong(
        "topk",
        {"k": 2},
        {"x": row(4, 9, 4, 1), "grad.y": row(10, 20)},
        {
            "later": {"y": row(9, 4), "indices": positions(1, 2), "grad.x": row(0, 10, 20, 0)},
            "later-unnamed": {"grad.x": row(0, 10, 20, 0)},
            "unsorted": {"y": row(4, 9), "indices": positions(0, 1)},
            "both": {"indices": positions(1, 2), "grad.x": row(20, 10, 20, 0)},
            "both-unnamed": {"grad.x": row(20, 10, 20, 0)},
        },
    )
    assert found == {
        "later": set(),
        "later-unnamed": set(),
        "unsorted": {"y", "indices"},
        "both": {"grad.x"},
        "both-unnamed": {"grad.x"},
    }


def test_repeated_indices_add_up(wrong):
    index = positions(2, 0, 2)
    found = wrong(
        "gather",
        {},
        {"x": row(1, 2, 3), "index": index, "grad.y": row(10, 20, 30)},
        {"right": {"y": row(3, 1, 3), "grad.x": row(20, 0, 40)}, "overwritten": {"grad.x": row(20, 0, 30)}},
    )
    assert found == {"right": set(), "overwritten": {"grad.x"}}
    found = wrong(
        "scatter_add",
        {},
        {"x": row(1, 2, 3), "index": index, "src": row(10, 20, 30, 40), "grad.y": row(5, 6, 7)},
        {"right": {"y": row(21, 2, 43), "grad.src": row(7, 5, 7, 0)}, "from-zero": {"y": row(20, 0, 40)}},
    )
    assert found == {"right": set(), "from-zero": {"y"}}


def test_the_padding_row_is_read_but_gets_no_gradient(wrong):
    def column(*values):
        return np.float32(values).reshape(-1, 1)

    found = wrong(
        "embedding",
        {"padding_idx": -1},
        {"index": np.int64([1, 0, 0]), "weight": column(3, 4), "grad.y": column(10, 20, 30)},
        {
            "right": {"y": column(4, 3, 3), "grad.weight": column(50, 0)},
            "zeroed": {"y": column(0, 3, 3)},
            "trained": {"grad.weight": column(50, 10)},
        },
    )
    assert found == {"right": set(), "zeroed": {"y"}, "trained": {"grad.weight"}}
