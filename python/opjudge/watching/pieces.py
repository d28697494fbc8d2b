"""Judges a large pointwise call in pieces, side by side.

A piece's intermediate tensors stay in the cache, where those of a whole embedding would take gigabytes.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from opjudge.call import Tensor as Place
from opjudge.checking.libopjudge import Context, Question

Places = Mapping[int, Place]

OWN_THREADS = "opjudge"  # how their names begin, so that they are not watched
_PIECE = 1 << 17  # elements


def _cut(place: Place, axis: int, start: int, length: int) -> Place:
    """`axis` counts from the end, as in broadcasting."""
    if place.rank < -axis or place.shape[axis] == 1:
        return place
    shape = list(place.shape)
    shape[axis] = min(length, shape[axis] - start)
    return replace(
        place, shape=tuple(shape), address=place.address + start * place.strides[axis] * place.itemsize
    )


class Pieces:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)), OWN_THREADS)
        self._own = threading.local()

    def _share(self, question: Question) -> tuple[float, bool] | None:
        if not hasattr(self._own, "context"):
            self._own.context = Context()
        conclusion = self._own.context.check(replace(question, terse=True))
        return (conclusion.bound_share, bool(conclusion.weak)) if conclusion.verdict == "pass" else None

    def passing(
        self, inputs: Places, results: Places, question: Callable[[Places, Places], Question]
    ) -> tuple[float, bool] | None:
        """The share of the bound and whether the check is weak. None if the call must be judged whole:
        it is small, or some piece does not pass."""
        whole = next(iter(results.values()))
        if whole.count < 2 * _PIECE:
            return None
        axis = max(range(-whole.rank, 0), key=lambda a: (whole.shape[a] > 1, whole.strides[a]))
        length = max(_PIECE * whole.shape[axis] // whole.count, 1)

        def piece(places: Places, start: int) -> Places:
            return {position: _cut(place, axis, start, length) for position, place in places.items()}

        starts = range(0, whole.shape[axis], length)
        questions = [question(piece(inputs, start), piece(results, start)) for start in starts]
        outcomes = list(self._pool.map(self._share, questions))
        passed = [outcome for outcome in outcomes if outcome]
        if len(passed) < len(outcomes):
            return None
        return max(share for share, _ in passed), all(weak for _, weak in passed)
