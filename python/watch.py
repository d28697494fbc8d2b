"""What `opjudge watch` and `opjudge capture` run: watch.py COMMAND [OPTION...] -- SCRIPT [ARGUMENT...]."""

import sys

from opjudge.watching.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
