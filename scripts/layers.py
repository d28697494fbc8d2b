"""Checks that each folder includes only the layers that docs/design.md puts above it: layers.py [ROOT]."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# In order: each may include those before it.
STACK = ["include", "base", "ops", "reference", "judge", "reports"]
STACK += [f"harness/{name}" for name in ("case", "plan", "manual", "worker", "check", "search", "selftest")]
STACK += ["harness/library", "harness/cli"]

# Kernels share no arithmetic with the reference, and the harness knows none of them.
KERNELS = ["include", "base", "ops", "kernels"]
ALLOWED = {layer: STACK[: at + 1] for at, layer in enumerate(STACK)}
ALLOWED |= {layer: [*KERNELS, layer] for layer in ("kernels", "cpu", "cuda", "planted")}
ALLOWED["engine"] = [*ALLOWED["harness/check"], "engine"]
ALLOWED["planted"] += ["cpu"]  # a planted bug is one wrong step among right ones

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
SOURCES = {".c", ".h", ".cu", ".cuh"}


def layer_of(path: Path) -> str | None:
    return next((layer for layer in ALLOWED if path.is_relative_to(layer)), None)


def breaches(root: Path) -> Iterator[str]:
    for top in sorted({layer.partition("/")[0] for layer in ALLOWED}):
        for path in sorted(path for path in (root / top).rglob("*") if path.suffix in SOURCES):
            own = layer_of(path.relative_to(root))
            if not own:
                yield f"{path.relative_to(root)}: its folder is in no layer"
                continue
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                found = INCLUDE.match(line)
                places = [(folder / found[1]).resolve() for folder in (path.parent, root)] if found else []
                target = next(
                    (p.relative_to(root) for p in places if p.is_file() and root in p.parents), None
                )
                if target and layer_of(target) not in ALLOWED[own]:
                    yield f"{path.relative_to(root)}:{number}: {own} may not include {target}"


if __name__ == "__main__":
    sys.exit("\n".join(breaches(Path(sys.argv[1] if sys.argv[1:] else ".").resolve())) or None)
