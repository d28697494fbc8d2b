"""Resampling. `interpolate` has PyTorch's coordinate rules, and ONNX's others are written out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opjudge.importing.node import Node, Term
from opjudge.importing.tensors import Array, require

_CUBIC = -0.75
_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
}


@dataclass
class _Axis:
    number: int
    size: int
    resized: int
    scale: float
    crop: tuple[float, float]

    @property
    def is_whole(self) -> bool:
        """Whether the scale is that of the two sizes, as far as an f32 can say."""
        return bool(np.float32(self.resized / max(self.size, 1)) == np.float32(self.scale))


@dataclass
class _Line:
    """Element i of the result lies at (i + before) * times / over + after."""

    before: float = 0
    times: float = 1
    over: float = 1
    after: float = 0

    def positions(self, count: int, dtype: Any = np.float64) -> Array:
        step = dtype(self.over) / dtype(self.times) if self.times else dtype(np.inf)
        return np.asarray((np.arange(count, dtype=dtype) + dtype(self.before)) / step + dtype(self.after))


def _frame(n: Node) -> str:
    frame = n.attrs.get("coordinate_transformation_mode", "half_pixel" if n.opset >= 11 else "asymmetric")
    return str(frame)


def _nearest_mode(n: Node) -> str:
    return str(n.attrs.get("nearest_mode", "round_prefer_floor" if n.opset >= 11 else "floor"))


def _scales(n: Node, numbers: list[int]) -> list[float]:
    if n.opset < 11:
        return n.numbers(1, "scales")
    if not n.optional(3) or 0 in n[3].shape:
        return n.numbers(2)
    policy = n.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return [n.y.shape[number] / n[0].shape[number] for number in numbers]
    ratios = [size / n[0].shape[number] for number, size in zip(numbers, n.numbers(3), strict=True)]
    return [min(ratios) if policy == "not_larger" else max(ratios)] * len(numbers)


def _axes(n: Node) -> list[_Axis]:
    numbers = [number % n[0].rank for number in n.attrs.get("axes", range(n[0].rank))]
    scales = dict(zip(numbers, _scales(n, numbers), strict=True))
    roi = n.numbers(1) if _frame(n) == "tf_crop_and_resize" else []
    crops = {number: (roi[i], roi[i + len(numbers)]) for i, number in enumerate(numbers) if roi}
    sizes = enumerate(zip(n[0].shape, n.y.shape, strict=True))
    return [_Axis(i, old, new, scales.get(i, 1.0), crops.get(i, (0, 1))) for i, (old, new) in sizes]


def _line(n: Node, a: _Axis) -> _Line:
    frame = _frame(n)
    if frame in ("align_corners", "tf_crop_and_resize"):
        require(a.is_whole, "ONNX's text and its tests disagree on the corners of a size that is not whole")
        start, end = (edge * (a.size - 1) for edge in a.crop)
        if a.resized == 1:
            return _Line(times=0, after=(start + end) / 2 if frame == "tf_crop_and_resize" else 0)
        return _Line(0, end - start, a.resized - 1, start)
    if frame == "pytorch_half_pixel" and a.resized == 1:
        require(
            n.attrs.get("mode") != "cubic", "ONNX's text and its tests disagree on a cubic of one element"
        )
        return _Line(times=0)
    shifts = {"asymmetric": (0.0, 0.0), "tf_half_pixel_for_nn": (0.5, 0.0)}
    shifts["half_pixel_symmetric"] = 0.5, (a.size - a.resized / a.scale) / 2 - 0.5
    before, after = shifts.get(frame, (0.5, -0.5))
    return _Line(before, 1, a.scale, after)


def _has_tie(axes: list[_Axis]) -> bool:
    """Whether the centre of any result lies on the edge between two elements."""
    centres = ((np.arange(a.resized) + 0.5) / a.scale for a in axes)
    return any(np.isclose(along, along.round()).any() for along in centres)


def _native_mode(n: Node, axes: list[_Axis]) -> dict[str, Any] | None:
    mode, frame, rank = n.attrs.get("mode", "nearest"), _frame(n), n[0].rank
    if frame == "pytorch_half_pixel" and all(a.resized > 1 for a in axes):
        frame = "half_pixel"
    if mode == "nearest":
        modes = {("asymmetric", "floor"): "nearest", ("half_pixel", "round_prefer_ceil"): "nearest-exact"}
        if not _has_tie(axes):
            modes["half_pixel", "round_prefer_floor"] = "nearest-exact"
        name = modes.get((frame, _nearest_mode(n)))
        return {"mode": name} if name else None
    antialias, corners = bool(n.attrs.get("antialias")), frame == "align_corners"
    fits = frame == "half_pixel" or (corners and not antialias and all(a.is_whole for a in axes))
    if mode == "cubic" or antialias:
        fits &= rank == 4 and n.attrs.get("exclude_outside", 0) == antialias
    if mode == "cubic":
        fits &= n.real("cubic_coeff_a", _CUBIC) == (-0.5 if antialias else _CUBIC)
    name = "bicubic" if mode == "cubic" else _LINEAR_MODES[rank]
    return {"mode": name, "align_corners": corners, "antialias": antialias} if fits else None


def _native(n: Node, axes: list[_Axis]) -> Term | None:
    if not n[0].is_floating or n[0].rank not in _LINEAR_MODES or any(a.scale != 1 for a in axes[:2]):
        return None
    if not (attrs := _native_mode(n, axes := axes[2:])):
        return None
    # ONNX multiplies a size by its scale in f32, so that 10 times 0.7 is 7. In f64 it is just below.
    sizes_agree = all(math.floor(a.size * a.scale) == a.resized for a in axes)
    if all(a.is_whole for a in axes) and (n.optional(3) or not sizes_agree):
        return n[0].then("interpolate", size=n.y.shape[2:], **attrs)
    return n[0].then("interpolate", scale_factor=[a.scale for a in axes], **attrs) if sizes_agree else None


def _nearest(n: Node, x: Term, a: _Axis, line: _Line) -> Term:
    rounding = _ROUNDINGS[_nearest_mode(n)]
    wide, narrow = (
        rounding(line.positions(a.resized, t)).clip(0, a.size - 1) for t in (np.float64, np.float32)
    )
    require((wide == narrow).all(), "a rounding decides which element is the nearest")
    return x.then("index_select", index=n.constant(wide, "i64"), dim=a.number)


def _cubic_weights(n: Node, distance: Term) -> Term:
    """Keys' kernel, as the sum of its two pieces. Each is 0 at the ends of the range that it is kept in."""
    a, near, far = (
        n.real("cubic_coeff_a", _CUBIC),
        distance.then("clamp", max=1),
        distance.then("clamp", min=1, max=2),
    )
    return (near * (a + 2) - (a + 3)) * near * near + 1 + (((far - 5) * far + 8) * far - 4) * a


