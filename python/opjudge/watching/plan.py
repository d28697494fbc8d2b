"""A call's case, with blanks for its tensors."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from torch import Tensor

from opjudge.call import Tensor as Place
from opjudge.checking.libopjudge import Question
from opjudge.tracing.contents import NAMES


class Source(NamedTuple):
    # Among the call's tensors. For an observed one: among its results, or if negative its tensors afterwards.
    position: int
    dims: Sequence[int] | None = None  # the order of its axes in the case

    def of(self, places: Mapping[int, Place]) -> Place:
        place = places[self.position]
        if self.dims is None:
            return place
        shape, strides = ([values[dim] for dim in self.dims] for values in (place.shape, place.strides))
        return replace(place, shape=tuple(shape), strides=tuple(strides))


def zeros(like: Tensor) -> dict[str, Any]:
    return {"shape": tuple(like.shape), "dtype": NAMES[like.dtype], "fill": {"const": 0}}


@dataclass
class Plan:
    case: dict[str, Any]  # "op", and any of "attrs", "grads" and "operators"
    inputs: dict[str, Source | dict[str, Any]]  # or as a case file spells it
    observed: dict[str, Source]
    expected: dict[str, tuple[tuple[int, ...], str]]  # the shape and dtype of each observed result
    steps: set[tuple[str, str]]  # each operator with its dtype
    arithmetic: tuple[str, ...] = ()  # beyond what PyTorch's settings give
    rectified: int | None = None  # the position of a ReLU's result that stands for its input
    constants: list[Tensor] = field(
        default_factory=list
    )  # their positions follow those of the call's tensors
    holds_for_any_size: bool = False  # but for `expected`
    reads: list[int] = field(init=False)  # the positions of the tensors that it needs

    def __post_init__(self) -> None:
        self.reads = sorted({s.position for s in self.inputs.values() if isinstance(s, Source)})

    @property
    def op(self) -> str:
        return str(self.case["op"])

    @property
    def dtype(self) -> str:
        return next(iter(self.expected.values()))[1]

    @property
    def is_empty(self) -> bool:
        return all(0 in shape for shape, _ in self.expected.values())

    @property
    def _hides_ranges(self) -> bool:
        """An index that steps first compare or select gets no valid range from its use."""
        ops = {op for op, _ in self.steps}
        return "where" in ops and any(
            op.startswith(("gather", "scatter", "index", "embedding")) for op in ops
        )

    def question(
        self,
        head: dict[str, Any],
        inputs: Mapping[int, Place],
        results: Mapping[int, Place] | None = None,
        observer: tuple[str, list[str]] = ("", []),
    ) -> Question:
        """`observer` is a label and its arithmetic. An input at address 0 is given by its layout alone."""
        tensors: list[Place] = []

        def given(place: Place) -> dict[str, Any]:
            if not place.address and place.count:
                plain = tuple(math.prod(place.shape[axis + 1 :]) for axis in range(place.rank))
                strides = {} if place.strides == plain else {"strides": place.strides}
                is_index = place.dtype in ("i32", "i64") and self._hides_ranges
                fill = {"fill": {"const": 0}} if is_index else {}
                return {"shape": place.shape, "dtype": place.dtype, **strides, **fill}
            tensors.append(place)
            return {"given": len(tensors) - 1}

        spelled = {
            name: given(s.of(inputs)) if isinstance(s, Source) else s for name, s in self.inputs.items()
        }
        case = self.case | head | {"inputs": spelled}
        if results is not None:
            observed = {name: given(source.of(results)) for name, source in self.observed.items()}
            case["observed"] = {observer[0]: observed | {"arithmetic": observer[1]}}
        return Question(json.dumps(case), tensors, probes="none")
