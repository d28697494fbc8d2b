"""Recurrent layers, which PyTorch runs as one call, unrolled in time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opjudge.errors import require
from opjudge.tracing.table import aten

_RELU, _TANH, _LSTM, _GRU = range(4)  # cuDNN's numbers, which oneDNN's calls use too

State = tuple[Tensor, ...]  # h, and an LSTM's c


def _lstm_cell(from_x: Tensor, from_h: Tensor, c: Tensor) -> State:
    entering, kept, candidate, leaving = (from_x + from_h).chunk(4, -1)
    c = kept.sigmoid() * c + entering.sigmoid() * candidate.tanh()
    return leaving.sigmoid() * c.tanh(), c


def _gru_cell(from_x: Tensor, from_h: Tensor, h: Tensor) -> State:
    (x_reset, x_kept, x_new), (h_reset, h_kept, h_new) = from_x.chunk(3, -1), from_h.chunk(3, -1)
    candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return (candidate + (x_kept + h_kept).sigmoid() * (h - candidate),)


def _fused_cell(cell: Any, from_x: Tensor, from_h: Tensor, state: Tensor, *biases: Tensor | None) -> Any:
    if biases and biases[0] is not None:
        from_x, from_h = from_x + biases[0], from_h + biases[1]
    return cell(from_x, from_h, state)


@aten("_thnn_fused_lstm_cell")
def _fused_lstm_cell(*arguments: Any) -> Any:
    return _fused_cell(_lstm_cell, *arguments)


@aten("_thnn_fused_gru_cell")
def _fused_gru_cell(*arguments: Any) -> Any:
    return _fused_cell(_gru_cell, *arguments)


def _linear_of_cudnn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """As a convolution, so that the call is allowed the TF32 that cuDNN's setting gives it."""
    return F.conv1d(x.mT, weight.unsqueeze(-1), bias).mT


def _layer(mode: int, x: Tensor, weights: Sequence[Tensor], state: State, reverse: bool) -> State:
    """Every h, then the last state. Time is the first axis. The two biases may follow the two weights."""
    x_weight, h_weight, x_bias, h_bias = [*weights, None, None][:4]
    assert x_weight is not None and h_weight is not None
    order, outputs = -1 if reverse else 1, []
    for from_x in (F.linear if x.is_cpu else _linear_of_cudnn)(x, x_weight, x_bias).unbind()[::order]:
        from_h = F.linear(state[0], h_weight, h_bias)
        if mode in (_LSTM, _GRU):
            state = (_lstm_cell if mode == _LSTM else _gru_cell)(from_x, from_h, state[-1])
        else:
            state = ((torch.relu if mode == _RELU else torch.tanh)(from_x + from_h),)
        outputs.append(state[0])
    return torch.stack(outputs[::order]), *state


@aten("mkldnn_rnn_layer")
def _onednn_layer(x: Tensor, *arguments: Any) -> State:
    *weights, h, c, reverse, batch_sizes, mode = arguments[:9]
    require(not batch_sizes, "its sequences are packed")
    has_biases = arguments[11]
    return _layer(mode, x, weights if has_biases else weights[:2], (h, c), reverse)


@aten("_cudnn_rnn")
def _cudnn_layers(
    x: Tensor, weights: list[Tensor], each: int, _flat: Any, h: Tensor, c: Any, *rest: Any
) -> State:
    mode, _size, projection, layers, batch_first, dropout, training, both_ways, batch_sizes = rest[:9]
    require(not batch_sizes, "its sequences are packed")
    require(not projection, "it has a projection")
    require(not (dropout and training and layers > 1), "its dropout is random")
    x, ways, ends = x.transpose(0, 1) if batch_first else x, 1 + both_ways, []
    for layer in range(layers):
        runs = [
            _layer(mode, x, weights[i * each :][:each], (h[i],) if c is None else (h[i], c[i]), i % ways == 1)
            for i in range(layer * ways, (layer + 1) * ways)
        ]
        x = torch.cat([run[0] for run in runs], -1) if both_ways else runs[0][0]
        ends += [run[1:] for run in runs]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*ends, strict=True))
