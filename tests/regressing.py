"""A team's CI job: one plug-in, whose flaws change from run to run, and its cases."""

import json

import pytest

from driver import ROOT

SOURCE = ROOT / "tests" / "plugins" / "regressing.c"
RELU = {"op": "relu", "inputs": {"x": {"shape": ["N"], "fill": {"uniform": [1, 2]}}}}
CASES = [RELU | {"name": "short", "matrix": {"N": [8, 12]}}, RELU | {"name": "long", "matrix": {"N": [100]}}]


class Job:
    def __init__(self, opjudge, plugin, other):
        self.opjudge, self.plugin, self.other = opjudge, plugin, other
        self.known = opjudge.folder / "known.json"

    def run(self, flaws="", *words, backends=None):
        listed = ["--known", self.known.name] if self.known.exists() else []
        named = [word for backend in backends or [self.plugin] for word in ("--backend", backend)]
        return self.opjudge.run("cases.json", *named, *listed, *words, env={"FLAWS": flaws})

    def adopt(self, flaws="", *words, **options):
        """Records a run, and returns the file's contents."""
        self.run(flaws, *words, **options)
        outcome = self.opjudge("known", "last-report.json", "--out", self.known.name)
        assert outcome.status == 0, outcome
        return json.loads(self.known.read_text())

    def list(self, *entries):
        entries = [{"id": "*@mine", "verdict": "mismatch", "reason": "old"} | entry for entry in entries]
        self.known.write_text(json.dumps({"known": entries}))


@pytest.fixture
def job(opjudge, build_plugin, write_case):
    write_case(CASES, "cases.json")
    return Job(opjudge, build_plugin(SOURCE), build_plugin(SOURCE, '-DNAME="other"'))