def _filtered(n: Node, x: Term, a: _Axis, line: _Line) -> Term:
    """The positions are steps, so that the bound allows for their rounding in f32."""
    is_cubic, shrink = n.attrs["mode"] == "cubic", min(a.scale, 1) if n.attrs.get("antialias") else 1
    reach = math.ceil((2 if is_cubic else 1) / shrink)
    taps = np.add.outer(np.floor(line.positions(a.resized)), np.arange(-reach, reach + 2))
    steps = n.constant(np.arange(a.resized)[:, None] + line.before, "f32").scaled(line.times) / line.over
    distance = (steps + line.after - n.constant(taps, "f32")).then("abs").scaled(shrink)
    weights = _cubic_weights(n, distance) if is_cubic else (-distance + 1).then("clamp", min=0)
    if n.attrs.get("exclude_outside"):
        weights *= n.constant((taps >= 0) & (taps < a.size), "f32")
    if n.attrs.get("exclude_outside") or shrink != 1:
        weights /= weights.then("sum", dim=[1], keepdim=True)
    neighbours = x.then("index", index=n.constant(taps.clip(0, a.size - 1), "i64"), dim=a.number)
    weights = weights.reshape(*taps.shape, *[1] * (n[0].rank - 1 - a.number))
    return (neighbours * weights).then("sum", dim=[a.number + 1])


def Resize(n: Node) -> Term:
    axes, is_nearest = _axes(n), n.attrs.get("mode", "nearest") == "nearest"
    shrinks = any(a.scale < 1 for a in axes)
    require(n.opset >= 11 or not (is_nearest and shrinks), "before opset 11, ONNX names no nearest element")
    if native := _native(n, axes):
        return native
    x, outside = n[0] if is_nearest else n.floating, np.zeros((), bool)
    for a in axes:
        if a.scale == 1 and a.crop == (0, 1):
            continue
        line = _line(n, a)
        x = _nearest(n, x, a, line) if is_nearest else _filtered(n, x, a, line)
        if a.crop != (0, 1):
            wide, narrow = (
                abs(2 * line.positions(a.resized, t) - (a.size - 1)) > a.size - 1
                for t in (np.float64, np.float32)
            )
            require((wide == narrow).all(), "a rounding decides whether an element lies outside")
            outside = outside | wide.reshape(-1, *[1] * (n[0].rank - 1 - a.number))
    x = x.cast(n.y.dtype) if not is_nearest and n.y.dtype != "f32" else x
    return n.where(n.constant(outside, "bool"), n.real("extrapolation_value", 0), x) if outside.any() else x


Upsample = Resize


def GridSample(n: Node) -> Term:
    mode = n.attrs.get("mode", "linear")
    return n[0].then(
        "grid_sample",
        grid=n[1],
        mode={"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode),
        padding_mode=n.attrs.get("padding_mode", "zeros"),
        align_corners=bool(n.attrs.get("align_corners")),
    )


def AffineGrid(n: Node) -> Term:
    return n.step(
        "affine_grid", theta=n[0], size=n.numbers(1), align_corners=bool(n.attrs.get("align_corners"))
    )
