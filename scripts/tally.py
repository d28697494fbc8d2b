"""Prints "N passed, N failed, N skipped" for JUnit files: tally.py FAILED_STEPS FILE...

A step that failed without a failing test to show for it, such as a build, counts as one failure.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(test: ElementTree.Element) -> str:
    tags = {child.tag for child in test}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


if __name__ == "__main__":
    files = filter(Path.exists, map(Path, sys.argv[2:]))
    counts = Counter(outcome(test) for path in files for test in ElementTree.parse(path).iter("testcase"))
    failed = max(counts["failed"], int(sys.argv[1]))
    print(f"{counts['passed']} passed, {failed} failed, {counts['skipped']} skipped")
    sys.exit(failed > 0)
