"""What `opjudge capture` and `opjudge import` run: record.py OPJUDGE COMMAND [OPTION...] ARGUMENT..."""

import sys

from opjudge.recording.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
