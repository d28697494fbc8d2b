"""A finding and its call, read from a report of one check and from what --dump wrote."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opjudge.call import Call, Failure, Tensor, spell_out_axes

_NOT_FINITE = ("nan", "-nan", "inf", "-inf", "-0")


@dataclass
class Step:
    """A primitive of a defined operator, with the variables that hold its tensors."""

    call: Call
    result_names: list[str]
    arguments: dict[str, str]
    results: dict[str, str]


@dataclass
class Finding:
    report: dict[str, Any]
    facts: dict[str, Any]  # the report's record of the finding
    call: Call
    result_names: list[str]  # all that the operator defines
    values: dict[str, NDArray[Any]]  # of the inputs and the upstream gradients
    steps: list[Step] = field(default_factory=list)

    @property
    def check(self) -> dict[str, Any]:
        return dict(self.report["checks"][0])

    @property
    def versions(self) -> dict[str, str]:
        return dict(self.report["backends"][0]["versions"])

    @property
    def is_accepted_call(self) -> bool:
        """An invalid call that raised nothing."""
        return (
            self.facts["verdict"] == "mismatch" and "worst" not in self.facts and "tensor" not in self.facts
        )

    @property
    def summary(self) -> str:
        facts, worst = self.facts, self.facts.get("worst")
        if worst and facts["verdict"] != "fault":
            element = f"{facts['tensor']}{worst['index'] or ''}"
            return f"{element} is {float(worst['value']):.9g}, expected {float(worst['expected']):.9g}"
        return str(facts["message"]).partition("\n")[0].strip().replace("the worker", "the process")


def _tensor(described: dict[str, Any] | None) -> Tensor | None:
    if not described:
        return None
    return Tensor(described["dtype"], tuple(described["shape"]), tuple(described.get("strides", ())), 0)


def _present(described: dict[str, Any]) -> dict[str, Tensor]:
    return {name: tensor for name, value in described.items() if (tensor := _tensor(value))}


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return [_attribute(item) for item in value]
    return float(value) if value in _NOT_FINITE else value


def _call(described: dict[str, Any], *, backward: bool) -> Call:
    attrs = {name: _attribute(value) for name, value in described["attrs"].items()}
    inputs = {name: _tensor(value) for name, value in described["inputs"].items()}
    outputs, grads = _present(described["outputs"]), _present(described.get("grads", {}))
    upstream = _present({name: described.get(f"grad.{name}") for name in outputs})
    call = Call(
        described["op"], backward, inputs, attrs, outputs, grads, upstream, 0, opset=described.get("opset", 0)
    )
    if "steps" not in described:
        spell_out_axes(call)
    return call


def variable_of(name: str) -> str:
    return name.replace(".", "_")


def _steps(described: dict[str, Any]) -> list[Step]:
    names = dict(enumerate(described["inputs"]))
    names |= zip(described.get("result_tensors", ()), described["outputs"], strict=False)

    def variables(tensors: dict[str, Any]) -> dict[str, str]:
        numbers = {name: tensor["tensor"] for name, tensor in tensors.items() if tensor}
        return {name: variable_of(names.get(number, f"_{number}")) for name, number in numbers.items()}

    return [
        Step(_call(s, backward=False), list(s["outputs"]), variables(s["inputs"]), variables(s["outputs"]))
        for s in described.get("steps", ())
    ]


def read_call(folder: Path, *, backward: bool) -> tuple[Call, list[str], dict[str, NDArray[Any]]]:
    """A Finding's call, result names and values."""
    described = json.loads((folder / "call.json").read_text())
    call = _call(described, backward=backward)
    names = [name for name, tensor in call.inputs.items() if tensor] + [
        f"grad.{name}" for name in call.upstream if backward
    ]
    return call, list(described["outputs"]), {name: np.load(folder / f"{name}.npy") for name in names}


def read_finding(dump: Path) -> Finding:
    """The first of the check's worst findings whose call is in the dump."""
    report = json.loads((dump / "report.json").read_text())
    check = report["checks"][0]
    calls = {path.parent: json.loads(path.read_text()) for path in dump.rglob("call.json")}
    for facts in sorted(
        check["findings"], key=lambda f: ("known_reason" in f, f["verdict"] != check["verdict"])
    ):
        for folder, described in calls.items():
            same_run = all(described.get(key) == facts.get(key) for key in ("step", "probe", "setup"))
            if described["id"] == check["id"] and same_run:
                call = read_call(folder, backward=facts["phase"] == "backward")
                return Finding(report, facts, *call, _steps(described))
    raise Failure(f"the fault of {check['id']} did not arise in one call of its own")
