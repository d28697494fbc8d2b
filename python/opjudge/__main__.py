"""The `opjudge` command of a wheel, and `python -m opjudge`."""

import os
import signal
import sys

from opjudge import installation


def main() -> None:
    os.environ.setdefault("OPJUDGE_PYTHON", sys.executable)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(installation.program(), ["opjudge", *sys.argv[1:]])


if __name__ == "__main__":
    main()
