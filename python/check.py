"""What `opjudge check` runs: check.py [OPTION...] -- PROBLEM [SOLUTION]."""

import sys

from opjudge.loader import missing_module

if __name__ == "__main__":
    try:
        from opjudge.checking.problems import main
    except ModuleNotFoundError as error:
        print(f"opjudge: {missing_module(error)}", file=sys.stderr)
        sys.exit(2)
    sys.exit(main(sys.argv[1:]))
