"""What to change in the test, where a finding may come from it rather than from the kernel."""

from __future__ import annotations

from collections.abc import Iterator

from opjudge.checking.reference import Trace
from opjudge.result import Result
from opjudge.tracing import graph


def spoils_cuda(result: Result) -> bool:
    return result.verdict == "fault" and any("cudaError" in finding["message"] for finding in result.findings)


def hints(result: Result, trace: Trace, isolated: bool) -> Iterator[str]:
    findings = result.findings
    if findings and all(finding["probe"] == "values" for finding in findings):
        yield "the given values pass; if the kernel may rely on a property of an argument, name it in `fixed`"
    if any(finding.get("fault") == "input_modified" for finding in findings):
        yield "if the kernel may use an argument or an upstream gradient as scratch, name it in `overwrites`"
    if not isolated and spoils_cuda(result):
        yield "such an error spoils CUDA for the rest of this process; isolate=True keeps it in a worker"
    if result.verdict not in ("mismatch", "imprecise"):
        return
    made = [(v, v.step.line) for v in graph.ancestry(trace.results.values()) if v.step and v.step.line]
    wide = [line for value, line in made if value.dtype == "f64"]
    if wide and all(value.dtype != "f64" for value in trace.inputs.values()):
        yield f"{wide[0]} computes in float64, so the kernel must too; use .float() to ask for f32"
    read = [(value, line) for value, line in made if value.pinned and value.floating]
    if read and not graph.is_exact(read[-1][0]):
        yield (
            f"the reference's Python chooses by the rounded result of {read[-1][1]}, and near a tie a right "
            "kernel may choose otherwise; pass the choice as an argument"
        )
