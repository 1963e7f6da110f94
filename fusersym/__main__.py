"""``python -m fusersym``."""

import sys

from fusersym.cli import main

if __name__ == "__main__":
    sys.exit(main())
