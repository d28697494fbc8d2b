"""The process that opjudge starts for a Python backend: worker.py LIBOPJUDGE BACKEND [fork_server]."""

import sys

from opjudge.loader import main

if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
