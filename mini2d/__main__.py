"""`python -m mini2d` is the `mini2d` command."""

import sys

from mini2d._cli import main

if __name__ == "__main__":
    sys.exit(main())
