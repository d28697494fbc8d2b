"""Builds the cpu backend with one object compiled from a changed source, by a build folder's own commands."""

import functools
import json
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

INSTANCE = re.compile(r"cpu/libf(?P<bits>32|64)_(?P<isa>\w+)\.a\.p/(?P<stem>\w+)\.c\.o")


@dataclass(frozen=True)
class Unit:
    """One template, compiled for one compute type and instruction set."""

    stem: str
    bits: str
    isa: str
    flags: tuple
    reads: frozenset  # the names of its files in cpu/


class Builder:
    def __init__(self, root, build, folder):
        self.build, self.folder = build, folder
        self.sources = Path(shutil.copytree(root / "cpu", folder / "cpu"))
        self.link = shlex.split(self.output_of("ninja", "-t", "commands", "-s", "cpu/cpu.so"))
        entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
        self.units = [self.unit_of(entry) for entry in entries if INSTANCE.fullmatch(entry["output"])]
        self.unchanged = functools.cache(self.compile)

    def output_of(self, *command):
        return subprocess.run(command, cwd=self.build, check=True, capture_output=True, text=True).stdout

    def unit_of(self, entry):
        words = shlex.split(entry["command"])
        flags = words[next(i for i, word in enumerate(words) if word.startswith("-")) : words.index("-MD")]
        reads = re.findall(r"/cpu/(\w+\.[ch])\b", self.output_of("ninja", "-t", "deps", entry["output"]))
        name = INSTANCE.fullmatch(entry["output"])
        return Unit(name["stem"], name["bits"], name["isa"], tuple(flags), frozenset(reads))

    def compile(self, unit, stage="-c"):
        """The object's bytes, or None. Without debug information they depend on the code alone."""
        path = self.folder / "unit.o"
        source = self.sources / f"{unit.stem}.c"
        command = [
            self.link[0],
            f"-I{self.folder}",
            *unit.flags,
            "-O1",
            "-g0",
            "-w",
            stage,
            source,
            "-o",
            path,
        ]
        done = subprocess.run(command, cwd=self.build, check=False, capture_output=True)
        return None if done.returncode else path.read_bytes()

    def compile_mutant(self, unit, mutant, stage="-c"):
        path = self.sources / mutant.file
        text = path.read_text(encoding="utf-8")
        path.write_text(mutant.applied_to(text), encoding="utf-8")
        code = self.compile(unit, stage)
        path.write_text(text, encoding="utf-8")
        return code

    def sees(self, unit, mutant):
        """Whether the change outlives the preprocessor."""
        return self.compile_mutant(unit, mutant, "-E") != self.compile(unit, "-E")

    def backend(self, unit, code, name):
        """The object comes before the archives, so the linker has no need of the one that it replaces."""
        path, module = self.folder / f"{name}.o", self.folder / f"{name}.so"
        path.write_bytes(code)
        at = self.link.index("-o")
        self.output_of(*self.link[:at], "-s", "-o", module, path, *self.link[at + 2 :])
        return f"{module}/{unit.isa}"
