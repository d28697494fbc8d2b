"""Runs clang-tidy once on every C file: tidy.py BUILD [FILE OR FOLDER...]

The build compiles some files several times, and others, such as the examples, not at all.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.strip()


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    """Of a template's instances, takes the first with AVX2: it has the vector code and its tails."""
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        path = (build / entry["file"]).resolve()
        words = shlex.split(entry["command"])
        options = words[next(i for i, word in enumerate(words) if word.startswith("-")) : words.index("-MD")]
        if path not in flags or ("-mavx2" in options and "-mavx2" not in flags[path]):
            flags[path] = options
    return flags


def borrow_gcc_headers(folder: Path) -> list[str]:
    """Clang lacks these two, and an attribute in the second. GCC's other headers would clash with its own."""
    folder.mkdir(exist_ok=True)
    for name in ["backtrace.h", "omp.h"]:
        shutil.copy(output_of("gcc", f"-print-file-name=include/{name}"), folder)
    return ["-idirafter", str(folder), "-D__malloc__(...)=__malloc__"]


def main(build: Path, wanted: list[str]) -> int:
    flags = flags_by_file(build)
    plain = flags[ROOT / "harness/cli/main.c"]
    from_gcc = borrow_gcc_headers(build / "gcc-headers")
    listed = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", *wanted).splitlines()
    files = [ROOT / name for name in listed if name.endswith(".c")]
    without_toolkit = [path for path in files if path not in flags and path.is_relative_to(ROOT / "cuda")]
    if without_toolkit:
        print(f"skipped {len(without_toolkit)} files under cuda/ whose libraries are not installed")

    def is_clean(path: Path) -> bool:
        command = ["clang-tidy", "--quiet", str(path), "--", *flags.get(path, plain), *from_gcc, "-Wno-error"]
        done = subprocess.run(command, cwd=build, check=False, capture_output=True, text=True)
        if done.returncode:
            print(done.stdout or done.stderr, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(is_clean, [path for path in files if path not in without_toolkit]))
    print(f"{sum(clean)} of {len(clean)} files are clean")
    return 0 if clean and all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
