"""Reports made up for the tests of the writers, which `opjudge merge` turns into every format."""

import json

HOSTILE = '</script><img src=x onerror="document.title=1">]]>&amp; \x1b[2J\x07\u202e\'$(x)\né漢'


def finding(verdict="mismatch", **more):
    return {"verdict": verdict, "phase": "forward", "probe": "none", **more}


def check(name, *findings, matrix="", op="relu", backend="cpu", **more):
    result = {
        "id": f"{name}{matrix and f'[{matrix}]'}@{backend}",
        "case": name,
        "op": op,
        "backend": backend,
        "verdict": "pass",
        "bound_share": 0.25,
        "arithmetic": [],
        "guards": ["process"],
        "probes": [],
    }
    if findings:
        result["verdict"] = max(
            (f["verdict"] for f in findings), key=["imprecise", "mismatch", "fault"].index
        )
        result |= {"findings": list(findings), "command": f"opjudge run --filter '{result['id']}'"}
        if all("known_reason" in f for f in findings):
            result["known"] = True
    return result | more


def report(*checks, **more):
    return {
        "version": 1,
        "environment": {"opjudge": "0"},
        "seed": 0,
        "probes": [],
        "strict": False,
        "fingerprint": 7,
        "forbidden": 0,
        "large_cases": 0,
        "seconds": 1.5,
        "backends": [{"name": name, "versions": {}} for name in sorted({c["backend"] for c in checks})],
        "stale": [],
        "checks": list(checks),
    } | more


def save(folder, contents, name="saved.json"):
    path = folder / name
    path.write_text(json.dumps(contents), encoding="utf-8")
    return path


def full_report(text="text"):
    """Has every key, with `text` in every string."""
    wrong = finding(
        probe="layout",
        phase="backward",
        count=3,
        total=12,
        worst={
            "index": [1, 2],
            "value": "nan",
            "expected": 0.1,
            "low": "-inf",
            "high": 1e300,
            "share": "inf",
        },
        heat_map={"cells": [[0, 0.5, 2], [1, "inf", 0.25]]},
        **dict.fromkeys(["setup", "step", "op", "tensor", "message", "diagnosis"], text),
    )
    crash = finding(
        "fault",
        fault="crash",
        not_reproduced=True,
        **dict.fromkeys(["signal", "address", "stack", "output", "surfaced_in"], text),
    )
    omissions = [{"what": text, "reason": text}]
    timing = ["us", "bytes", "flops", "ceiling_share"]
    everything = check(
        f"all {text}",
        wrong,
        crash,
        op=text,
        backend=text,
        variant=text,
        fault="crash",
        arithmetic=["tf32", "transform"],
        probes=["grads", "stream"],
        elements=2**40,
        at_jumps=2,
        unspecified=3,
        weak=text,
        weak_on_purpose=True,
        seconds=0.125,
        differences=[{"other": text, "tensor": text, "count": 2, "largest": 0.5, "conclusion": text}],
        skipped=omissions,
        fallbacks=omissions,
        **{f"{phase}_{key}": 1.5 for phase in ["forward", "backward"] for key in timing},
    )
    line = text.replace("\n", " ")
    return report(
        everything,
        check(f"known {text}", finding(known_reason=text)),
        check(f"declined {text}", verdict="unsupported", reason=text),
        check(f"weak {text}", weak=text),
        environment={"host": line},
        seed=str(2**64 - 1),
        strict=True,
        filter=text,
        part_of_suite=True,
        backends=[
            {"name": "cpu", "versions": {"library": line}, "named": True, "one_variant": True},
            {"name": f"absent {text}", "versions": {}, "not_run": text},
        ],
        stale=[{"id": text, "reason": text, "place": text, "position": 4}],
    )
