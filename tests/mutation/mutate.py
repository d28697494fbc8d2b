"""Changes one operator or constant in cpu/ at a time, and counts what the shipped cases catch.

docs/selftest.md has the method. The build folder must be up to date.
"""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from builder import Builder
from mutants import shuffled_mutants

ROOT = Path(__file__).resolve().parents[2]
STREAMING = ROOT / "tests/data/streaming.json"
GOAL = 0.95
MOST_SEARCHES = 6
INSTRUCTION_SETS = ["avx512", "avx2", "portable"]


class Experiment:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.program = options.build / "opjudge"
        self.builder = Builder(ROOT, options.build, folder)
        names = set().union(*(unit.reads for unit in self.builder.units))
        self.texts = {
            path.name: path.read_text(encoding="utf-8")
            for path in self.builder.sources.iterdir()
            if path.name in names
        }
        checks = self.builder.output_of(self.program, "list", "checks", ROOT / "cases/relu.json")
        self.runnable = [isa for isa in INSTRUCTION_SETS if f"@cpu/{isa}" in checks]

    def operators_in(self, unit):
        """Those that its table names, or the tables of the templates that call it."""
        every = sorted(path.stem for path in (ROOT / "cases").glob("*.json") if path.stem != "known-failures")
        users = {other.stem for other in self.builder.units if f"{unit.stem}.h" in other.reads}
        words = {
            word for stem in users | {unit.stem} for word in re.findall(r'"(\w+)"', self.texts[f"{stem}.c"])
        }
        return [op for op in every if op in words] or every

    def candidates(self, mutant):
        """For each template that reads the file, in a random order: its f32 unit, and then its f64 unit,
        each on the best instruction set for which the change outlives the preprocessor."""
        units = [
            unit for unit in self.builder.units if mutant.file in unit.reads and unit.isa in self.runnable
        ]
        units.sort(key=lambda unit: self.runnable.index(unit.isa))
        stems = sorted({unit.stem for unit in units})
        random.Random(f"{self.options.seed} {mutant}").shuffle(stems)
        for key in itertools.product(stems, ["32", "64"]):
            seeing = (
                unit for unit in units if (unit.stem, unit.bits) == key and self.builder.sees(unit, mutant)
            )
            yield from itertools.islice(seeing, 1)

    def first_finding(self, backend, threads, seed, command, *words):
        """The id of a check that fails, or None."""
        report = self.folder / "report.json"
        words = [command, *words, "--backend", backend, "--seed", seed, "--json", report]
        words += ["--strict", "--fail-fast", "--jobs", 1, "--timeout", 5]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        done = subprocess.run(
            [self.program, *map(str, words)], env=environment, capture_output=True, check=False
        )
        if done.returncode not in (0, 1):
            sys.exit(f"opjudge {command} failed: {done.stderr.decode(errors='replace')}")
        checks = json.loads(report.read_text(encoding="utf-8"))["checks"] if done.returncode else []
        return next((check["id"] for check in checks if check.get("findings")), None)

    def by_cases(self, unit, backend):
        ops = self.operators_in(unit)
        streamed = {case["op"] for case in json.loads(STREAMING.read_text(encoding="utf-8"))} & set(ops)
        runs = [(2, [ROOT / f"cases/{op}.json" for op in ops])]
        if streamed:
            runs += [(1, [STREAMING, "--probes", "align", *(f"--filter={op}/*" for op in streamed)])]
        # A family's table is also read on the way to later families.
        runs += [(2, [ROOT / "cases/embedding.json", "--probes", "none", "--filter=*/one-row*"])]
        for threads, words in runs:
            if check := self.first_finding(backend, threads, self.options.seed, "run", *words):
                files = [word for word in words if isinstance(word, Path)]
                if self.fails_unchanged(unit, threads, self.options.seed, *files, f"--filter={check}"):
                    sys.exit(f"the unchanged backend fails {check}")
                return check
        return None

    def by_random_calls(self, unit, backend):
        """A call that the unchanged backend fails too says nothing, so the search starts over."""
        found = self.folder / "found"
        words = ["--op", ",".join(self.operators_in(unit)), "--count", self.options.calls, "--out", found]
        for seed in range(self.options.seed, self.options.seed + MOST_SEARCHES):
            shutil.rmtree(found, ignore_errors=True)
            check = self.first_finding(backend, 2, seed, "fuzz", *words, "--invalid", "--no-shrink")
            if not check or not self.fails_unchanged(unit, 2, seed, found):
                return check
            print(f"the unchanged backend fails {check} of seed {seed}", file=sys.stderr)
        sys.exit("random calls cannot judge a mutant while the unchanged backend fails them")

    def fails_unchanged(self, unit, threads, seed, *words):
        unchanged = self.builder.backend(unit, self.builder.unchanged(unit), "unchanged")
        return self.first_finding(unchanged, threads, seed, "run", *words)

    def judge(self, mutant):
        """The outcome, and the check that shows it."""
        for unit in self.candidates(mutant):
            code = self.builder.compile_mutant(unit, mutant)
            if code is None:
                return "does not compile", ""
            if code == self.builder.unchanged(unit):
                continue
            backend = self.builder.backend(unit, code, "mutant")
            if check := self.by_cases(unit, backend):
                return "caught", check
            if self.options.calls and (check := self.by_random_calls(unit, backend)):
                return "escaped", check
            return "same behaviour", f"in {unit.stem}, f{unit.bits}, {unit.isa}"
        return "same code", ""


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), default=ROOT / "build")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200, help="mutants that compile to other code")
    parser.add_argument("--only", type=int, nargs="+", help="only the mutants with these numbers")
    parser.add_argument(
        "--calls", type=int, default=500, help="random ones, for a mutant that the cases pass"
    )
    return parser.parse_args()


def main():
    options = parse_options()
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        experiment = Experiment(options, Path(folder))
        for number, mutant in enumerate(shuffled_mutants(experiment.texts, options.seed)):
            if counts["caught"] + counts["escaped"] + counts["same behaviour"] == options.count:
                break
            if options.only and number not in options.only:
                continue
            outcome, check = experiment.judge(mutant)
            counts[outcome] += 1
            line = mutant.marked_line(experiment.texts[mutant.file])
            print(f"{number:4} {outcome:16} cpu/{mutant.file}:{mutant.line}: {line}  {check}", flush=True)
    changed = counts["caught"] + counts["escaped"]
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    print(f"Caught {counts['caught']} of the {changed} that change behaviour")
    return 0 if changed and counts["caught"] >= GOAL * changed else 1


if __name__ == "__main__":
    sys.exit(main())
