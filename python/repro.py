"""What `opjudge repro` runs for a finding on a framework: repro.py DUMP OUT keep|replace [INPUT...]."""

import sys

from opjudge.repro.command import main

if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
