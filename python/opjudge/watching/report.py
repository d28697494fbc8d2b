"""A tally as the usual reports. The program writes them, from the JSON one."""

from __future__ import annotations

import json
import math
import os
import subprocess
import time
from collections import Counter
from typing import Any

from opjudge import installation
from opjudge.errors import CheckError
from opjudge.watching.events import LeftOut
from opjudge.watching.journal import memory_file
from opjudge.watching.settings import Settings
from opjudge.watching.summary import backend_words, path_word
from opjudge.watching.tally import Row, Tally

FORMS = ("json", "junit", "html")


def _check(row: Row, settings: Settings, names: Counter[str]) -> dict[str, Any]:
    event, call = row.first, row.first.call
    site, backend = call.site, f"observed:torch-{call.device}"
    names[name := f"{site.module or site.line}/{site.phase}/{call.name}"] += 1
    name += f"#{names[name]}" * (names[name] > 1)
    check: dict[str, Any] = {"verdict": "pass", "arithmetic": [], "guards": [], "probes": []}
    if isinstance(event, LeftOut):
        check |= {"op": call.name, "verdict": "unsupported", "reason": event.reason}
    else:
        check |= (event.record or {}) | {
            "op": event.op,
            "hits": row.wrong,
            "backward": site.phase == "backward",
        }
        if event.saved:
            words = backend_words(settings, call)
            check |= {
                "file": event.saved,
                "command": f"opjudge run {path_word(settings, event.saved)} {words}",
            }
    share = row.bound_share if math.isfinite(row.bound_share) else "inf"
    place = {"call": call.name, "phase": site.phase, "step": site.step, "calls": row.calls}
    place |= {key: text for key in ("module", "line", "library_line") if (text := getattr(site, key))}
    return check | {
        "id": f"{name}@{backend}",
        "case": name,
        "backend": backend,
        "bound_share": share,
        "site": place,
    }


def checks_of(tally: Tally, settings: Settings) -> list[dict[str, Any]]:
    names: Counter[str] = Counter()
    return [_check(row, settings, names) for row in tally.rows.values()]


def write_reports(tally: Tally, settings: Settings, error: str, script: str) -> None:
    """`error` is why the exit status is 2, if it is."""
    paths = [f"--{form}={os.fspath(path)}" for form in FORMS if (path := getattr(settings, form))]
    if not paths:
        return
    checks = checks_of(tally, settings)
    counts = {"script": script, "calls_judged": tally.judged, "calls_not_judged": tally.left_out}
    report = {
        "version": 1,
        "environment": {key: str(value) for key, value in counts.items()},
        **dict.fromkeys(("seed", "fingerprint", "forbidden", "large_cases"), 0),
        "probes": [],
        "strict": False,
        "stale": [],
        "seconds": time.monotonic() - tally.started,
        **({"error": error} if error else {}),
        "backends": [{"name": name, "versions": {}} for name in sorted({c["backend"] for c in checks})],
        "checks": checks,
    }
    with open(memory_file(), "w", encoding="utf-8") as file:
        json.dump(report, file)
        file.flush()
        command = [str(installation.program()), "rewrite", *paths, f"/dev/fd/{file.fileno()}"]
        done = subprocess.run(
            command, pass_fds=[file.fileno()], stderr=subprocess.PIPE, text=True, check=False
        )
    if done.returncode:
        raise CheckError(done.stderr.strip().removeprefix("opjudge: "))
