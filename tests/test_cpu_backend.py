"""Paths of the cpu backend that depend on the machine, which the suite alone may not reach."""

import pytest

from driver import ROOT

# Just over 2 MiB in f32, with rows that start at every alignment.
CASES = ROOT / "tests/data/streaming.json"


@pytest.mark.parametrize("threads", ["1", "7"], ids=["streaming-stores", "many-threads"])
def test_large_results(opjudge, threads):
    words = ["--backend", "cpu", "--strict", "--probes", "align"]
    outcome = opjudge.run(CASES, *words, env={"OMP_NUM_THREADS": threads})
    assert set(outcome.verdicts.values()) == {"pass"}, outcome
