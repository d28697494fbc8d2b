"""`opjudge.fuzz`: calls at sizes and with values aimed at the edges, and the smallest of each cause."""

from __future__ import annotations

import dataclasses
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from opjudge.checking.arguments import Arguments
from opjudge.checking.hints import spoils_cuda
from opjudge.checking.judging import judge, remove_saved
from opjudge.checking.nesting import Replacer
from opjudge.errors import CheckError
from opjudge.options import Options
from opjudge.result import Result


def _with_outliers(x: Tensor) -> Tensor:
    return torch.where(torch.rand_like(x) < 0.02, x * 300, x)


def _with_zero_rows(x: Tensor) -> Tensor:
    return x * (torch.rand_like(x[..., :1]) < 0.6)


def _is_data(item: Any) -> bool:
    """A scalar is a setting, and a tensor of 0 and one other value is a mask."""
    if not (isinstance(item, Tensor) and item.is_floating_point() and item.itemsize > 1 and item.numel() > 1):
        return False
    others = item[item != 0]
    return not (0 < len(others) < item.numel() and bool((others == others[0]).all()))


# None of these makes a positive element negative, so most domains hold.
_VALUES: dict[str, Callable[[Tensor], Tensor]] = {
    "as made": lambda x: x,
    "large": lambda x: x * 64,
    "small": lambda x: x / 1024,
    "far from zero": lambda x: x + 100 * x.abs().max(),
    "far below zero": lambda x: x - 100 * x.abs().max() if x.min() < 0 else x,
    "with outliers": _with_outliers,
    "with zero rows": _with_zero_rows,
    "with ties": lambda x: (x * 2).ceil() / 2,
}
_SHRINK_CHECKS = 150


@dataclasses.dataclass(frozen=True)
class _Draw:
    places: tuple[int, ...]  # of each size among its choices
    values: str
    seed: int


def _choices(name: str, given: Any) -> Sequence[Any]:
    if isinstance(given, tuple) and len(given) == 2 and all(type(bound) is int for bound in given):
        given = range(given[0], given[1] + 1)
    choices = given if isinstance(given, range | list | tuple) else [given]
    if not choices:
        raise ValueError(f"sizes has no value for {name}")
    return sorted(choices) if isinstance(choices, list) and all(type(c) is int for c in choices) else choices


def _edges(choices: Sequence[Any]) -> list[int]:
    """The places of the ends, and of the sizes at and beside a power of two, where tiles end."""
    if not isinstance(choices, range):
        return list(range(len(choices)))
    near = [
        (1 << bits) + side for bits in range(max(choices[0], choices[-1]).bit_length()) for side in (-1, 0, 1)
    ]
    return sorted({0, len(choices) - 1, *(choices.index(size) for size in near if size in choices)})


def _cause(result: Result) -> tuple[str, ...] | None:
    if result.verdict in ("pass", "unsupported"):
        return None
    first = result.findings[0]
    probe = first["probe"] if first["probe"] in ("layout", "align", "grads", "stream") else ""
    return first.get("fault", ""), first["phase"], probe, first.get("tensor", "")


class Search:
    def __init__(
        self, kernel: Any, reference: Any, make: Any, sizes: Mapping[str, Any], options: Options
    ) -> None:
        self._kernel, self._reference, self._make, self._options = kernel, reference, make, options
        self._sizes = {name: _choices(name, given) for name, given in sizes.items()}
        self._random = random.Random(options.seed)
        self._judged = 0
        self._spoiler: Result | None = None  # after it, this process can make no call on the GPU

    def run(self, seconds: float) -> list[Result]:
        found: dict[tuple[str, ...], Result] = {}
        end = time.monotonic() + seconds
        for draw in self._draws():
            result = self._check(draw)
            if result is not None and (cause := _cause(result)) and cause not in found:
                found[cause] = self._shrink(draw, result)
            elif result is not None and result is not self._spoiler:
                remove_saved(result)
            if self._spoiler is not None or time.monotonic() > end:
                break
        if not self._judged:
            raise CheckError("no call was judged: each was weak or unsupported, or `make` returned None")
        last = [self._spoiler] if self._spoiler is not None and self._spoiler not in found.values() else []
        return [*found.values(), *last]

    def _draws(self) -> Iterator[_Draw]:
        choose, sizes = self._random, self._sizes.values()
        edges = [_edges(choices) for choices in sizes]
        while True:
            places = [
                choose.choice(near) if choose.random() < 0.7 else choose.randrange(len(choices))
                for choices, near in zip(sizes, edges, strict=True)
            ]
            values = choose.choice(list(_VALUES)) if choose.random() < 0.6 else "as made"
            yield _Draw(tuple(places), values, choose.getrandbits(32))

    def _arguments(self, sizes: dict[str, Any], draw: _Draw) -> tuple[Any, ...] | None:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count() * torch.cuda.is_initialized())):
            torch.manual_seed(draw.seed)
            if (made := self._make(**sizes)) is None:
                return None
            args = tuple(made) if isinstance(made, tuple | list) else (made,)
            return args if draw.values == "as made" else self._edited(args, draw)

    def _edited(self, args: tuple[Any, ...], draw: _Draw) -> tuple[Any, ...]:
        choose, options = random.Random(draw.seed), self._options
        arguments = Arguments(self._reference, self._kernel, args, dict(options.kwargs))
        edits = {id(t): t for t in map(arguments.given.get, arguments.named("fixed", options.fixed))}

        def edited(_name: str, item: Any) -> Any:
            if id(item) not in edits and _is_data(item) and choose.random() >= 0.25:
                changed = _VALUES[draw.values](item.detach())
                if changed.isfinite().all():
                    edits[id(item)] = changed.requires_grad_(item.requires_grad)
            return edits.setdefault(id(item), item)

        return tuple(Replacer((Tensor, torch.nn.Module), edited)("", args))

    def _check(self, draw: _Draw) -> Result | None:
        sizes = {
            name: choices[at] for (name, choices), at in zip(self._sizes.items(), draw.places, strict=True)
        }
        if (args := self._arguments(sizes, draw)) is None:
            return None
        options = dataclasses.replace(self._options, seed=draw.seed)
        result = judge(self._kernel, self._reference, args, options)
        result.sizes, result.args, result.values = sizes, args, draw.values
        self._judged += bool(result) or _cause(result) is not None
        if not options.isolate and spoils_cuda(result):
            self._spoiler = result
        return result

    def _smaller(self, draw: _Draw) -> Iterator[_Draw]:
        if draw.values != "as made":
            yield dataclasses.replace(draw, values="as made")
        for axis, (choices, at) in enumerate(zip(self._sizes.values(), draw.places, strict=True)):
            steps = {at - (1 << bits) for bits in range(at.bit_length())}
            for place in sorted(steps | {edge for edge in _edges(choices) if edge < at}):
                yield dataclasses.replace(draw, places=(*draw.places[:axis], place, *draw.places[axis + 1 :]))

    def _shrink(self, draw: _Draw, result: Result) -> Result:
        tried: set[_Draw] = set()
        while len(tried) < _SHRINK_CHECKS and self._spoiler is None:
            if not (other := next((d for d in self._smaller(draw) if d not in tried), None)):
                break
            tried.add(other)
            if (again := self._check(other)) is None:
                continue
            if _cause(again) == _cause(result):
                draw, result, again = other, again, result
            if again is not self._spoiler:
                remove_saved(again)
        return result
