"""What to change in the test, where a finding may come from it rather than from the kernel."""

from __future__ import annotations

from collections.abc import Iterator

from opjudge.checking.reference import Trace
from opjudge.result import Result
from opjudge.tracing import graph


def hints(result: Result, trace: Trace, isolated: bool) -> Iterator[str]:
    findings = result.findings
    if findings and all(finding["probe"] == "values" for finding in findings):
        yield "the given values pass; if the kernel may rely on a property of an argument, name it in `fixed`"
    if any(finding.get("fault") == "input_modified" for finding in findings):
        yield "if the kernel may use an argument or an upstream gradient as scratch, name it in `overwrites`"
    if not isolated and any("cudaError" in finding["message"] for finding in findings):
        yield "such an error spoils CUDA for the rest of this process; isolate=True keeps it in a worker"
    if result.verdict in ("mismatch", "imprecise") and all(v.dtype != "f64" for v in trace.inputs.values()):
        values = graph.ancestry(trace.results.values())
        if line := next((v.step.line for v in values if v.dtype == "f64" and v.step and v.step.line), None):
            yield f"{line} computes in float64, so the kernel must too; use .float() to ask for f32"
