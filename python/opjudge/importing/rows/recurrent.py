"""Recurrent layers, written out along their sequence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from opjudge.importing.node import Node, Term
from opjudge.importing.tensors import require

_LONGEST_SEQUENCE = 1000  # at some 20 steps for each element, within a definition's limit


@dataclass
class _Direction:
    n: Node
    number: int
    size: int  # of the hidden state

    def own(self, position: int) -> Term:
        term = self.n[position]
        return term.slice(0, self.number, self.number + 1).reshape(*term.shape[1:])

    def gate(self, gates: Term, number: int, axis: int = -1) -> Term:
        return gates.slice(axis, number * self.size, (number + 1) * self.size)


# From a direction, the input's share of the gates, the recurrent weight and bias, and the states.
_Cell = Callable[[_Direction, Term, Term, Term | None, list[Term]], list[Term]]


def _plain_cell(_: _Direction, x: Term, weight: Term, bias: Term | None, states: list[Term]) -> list[Term]:
    return [(x + states[0].then("linear", weight=weight, bias=bias)).then("tanh")]


def _gated_cell(d: _Direction, x: Term, weight: Term, bias: Term | None, states: list[Term]) -> list[Term]:
    [hidden], shares = states, states[0].then("linear", weight=weight, bias=bias)
    update, reset = ((d.gate(x, i) + d.gate(shares, i)).then("sigmoid") for i in (0, 1))
    if d.n.attrs.get("linear_before_reset"):
        share = reset * d.gate(shares, 2)
    else:
        share = (reset * hidden).then("linear", weight=d.gate(weight, 2, 0), bias=bias and d.gate(bias, 2))
    return [(-update + 1) * (d.gate(x, 2) + share).then("tanh") + update * hidden]


def _memory_cell(d: _Direction, x: Term, weight: Term, bias: Term | None, states: list[Term]) -> list[Term]:
    gates = x + states[0].then("linear", weight=weight, bias=bias)

    def opening(number: int, memory: Term) -> Term:
        gate = d.gate(gates, number)
        return (gate + d.gate(d.own(7), number) * memory if d.n.optional(7) else gate).then("sigmoid")

    memory = opening(2, states[1]) * states[1] + opening(0, states[1]) * d.gate(gates, 3).then("tanh")
    return [opening(1, memory) * memory.then("tanh"), memory]


def _check(n: Node, activations: list[str], length: int) -> None:
    named = [name.decode() for name in n.attrs.get("activations", [])]
    require(named in ([], activations, activations * 2), "its activations are not the default ones")
    require("clip" not in n.attrs and not n.attrs.get("input_forget"), "it clips or couples its gates")
    require(set(n.numbers(4)) <= {length}, "its sequences differ in length")
    require(0 < length <= _LONGEST_SEQUENCE, f"its sequence is empty or longer than {_LONGEST_SEQUENCE}")


def _unrolled(n: Node, cell: _Cell, activations: list[str], state_count: int) -> list[Term]:
    batch_first = n.attrs.get("layout", 0)
    length, batch = n[0].shape[batch_first], n[0].shape[1 - batch_first]
    _check(n, activations, length)
    x, (directions, width, size) = n[0].permute(1, 0, 2) if batch_first else n[0], n[2].shape
    results: list[list[Term]] = [[] for _ in range(1 + state_count)]
    for number in range(directions):
        d, order = _Direction(n, number, size), range(length)
        biases = [d.own(3).slice(0, at, at + width) if n.optional(3) else None for at in (0, width)]
        shares, weight = x.then("linear", weight=d.own(1), bias=biases[0]), d.own(2)
        states = [
            start.slice(batch_first, number, number + 1).reshape(batch, size)
            if (start := n.optional(5 + i))
            else n.step("fill", shape=[batch, size], value=0, dtype=n[0].dtype)
            for i in range(state_count)
        ]
        hidden = {}
        for time in reversed(order) if number or n.attrs.get("direction") == "reverse" else order:
            states = cell(d, shares.slice(0, time, time + 1).reshape(batch, width), weight, biases[1], states)
            hidden[time] = states[0].reshape(1, 1, batch, size)
        results[0].append(n.joined([hidden[time] for time in order], 0))
        for parts, state in zip(results[1:], states, strict=True):
            parts.append(state.reshape(1, batch, size))
    y, *states = n.joined(results[0], 1), *(n.joined(parts, 0) for parts in results[1:])
    return (
        [y.permute(2, 0, 1, 3), *(state.permute(1, 0, 2) for state in states)]
        if batch_first
        else [y, *states]
    )


def RNN(n: Node) -> list[Term]:
    return _unrolled(n, _plain_cell, ["Tanh"], 1)


def GRU(n: Node) -> list[Term]:
    return _unrolled(n, _gated_cell, ["Sigmoid", "Tanh"], 1)


def LSTM(n: Node) -> list[Term]:
    return _unrolled(n, _memory_cell, ["Sigmoid", "Tanh", "Tanh"], 2)
