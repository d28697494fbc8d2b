"""Counts the planted bugs that `opjudge fuzz` finds with no case and no --op, in a limited time each.

    python tests/fuzz/planted.py [--seconds 30] [--seed 0] [--backend planted] [BUG...] [-- FUZZ OPTION...]

It takes minutes, so it is no part of the tests. Exits with 1 below 90%.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("OPJUDGE_BUILD", ROOT / "build")) / "opjudge"


def hunt(backend, bug, options):
    """The report of a search that stops at its first failure."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [PROGRAM, "fuzz", "--backend", f"{backend}/{bug['name']}", "--fail-fast", "--no-shrink"]
        if "timeout" in bug:
            command += ["--timeout", str(bug["timeout"])]
        done = subprocess.run(
            [*command, "--out", folder, "--json", report, *options],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode > 1:
            sys.exit(f"{bug['name']}: {done.stderr}")
        return json.loads(report.read_text(encoding="utf-8"))


def main():
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bugs", nargs="*")
    parser.add_argument("--backend", default="planted")
    parser.add_argument("--seconds", default="30")
    parser.add_argument("--seed", default="0")
    args = parser.parse_args(words[:end])
    table = json.loads((ROOT / "planted/bugs.json").read_text(encoding="utf-8"))
    bugs = [bug for entry in table if entry["backend"] == args.backend for bug in entry["bugs"]]
    bugs = [bug for bug in bugs if not args.bugs or bug["name"] in args.bugs]
    if not bugs:
        parser.error("no such bug; see `opjudge selftest --list`")

    found = 0
    for bug in bugs:
        report = hunt(args.backend, bug, ["--seconds", args.seconds, "--seed", args.seed, *words[end + 1 :]])
        kinds = [
            check.get("fault", check["verdict"]) for check in report["checks"] if check["op"] == bug["op"]
        ]
        kinds = [kind for kind in kinds if kind != "imprecise"]
        checks = sum(row["checks"] - row["declined"] for row in report["searched"])
        found += bool(kinds)
        fate = kinds[0] if kinds else "MISSED"
        print(f"{bug['name']:32}{fate:18}{report['seconds']:5.1f} s {checks:7} checks", flush=True)
    print(f"{found} of {len(bugs)} found")
    return found < 0.9 * len(bugs)


if __name__ == "__main__":
    sys.exit(main())
